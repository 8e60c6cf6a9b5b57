"""A study's published results, read back: its arms, their runs, and what each arm should be called."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from bertcap.config import presets
from bertcap.config.schema import Claim
from bertcap.config.settings import METRICS
from bertcap.metrics.style import STYLE_MEASURES
from bertcap.report import style
from bertcap.system.storage import RUN_SCORES, read_json

DATA_NAMES = {
    "scenes": "generated scenes",
    "soundscapes": "synthesised soundscapes",
    "flickr8k": "Flickr8k",
    "flickr30k": "Flickr30k",
    "coco": "COCO",
    "audiocaps": "AudioCaps",
    "clotho": "Clotho",
}
COLOURS = {  # by what an arm does, so that it has one colour in every figure of every study
    "No augmentation": style.BLACK,
    "Repeated, d = 2": style.GREY,
    "BERT, d = 2, p = 0.1": style.BLUE,
    "BERT, d = 2, p = 0.3": style.ORANGE,
    "BERT, d = 2, p = 0.5": style.VERMILION,
    "BERT, d = 3, p = 0.1": style.PURPLE,
    "Synonyms, d = 2, p = 0.1": style.GREEN,
    "nlpaug, d = 2, p = 0.1": style.SKY,
    **dict(zip(list(presets.LABELS)[3:], style.FURTHER, strict=False)),
}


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
    colour: str = style.BLACK

    @property
    def method(self) -> str:
        return self.augment["method"]

    @property
    def is_bert(self) -> bool:
        return self.size["architecture"] == "bert"

    @property
    def is_control(self) -> bool:
        """Trained on less data, or on the wrong inputs: it belongs in none of the papers' tables."""
        return self.train["shuffle_inputs"] or self.train["train_fraction"] < 1

    @property
    def augmentation(self) -> str:
        given = self.augment
        if self.method in ("none", "repeat"):
            return "No augmentation" if self.method == "none" else f"Repeated, d = {given['d']}"
        method = "Synonyms" if self.method == "synonym" else "nlpaug" if given["engine"] == "nlpaug" else "BERT"
        return f"{method}, d = {given['d']}, p = {given['p']:g}"

    @property
    def model_name(self) -> str:
        name = presets.LABELS.get(self.model, self.model)
        return name + (", random" if self.is_bert and not self.size["pretrained"] else "")

    def title(self, model: bool = True, augmentation: bool = True) -> str:
        plain_decoder = model and self.is_bert and self.method == "none"  # its name says all
        words = [self.model_name] * model + [self.augmentation] * (augmentation and not plain_decoder)
        words += ["shuffled inputs"] * self.train["shuffle_inputs"]
        words += [f"{self.train['train_fraction']:.0%} of the data"] * (self.train["train_fraction"] < 1)
        return self.label or "; ".join(words)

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

    def mean(self, metric: str = "CIDEr") -> float:
        return float(self.scores()[metric].mean()) if self.runs else np.nan

    @cached_property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame([row | {"seed": seed} for seed, run in self.runs.items() for row in run["history"]])

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.runs.values()))


class Results:
    def __init__(self, folder: Path) -> None:
        study = read_json(folder / "study.json", "study")
        self.folder, self.name, self.parts, self.overrides = folder, study["name"], study["parts"], study["overrides"]
        self.title, self.note = study["title"] or study["name"], study["note"]
        self.claims = {
            modality: {name: Claim(**claim) for name, claim in claims.items()}
            for modality, claims in study["claims"].items()
        }
        self.run_names = {
            (a["modality"], a["name"], seed): name for a in study["arms"] for name, seed in a["runs"].items()
        }
        self.all_arms = []
        for arm in study["arms"]:
            runs = {
                seed: read_json(folder / "runs" / name / RUN_SCORES, "evaluation") for name, seed in arm["runs"].items()
            }
            self.all_arms.append(Arm(**arm | {"runs": runs}))
        for modality in self.parts:
            self._tell_apart(self.arms(modality))

    @staticmethod
    def _tell_apart(arms: list[Arm]) -> None:
        """Where arms differ only in a setting that titles and colours leave out."""
        titles = [arm.title() for arm in arms]
        kinds = [(arm.model_name, arm.augmentation, arm.is_control) for arm in arms]
        spare = cycle(reversed(style.FURTHER))  # the decoders' colours come from the other end
        for number, arm in enumerate(arms):
            usual = COLOURS.get(arm.model if arm.is_bert and arm.method == "none" else arm.augmentation)
            first = kinds.index(kinds[number]) == number and not arm.is_control
            arm.colour = usual if usual and first else next(spare)
            if titles.count(arm.title()) > 1:
                arm.label = f"{arm.title()} ({arm.name})"

    def arms(self, modality: str) -> list[Arm]:
        return [arm for arm in self.all_arms if arm.modality == modality and modality in self.parts]

    def may_show(self, modality: str) -> bool:
        """Whether the report may hold this data set's pictures, sounds and captions."""
        return modality in self.parts and self.parts[modality]["data"]["redistribute"]

    def data_name(self, modality: str) -> str:
        data = self.parts[modality]["data"]
        recorded = data["layout"] == "soundscapes" and data["folder"]
        usual = "soundscapes of ESC-10 recordings" if recorded else DATA_NAMES.get(data["layout"])
        return data["name"] or usual or PurePath(data["captions"]).name

    def source(self, modality: str) -> str:
        """The words that every table and figure carries, so that no number passes for another study's."""
        found = {split: counts["found"] for split, counts in self.parts[modality]["audit"]["counts"].items()}
        study = f"study {self.name}" + (" with overrides" if self.overrides else "")
        return f"{study}, {self.data_name(modality)} ({found['train']:,} training and {found['test']:,} test items)"

    def score_rows(self, every_phase: bool = False) -> pd.DataFrame:
        """One row per run for its final model, or with `every_phase` one per run and phase, with the style measures."""
        rows = []
        for arm in self.all_arms:
            for seed, run in arm.runs.items():
                for phase, found in list(run["phases"].items())[0 if every_phase else -1 :]:
                    row = {
                        "study": self.name,
                        "modality": arm.modality,
                        "arm": arm.name,
                        "model": arm.model,
                        "seed": seed,
                    }
                    chosen = {key: found["chosen"][key] for key in ("epoch", "updates", "beam")}
                    more = {"phase": phase, **chosen, **found["style"], "signature": found["signature"]}
                    rows.append(row | found["corpus"] | (more if every_phase else {}))
        table = pd.DataFrame(rows)
        last = [name for name in (*METRICS, *STYLE_MEASURES, "signature") if name in table]
        return table[[name for name in table if name not in last] + last]
