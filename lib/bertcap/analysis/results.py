"""A study's published results, read back: its arms, their runs, and what each arm should be called."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from bertcap.analysis.arms import AMOUNTS, Arm, Tried
from bertcap.analysis.colours import give_colours
from bertcap.config.schema import Claim
from bertcap.config.settings import METRICS, Augment, Train
from bertcap.metrics.style import STYLE_MEASURES
from bertcap.system.storage import RUN_SCORES, TRIAL_SCORES, read_json

DATA_NAMES = {
    "scenes": "generated scenes",
    "soundscapes": "synthesised soundscapes",
    "flickr8k": "Flickr8k",
    "flickr30k": "Flickr30k",
    "coco": "COCO",
    "audiocaps": "AudioCaps",
    "audiocaps_labels": "AudioCaps from AudioSet's labels, without audio",
    "musiccaps": "MusicCaps",
    "clotho": "Clotho",
}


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
        self.all_arms = list(map(self._arm, study["arms"]))
        for modality in self.parts:
            self._tell_apart(self.arms(modality))

    def _arm(self, entry: dict[str, Any]) -> Arm:
        def read(kind: str, parent: str, file: str, seeds: dict[str, int]) -> dict[int, dict[str, Any]]:
            return {seed: read_json(self.folder / parent / name / file, kind) for name, seed in seeds.items()}

        search = [
            Tried(one["values"], read("trial", "tuning", TRIAL_SCORES, one["trials"]), one["chosen"])
            for one in (entry["search"] or {}).get("candidates", [])
        ]
        # A study from an earlier release lacks the later settings, which it had at their defaults.
        settings = {name: kind().model_dump() | entry[name] for name, kind in (("augment", Augment), ("train", Train))}
        runs = read("evaluation", "runs", RUN_SCORES, entry["runs"])
        values: dict[str, Any] = {**entry, **settings, "runs": runs, "search": search}
        return Arm(**values)

    def _tell_apart(self, arms: list[Arm]) -> None:
        """In a sweep, the main arms are those with the most data that has runs. Otherwise they have the first arm's."""
        firsts = list({str(arm.point): arm for arm in reversed(arms)}.values())[::-1]
        ran = [first for first in firsts if any(arm.runs for arm in arms if arm.point == first.point)] or firsts
        main = max(ran, key=lambda arm: arm.amount) if firsts[1:] else max(arms, key=lambda arm: arm.amount[0])
        varied = [key for key in AMOUNTS if len({arm.train[key] for arm in arms}) > 1]
        for arm in arms:
            arm.aside = (arm.point, arm.amount) != (main.point, main.amount)
            others = {key: value for key, value in arm.point.items() if key.removeprefix("train.") not in AMOUNTS}
            words = [*self._amount_words(arm, varied), *(f"{key.partition('.')[2]} {v}" for key, v in others.items())]
            arm.qualifier = ", ".join(words)
        give_colours(arms)
        titles = [arm.title() for arm in arms]
        for arm, title in zip(arms, titles, strict=True):
            if titles.count(title) > 1:  # they differ only in a setting that titles leave out
                arm.label = f"{arm.title(qualified=not arm.point)} ({arm.base})"

    def _amount_words(self, arm: Arm, varied: list[str]) -> Iterator[str]:
        if not arm.point and "keep_items" not in varied:
            yield from [f"{arm.train['train_fraction']:.0%} of the data"] * (arm.train["train_fraction"] < 1)
        elif {"keep_items", "train_fraction"}.intersection(varied):
            yield f"{self.training_size(arm)[0]:,} items"
        if "keep_captions" in varied:
            count = arm.train["keep_captions"]
            yield f"{count} caption{'s' * (count > 1)} each" if count else "all captions"

    def training_size(self, arm: Arm) -> tuple[int, int]:
        """Its training items, and about how many human captions they have."""
        audit, given = self.parts[arm.modality]["audit"], arm.train
        every = audit["counts"]["train"]["found"]
        items = given["keep_items"] or max(1, round(given["train_fraction"] * every))
        return items, round(items * min(given["keep_captions"] or math.inf, audit["captions"]["train"] / every))

    def item_count(self, modality: str, split: str) -> int:
        return self.parts[modality]["audit"]["counts"][split]["found"]

    def arms(self, modality: str) -> list[Arm]:
        return [arm for arm in self.all_arms if arm.modality == modality and modality in self.parts]

    def peers(self, modality: str, wanted: Callable[[Arm], object]) -> list[Arm]:
        """The arms for one of the papers' tables: the main ones, unless those that are `wanted` all have less data."""
        arms = [arm for arm in self.arms(modality) if not arm.train["shuffle_inputs"]]
        best = max(arms, key=lambda arm: (bool(wanted(arm)), not arm.aside, bool(arm.runs), arm.amount), default=None)
        return [arm for arm in arms if best and (arm.point, arm.amount) == (best.point, best.amount)]

    def may_show(self, modality: str) -> bool:
        """Whether the report may hold this data set's pictures, sounds and captions."""
        return modality in self.parts and self.parts[modality]["data"]["redistribute"]

    def data_name(self, modality: str) -> str:
        data = self.parts[modality]["data"]
        recorded = data["layout"] == "soundscapes" and data["folder"]
        usual = "soundscapes of ESC-10 recordings" if recorded else DATA_NAMES.get(data["layout"])
        return data["name"] or usual or PurePath(data["captions"]).name

    def stamp(self, modality: str) -> str:
        """The few words that every figure carries, so that it cannot pass for another study's."""
        return f"study {self.name}" + " with overrides" * bool(self.overrides) + self.stand_in(modality)

    def stand_in(self, modality: str) -> str:
        """What must be said beside every score, if the models never met the data's sounds."""
        return ", with labels in place of audio" * (self.parts[modality]["features"]["source"] == "labels")

    def trained_on(self, modality: str, arms: list[Arm] | None = None) -> str:
        """The numbers of training items of these arms, or of all: `500 or 2,000`."""
        counts = sorted({self.training_size(arm)[0] for arm in arms or self.arms(modality)})
        return " or ".join(f"{count:,}" for count in counts)

    def source(self, modality: str, arms: list[Arm] | None = None) -> str:
        """The words that every saved table carries, so that no number passes for another study's."""
        study = f"study {self.name}" + (" with overrides" if self.overrides else "")
        sizes = f"{self.trained_on(modality, arms)} training and {self.item_count(modality, 'test'):,} test items"
        return f"{study}, {self.data_name(modality)} ({sizes})"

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
        table = pd.DataFrame(rows, columns=None if rows else ["study", "modality", "arm", "model", "seed", "CIDEr"])
        last = [name for name in (*METRICS, *STYLE_MEASURES, "signature") if name in table]
        return table[[name for name in table if name not in last] + last]
