"""The augmented training set as a table, one row per copy, and what augmentation did to it."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.config.settings import Augment
from bertcap.metrics.tokenizer import tokenize


def augment_corpus(corpus: pd.DataFrame, settings: Augment, seed: int, cache: Path | None = None) -> pd.DataFrame:
    """Columns id, source (the corpus row), copy, caption and edits. Only the training split is read."""
    train = corpus[corpus["split"] == "train"]
    groups = make_copies(train["caption"].tolist(), settings, seed, cache=cache)
    rows = [
        (item, source, number, copy.text, copy.edits)
        for item, source, copies in zip(train["id"].tolist(), train.index.tolist(), groups, strict=True)
        for number, copy in enumerate(copies)
    ]
    return pd.DataFrame(rows, columns=["id", "source", "copy", "caption", "edits"])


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
    """The realised edit rate over the generated copies, and the text before and after."""
    originals = corpus.loc[corpus["split"] == "train", "caption"].tolist()
    edits = table.loc[table["copy"] >= settings.keep_original, "edits"].map(len)
    words = sum(len(words_of(text)[0]) for text in originals) * len(edits) / len(originals)
    return {
        "edit_rate": float(edits.sum() / words) if words else 0.0,
        "unchanged_copies": float((edits == 0).mean()) if len(edits) else 1.0,
        "before": text_statistics(originals),
        "after": text_statistics(table["caption"].tolist()),
    }
