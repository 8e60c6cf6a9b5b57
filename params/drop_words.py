"""An augmenter of your own: each copy lacks some of its caption's words."""

import random

import pandas as pd

CHANCE = 0.15  # that a word is dropped


def copies(table: pd.DataFrame) -> pd.DataFrame:
    """`table` has the columns id, file and caption. bertcap has seeded `random`."""
    return table.assign(caption=table["caption"].map(shortened))


def shortened(caption: str) -> str:
    kept = [word for word in caption.split() if random.random() >= CHANCE]
    return " ".join(kept) if any(map(str.isalpha, kept)) else caption
