"""Captioning the test split with a finished run, and storing the predictions and their scores."""

import math
from pathlib import Path

import pandas as pd

from bertcap.data.corpus import item_ids
from bertcap.data.store import FeatureStore
from bertcap.metrics.scores import Scores
from bertcap.system.progress import batches_of
from bertcap.system.storage import read_json, write_json
from bertcap.trained.captioner import TrainedCaptioner
from bertcap.training.examples import Inputs

Predictions = dict[str, dict[str, str]]  # phase → id → caption


def predict(trained: Path, corpus: pd.DataFrame, store: FeatureStore, seed: int) -> Predictions:
    """The test captions of each phase's chosen model, at the beam width that was chosen with it."""
    predictions = {}
    for phase in read_json(trained / "training.json", "training")["chosen"]:
        captioner = TrainedCaptioner(trained, phase)
        inputs, ids = Inputs(store, corpus, captioner.settings, seed), item_ids(corpus, "test")
        texts = [
            text
            for batch in batches_of(ids, 256, "captioning")
            for text in captioner.caption_features(inputs.arrays(batch))
        ]
        predictions[phase] = dict(zip(ids, texts, strict=True))
    return predictions


def save_evaluation(predictions: Predictions, scores: dict[str, Scores], trained: Path, folder: Path) -> None:
    """Write evaluation.json: all that the report needs of a run, and no caption but the model's own."""
    described = read_json(trained / "captioner.json", "captioner")
    training = read_json(trained / "training.json", "training")
    phases = {
        phase: {
            "chosen": training["chosen"][phase],
            "corpus": {name: None if math.isnan(value) else value for name, value in scored.corpus.items()},
            "style": scored.style,
            "signature": scored.signature,
            "unavailable": scored.unavailable,
            "captions": [predictions[phase][item] for item in scored.items.index],
            "items": scored.items.dropna(axis="columns").round(2).to_dict("list"),
        }
        for phase, scored in scores.items()
    }
    content = {
        "model": {key: value for key, value in described.items() if key not in ("vocabulary", "train")},
        "selected_on": described["train"]["select_on"],
        "history": training["history"],
        "validation_items": training["item_scores"],
        "ids": list(next(iter(scores.values())).items.index),
        "phases": phases,
    }
    write_json(folder / "evaluation.json", "evaluation", content, indent=None)
