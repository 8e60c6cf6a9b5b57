"""What a run learns from and is judged on: its captions, and the features that go with them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bertcap.config.settings import SPLITS, Train
from bertcap.data.corpus import item_ids
from bertcap.data.layouts import seeded_order
from bertcap.data.store import FeatureStore, load_scale, pad_features
from bertcap.data.subsets import Subset, refuse_seen
from bertcap.errors import InputError
from bertcap.system.limits import CAPTION_TOKENS
from bertcap.system.storage import read_json
from bertcap.training.decoding import Draws
from bertcap.training.vocabulary import Vocabulary


def split_captions(corpus: pd.DataFrame, split: str) -> pd.DataFrame:
    """Columns id, source, copy, caption and original: the table that augmentation makes, with one copy."""
    rows = corpus[corpus["split"] == split]
    return rows[["id", "caption"]].assign(source=rows.index, copy=0, original=rows["caption"])


def training_captions(corpus: pd.DataFrame, augmented: Path | None, settings: Train, seed: int) -> pd.DataFrame:
    """The captions that the run keeps, with their copies if `augmented` names notebook 02's folder."""
    if settings.init:
        refuse_seen(corpus, Path(settings.init), "train.init")
    kept = Subset.of(settings, seed).rows(corpus)
    if not augmented:
        return split_captions(kept, "train")
    columns = read_json(augmented / "augmented.json", "augmented")["columns"]
    table = pd.DataFrame({name: columns[name] for name in ("id", "source", "copy", "caption")})
    table["original"] = corpus["caption"].to_numpy()[table["source"]]
    return table[table["source"].isin(kept.index)]


def human_captions(table: pd.DataFrame) -> pd.DataFrame:
    """The training table as it was before augmentation."""
    first = table[table["copy"] == 0]
    return first.assign(caption=first["original"])


def with_lengths(settings: Train, corpus: pd.DataFrame, table: pd.DataFrame, vocabulary: Vocabulary) -> Train:
    """Where the study does not cut captions: room to learn and to write the longest training caption."""
    if settings.max_words:
        return settings
    texts = {*corpus.loc[corpus["split"] == "train", "caption"], *table["caption"]}
    longest = max(len(vocabulary.encode(text)) for text in texts)
    if longest > CAPTION_TOKENS:
        raise InputError(
            f"a training caption of {longest:,} tokens is past the limit of {CAPTION_TOKENS}; "
            "shorten it, or cut all captions with train.max_words"
        )
    return settings.model_copy(update={"max_words": longest, "max_length": settings.max_length or longest + 1})


class Inputs:
    """Each item's features, as padded batches."""

    def __init__(self, store: FeatureStore, corpus: pd.DataFrame, settings: Train, seed: int) -> None:
        store.require(corpus["id"].unique())
        self.store, self.corpus, self.most, self.seed = store, corpus, settings.max_regions, seed
        self.scale = load_scale(store.folder, store.about)
        self.instead: dict[str, str] = {}
        if settings.shuffle_inputs:  # the control that cannot see or hear: each item gets another's features
            for order in (seeded_order(item_ids(corpus, split), seed) for split in SPLITS):
                self.instead |= dict(zip(order, order[1:] + order[:1], strict=True))

    def draws(self, ids: Sequence[str], numbers: Sequence[int] = (0,)) -> Draws:
        """Keyed on a file's content, so that `caption` later gives it the same caption under any name."""
        rows = self.corpus[self.corpus["id"].isin(ids)]
        contents = dict(zip(rows["id"], rows["content"], strict=True)) if "content" in rows else {}
        return Draws(self.seed, [contents.get(item) or item for item in ids], numbers)

    def read_ahead(self, ids: Sequence[str]) -> None:
        self.store.read_ahead(self.instead.get(item, item) for item in ids)

    def unscaled(self, ids: Sequence[str]) -> list[np.ndarray]:
        return [self.store[self.instead.get(item, item)][: self.most] for item in ids]

    def arrays(self, ids: Sequence[str]) -> list[np.ndarray]:
        return list(map(self.scale, self.unscaled(ids))) if self.scale else self.unscaled(ids)

    def __call__(self, ids: Sequence[str]) -> tuple[Tensor, Tensor]:
        features, mask = pad_features(self.arrays(ids))
        return torch.from_numpy(features), torch.from_numpy(mask)
