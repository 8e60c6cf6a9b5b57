"""The part of the training split that one run may learn from."""

from dataclasses import dataclass

import pandas as pd

from bertcap.config.settings import Train
from bertcap.data.corpus import item_ids
from bertcap.data.layouts import seeded_order
from bertcap.errors import InputError


@dataclass(frozen=True)
class Subset:
    """For one seed it is the same in every arm, and a smaller one lies within a larger one."""

    train_fraction: float = 1.0
    keep_items: int | None = None
    keep_captions: int | None = None
    seed: int = 0

    @classmethod
    def of(cls, settings: Train, seed: int) -> "Subset":
        return cls(settings.train_fraction, settings.keep_items, settings.keep_captions, seed)

    def rows(self, corpus: pd.DataFrame) -> pd.DataFrame:
        """The corpus rows that are kept, in their order."""
        rows = corpus[corpus["split"] == "train"]
        if self.keep_items or self.train_fraction < 1:
            order = seeded_order(item_ids(corpus, "train"), self.seed)
            if (count := self.keep_items or max(1, round(self.train_fraction * len(order)))) > len(order):
                raise InputError(f"train.keep_items is {count:,}, but there are only {len(order):,} training items")
            rows = rows[rows["id"].isin(order[:count])]
        if self.keep_captions:
            keys = rows["id"] + " " + rows["caption"]
            places = {key: place for place, key in enumerate(seeded_order(keys.tolist(), self.seed))}
            rows = rows[keys.map(places).groupby(rows["id"]).rank(method="first") <= self.keep_captions]
        return rows
