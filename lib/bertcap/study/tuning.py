"""Choosing each arm's settings from its search, by validation scores alone."""

from collections.abc import Container
from pathlib import Path
from statistics import fmean
from typing import Any

from bertcap.study.plan import Plan, PlannedRun
from bertcap.study.stage import Stage
from bertcap.system.storage import read_json


def trial_scores(trial: PlannedRun, out: Path) -> dict[str, Any]:
    """What is published of a trial: its history, and its final model's validation score and items' CIDEr."""
    if trial.recorded:
        return read_json(out / trial.scores, "trial")
    training = read_json(trial.train.folder / "training.json", "training")
    phase, row = list(training["chosen"].items())[-1]
    items = training.get("chosen_items", {}).get(phase)  # training format 1 has none, and may serve as a trial
    return {"score": row[trial.arm.train.select_on], "items": items, "history": training["history"]}


def choose_settings(plan: Plan, out: Path, waiting: Container[Stage]) -> None:
    """Settle every arm whose search is complete: the best mean over the tuning seeds wins, and the first of equals."""
    done = set(plan.done(waiting))
    for arm in plan.arms:
        if arm.candidates and not arm.chosen and done.issuperset(plan.trials_of(arm)):
            means = [fmean(trial_scores(t, out)["score"] for t in plan.trials_of(arm, c)) for c in arm.candidates]
            plan.choose(arm, arm.candidates[means.index(max(means))])
