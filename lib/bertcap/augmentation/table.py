"""The augmented training set as a table, one row per copy, and what augmentation did to it."""

from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.augmentation.outside import file_copies, function_copies, of_kept_captions
from bertcap.config.settings import Augment
from bertcap.data.corpus import WORD
from bertcap.data.subsets import Subset
from bertcap.errors import InputError, listing
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.limits import check_caption


def augment_corpus(
    corpus: pd.DataFrame, settings: Augment, seed: int, cache: Path | None = None, subset: Subset | None = None
) -> pd.DataFrame:
    """Columns id, source (the corpus row), copy, caption and edits. Every augmenter goes through here.

    It is shown the training captions of `subset` alone, and may return any number of copies for each item.
    """
    train = (subset or Subset()).rows(corpus)
    copies = _generated(corpus, train, settings, seed, cache)
    where = f"the copies from {settings.file or settings.function or settings.method}"
    _check(copies, corpus, where)
    if settings.method in ("file", "function"):  # a function is shown only the kept captions, and may hit on another
        copies = of_kept_captions(copies, corpus, train, where, allowed=0 if settings.method == "file" else 0.1)
    return _with_originals(copies, train, settings.keep_original)


def _generated(
    corpus: pd.DataFrame, train: pd.DataFrame, settings: Augment, seed: int, cache: Path | None
) -> pd.DataFrame:
    """Columns id and caption; and source and edits, where each copy is made from one caption."""
    if settings.method == "file":
        return file_copies(Path(str(settings.file)), corpus)
    if settings.method == "function":
        return function_copies(str(settings.function), train, seed)
    groups = make_copies(train["caption"].tolist(), settings, seed, cache=cache)
    rows = [
        (item, source, *copy)
        for item, source, copies in zip(train["id"].tolist(), train.index.tolist(), groups, strict=True)
        for copy in copies[settings.keep_original :]
    ]
    return pd.DataFrame(rows, columns=["id", "source", "caption", "edits"])


def _check(copies: pd.DataFrame, corpus: pd.DataFrame, where: str) -> None:
    splits = copies["id"].map(dict(zip(corpus["id"].tolist(), corpus["split"].tolist(), strict=True)))
    if len(unknown := copies.loc[splits.isna(), "id"].unique()):
        raise InputError(f"{where} name items that the data lacks: {listing(unknown)}")
    if len(held_out := copies.loc[splits != "train", "id"].unique()):
        raise InputError(f"{where} include validation or test items, which must not be trained on: {listing(held_out)}")
    for item, text in zip(copies["id"].tolist(), copies["caption"].tolist(), strict=True):
        if not WORD.search(check_caption(text, f"{where}, item {item!r}")):
            raise InputError(f"{where}, item {item!r}: a caption without a word")


def _with_originals(copies: pd.DataFrame, train: pd.DataFrame, keep_original: bool) -> pd.DataFrame:
    """Each caption is followed by its copies. One that has none stays, whatever `keep_original` says."""
    if "source" not in copies:  # an item's copies are dealt out among its captions
        turns = {item: cycle(rows) for item, rows in train.groupby("id").groups.items()}
        copies = copies.assign(source=[next(turns[item]) for item in copies["id"]], edits=[None] * len(copies))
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
        from bertcap.augmentation.int8 import int8_is_faster  # which brings torch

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
