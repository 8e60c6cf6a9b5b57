"""What a study will cost: its room on the disk, and a dry run's estimate of time and GPU memory."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from bertcap.config.locations import PACKAGE
from bertcap.config.models import NeighboursSize, OwnSize, size_kind
from bertcap.data.files import SUFFIXES, files_under
from bertcap.study.console import duration
from bertcap.study.execution import Options
from bertcap.study.machine import cores, cpu_precision, share_of_machine
from bertcap.study.plan import Plan
from bertcap.study.stage import KINDS, Stage

# Whether the disk has room for a study. The figures are rough, from typical widths: enough to tell 5 GB from 50.

USUAL_SECONDS = 20  # of a clip that is not cut
ITEMS = {"flickr8k": 8_000, "flickr30k": 31_014, "coco": 123_287, "audiocaps": 51_308, "clotho": 5_929}  # if absent


def check_room(plan: Plan, needed: float) -> list[str]:
    """Notes on the room for so many bytes of work, and for the downloads. Too little is a problem."""
    sizes = [1e9 * source.gigabytes for modality in plan.prepared for source, _ in plan.downloads(modality)]
    downloads = sum(sizes) + max(sizes, default=0)  # an archive stands beside its contents for a while
    notes = [f"--download needs about {downloads / 1e9:.0f} GB under {plan.data}"] if downloads > 1e9 else []
    existing = next(folder for folder in (plan.work, *plan.work.absolute().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        plan.problems.append(
            f"this needs about {needed / 1e9:.1f} GB, and {existing} has {free / 1e9:.1f} GB free; see --out"
        )
    elif needed > 1e9:
        notes.append(f"this needs about {needed / 1e9:.0f} GB of disk, of {free / 1e9:.0f} GB that are free")
    return notes


def bytes_needed(stages: Iterable[Stage]) -> float:
    return sum(_features(s) if s.kind == "prepare" else _weights(s) if s.kind == "train" else 0 for s in stages)


def media_files(stage: Stage) -> int:
    suffixes = tuple(SUFFIXES[stage.parameters["modality"]])
    folder = stage.places["data_folder"]
    return sum(name.lower().endswith(suffixes) for name in files_under(Path(folder))) if folder else 0


def _weights(stage: Stage) -> float:
    size, settings = stage.parameters["size"], stage.parameters["settings"]
    if size_kind(size["architecture"]) in (NeighboursSize, OwnSize):
        return 0
    width, words = size["width"] or 768, 4_000 if settings["trim_pieces"] else 40_000
    rows = 16 * (size["layers"] or 12) * width + words if size["architecture"] == "bert" else 70 * width + 20_000
    return 4 * width * rows * (2 if settings["scst_epochs"] else 1)


def _features(stage: Stage) -> float:
    data, features = stage.parameters["data"], stage.parameters["features"]
    items = sum(data["items"] or ()) or media_files(stage) or ITEMS.get(data["layout"], 0)
    value = 2 if features["half"] else 4
    if ready := stage.places["vectors"] or stage.places["regions"]:
        if data["items"]:
            return items * value * 2048 * (40 if stage.places["regions"] else 1)
        files = [Path(ready, name) for name in files_under(Path(ready))] or [Path(ready)]
        return sum(path.stat().st_size for path in files) * value / 4
    if stage.parameters["modality"] == "image":
        width = 2048 if "resnet" in features["backbone"] else 384 if "small" in features["backbone"] else 768
        return items * value * (1 + features["grid"] ** 2) * width
    seconds = features["seconds"] or (data["seconds"] if data["layout"] == "soundscapes" else USUAL_SECONDS)
    composed = 64_000 * data["seconds"] if data["layout"] == "soundscapes" else 0
    return items * (composed + value * 64 * seconds * 32_000 / features["hop"])


# A dry run's estimate of time, disk and GPU memory. A process of its own does the trials, as a stage would.

STUDY_SECONDS = 30.0  # to load the libraries, and to write the report


def shares(plan: Plan, todo: Collection[Stage], last: str) -> dict[Stage, float]:
    """How much of each stage is to be expected. A run that waits for its search counts as the mean candidate."""
    expected = dict.fromkeys(todo, 1.0)
    for run in (run for run in plan.runs if run.pending and not run.not_run):
        ways = plan.possible(run)
        for stages in ways:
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
            [sys.executable, "-m", "bertcap.study.probe"],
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
        answer = _ask(prepared, own, options)
        if "problem" in answer:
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
