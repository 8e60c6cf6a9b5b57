"""The augmented training set as a table, one row per copy, from our methods or from a user's file or function."""

import random
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.config.settings import Augment
from bertcap.data.captions import caption_rows, match_names
from bertcap.data.corpus import WORD, captions_by_item
from bertcap.data.subsets import Subset
from bertcap.errors import InputError, listing
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.limits import check_caption
from bertcap.system.own_code import OwnCode

# Copies from outside bertcap: a caption file, or a user's function. Each gives a table of `id` and `caption`.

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


def function_copies(function: OwnCode, train: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Call it on the training table, with `seed` if it has such a parameter."""
    _seed_generators(seed)
    result = function(train[["id", "file", "caption"]].copy(), seed=seed)
    if isinstance(result, pd.DataFrame) and {"id", "caption"} <= set(result.columns):
        pairs = zip(result["id"].tolist(), result["caption"].tolist(), strict=True)
    elif isinstance(result, Mapping):
        pairs = zip(result, result.values(), strict=True)
    else:
        raise InputError(
            f"{function.name} must return {{id: [caption, ...]}} or a DataFrame with id and caption, not {result!r:.60}"
        )
    rows = [
        (str(item), text)
        for item, texts in pairs
        for text in (texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts])
    ]
    return pd.DataFrame(rows, columns=["id", "caption"], dtype=object)


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


# The augmented training set as a table, one row per copy, and what augmentation did to it.


def augment_corpus(
    corpus: pd.DataFrame, settings: Augment, seed: int, cache: Path | None = None, subset: Subset | None = None
) -> pd.DataFrame:
    """Columns id, source (the corpus row), copy, caption and edits. Every augmenter goes through here.

    It is shown the training captions of `subset` alone, and may return any number of copies for each item.
    """
    train = (subset or Subset()).rows(corpus)
    copies = checked_copies(_generated(corpus, train, settings, seed, cache), corpus, train, settings)
    if settings.method == "function" and settings.fresh:  # a later draw may have a copy of a caption that has none yet
        without = train[~train.index.isin(copies["source"])]
        copies = pd.concat([copies, without[["id", "caption"]].assign(source=without.index, edits=None)])
    return _with_originals(copies, train, settings.keep_original)


def checked_copies(copies: pd.DataFrame, corpus: pd.DataFrame, train: pd.DataFrame, settings: Augment) -> pd.DataFrame:
    """Those of the captions `train`, each with its `source`. Copies that must not be trained on are refused."""
    where = f"the copies from {settings.file or settings.function or settings.method}"
    _check(copies, corpus, where)
    if settings.method not in ("file", "function"):
        return copies
    allowed = 0 if settings.method == "file" else 0.1  # a function is shown only the kept ones, and may hit on another
    return _dealt_out(of_kept_captions(copies, corpus, train, where, allowed), train)


def _generated(
    corpus: pd.DataFrame, train: pd.DataFrame, settings: Augment, seed: int, cache: Path | None
) -> pd.DataFrame:
    """Columns id and caption; and source and edits, where each copy is made from one caption."""
    if settings.method == "file":
        return file_copies(Path(str(settings.file)), corpus)
    if settings.method == "function":
        _seed_generators(seed)  # for what the file draws as it loads
        return function_copies(OwnCode(str(settings.function)), train, seed)
    groups = make_copies(train["caption"].tolist(), settings, seed, cache=cache)
    rows = [
        (item, source, *copy)
        for item, source, copies in zip(train["id"].tolist(), train.index.tolist(), groups, strict=True)
        for copy in copies[settings.keep_original :]
    ]
    return pd.DataFrame(rows, columns=["id", "source", "caption", "edits"])


def _check(copies: pd.DataFrame, corpus: pd.DataFrame, where: str) -> None:
    splits = copies["id"].map(dict(zip(corpus["id"].tolist(), corpus["split"].tolist(), strict=True)))
    unknown = copies.loc[splits.isna(), "id"].unique()
    if len(unknown):
        raise InputError(f"{where} name items that the data lacks: {listing(unknown)}")
    held_out = copies.loc[splits != "train", "id"].unique()
    if len(held_out):
        raise InputError(f"{where} include validation or test items, which must not be trained on: {listing(held_out)}")
    for item, text in zip(copies["id"].tolist(), copies["caption"].tolist(), strict=True):
        if not WORD.search(check_caption(text, f"{where}, item {item!r}")):
            raise InputError(f"{where}, item {item!r}: a caption without a word")


def _dealt_out(copies: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """Each copy with a `source`: an item's copies go to its captions in turn."""
    rows: dict[str, list[int]] = {}
    for row, item in zip(train.index.tolist(), train["id"].tolist(), strict=True):
        rows.setdefault(item, []).append(row)
    turns = {item: cycle(own) for item, own in rows.items()}
    return copies.assign(source=[next(turns[item]) for item in copies["id"].tolist()], edits=[None] * len(copies))


def _with_originals(copies: pd.DataFrame, train: pd.DataFrame, keep_original: bool) -> pd.DataFrame:
    """Each caption is followed by its copies. One that has none stays, whatever `keep_original` says."""
    originals = train[["id", "caption"]].assign(source=train.index, edits=[()] * len(train))
    if not keep_original:
        originals = originals[~originals["source"].isin(copies["source"])]
    table = (
        pd.concat([originals, copies]).astype({"source": int}).sort_values("source", kind="stable", ignore_index=True)
    )
    return table.assign(copy=table.groupby("source").cumcount())[["id", "source", "copy", "caption", "edits"]]


def text_statistics(captions: list[str], min_count: int = 5) -> dict[str, int]:
    words: Counter[str] = Counter()
    sentences, bigrams = set(), set[tuple[str, str]]()
    for tokens in map(tokenize, captions):
        words.update(tokens)
        sentences.add(hash(tuple(tokens)))
        bigrams.update(zip(tokens, tokens[1:], strict=False))
    return {
        "captions": len(captions),
        "distinct captions": len(sentences),
        "distinct words": len(words),
        f"words seen {min_count} times or more": sum(count >= min_count for count in words.values()),
        "distinct bigrams": len(bigrams),
    }


def summarise(corpus: pd.DataFrame, table: pd.DataFrame, settings: Augment) -> dict[str, Any]:
    """The realised edit rate over the generated copies, and the text before and after.

    Copies from outside come without edits, and have no such rate.
    """
    originals = corpus.loc[table["source"].unique(), "caption"].tolist()
    summary: dict[str, Any] = {
        "before": text_statistics(originals),
        "after": text_statistics(table["caption"].tolist()),
    }
    if settings.int8:
        from bertcap.augmentation.masked_lm import int8_is_faster  # which brings torch

        summary["int8"] = int8_is_faster()
    if settings.method in ("file", "function"):
        outside = table[table["edits"].isna()]
        pairs = pd.MultiIndex.from_frame(outside[["id", "caption"]])
        unchanged = pairs.isin(pd.MultiIndex.from_frame(corpus[["id", "caption"]]))
        return {"edit_rate": None, "unchanged_copies": float(unchanged.mean()) if len(outside) else 1.0} | summary
    edits = table.loc[table["copy"] >= settings.keep_original, "edits"].map(len)
    words = sum(len(words_of(text)[0]) for text in originals) * len(edits) / len(originals)
    return {
        "edit_rate": float(edits.sum() / words) if words else 0.0,
        "unchanged_copies": float((edits == 0).mean()) if len(edits) else 1.0,
    } | summary
