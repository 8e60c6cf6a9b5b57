"""Features on disk: every item's vectors end to end in one file, read memory-mapped."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bertcap.data.corpus import item_ids
from bertcap.errors import InputError, listing
from bertcap.system.arrayfiles import load_arrays, save_arrays
from bertcap.system.storage import read_json, write_json

VALUES, HALF_VALUES, INDEX = "features.f32", "features.f16", "features.json"
SAVE_SECONDS = 20
READ_BYTES = 1 << 17  # Linux may read no more than this for one hint
Extractor = Callable[[list[str]], Iterable[tuple[str, np.ndarray]]]


def _layout(folder: Path, about: dict[str, Any]) -> tuple[Path, np.dtype]:
    half = about.get("settings", {}).get("half")
    return (folder / HALF_VALUES, np.dtype("<f2")) if half else (folder / VALUES, np.dtype("<f4"))


class FeatureStore:
    """`store[id]` is an array of (regions or frames, width). `about` says how the features were made."""

    def __init__(self, folder: Path) -> None:
        index = read_json(folder / INDEX, "features")
        self.folder = folder
        self.about: dict[str, Any] = index["about"]
        self.width: int = index["width"]
        ends = np.cumsum(index["lengths"]).tolist()
        self.spans = {item: (end - n, end) for item, n, end in zip(index["ids"], index["lengths"], ends, strict=True)}
        self.path, kind = _layout(folder, self.about)
        self.row_bytes = kind.itemsize * self.width
        if not index["complete"] or not self.path.exists() or self.path.stat().st_size != self.row_bytes * ends[-1]:
            raise InputError(f"{self.path} is incomplete; run the study again to rebuild it")
        self.values = np.memmap(self.path, dtype=kind, mode="r", shape=(ends[-1], self.width))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, item: str) -> np.ndarray:
        start, end = self.spans[item]
        return self.values[start:end]

    def read_ahead(self, ids: Iterable[str]) -> None:
        """Have the system start reading these items, each in one piece, if they are not in memory."""
        if hasattr(os, "posix_fadvise"):
            with self.path.open("rb", buffering=0) as file:
                for start, end in map(self.spans.__getitem__, ids):
                    first, stop = self.row_bytes * start, self.row_bytes * end
                    for offset in range(first, stop, READ_BYTES):
                        os.posix_fadvise(file.fileno(), offset, min(READ_BYTES, stop - offset), os.POSIX_FADV_WILLNEED)

    def require(self, ids: Iterable[str]) -> None:
        if absent := [item for item in ids if item not in self.spans]:
            raise InputError(f"{len(absent):,} items have no features: {listing(absent)}")


def write_store(folder: Path, ids: Sequence[str], extract: Extractor, about: dict[str, Any]) -> FeatureStore:
    """Store what `extract(ids)` yields, in any order. An interrupted call goes on where it last saved."""
    folder.mkdir(parents=True, exist_ok=True)
    index = _resumable(folder, ids, about) or {"about": about, "width": 0, "ids": [], "lengths": []}
    done, (path, kind) = set(index["ids"]), _layout(folder, about)
    with path.open("ab") as file:
        file.truncate(kind.itemsize * index["width"] * sum(index["lengths"]))

        def save(complete: bool) -> float:
            file.flush()
            os.fsync(file.fileno())
            write_json(folder / INDEX, "features", {**index, "complete": complete}, indent=None)
            return time.monotonic()

        saved_at = save(False)
        for item, vectors in extract([item for item in ids if item not in done]):
            index["width"] = index["width"] or vectors.shape[-1]
            if vectors.ndim != 2 or vectors.shape[1] != index["width"] or not len(vectors):
                raise InputError(f"the features of {item!r} have shape {vectors.shape}, not (n, {index['width']})")
            if not np.isfinite(vectors).all():
                raise InputError(f"the features of {item!r} hold values that are not finite")
            if float(np.abs(vectors).max()) > float(np.finfo(kind).max):
                raise InputError(f"the features of {item!r} are too large for {kind.name}; features.half cannot be on")
            file.write(np.ascontiguousarray(vectors, dtype=kind).data)
            index["ids"].append(item)
            index["lengths"].append(len(vectors))
            if time.monotonic() - saved_at > SAVE_SECONDS:
                saved_at = save(False)
        save(True)
    return FeatureStore(folder)


def _resumable(folder: Path, ids: Sequence[str], about: dict[str, Any]) -> dict[str, Any] | None:
    path, kind = _layout(folder, about)
    try:
        index = read_json(folder / INDEX, "features")
        size = path.stat().st_size
    except (InputError, OSError):
        return None
    whole = size >= kind.itemsize * index["width"] * sum(index["lengths"])
    return (
        index if whole and not index["complete"] and index["about"] == about and set(index["ids"]) <= set(ids) else None
    )


def pad_features(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """(B, N, width) with zeros after each item's end, and the (B, N) mask of real rows."""
    lengths = np.array([len(array) for array in arrays])
    padded = np.zeros((len(arrays), lengths.max(), arrays[0].shape[1]), dtype=np.float32)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded, np.arange(lengths.max()) < lengths[:, None]


# Standardising features by the mean and the deviation of each channel over the training split.

SCALE = "scale.safetensors"  # beside the features, and beside each model that was trained on them


@dataclass(frozen=True)
class Scale:
    mean: np.ndarray
    deviation: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) / self.deviation


def save_scale(store: FeatureStore, corpus: pd.DataFrame) -> None:
    """The store keeps the vectors as they were made; they are scaled as they are read."""
    ids = item_ids(corpus, "train")
    rows = sum(len(store[item]) for item in ids)
    mean = sum((store[item].sum(0, dtype=np.float64) for item in ids), np.zeros(store.width)) / rows
    deviation = np.sqrt(sum((np.square(store[item] - mean).sum(0) for item in ids), np.zeros(store.width)) / rows)
    deviation[deviation < 1e-6] = 1  # a channel that never varies in training is only shifted
    save_arrays(store.folder / SCALE, "features", {"mean": mean.astype("f4"), "deviation": deviation.astype("f4")})


def load_scale(folder: Path, about: dict) -> Scale | None:
    """None unless the features that `about` describes are standardised."""
    return Scale(**load_arrays(folder / SCALE, "features")[0]) if about.get("settings", {}).get("standardise") else None
