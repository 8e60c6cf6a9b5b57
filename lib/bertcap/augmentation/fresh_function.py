"""Fresh copies by the user's own function."""

from functools import lru_cache

import numpy as np
import pandas as pd

from bertcap.augmentation.edits import draws_for
from bertcap.augmentation.table import checked_copies, function_copies
from bertcap.config.settings import Augment
from bertcap.system.own_code import OwnCode


class FunctionCopies:
    """The user's function is called again for every pass over the items, with another seed each time."""

    def __init__(self, rule: Augment, corpus: pd.DataFrame, table: pd.DataFrame, seed: int) -> None:
        """`table` has the run's training captions."""
        self.rule, self.corpus, self.train, self.seed = rule, corpus, corpus.loc[table["source"].unique()], seed
        self.function, self.first_copy = OwnCode(str(rule.function)), int(rule.keep_original)
        self._copies = lru_cache(maxsize=1)(self._draw)

    def _draw(self, turn: int) -> dict[int, list[str]]:
        seed = int(np.random.default_rng([self.seed, turn]).integers(2**32))
        copies = checked_copies(function_copies(self.function, self.train, seed), self.corpus, self.train, self.rule)
        by_source: dict[int, list[str]] = {}
        for source, text in zip(copies["source"].tolist(), copies["caption"].tolist(), strict=True):
            by_source.setdefault(source, []).append(text)
        return by_source

    def __call__(self, source: int, original: str, turn: int) -> str:
        own = self._copies(turn).get(source, [original])
        return draws_for(self.seed, original, source, turn).choice(own)
