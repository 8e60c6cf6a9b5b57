"""Items that are the same photo or sound under two names, and so must not stand on two sides of a split."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from bertcap.data.files import is_within
from bertcap.data.vectors import vector_hashes
from bertcap.system.storage import file_digest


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
