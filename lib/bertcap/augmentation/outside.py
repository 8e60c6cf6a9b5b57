"""Copies from outside bertcap: a caption file, or a user's function. Each gives a table of `id` and `caption`."""

import inspect
import random
import runpy
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.data.captions import read_captions
from bertcap.data.matching import match_names
from bertcap.errors import InputError, listing


def file_copies(path: Path, corpus: pd.DataFrame) -> pd.DataFrame:
    """The file may cover more items than the corpus, which has lost those that are missing or were not kept."""
    table = read_captions(path)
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
    return table[["caption"]].assign(id=ids).dropna()


def function_copies(target: str, train: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Call `file.py:name` on the training table, with `seed` if it has such a parameter."""
    file, _, name = target.rpartition(":")
    where = f"{Path(file).name}:{name}"
    sys.path.insert(0, str(Path(file).parent))  # as when the file is run, so that it can import its neighbours
    try:
        random.seed(seed)
        np.random.seed(seed)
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
