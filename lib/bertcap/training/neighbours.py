"""A captioner without training: of the nearest training items' captions, the one that agrees most with the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.metrics.catalogue import PRIMARY
from bertcap.metrics.consensus import GramWeights, most_agreed
from bertcap.metrics.scores import Scores
from bertcap.metrics.tokenizer import as_models_write, tokenize
from bertcap.system.arrayfiles import load_arrays, save_arrays
from bertcap.system.storage import write_json
from bertcap.training.decoding import Draws, gram_weights
from bertcap.training.examples import Inputs

NEIGHBOURS = "neighbours.safetensors"
BATCH = 64  # items


def _pooled(items: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([rows.mean(0, dtype=np.float32) for rows in items])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Neighbours:
    vectors: np.ndarray  # (training items, width), of length 1
    mean: np.ndarray
    deviation: np.ndarray
    captions: list[list[str]]  # by training item
    weights: GramWeights

    @classmethod
    def of(cls, train: pd.DataFrame, inputs: Inputs) -> "Neighbours":
        """An item is the mean of its vectors. Each channel is standardised, so that a rare label counts for more."""
        captions = captions_by_item(train)
        pooled = np.concatenate([_pooled(inputs.unscaled([item])) for item in captions])
        mean, deviation = pooled.mean(0), pooled.std(0)
        deviation[deviation < 1e-6] = np.inf  # a channel that never varies tells no training item from another
        plain = [list(map(as_models_write, texts)) for texts in captions.values()]
        return cls(_unit((pooled - mean) / deviation), mean, deviation, plain, gram_weights(train))

    @classmethod
    def load(cls, folder: Path) -> "Neighbours":
        arrays, notes = load_arrays(folder / NEIGHBOURS, "neighbours")
        return cls(**arrays, captions=notes["captions"], weights=GramWeights.load(folder))

    def save(self, folder: Path) -> None:
        arrays = {"vectors": self.vectors, "mean": self.mean, "deviation": self.deviation}
        save_arrays(folder / NEIGHBOURS, "neighbours", arrays, captions=self.captions)

    def nearness(self, items: Sequence[np.ndarray]) -> np.ndarray:
        """(items, training items) cosines, rounded so that equal items tie."""
        return (_unit((_pooled(items) - self.mean) / self.deviation) @ self.vectors.T).round(5)

    def __call__(self, items: Sequence[np.ndarray], count: int, draws: Draws) -> list[list[str]]:
        """By draw and item, the caption from `count` neighbours. Draws differ only among equally near ones."""
        found: list[list[str]] = [[] for _ in draws.numbers]
        for start in range(0, len(items), BATCH):
            cosines = self.nearness(items[start : start + BATCH])
            for number, so_far in zip(draws.numbers, found, strict=True):
                chosen = (nearest(row, count, draws.generator(n, number)) for n, row in enumerate(cosines, start))
                tallies = [Counter(text for item in own for text in self.captions[item]) for own in chosen]
                so_far += most_agreed(tallies, tokenize, self.weights)
        return found


def nearest(cosines: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """The places of the `count` largest, the largest first. Equal ones are in a random order."""
    count = min(count, len(cosines))
    near = rng.permutation(np.flatnonzero(cosines >= np.partition(cosines, -count)[-count]))
    return near[np.argsort(-cosines[near], kind="stable")[:count]].tolist()


def save_choice(tried: dict[int, Scores], settings: Train, folder: Path) -> dict[str, Any]:
    """Write training.json, with a row for each number of neighbours. Returns the best, and of equals the first."""
    history: list[dict[str, Any]] = [
        {"phase": "xe", "epoch": epoch, "updates": 0, "beam": 1, "neighbours": count, **scores.corpus}
        for epoch, (count, scores) in enumerate(tried.items(), 1)
    ]
    items = [scores.items[PRIMARY].round(1).tolist() for scores in tried.values()]
    best = int(np.argmax([row[settings.select_on] for row in history]))
    summary = {"history": history, "item_scores": items, "chosen": {"xe": history[best]}}
    write_json(folder / "training.json", "training", summary | {"chosen_items": {"xe": items[best]}}, indent=None)
    return history[best]
