"""The report's sentences, computed from the scores: what was found, and how the setting differs from the papers'."""

from pathlib import PurePath
from typing import Any

import pandas as pd

from bertcap import presets
from bertcap.report.formats import Table
from bertcap.report.results import Arm, Results
from bertcap.report.tables import decoders, main_arms


def _difference(arm: Arm, baseline: Arm) -> str:
    return f"{arm.mean() - baseline.mean():+.1f}".replace("-", "−")


def answer(results: Results) -> list[str]:
    sentences = []
    for modality in results.parts:
        arms = [arm for arm in main_arms(results, modality) if arm.runs]
        plain = next((arm for arm in arms if arm.method == "none"), None)
        if plain and (
            others := [f"{_difference(arm, plain)} ({arm.title(model=False)})" for arm in arms if arm is not plain]
        ):
            sentences.append(
                f"On {results.data_name(modality)}, {plain.model_name} reaches a test CIDEr of {plain.mean():.1f} "
                f"without augmentation. The other arms change that by {', '.join(others)}."
            )
        for control in (arm for arm in results.arms(modality) if arm.runs and arm.train["shuffle_inputs"]):
            sentences.append(f"Given another item's input, {control.model_name} reaches {control.mean():.1f}.")
    random = {arm.model: arm for arm in decoders(results, False) if arm.runs}
    for arm in decoders(results, True):
        if arm.runs:
            gain = f", {_difference(arm, random[arm.model])} against a random start" if arm.model in random else ""
            sentences.append(
                f"On {results.data_name('audio')}, pre-trained {arm.model_name} reaches {arm.mean():.1f}{gain}."
            )
    seeds = [arm.scores()["CIDEr"].std() for arm in results.all_arms if len(arm.runs) > 1]
    if seeds:
        spread = (
            f"From seed to seed, CIDEr varies with a standard deviation of {pd.Series(seeds).pow(2).mean() ** 0.5:.1f}."
        )
        return [*sentences, f"{spread} Differences of that size are not evidence."]
    return [*sentences, "Each arm ran with one seed, so none of these differences can be told from chance."]


def _data(results: Results, modality: str) -> str:
    part = results.parts[modality]
    counts = part["audit"]["counts"]
    text = f"{results.data_name(modality)}: {' / '.join(format(row['found'], ',') for row in counts.values())} items"
    return " ".join(filter(None, [f"{text}.", part["data"]["note"], f"Data hash {part['audit']['hash']}."]))


def _features(about: dict[str, Any]) -> str:
    given = about["settings"]
    if about["source"] == "regions":
        return "bottom-up region features, as in the paper"
    if about["source"] == "backbone":
        grid = f"a {given['grid']} × {given['grid']} grid and a global vector"
        return f"a deviation: {grid} from frozen {PurePath(given['backbone']).name} at {given['pixels']} pixels"
    weights = "PANNs weights" if about["source"] == "panns" else "pre-trained on tagging the training sounds"
    return f"CNN10 from {given['channels']} channels, {weights}, {'frozen' if given['frozen'] else 'fine-tuned'}"


def _each(values: list[str]) -> str:
    return "; ".join(dict.fromkeys(values)) or "none"


def setting(results: Results, modality: str) -> Table | None:
    if modality not in results.parts:
        return None
    arms = [arm for arm in results.arms(modality) if arm.runs]
    firsts = {presets.LABELS.get(arm.model, arm.model): arm for arm in reversed(arms)}
    schedules = [f"{a.train['epochs']} cross-entropy + {a.train['scst_epochs']} self-critical" for a in arms]
    rules = {"count": "a fixed count of words", "independent": "each word independently"}
    ours = {
        "data (train / val / test)": _data(results, modality),
        "features": _features(results.parts[modality]["features"]),
        "models": _each(
            [f"{name} {arm.first['model']['parameters'] / 1e6:.1f} M" for name, arm in reversed(firsts.items())]
        ),
        "epochs": _each(schedules),
        "beam width": _each([str(found["chosen"]["beam"]) for arm in arms for found in arm.phases()]),
        "augmenter": _each(
            [
                f"{PurePath(a.augment['model']).name}, {rules[a.augment['selection']]}"
                for a in arms
                if a.method == "bert"
            ]
        ),
        "selected on": _each([f"validation {arm.train['select_on']}" for arm in arms]),
        "seeds": _each([str(len(arm.runs)) for arm in arms]),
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
    return Table(
        f"{modality}_setting", f"The setting: {results.source(modality)}", cells, [f"Scorer: {signature}"], labels=3
    )
