"""A study's published results, read back as its arms with their runs."""

import math
from pathlib import Path, PurePath
from typing import Any

from bertcap.config.arms import Arm
from bertcap.config.models import SIZES
from bertcap.config.schema import Claim
from bertcap.config.settings import Augment, Train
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
        self.all_arms = [self._arm(entry) for entry in study["arms"] if entry["modality"] in self.parts]

    def _arm(self, entry: dict[str, Any]) -> Arm:
        """A study from an earlier release lacks the later settings, which it had at their defaults."""
        settings = (
            SIZES[entry["size"]["architecture"]](**entry["size"]),
            Augment(**entry["augment"]),
            Train(**entry["train"]),
        )
        about = entry["modality"], entry["name"], entry["model"], *settings
        arm = Arm(*about, seeds=tuple(entry["seeds"]), label=entry["label"], base=entry["base"], point=entry["point"])
        arm.not_run, arm.edits = entry["not_run"], entry["edits"]
        arm.planned, arm.partly_planned = entry["planned"], entry.get("partly_planned", [])
        for name, seed in entry["runs"].items():
            arm.runs[seed] = read_json(self.folder / "runs" / name / RUN_SCORES, "evaluation")
        for tried in entry["search"]["candidates"] if entry["search"] else []:
            candidate = Arm(*about, seeds=tuple(entry["search"]["seeds"]), tuned=tried["values"])
            for name, seed in tried["trials"].items():
                candidate.runs[seed] = read_json(self.folder / "tuning" / name / TRIAL_SCORES, "trial")
            arm.candidates += (candidate,)
            if tried["chosen"]:
                arm.chosen = candidate
        return arm

    def arms(self, modality: str) -> list[Arm]:
        return [arm for arm in self.all_arms if arm.modality == modality]

    def run_folder(self, arm: Arm, seed: int) -> Path:
        return self.folder / "runs" / self.run_names[arm.modality, arm.name, seed]

    def item_count(self, modality: str, split: str) -> int:
        return self.parts[modality]["audit"]["counts"][split]["found"]

    def training_size(self, arm: Arm) -> tuple[int, int]:
        """Its training items, and about how many human captions they have."""
        every = self.item_count(arm.modality, "train")
        items = arm.train.keep_items or max(1, round(arm.train.train_fraction * every))
        each = self.parts[arm.modality]["audit"]["captions"]["train"] / every
        return items, round(items * min(arm.train.keep_captions or math.inf, each))

    def data_name(self, modality: str) -> str:
        data = self.parts[modality]["data"]
        if data["layout"] == "soundscapes" and data["folder"]:
            return data["name"] or "soundscapes of ESC-10 recordings"
        return data["name"] or DATA_NAMES.get(data["layout"]) or PurePath(data["captions"]).name
