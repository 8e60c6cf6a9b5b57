"""A study's published results, read back as its arms with their runs, and each arm's label and colour."""

import math
from itertools import cycle
from pathlib import Path, PurePath
from typing import Any

from bertcap.config.arms import Arm, final_phase, recorded_arm
from bertcap.config.models import MODELS, BertSize, NeighboursSize, OwnSize
from bertcap.config.schema import Claim
from bertcap.system.storage import TRIAL_SCORES, digest, read_json, read_run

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
PAPER_METRICS = "paper_metrics.json"  # what scripts/paper_metrics.py adds to a study


def scores_hash(run: dict[str, Any]) -> str:
    """Names a run by what it scored, so that nothing that was worked out from it can outlive it."""
    return digest(final_phase(run)["items"])


class Results:
    def __init__(self, folder: Path) -> None:
        study = read_json(folder / "study.json", "study")
        self.folder, self.name, self.parts, self.overrides = folder, study["name"], study["parts"], study["overrides"]
        self.title, self.note = study["title"] or study["name"], study["note"]
        self.claims = {
            modality: {name: Claim(**claim) for name, claim in claims.items()}
            for modality, claims in study["claims"].items()
        }
        self.baselines: str | None = study.get("baselines")  # the study that recorded some of its arms
        later = folder / PAPER_METRICS
        self.paper_metrics: dict[str, Any] = read_json(later, "paper_metrics")["runs"] if later.exists() else {}
        self.run_folders: dict[tuple[Arm, int], Path] = {}
        self.all_arms = [self._arm(entry) for entry in study["arms"] if entry["modality"] in self.parts]

    def _arm(self, entry: dict[str, Any]) -> Arm:
        arm, folder = recorded_arm(entry), self.folder / entry.get("folder", "")
        about = arm.modality, arm.name, arm.model, arm.size, arm.augment, arm.train
        for name, seed in entry["runs"].items():
            self.run_folders[arm, seed] = folder / "runs" / name
            arm.runs[seed] = read_run(folder / "runs" / name)
        for tried in entry["search"]["candidates"] if entry["search"] else []:
            candidate = Arm(*about, seeds=tuple(entry["search"]["seeds"]), tuned=tried["values"])
            for name, seed in tried["trials"].items():
                candidate.runs[seed] = read_json(folder / "tuning" / name / TRIAL_SCORES, "trial")
            arm.candidates += (candidate,)
            if tried["chosen"]:
                arm.chosen = candidate
        return arm

    def arms(self, modality: str) -> list[Arm]:
        return [arm for arm in self.all_arms if arm.modality == modality]

    def run_folder(self, arm: Arm, seed: int) -> Path:
        return self.run_folders[arm, seed]

    def run_in(self, folder: Path) -> tuple[Arm, int] | None:
        """The arm and the seed whose run that folder holds."""
        return next((run for run, own in self.run_folders.items() if own == folder), None)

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
            return data["name"] or "soundscapes of ESC-10 recordings, with captions from templates"
        return data["name"] or DATA_NAMES.get(data["layout"]) or PurePath(data["captions"]).name


# What an arm is called, and its colour. Both follow from what it does, so they are the same in every study.

# Okabe and Ito's colour-blind-safe palette, then Paul Tol's muted one.
BLACK, ORANGE, SKY, GREEN = "#222222", "#E69F00", "#56B4E9", "#009E73"
BLUE, VERMILION, PURPLE, GREY = "#0072B2", "#D55E00", "#CC79A7", "#8c8c8c"
SPARE = ["#DDCC77", "#CC6677", "#117733", "#AA4499", "#44AA99", "#882255", "#999933", "#332288"]
METHODS = {  # a label and a colour
    "none": ("No augmentation", BLACK),
    "repeat": ("Repeated", GREY),
    "bert": ("BERT", BLUE),
    "nlpaug": ("nlpaug", SKY),
    "synonym": ("Synonyms", GREEN),
    "random": ("Random words", "#994F00"),
    "file": ("Copies from", None),
    "function": ("Copies by", None),
}
VARIANTS = {("bert", 2, 0.3): ORANGE, ("bert", 2, 0.5): VERMILION, ("bert", 3, 0.1): PURPLE}  # by method, d and p
AUGMENTERS = {"bert-base-uncased": "BERT", "distilbert-base-uncased": "DistilBERT"}
STARTS = {False: ", random", "embeddings": ", only its embeddings", "layers": ", only its layers"}
AMOUNTS = ("train.train_fraction", "train.keep_items", "train.keep_captions")


def method_of(arm: Arm) -> str:
    return "nlpaug" if arm.augment.method == "bert" and arm.augment.engine == "nlpaug" else arm.augment.method


def starts_at_random(arm: Arm) -> bool:
    return isinstance(arm.size, BertSize) and not arm.size.pretrained


def model_label(arm: Arm) -> str:
    return MODELS[arm.model].label if arm.model in MODELS else arm.model


def _searched(arm: Arm) -> set[str]:
    return {key for candidate in arm.candidates for key in candidate.tuned}


def _copies_label(arm: Arm) -> str:
    given, method = arm.augment, method_of(arm)
    name = METHODS[method][0]
    if method in ("file", "function"):
        return f"{name} {given.file or given.function}{', fresh' if given.fresh else ''}"
    if method == "bert":
        name = AUGMENTERS.get(PurePath(given.model).name, PurePath(given.model).name)
    words = [name]
    for key in {"none": "", "repeat": "d"}.get(method, "dp"):
        if arm.chosen or f"augment.{key}" not in _searched(arm):
            words.append(f"{key} = {getattr(given, key):g}")
    if given.fresh:
        words.append("fresh")
    return ", ".join(words)


def _label(arm: Arm) -> str:
    if arm.label:
        return arm.label
    words = [model_label(arm) + STARTS.get(getattr(arm.size, "pretrained", True), "")]
    if arm.augment.method != "none" or not isinstance(arm.size, BertSize | NeighboursSize | OwnSize):
        words.append(_copies_label(arm))
    if arm.train.loss:
        words.append(f"loss {arm.train.loss}")
    if arm.train.init:
        words.append("warm start")
    if arm.train.shuffle_inputs:
        words.append("shuffled inputs")
    return "; ".join(words)


def amounts(results: Results, arms: list[Arm]) -> dict[Arm, str]:
    """What tells each arm's data, or its point of a sweep, from the others'. Empty where all have the same."""
    by_items = len({results.training_size(arm)[0] for arm in arms}) > 1
    by_captions = len({arm.train.keep_captions for arm in arms}) > 1
    swept = {key for arm in arms for key in arm.point if key not in AMOUNTS}
    varied = {key for key in swept if len({str(arm.point.get(key)) for arm in arms}) > 1}
    found = {}
    for arm in arms:
        words = [f"{results.training_size(arm)[0]:,} items"] if by_items else []
        if by_captions:
            count = arm.train.keep_captions
            words.append({None: "all captions", 1: "1 caption each"}.get(count, f"{count} captions each"))
        words += [f"{key.partition('.')[2]} {value}" for key, value in arm.point.items() if key in varied]
        found[arm] = ", ".join(words)
    return found


def labels(arms: list[Arm], amount: dict[Arm, str]) -> dict[Arm, str]:
    """Arms that differ only in a setting that labels leave out also get their names."""
    plain = [(_label(arm), amount[arm]) for arm in arms]
    return {
        arm: f"{own[0]} ({arm.base})" if plain.count(own) > 1 else own[0] for arm, own in zip(arms, plain, strict=True)
    }


def _usual_colour(arm: Arm) -> str | None:
    method = method_of(arm)
    if arm.train.shuffle_inputs or arm.train.loss:
        return None
    if method == "none" and arm.model in MODELS and MODELS[arm.model].colour:
        return MODELS[arm.model].colour
    if any(key.startswith("augment.") for key in _searched(arm)):
        return METHODS[method][1]
    return VARIANTS.get((method, arm.augment.d, arm.augment.p), METHODS[method][1])


def colours(arms: list[Arm]) -> dict[Arm, str]:
    """An arm keeps its colour along a sweep. One whose usual colour is taken for its model gets a spare one."""
    spare = cycle(SPARE)
    taken: set[tuple[str, bool, str]] = set()
    by_base: dict[str, str] = {}
    for arm in arms:
        if arm.base not in by_base:
            colour = _usual_colour(arm)
            if colour is None or (arm.model, starts_at_random(arm), colour) in taken:
                colour = next(spare)
            taken.add((arm.model, starts_at_random(arm), colour))
            by_base[arm.base] = colour
    return {arm: by_base[arm.base] for arm in arms}
