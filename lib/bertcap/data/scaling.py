"""Standardising features by the mean and the deviation of each channel over the training split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.data.corpus import item_ids
from bertcap.data.store import FeatureStore
from bertcap.system.arrayfiles import load_arrays, save_arrays

SCALE = "scale.safetensors"  # beside the features, and beside each model that was trained on them


@dataclass(frozen=True)
class Scale:
    mean: np.ndarray
    deviation: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) / self.deviation


def save_scale(store: FeatureStore, corpus: pd.DataFrame) -> None:
    """The store keeps the vectors as they were made; they are scaled as they are read."""
    ids = item_ids(corpus, "train")
    rows = sum(len(store[item]) for item in ids)
    mean = sum((store[item].sum(0, dtype=np.float64) for item in ids), np.zeros(store.width)) / rows
    deviation = np.sqrt(sum((np.square(store[item] - mean).sum(0) for item in ids), np.zeros(store.width)) / rows)
    deviation[deviation < 1e-6] = 1  # a channel that never varies in training is only shifted
    save_arrays(store.folder / SCALE, "features", {"mean": mean.astype("f4"), "deviation": deviation.astype("f4")})


def load_scale(folder: Path, about: dict) -> Scale | None:
    """None unless the features that `about` describes are standardised."""
    return Scale(**load_arrays(folder / SCALE, "features")[0]) if about.get("settings", {}).get("standardise") else None
