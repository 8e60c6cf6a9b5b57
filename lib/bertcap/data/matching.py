"""Which item each name in a user's file means, where the file may name items by id or by file name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import product

import pandas as pd

from bertcap.data.files import SUFFIXES

MEDIA = {suffix[1:] for suffixes in SUFFIXES.values() for suffix in suffixes}
COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})")  # the number is the photo's id


def _keys(names: Iterable[str], suffix: bool, folder: bool) -> list[str | None]:
    """Each name, with or without these parts. Names that then look alike match nothing."""
    keys = []
    for name in names:
        key = unicodedata.normalize("NFC", name if folder else name.rpartition("/")[2])
        stem, dot, ending = key.rpartition(".")
        if dot and not suffix and ending.lower() in MEDIA:
            key = stem
        coco = COCO_NAME.fullmatch(key)
        keys.append(str(int(coco[1])) if coco else key)
    counts = Counter(keys)
    return [key if counts[key] == 1 else None for key in keys]


def match_names(names: Collection[str], corpus: pd.DataFrame) -> dict[str, str]:
    """{name: id}, for the distinct `names` that mean an item. The way of naming that finds most serves them all.

    Folders are dropped on one side at most, so `dogs/1.jpg` never means `cats/1.jpg`.
    """
    items = corpus.drop_duplicates("id")
    ids = items["id"].tolist()
    best: dict[str, str] = {}
    folders = (True, True), (False, True), (True, False)
    for (ours, theirs), suffix, column in product(folders, (True, False), ("id", "file")):
        known = dict(zip(_keys(items[column].tolist(), suffix, ours), ids, strict=True))
        pairs = zip(names, _keys(names, suffix, theirs), strict=True)
        best = max(best, {name: known[key] for name, key in pairs if key and key in known}, key=len)
        if len(best) == min(len(names), len(ids)):
            break
    return best
