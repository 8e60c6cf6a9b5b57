"""Captioning the test split with a finished run, and storing the predictions and their scores."""

import math
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.config.keys import without_paths
from bertcap.data.corpus import item_ids
from bertcap.data.store import FeatureStore
from bertcap.data.subsets import Subset
from bertcap.metrics.catalogue import PRIMARY
from bertcap.metrics.scores import Scores
from bertcap.system.progress import batches_of
from bertcap.system.storage import read_json, write_json
from bertcap.training.batches import CaptionSet
from bertcap.training.captioner import TrainedCaptioner
from bertcap.training.decoding import gram_weights
from bertcap.training.examples import Inputs, split_captions
from bertcap.training.validation import item_losses

Predictions = dict[str, dict[str, str]]  # phase → id → caption
OTHER = "other decoding"  # among the phases: the final model, by the decoding that the run does not use


def predict(trained: Path, corpus: pd.DataFrame, store: FeatureStore, seed: int, both: bool = False) -> Predictions:
    """The test captions of each phase's chosen model, at the beam width that was chosen with it."""
    ids = item_ids(corpus, "test")

    def captions(captioner: TrainedCaptioner) -> dict[str, str]:
        inputs = Inputs(store, corpus, captioner.settings, seed)
        parts = (captioner.caption_features(inputs.unscaled(batch)) for batch in batches_of(ids, 256, "captioning"))
        return dict(zip(ids, chain.from_iterable(parts), strict=True))

    predictions = {}
    for phase in _phases(trained):
        captioner = TrainedCaptioner(trained, phase)
        predictions[phase] = captions(captioner)
    if both:
        settings = captioner.settings
        captioner.weights = captioner.weights or gram_weights(Subset.of(settings, seed).rows(corpus))
        captioner.settings = settings.model_copy(
            update={"decode": "consensus" if settings.decode == "beam" else "beam"}
        )
        predictions[OTHER] = captions(captioner)
    return predictions


def _phases(trained: Path) -> list[str]:
    return list(read_json(trained / "training.json", "training")["chosen"])


def held_out_losses(trained: Path, corpus: pd.DataFrame, store: FeatureStore, seed: int) -> pd.DataFrame:
    """Test items × phases: the negative log-likelihood per token of the item's references."""
    losses = {}
    for phase in _phases(trained):
        run = TrainedCaptioner(trained, phase)
        inputs = Inputs(store, corpus, run.settings, seed)
        captions = CaptionSet(split_captions(corpus, "test"), run.vocabulary, inputs, run.settings)
        losses[phase] = pd.Series(np.divide(*item_losses(run.model, captions, run.settings)), captions.ids)
    return pd.DataFrame(losses)


def save_evaluation(
    predictions: Predictions, scores: dict[str, Scores], trained: Path, folder: Path, losses: pd.DataFrame | None = None
) -> None:
    """Write evaluation.json: all that the report needs of a run, and no caption but the model's own."""
    described = read_json(trained / "captioner.json", "captioner")
    training = read_json(trained / "training.json", "training")
    ids = list(next(iter(scores.values())).items.index)

    def corpus(scored: Scores) -> dict[str, float | None]:
        return {name: None if math.isnan(value) else value for name, value in scored.corpus.items()}

    phases = {
        phase: {
            "chosen": chosen,
            "corpus": corpus(scores[phase]),
            "style": scores[phase].style,
            "signature": scores[phase].signature,
            "unavailable": scores[phase].unavailable,
            "captions": [predictions[phase][item] for item in ids],
            "items": scores[phase].items.dropna(axis="columns").round(2).to_dict("list"),
            "loss": None if losses is None else losses.loc[ids, phase].round(3).tolist(),
        }
        for phase, chosen in training["chosen"].items()
    }
    content = {
        "model": without_paths({key: value for key, value in described.items() if key not in ("vocabulary", "train")}),
        "selected_on": described["train"]["select_on"],
        "history": training["history"],
        "validation_items": training["item_scores"],
        "ids": ids,
        "phases": phases,
    }
    if other := scores.get(OTHER):
        content["other_decoding"] = {
            "corpus": corpus(other),
            "items": {PRIMARY: other.items[PRIMARY].round(2).tolist()},
        }
    write_json(folder / "evaluation.json", "evaluation", content, indent=None)
