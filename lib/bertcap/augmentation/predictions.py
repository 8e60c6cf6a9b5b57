"""The top predictions for each masked word, kept on disk: they are the same for every arm and seed."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.augmentation.edits import Word
from bertcap.system.storage import replacing

FORMAT = 1
Predict = Callable[[list[Word]], np.ndarray]


def row_type(top_k: int) -> np.dtype:
    return np.dtype([("key", "<u8"), ("tokens", "<i4", top_k), ("probabilities", "<f4", top_k)])


def _key(word: Word) -> int:
    text = f"{word.caption[: word.start]}\0{word.caption[word.end :]}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


class PredictionCache:
    """Append-only, memory-mapped shards of rows sorted by key. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, top_k: int) -> None:
        self.folder = folder and folder / f"top{top_k}-format{FORMAT}"
        self.dtype = row_type(top_k)
        self.keys: dict[Path, np.ndarray] = {}

    def rows(self, words: Sequence[Word], predict: Predict) -> np.ndarray:
        """One row per word. `predict` is called for those that no shard holds, each context once."""
        all_keys = np.array([_key(word) for word in words], dtype=np.uint64)
        keys, first, inverse = np.unique(all_keys, return_index=True, return_inverse=True)
        rows = np.zeros(len(keys), self.dtype)
        if self.folder is None:
            return predict([words[n] for n in first])[inverse]
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # a second stage waits, then finds what this one computed
            absent = self._fill(rows, keys, self.folder)
            if len(absent):
                rows[absent] = predict([words[n] for n in first[absent]])
                rows["key"] = keys
                with replacing(self.folder / f"{uuid.uuid4().hex}.npy") as temporary:
                    np.save(temporary, rows[absent])
        return rows[inverse]

    def _fill(self, rows: np.ndarray, keys: np.ndarray, folder: Path) -> np.ndarray:
        absent = np.arange(len(keys))
        for path in sorted(folder.glob("[!.]*.npy")):
            try:
                if path not in self.keys:
                    self.keys[path] = np.array(np.load(path, mmap_mode="r", allow_pickle=False)["key"])
            except (ValueError, EOFError, IndexError):  # cut short: its words are predicted again
                path.unlink()
                continue
            held = self.keys[path]
            at = np.minimum(held.searchsorted(keys[absent]), len(held) - 1)
            if (hit := held[at] == keys[absent]).any():
                rows[absent[hit]] = np.load(path, mmap_mode="r", allow_pickle=False)[at[hit]]
                absent = absent[~hit]
        return absent
