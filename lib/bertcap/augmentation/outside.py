"""Copies from outside bertcap: a caption file, or a user's function. Each gives a table of `id` and `caption`."""

import inspect
import random
import runpy
import sys
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.data.captions import caption_rows
from bertcap.data.corpus import captions_by_item
from bertcap.data.matching import match_names
from bertcap.errors import InputError, listing
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.reads import noting_reads

ALIKE = 0.7  # the share of two captions' words that match in order, from which one is taken for a copy of the other


def file_copies(path: Path, corpus: pd.DataFrame) -> pd.DataFrame:
    """The file may cover more items than the corpus, which has lost those that are missing or were not kept."""
    table = caption_rows(path)
    named = (
        table[column].map(match_names(table[column].unique(), corpus)) for column in ("id", "file") if column in table
    )
    ids = max(named, key=pd.Series.count)
    if not ids.count():
        raise InputError(
            f"{path} names none of the study's items: it has {listing(table['id'].unique(), 3)}, "
            f"and they are {listing(corpus['id'].unique(), 3)}"
        )
    if unknown := table.loc[ids.isna(), "id"].unique().tolist():
        print(f"{path.name} names {len(unknown):,} items that the data lacks, which are left out: {listing(unknown)}")
    return table.filter(["caption", "original"]).assign(id=ids).dropna()


def of_kept_captions(
    copies: pd.DataFrame, corpus: pd.DataFrame, train: pd.DataFrame, where: str, allowed: float
) -> pd.DataFrame:
    """The copies that tell a run nothing of the human captions that `keep_captions` denies it.

    A copy that names its `original` is used if that caption is kept. One that does not, and is nearly a dropped
    caption, gives it away. More than the share `allowed` of those, which chance could explain, is an error.
    """
    kept = _words_by_item(train)
    dropped = _words_by_item(corpus[corpus["id"].isin(kept) & ~corpus.index.isin(train.index)])
    copies, declared = copies[copies["id"].isin(kept)], "original" in copies
    if declared:
        usable = []
        for item, original in zip(copies["id"], map(tokenize, copies["original"]), strict=True):
            if original and original not in kept[item] + dropped.get(item, []):
                raise InputError(f"{where}: the original {' '.join(original)!r:.80} is not a caption of {item!r}")
            usable.append(not original or original in kept[item])
        copies = copies[usable].drop(columns="original")
    telling = [
        item
        for item, text in zip(copies["id"], copies["caption"], strict=True)
        if item in dropped and _gives_away(tokenize(text), kept[item], dropped[item], 1 if declared else ALIKE)
    ]
    if len(telling) > allowed * len(copies):
        raise InputError(
            f"{where} include {len(telling):,} that are, or nearly are, human captions which keep_captions drops "
            f"(of {listing(dict.fromkeys(telling), 3)}), so this arm would learn what the others may not. Leave those "
            "out, or give the file a column `original` with the caption that each copy was made from"
        )
    return copies


def _words_by_item(rows: pd.DataFrame) -> dict[str, list[list[str]]]:
    return {item: list(map(tokenize, texts)) for item, texts in captions_by_item(rows).items()}


def _gives_away(copy: list[str], kept: list[list[str]], dropped: list[list[str]], alike: float) -> bool:
    def nearest(captions: list[list[str]]) -> float:
        return max(SequenceMatcher(None, copy, caption, autojunk=False).ratio() for caption in captions)

    def quotes(text: list[str], caption: list[str]) -> bool:
        return f" {' '.join(caption)} " in f" {' '.join(text)} "

    if any(quotes(copy, caption) and not any(quotes(own, caption) for own in kept) for caption in dropped):
        return True
    return nearest(dropped) >= alike and nearest(dropped) > nearest(kept)


def function_copies(target: str, train: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Call `file.py:name` on the training table, with `seed` if it has such a parameter."""
    file, _, name = target.rpartition(":")
    where = f"{Path(file).name}:{name}"
    sys.path.insert(0, str(Path(file).parent))  # as when the file is run, so that it can import its neighbours
    try:
        random.seed(seed)
        np.random.seed(seed)
        with noting_reads(Path(file).parent):
            if not callable(function := runpy.run_path(file).get(name)):
                raise InputError(f"{file} defines no function {name!r}")
            if torch := sys.modules.get("torch"):
                torch.manual_seed(seed)
            seeded = {"seed": seed} if "seed" in inspect.signature(function).parameters else {}
            result = function(train[["id", "file", "caption"]].copy(), **seeded)
    finally:
        sys.path.remove(str(Path(file).parent))
    if isinstance(result, pd.DataFrame) and {"id", "caption"} <= set(result.columns):
        pairs = zip(result["id"].tolist(), result["caption"].tolist(), strict=True)
    elif isinstance(result, Mapping):
        pairs = zip(result, result.values(), strict=True)
    else:
        raise InputError(
            f"{where} must return {{id: [caption, ...]}} or a DataFrame with id and caption, not {result!r:.60}"
        )
    rows = [
        (str(item), text)
        for item, texts in pairs
        for text in (texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts])
    ]
    return pd.DataFrame(rows, columns=["id", "caption"], dtype=object)
