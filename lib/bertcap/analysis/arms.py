"""An arm of a recorded study: its settings, its runs, and what it is called."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bertcap.config import presets

AMOUNTS = ("train_fraction", "keep_items", "keep_captions")
METHODS = {
    "none": "No augmentation",
    "repeat": "Repeated",
    "bert": "BERT",
    "nlpaug": "nlpaug",
    "synonym": "Synonyms",
    "random": "Random words",
    "file": "Copies from",
    "function": "Copies by",
}
PAPER_AUGMENTATION = ("bert", 2, 0.1)


@dataclass(frozen=True)
class Tried:
    """One candidate of an arm's search."""

    values: dict[str, Any]
    trials: dict[int, dict[str, Any]]  # by seed: trial.json
    chosen: bool

    @property
    def score(self) -> float:
        return float(np.mean([trial["score"] for trial in self.trials.values()])) if self.trials else math.nan


@dataclass(eq=False)
class Arm:
    modality: str
    name: str
    label: str | None
    model: str
    seeds: list[int]  # as planned; `runs` has those that are done
    size: dict[str, Any]
    augment: dict[str, Any]
    train: dict[str, Any]
    runs: dict[int, dict[str, Any]]  # by seed: evaluation.json
    not_run: str | None
    edits: dict[str, Any] | None
    colour: str = ""
    base: str = ""  # its name in the study file, which it shares with itself at the other points of a sweep
    point: dict[str, Any] = field(default_factory=dict)
    search: list[Tried] = field(default_factory=list)
    planned: list[dict[str, Any]] | None = None  # the claims that stood before its runs were scored
    partly_planned: list[dict[str, Any]] = field(default_factory=list)  # those that stood before only some of them
    aside: bool = False  # it has another amount of data, or another point of the sweep, than the study's main arms
    qualifier: str = ""  # which amount or point, where the study has several

    @property
    def method(self) -> str:
        return self.augment["method"]

    @property
    def recipe(self) -> tuple[str, int, float]:
        """Its augmenter, d and p."""
        nlpaug = self.method == "bert" and self.augment["engine"] == "nlpaug"
        return "nlpaug" if nlpaug else self.method, self.augment["d"], self.augment["p"]

    @property
    def is_bert(self) -> bool:
        return self.size["architecture"] == "bert"

    @property
    def is_control(self) -> bool:
        """Trained on other data than the study's main arms, or on the wrong inputs."""
        return self.train["shuffle_inputs"] or self.aside

    @property
    def amount(self) -> tuple[float, ...]:
        """Its limits on the training data, in an order in which more data is greater."""
        return tuple(self.train[key] or math.inf for key in AMOUNTS)

    @property
    def searched(self) -> list[str]:
        return list(dict.fromkeys(key for tried in self.search for key in tried.values))

    @property
    def choice(self) -> Tried | None:
        return next((tried for tried in self.search if tried.chosen), None)

    def has_model_of(self, other: "Arm") -> bool:
        """Sizes that a search chose do not make it another model."""
        free = {key.removeprefix("model.") for key in self.searched + other.searched}
        return all(value == other.size.get(key) or key in free for key, value in self.size.items())

    @property
    def augmentation(self) -> str:
        name, given = METHODS[self.recipe[0]], self.augment
        if self.method in ("file", "function"):
            return f"{name} {given[self.method]}"
        keys = {"none": "", "repeat": "d"}.get(self.method, "dp")
        settled = [f"{key} = {given[key]:g}" for key in keys if self.choice or f"augment.{key}" not in self.searched]
        return ", ".join([name, *settled, *["fresh"] * given["fresh"]])

    @property
    def model_name(self) -> str:
        name = presets.LABELS.get(self.model, self.model)
        return name + (", random" if self.is_bert and not self.size["pretrained"] else "")

    def title(self, model: bool = True, augmentation: bool = True, qualified: bool = True) -> str:
        plain_decoder = model and self.is_bert and self.method == "none"  # its name says all
        words = [self.model_name] * model + [self.augmentation] * (augmentation and not plain_decoder)
        words += ["warm start"] * bool(self.train["init"])
        words += ["shuffled inputs"] * self.train["shuffle_inputs"]
        qualifier = self.qualifier if qualified and (self.point or not self.label) else ""
        return "; ".join(filter(None, [*([self.label] if self.label else words), qualifier]))

    @property
    def phrase(self) -> str:
        """Its title, for use within a sentence."""
        if self.label or self.is_control:
            return f"“{self.title()}”"
        captions = {"none": "without augmentation", "repeat": "with repeated captions"}
        model = self.model_name.replace(", random", " from a random start")
        return f"{model} {captions.get(self.method, f'with augmentation ({self.augmentation})')}"

    def phases(self, phase: str | None = None) -> list[dict[str, Any]]:
        """Each run's results after `phase`; by default, those of its final model."""
        runs = [run["phases"] for run in self.runs.values()]
        return [phases[phase or list(phases)[-1]] for phases in runs if not phase or phase in phases]

    def scores(self, phase: str | None = None) -> pd.DataFrame:
        """Seeds × metrics and style measures. An unavailable metric is NaN."""
        return pd.DataFrame([found["corpus"] | found["style"] for found in self.phases(phase)], dtype=float)

    def losses(self) -> pd.Series:
        """Each final model's loss per token, averaged over the test items. The first release recorded none."""
        return pd.Series([np.mean(found["loss"]) for found in self.phases() if found.get("loss")], dtype=float)

    def mean(self, metric: str = "CIDEr") -> float:
        return float(self.scores()[metric].mean()) if self.runs else np.nan

    @cached_property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame([row | {"seed": seed} for seed, run in self.runs.items() for row in run["history"]])

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.runs.values()))
