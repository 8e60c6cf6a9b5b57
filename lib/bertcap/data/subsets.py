"""What a run may learn from, and a record of what it has, so that no later run starts from it and is tested on that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from bertcap.config.settings import Train
from bertcap.data.corpus import item_ids, load_corpus
from bertcap.data.layouts import seeded_order
from bertcap.errors import InputError, listing
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.arrayfiles import load_arrays, save_arrays
from bertcap.system.storage import digest, read_json, read_json_if_whole


@dataclass(frozen=True)
class Subset:
    """For one seed it is the same in every arm, and a smaller one lies within a larger one."""

    train_fraction: float = 1.0
    keep_items: int | None = None
    keep_captions: int | None = None
    seed: int = 0

    @classmethod
    def of(cls, settings: Train, seed: int) -> "Subset":
        return cls(settings.train_fraction, settings.keep_items, settings.keep_captions, seed)

    def rows(self, corpus: pd.DataFrame) -> pd.DataFrame:
        """The corpus rows that are kept, in their order."""
        rows = corpus[corpus["split"] == "train"]
        if self.keep_items or self.train_fraction < 1:
            order = seeded_order(item_ids(corpus, "train"), self.seed)
            count = self.keep_items or max(1, round(self.train_fraction * len(order)))
            if count > len(order):
                raise InputError(f"train.keep_items is {count:,}, but there are only {len(order):,} training items")
            rows = rows[rows["id"].isin(order[:count])]
        if self.keep_captions:
            keys = rows["id"] + " " + rows["caption"]
            places = {key: place for place, key in enumerate(seeded_order(keys.tolist(), self.seed))}
            rows = rows[keys.map(places).groupby(rows["id"]).rank(method="first") <= self.keep_captions]
        return rows


# Hashes of the items that a run has learnt from, so that no later run starts from it and is then tested on them.

SEEN = "seen.safetensors"
SERIAL = re.compile(r"(?<![0-9a-f])(?!000)[0-9a-f]{10,}")  # as in Flickr's names, in hashes and in time stamps


def _hashed(*parts: object) -> int:
    return int(digest(parts), 16)


def _name(file: str) -> str:
    return PurePosixPath(file).stem.casefold()


def _learnt(rows: pd.DataFrame) -> Iterator[int]:
    """An item is known again by its content, by its name with one of its captions, or by a name with a serial number.

    So it is found under another name, and in another size or format. A caption that several items share says nothing.
    """
    words = rows["caption"].map(lambda text: " ".join(tokenize(text)))
    its_own = rows["id"].groupby(words).transform("nunique") == 1
    for row, text, own in zip(rows.to_dict("records"), words, its_own, strict=True):
        name = _name(row["file"])
        if row.get("content"):
            yield _hashed("content", row["content"])
        if own:
            yield _hashed("caption", name, text)
        if SERIAL.search(name):
            yield _hashed("name", name)
        for recording in _recordings(row):
            yield _hashed("name", recording)


def _signs(row: dict) -> set[int]:
    name = _name(row["file"])
    names = {_hashed("name", each) for each in (name, *_recordings(row))}
    return names | {
        _hashed("content", row.get("content")),
        _hashed("caption", name, " ".join(tokenize(row["caption"]))),
    }


def _recordings(row: dict) -> list[str]:
    """Those that a composed clip was mixed from."""
    return row.get("sources", "").casefold().split()


def seen_hashes(corpus: pd.DataFrame, settings: Train, seed: int, about: dict) -> np.ndarray:
    """Of a run's own items, and of those of the runs that it took weights from. `about` describes its features."""
    trunk = about.get("settings", {}).get("trunk")
    tagged = about.get("source") == "tagging" and not trunk  # CNN10 learnt from the whole training split
    rows = (Subset() if tagged else Subset.of(settings, seed)).rows(corpus)
    inherited = [seen_by(Path(folder)) for folder in (settings.init, trunk) if folder]
    return np.unique(np.concatenate([np.fromiter(_learnt(rows), np.uint64), *inherited]))


def save_seen(hashes: np.ndarray, folder: Path) -> None:
    save_arrays(folder / SEEN, "seen", {"hashes": hashes})


def seen_by(trained: Path) -> np.ndarray:
    """Up to captioner format 2 a run kept no hashes. They then come from its data, in the work folder beside it."""
    if (trained / SEEN).exists():
        return load_arrays(trained / SEEN, "seen")[0]["hashes"]
    record = read_json_if_whole(trained / "record.json", "record") or {}
    for prepared in trained.parent.glob("prepare-*"):
        made = read_json_if_whole(prepared / "record.json", "record") or {}
        if "output" in made and made["output"] == record.get("inputs", {}).get("prepared"):
            described = read_json(trained / "captioner.json", "captioner")
            settings, seed = Train(**described["train"]), record["parameters"]["seed"]
            return seen_hashes(load_corpus(prepared), settings, seed, described["features"])
    raise InputError(
        f"{trained} does not say which items it learnt from, so it may have seen your test items; train that run again"
    )


def refuse_seen(corpus: pd.DataFrame, trained: Path, setting: str) -> None:
    seen = set(seen_by(trained).tolist())
    held_out = corpus[corpus["split"] != "train"].to_dict("records")
    known = list(dict.fromkeys(row["file"] for row in held_out if not seen.isdisjoint(_signs(row))))
    if known:
        raise InputError(
            f"{setting}: that run was trained on {len(known):,} of this study's validation and test items "
            f"({listing(known, 3)}), so its scores on them would mean nothing; hold out other items, or start afresh"
        )
