"""A dry run's estimate of time, disk and GPU memory. A process of its own does the trials, as a stage would."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Collection
from typing import Any

from bertcap.config.locations import PACKAGE
from bertcap.study.console import duration
from bertcap.study.machine import cores, cpu_precision, share_of_machine
from bertcap.study.plan import Plan
from bertcap.study.stage import KINDS, Stage
from bertcap.study.stages import Options

STUDY_SECONDS = 30.0  # to load the libraries, and to write the report


def shares(plan: Plan, todo: Collection[Stage], last: str) -> dict[Stage, float]:
    """How much of each stage is to be expected. A run that waits for its search counts as the mean candidate."""
    expected = dict.fromkeys(todo, 1.0)
    for run in (run for run in plan.runs if run.pending and not run.not_run):
        for stages in (ways := plan.possible(run)):
            for stage in (s for s in stages if s.kind != "prepare" and KINDS.index(s.kind) <= KINDS.index(last)):
                expected[stage] = min(1.0, expected.get(stage, 0) + 1 / len(ways))
    return expected


def _ask(prepared: Stage, stages: list[Stage], options: Options) -> dict[str, Any]:
    def described(stage: Stage) -> dict[str, Any]:
        inputs = {name: earlier.located for name, earlier in stage.inputs.items()}
        return {"kind": stage.kind, "given": stage.located | stage.places, "inputs": inputs}

    threads = options.threads or max(1, cores() // options.jobs)
    job = {
        "stages": {s.key: described(s) for s in [prepared, *stages]},
        "threads": cores() if prepared.alone else threads,
    }
    search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    with share_of_machine(threads, 1, options.device, cpu_precision(options.cpu_precision)) as variables:
        ended = subprocess.run(
            [sys.executable, "-m", "bertcap.costs"],
            input=json.dumps(job),
            capture_output=True,
            text=True,
            env=os.environ | variables | {"PYTHONPATH": search},
        )
    if ended.returncode:
        cause = ended.stderr.strip().rpartition("\n")[2] if ended.returncode > 0 else "most often for lack of memory"
        return {"problem": f"a trial of its work failed ({cause}); --no-probe leaves the trials out"}
    return json.loads(ended.stdout)


def estimate(plan: Plan, expected: dict[Stage, float], options: Options) -> tuple[list[str], float]:
    """Sentences, and the bytes of disk. What the trials run into is added to `plan.problems`."""
    spent: Counter[str] = Counter()
    waiting, disk, gpu = STUDY_SECONDS, 0.0, 0.0
    for prepared in plan.prepared.values():
        own = [stage for stage in expected if stage.inputs.get("prepared") is prepared]
        if not own and prepared not in expected:
            continue
        if "problem" in (answer := _ask(prepared, own, options)):
            plan.problems.append(answer["problem"])
            return [], 0
        for stage in (prepared, *own):
            cost, share = answer["costs"][stage.key], expected.get(stage, 0)
            spent[stage.kind] += share * cost["seconds"]
            waiting += share * cost["seconds"] / (1 if stage.alone else min(options.jobs, len(own) + 1))
            disk, gpu = disk + share * cost["disk"], max(gpu, cost["gpu"])
    parts = ", ".join(f"{kind} {_rounded(spent[kind])}" for kind in KINDS if spent[kind])
    early = " Runs that stop improving end sooner." if any(arm.train.patience for arm in plan.arms) else ""
    lines = [
        f"Time: about {_rounded(waiting)}, with {options.jobs} at a time ({parts}).{early}",
        f"Disk: about {disk / 1e9:.1f} GB." if disk >= 1e9 else f"Disk: about {disk / 1e6:.0f} MB.",
        *([f"GPU memory: {gpu / 2**30:.1f} GiB at the peak."] if gpu else []),
    ]
    return lines, disk


def _rounded(seconds: float) -> str:
    return duration(seconds) if seconds < 90 or seconds >= 3570 else f"{seconds / 60:.0f} min"
