"""`bertcap rerun`: one recorded run trained again, and whether the new score agrees with the recorded one."""

import math
from argparse import Namespace
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scipy import special

from bertcap.analysis.intervals import ALPHA
from bertcap.analysis.results import Results
from bertcap.config.arms import Arm, final_phase
from bertcap.config.locations import study_files
from bertcap.config.schema import Study, validated
from bertcap.config.settings import Augment, Features
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import METRICS, PRIMARY
from bertcap.study.console import Screen
from bertcap.study.plan import Plan
from bertcap.study.records import RECORD, Record
from bertcap.study.runner import download, run_unpublished
from bertcap.study.survey import Request
from bertcap.system.limits import FEWEST_SEEDS
from bertcap.system.storage import read_json


@dataclass(frozen=True)
class Agreement:
    """Of one metric, × 100."""

    recorded: float
    now: float
    seeds: list[float]  # the recorded scores of all the runs of its arm

    @property
    def reach(self) -> float | None:
        """Two runs with different seeds lie closer than this 19 times in 20. Another processor does no more."""
        if len(self.seeds) < FEWEST_SEEDS:
            return None
        return float(-special.stdtrit(len(self.seeds) - 1, ALPHA / 2)) * math.sqrt(2) * stdev(self.seeds)

    @property
    def agrees(self) -> bool | None:
        return None if self.reach is None else abs(self.now - self.recorded) <= self.reach + 1e-6


def recorded_run(folder: Path) -> tuple[Results, Arm, int]:
    folder = folder.resolve()
    if (folder / RECORD).is_file() and (folder.parent.parent / "study.json").is_file():
        results = Results(folder.parent.parent)
        if run := results.run_in(folder):
            return results, *run
    raise InputError(f"{folder} is not a recorded run; those are the folders under results/<study>/runs/")


def plan_again(results: Results, arm: Arm, seed: int, request: Request) -> Plan:
    """From the run's own record, so that no later edit to its study file matters."""
    stages: Record = read_json(results.run_folder(arm, seed) / RECORD, "record").get("stages", {})
    if not stages:
        raise InputError(f"{results.name} was made by hand, and has no record of its settings")
    features, evaluate = stages["prepare"]["parameters"]["features"], stages["evaluate"]["parameters"]["settings"]
    if features.get("vectors"):  # record format 2 or earlier may also have an encoder's defaults
        features = {key: value for key, value in features.items() if key in Features.model_fields}
    section = {"data": results.parts[arm.modality]["data"], "features": features, "arms": {"again": None}}
    section["evaluate"] = evaluate | {"metrics": [name for name in evaluate["metrics"] if not METRICS[name].program]}
    machine = {"threads": stages["train"]["threads"], "cpu_precision": stages["train"].get("cpu_precision", "fp32")}
    study = validated(Study, machine | {arm.modality: section})
    augmenters = tuple(Augment(**values) for values in stages["train"]["parameters"].get("augmenters", []))
    again = replace(arm, seeds=(seed,), augmenters=augmenters, candidates=(), chosen=None)
    plan = Plan(request.file, study, [again], request.data, request.home / "work")
    for stage in stages.values():
        plan.revisions |= stage.get("revisions", {})
    plan.take_trunk(results.folder)
    return plan


def rerun(given: Namespace, screen: Screen) -> tuple[dict[str, Any], str, bool]:
    """The result as values and in words, and whether it speaks against the recorded score."""
    results, arm, seed = recorded_run(given.run)
    if arm.code and not given.code:  # a folder from someone else must never run a file by itself
        raise InputError(f"this run uses {listing(sorted(arm.code))}; give the folder of its study file with --code")
    beside = given.code or study_files().get(results.name, Path(results.name)).parent  # where its own files are
    request = Request(beside / "rerun.yml", given.data.expanduser(), given.out.expanduser())
    if given.download:
        download(plan_again(results, arm, seed, request), request, screen)
    plan = plan_again(results, arm, seed, request)
    screen.say(f"Training {arm.name}, seed {seed}, of {results.name} again", "bold")
    run_unpublished(plan, request, screen)
    (run,) = plan.runs
    now = final_phase(read_json(run.last.folder / "evaluation.json", "evaluation"))["corpus"]
    then = final_phase(arm.runs[seed])["corpus"]
    found = {
        name: Agreement(then[name], now[name], [final["corpus"][name] for final in arm.finals()])
        for name in sorted(now, key=lambda name: name != PRIMARY)
    }
    audit = read_json(plan.prepared[arm.modality].folder / "audit.json", "audit")
    same_data = audit["hash"] == results.parts[arm.modality]["audit"]["hash"]
    scores = {name: asdict(one) | {"reach": one.reach, "agrees": one.agrees} for name, one in found.items()}
    values = {"scores": scores, "agrees": found[PRIMARY].agrees, "same_data": same_data}
    return values, _in_words(found, same_data), found[PRIMARY].agrees is False


def _in_words(found: dict[str, Agreement], same_data: bool) -> str:
    first = found[PRIMARY]
    lines = [f"{'':<9} recorded     now   its arm's {len(first.seeds)} seeds: mean (lowest to highest)"]
    for name, one in found.items():
        spread = f"{fmean(one.seeds):.1f} ({min(one.seeds):.1f} to {max(one.seeds):.1f})"
        lines.append(f"{name:<9} {one.recorded:8.1f} {one.now:7.1f}   {spread}")
    moved = f"{PRIMARY} moved by {abs(first.now - first.recorded):.1f}"
    if first.reach is None:
        lines.append(f"No verdict: {moved}, and under {FEWEST_SEEDS} seeds do not show what chance can do.")
    else:
        verdict = "It agrees" if first.agrees else "It does not agree"
        lines.append(f"{verdict}: {moved}, and two seeds differ by less than {first.reach:.1f}, 19 times in 20.")
    if not same_data:
        lines.append("Your copy of the data is not the recorded one, which can move the score too.")
    return "\n".join(lines)
