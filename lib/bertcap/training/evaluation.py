"""Captioning the held-out items with a finished run, and storing the predictions and their scores."""

import math
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bertcap.config.keys import without_paths
from bertcap.data.corpus import item_ids
from bertcap.data.export import human_markers, marker
from bertcap.data.store import FeatureStore
from bertcap.data.subsets import Subset
from bertcap.metrics.catalogue import METRICS
from bertcap.metrics.scores import Scores
from bertcap.system.progress import batches_of
from bertcap.system.storage import read_json, write_json
from bertcap.training.batches import CaptionSet
from bertcap.training.captioner import RunCaptioner, TrainedCaptioner, load_captioner
from bertcap.training.decoding import gram_weights
from bertcap.training.examples import Inputs, split_captions
from bertcap.training.validation import item_losses

Drawn = list[dict[str, str]]  # for each draw: id → caption
OTHER = "other decoding"  # among the phases: the final model, by the decoding that the run does not use


class FinishedRun:
    """Each phase's chosen model, at the beam width that was chosen with it. `seed` is the run's own if it is None."""

    def __init__(
        self, folder: Path, corpus: pd.DataFrame, store: FeatureStore, seed: int | None = None, code: str | None = None
    ) -> None:
        self.described = read_json(folder / "captioner.json", "captioner")
        self.corpus, self.training = corpus, read_json(folder / "training.json", "training")
        self.captioners = {phase: load_captioner(folder, phase=phase, code=code) for phase in self.training["chosen"]}
        self.phase, self.final = list(self.captioners.items())[-1]
        self.settings = self.final.settings
        self.inputs = Inputs(store, corpus, self.settings, (self.final.seed or 0) if seed is None else seed)
        self.learnt = Subset.of(self.settings, self.inputs.seed).rows(corpus)

    def predict(self, both_decodings: bool = False) -> dict[str, Drawn]:
        """The test captions, by phase."""
        captioners = dict(self.captioners)
        if both_decodings and isinstance(self.final, TrainedCaptioner):
            captioners[OTHER] = other = copy(self.final)
            other.weights = other.weights or gram_weights(self.learnt)
            decode = "consensus" if self.settings.decode == "beam" else "beam"
            other.settings = self.settings.model_copy(update={"decode": decode})
        numbers = range(self.settings.consensus_draws)
        return {phase: self._captions(captioner, "test", numbers) for phase, captioner in captioners.items()}

    def validate(self) -> dict[str, str]:
        """The final model's validation captions, by another draw than the one that it was chosen on."""
        return self._captions(self.final, "val", [1])[0]

    def _captions(self, captioner: RunCaptioner, split: str, numbers: Sequence[int]) -> Drawn:
        parts: list[Drawn] = []
        for ids in batches_of(item_ids(self.corpus, split), 1_024, "captioning"):
            drawn = captioner.draw(self.inputs.unscaled(ids), self.inputs.draws(ids, numbers))
            parts.append([dict(zip(ids, captions, strict=True)) for captions in drawn])
        return [{item: text for part in draw for item, text in part.items()} for draw in zip(*parts, strict=True)]

    def losses(self) -> pd.DataFrame:
        """Test items × phases: the negative log-likelihood per token of the item's references. A lookup has none."""
        losses = {}
        for phase, run in self.captioners.items():
            if isinstance(run, TrainedCaptioner):
                captions = CaptionSet(split_captions(self.corpus, "test"), run.vocabulary, self.inputs, run.settings)
                losses[phase] = pd.Series(np.divide(*item_losses(run.model, captions, run.settings)), captions.ids)
        return pd.DataFrame(losses)

    def recited(self, predictions: dict[str, Drawn]) -> dict[str, float]:
        """By phase, the percentage of its captions that are, word for word, a human caption that it learnt from."""
        known = human_markers(self.learnt["caption"])
        return {
            phase: 100 * float(np.mean([marker(text) in known for draw in drawn for text in draw.values()]))
            for phase, drawn in predictions.items()
        }


def _corpus(scores: Scores) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in scores.corpus.items()}


def _shares(scores: Scores) -> dict[Any, list[float]]:
    return scores.shares.round(1).to_dict("list")


def _brief(scores: Scores) -> dict[str, Any]:
    """For a view that no claim is tested on."""
    means = [name for name in scores.items.dropna(axis="columns") if METRICS[str(name)].is_mean]
    return {"corpus": _corpus(scores), "items": scores.items[means].round(1).to_dict("list"), "shares": _shares(scores)}


def save_evaluation(
    run: FinishedRun,
    predictions: dict[str, Drawn],
    scores: dict[str, Scores],
    folder: Path,
    *,
    losses: pd.DataFrame,
    recited: dict[str, float],
    validation: Scores,
    human: dict[str, Any] | None,
) -> None:
    """Write evaluation.json: all that the report needs of a run, and no caption but the model's own."""
    ids, phases = list(scores[run.phase].items.index), {}
    for phase, chosen in run.training["chosen"].items():
        first, *further = ([draw[item] for item in ids] for draw in predictions[phase])
        phases[phase] = {
            "chosen": chosen,
            "corpus": _corpus(scores[phase]),
            "style": scores[phase].style | {"recited %": recited[phase]},
            "signature": scores[phase].signature,
            "unavailable": scores[phase].unavailable,
            "captions": first,
            "further_draws": list(zip(*further, strict=True)),  # by item, since that packs better
            "items": scores[phase].items.dropna(axis="columns").round(2).to_dict("list"),
            "shares": _shares(scores[phase]),
            "loss": losses.loc[ids, phase].round(3).tolist() if phase in losses else None,
        }
    model = {key: value for key, value in run.described.items() if key not in ("vocabulary", "train", "seed")}
    content = {
        "model": without_paths(model),
        "selected_on": run.settings.select_on,
        "history": run.training["history"],
        "validation_items": run.training["item_scores"],
        "validation": _brief(validation),
        "human": human,
        "ids": ids,
        "phases": phases,
    }
    if OTHER in scores:
        content["other_decoding"] = _brief(scores[OTHER])
    write_json(folder / "evaluation.json", "evaluation", content, indent=None)
