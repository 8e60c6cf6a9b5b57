"""How a study's setting differs from the papers'."""

from pathlib import PurePath
from typing import Any

import pandas as pd

from bertcap.analysis.arms import Arm
from bertcap.analysis.results import Results
from bertcap.config import presets
from bertcap.report.formats import Table


def _data(results: Results, modality: str) -> str:
    part = results.parts[modality]
    held_out = [f"{results.item_count(modality, split):,}" for split in ("val", "test")]
    text = f"{results.data_name(modality)}: {' / '.join([results.trained_on(modality), *held_out])} items"
    return " ".join(filter(None, [f"{text}.", part["data"]["note"], f"Data hash {part['audit']['hash']}."]))


def _features(about: dict[str, Any]) -> str:
    given = about["settings"]
    if about["source"] == "regions":
        return "bottom-up region features, as in the paper"
    if given.get("vectors"):
        ready = {"labels": "AudioSet's labels, one vector each", "vggish": "AudioSet's VGGish features"}
        return f"a deviation: {ready.get(about['source']) or 'ready vectors from ' + PurePath(given['vectors']).name}"
    if about["source"] == "backbone" and about["modality"] == "audio":
        name = PurePath(given["backbone"]).name
        return f"a deviation: {given['vectors_per_second']:g} vectors a second from frozen {name}"
    if about["source"] == "backbone":
        grid = f"a {given['grid']} × {given['grid']} grid and a global vector"
        return f"a deviation: {grid} from frozen {PurePath(given['backbone']).name} at {given['pixels']} pixels"
    weights = "PANNs weights" if about["source"] == "panns" else "pre-trained on tagging the training sounds"
    weights = f"taken from {PurePath(given['trunk']).name}" if given.get("trunk") else weights
    return f"CNN10 from {given['channels']} channels, {weights}, {'frozen' if given['frozen'] else 'fine-tuned'}"


def _each(values: list[str], between: str = "; ") -> str:
    return between.join(dict.fromkeys(values)) or "none"


def _length(arm: Arm) -> str:
    scst = f" + {arm.train['scst_epochs']} self-critical" if arm.train["scst_epochs"] else ""
    length = f"{arm.train['updates']:,} updates of" if arm.train["updates"] else arm.train["epochs"]
    return f"{length} cross-entropy{scst}"


def _schedules(arms: list[Arm]) -> str:
    """Each length of training, with the models that have it. A model with several has its variants named instead."""
    updates = sorted({arm.train["updates"] or 0 for arm in arms})
    if len(updates) > 2 and all("train.updates" in arm.searched and not arm.train["scst_epochs"] for arm in arms):
        return f"{updates[0]:,} to {updates[-1]:,} updates of cross-entropy, as each variant's search chose"
    users: dict[str, list[str]] = {}
    for arm in arms:
        several = len({_length(other) for other in arms if other.model == arm.model}) > 1
        name = f"“{arm.title()}”" if several else presets.LABELS.get(arm.model, arm.model)
        users.setdefault(_length(arm), []).append(name)
    return _each([f"{text} ({_each(names, ', ')})" if len(users) > 1 else text for text, names in users.items()])


def setting(results: Results, modality: str) -> Table | None:
    if not (arms := [arm for arm in results.arms(modality) if arm.runs]):
        return None
    about = results.parts[modality]["features"]
    firsts = {presets.LABELS.get(arm.model, arm.model): arm for arm in reversed(arms)}
    rules = {"count": "a fixed count of words", "independent": "each word independently"}
    consensus = {"beam": "", "consensus": ", with consensus decoding"}
    ours = {
        "data (train / val / test)": _data(results, modality),
        "features": _features(about) + ", standardised" * about["settings"].get("standardise", False),
        "models": _each(
            [f"{name} {arm.first['model']['parameters'] / 1e6:.1f} M" for name, arm in reversed(firsts.items())]
        ),
        "epochs": _schedules(arms),
        "beam width": _each(
            [f"{found['chosen']['beam']}{consensus[arm.train['decode']]}" for arm in arms for found in arm.phases()]
        ),
        "augmenter": _each(
            [
                f"{PurePath(a.augment['model']).name}, {rules[a.augment['selection']]}"
                for a in arms
                if a.method == "bert"
            ]
        ),
        "selected on": _each([f"validation {arm.train['select_on']}" for arm in arms]),
        "seeds": _each([str(len(arm.runs)) for arm in arms], " or "),
    }
    theirs = {
        "image": [
            "COCO: 113,287 / 5,000 / 5,000 photos", "bottom-up region features", "M2 38 M; AoANet 87 M; X-LAN 75 M",
            "12 cross-entropy + 7 self-critical", "5", "BERT through nlpaug", "not stated", "1",
        ],
        "audio": [
            "AudioCaps: about 49,000 / 500 / 950 clips", "CNN10 from 64 channels, PANNs weights", "10 M to 158 M",
            "30 cross-entropy", "up to 5", "none", "validation SPIDEr, in the authors' other code", "3",
        ],
    }  # fmt: skip
    cells = pd.DataFrame({"": list(ours), "this study": list(ours.values()), "the paper": theirs[modality]})
    signature = _each([found["signature"] for arm in arms for found in arm.phases()])
    notes = [f"Scorer: {signature}"]
    if count := results.parts[modality].get("bf16_runs"):
        notes.append(f"{count} of the {sum(len(arm.runs) for arm in arms)} runs were trained with cpu_precision: bf16.")
    if (count := results.parts[modality]["extractions"]) > 1:
        notes.append(f"The features were extracted {count} times for these runs, and can differ in their last digits.")
    return Table(f"{modality}_setting", f"The setting: {results.source(modality)}", cells, notes, labels=3)
