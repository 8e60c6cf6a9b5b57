"""What is wrong with a copy of a data set: missing and unreadable files, and the same item under two names."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from bertcap.config.settings import SPLITS
from bertcap.data.files import is_within
from bertcap.data.media import read_image, read_samples
from bertcap.data.vectors import vector_hashes
from bertcap.errors import InputError, listing
from bertcap.system.limits import FEWEST_ITEMS
from bertcap.system.progress import batches_of
from bertcap.system.storage import digest, file_digest, write_json

# Items that are the same photo or sound under two names, and so must not stand on two sides of a split.


def content_hashes(corpus: pd.DataFrame, media: Path, vectors: Path | None) -> dict[str, str]:
    """{id: hash}, of each item's ready vectors or else of its file. One that has neither is left out."""
    if vectors:
        return vector_hashes(vectors, corpus)
    return {item: file_digest(path) for item, path in _files(corpus, media).items()}


def first_twins(corpus: pd.DataFrame, media: Path, vectors: Path | None) -> pd.Series:
    """For each row, the first in the alphabet of the files that have the same content as its own."""
    candidates = corpus
    if not vectors:  # only files of equal size need to be read
        sizes = {item: path.stat().st_size for item, path in _files(corpus, media).items()}
        counts = Counter(sizes.values())
        candidates = corpus[corpus["id"].isin([item for item, size in sizes.items() if size and counts[size] > 1])]
    contents = corpus["id"].map(content_hashes(candidates, media, vectors)).fillna(corpus["file"])
    firsts: dict[str, str] = {}
    for file, content in sorted(zip(corpus["file"], contents, strict=True)):
        firsts.setdefault(content, file)
    return contents.map(firsts)


def _files(corpus: pd.DataFrame, media: Path) -> dict[str, Path]:
    items = corpus.drop_duplicates("id")
    named = zip(items["id"], items["file"], strict=True)
    return {item: media / file for item, file in named if is_within(file, media) and os.access(media / file, os.R_OK)}


# The audit of every file

STATES = ["found", "missing", "unreadable", "duplicate"]


@dataclass(frozen=True)
class Audit:
    items: pd.DataFrame  # one row an item: id, file, split, state, detail, sha256

    @property
    def counts(self) -> pd.DataFrame:
        counts = pd.crosstab(self.items["split"], self.items["state"])
        return counts.reindex(index=SPLITS, columns=STATES, fill_value=0).rename_axis(columns=None)

    @property
    def problems(self) -> pd.DataFrame:
        return self.items.loc[self.items["state"] != "found", ["file", "split", "state", "detail"]]

    @property
    def duplicates(self) -> pd.DataFrame:
        """Groups of byte-identical files. Of a group `across splits`, only the most held-out ones are used."""
        hashed = self.items[self.items["sha256"] != ""]
        groups = hashed[hashed.duplicated("sha256", keep=False)].groupby("sha256", sort=False)
        rows = [(", ".join(g["file"]), ", ".join(g["split"]), g["split"].nunique() > 1) for _, g in groups]
        return pd.DataFrame(rows, columns=["files", "splits", "across splits"])

    def usable(self, corpus: pd.DataFrame) -> pd.DataFrame:
        """The corpus without the items that were left out, and with a hash of each item's `content`."""
        for split, least in FEWEST_ITEMS.items():
            found = self.counts["found"][split]
            if found < least:
                lost = self.problems[self.problems["split"] == split]
                cause = (
                    f"{' or '.join(lost['state'].unique())}: {listing(lost['file'], 3)}"
                    if len(lost)
                    else "check the split column"
                )
                raise InputError(f"the {split} split has {found} usable items and needs {least}; {cause}")
        contents = self.items[self.items["state"] == "found"].set_index("id")["sha256"]
        kept = corpus[corpus["id"].isin(contents.index)].reset_index(drop=True)
        return kept.assign(content=kept["id"].map(contents).str[:16])

    def save(self, folder: Path, corpus: pd.DataFrame) -> None:
        found = self.items[self.items["state"] == "found"]
        summary = {
            "counts": self.counts.to_dict("index"),
            "captions": corpus["split"].value_counts().to_dict(),
            "duplicates": len(self.duplicates),
            "hash": digest([found["sha256"].tolist(), corpus.drop(columns="content").to_dict("list")]),
        }
        write_json(folder / "audit.json", "audit", summary)


def audit_files(
    corpus: pd.DataFrame, media: Path, modality: str, vectors: Path | None = None, regions: Path | None = None
) -> Audit:
    """Open every file once. Ready `vectors` or `regions` take the files' place."""
    items = corpus.drop_duplicates("id")[["id", "file", "split"]].reset_index(drop=True)
    if vectors or regions:
        hashes = vector_hashes(vectors, corpus) if vectors else {}
        results = [("found", "", hashes.get(item, "")) for item in items["id"]]
    else:
        check = partial(_check, media=media, modality=modality)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            batches = batches_of(items["file"].tolist(), 256, "checking files")
            results = [result for batch in batches for result in pool.map(check, batch)]
    return Audit(without_leaks(items.join(pd.DataFrame(results, columns=["state", "detail", "sha256"]))))


def without_leaks(items: pd.DataFrame) -> pd.DataFrame:
    """An item leaves training if it is also validated or tested on, and validation if it is also tested on."""
    rank = items["split"].map(SPLITS.index)
    latest = rank.groupby(items["sha256"]).transform("max")
    leaks = (items["sha256"] != "") & (rank < latest)
    return items.assign(
        state=items["state"].mask(leaks, "duplicate"),
        detail=items["detail"].mask(leaks, latest.map(lambda last: f"the same as a {SPLITS[last]} item")),
    )


def _check(file: str, media: Path, modality: str) -> tuple[str, str, str]:
    path = media / file
    if not is_within(file, media):
        return "missing", "", ""
    try:
        (read_image if modality == "image" else read_samples)(path)
    except InputError as error:
        return "unreadable", str(error).removeprefix(f"{path} "), ""
    return "found", "", file_digest(path)
