"""Refusing a run that would replace what cannot be made again here."""

from pathlib import Path

from bertcap.errors import InputError, listing
from bertcap.study.plan import Plan
from bertcap.study.published_runs import compare_published
from bertcap.study.stage_records import RECORD, load_record
from bertcap.study.staleness import Stale, why_rerun
from bertcap.system.storage import read_json

WRITTEN = "README.md report.html report.ipynb scores.csv summary.txt tables figures predictions notebooks".split()


def check_folder(plan: Plan, home: Path) -> None:
    """A study's folder must be its own."""
    for stage in plan.prepared.values():
        if (data := stage.places["data_folder"]) and Path(data).resolve().is_relative_to(home.resolve()):
            raise InputError(f"the results would go to {home}, which holds the data; give another --out")
    if (home / "study.json").exists():
        read_json(home / "study.json", "study")
    elif not (home / "runs").exists() and (taken := [name for name in WRITTEN if (home / name).exists()]):
        raise InputError(
            f"{home} holds {listing(taken)}, which bertcap did not write; move them, or give another --out"
        )


def would_replace(plan: Plan, out: Path) -> str | None:
    """Names the recorded runs that this study does not repeat, and whose work is not on this machine."""
    if not (out / "study.json").exists() or any(run.recorded for run in plan.runs):
        return None
    keys, pending = {run.last.key for run in plan.runs}, {run.name for run in plan.runs if run.pending}
    lost = []
    for name in (name for arm in read_json(out / "study.json", "study")["arms"] for name in arm["runs"]):
        if not (path := out / "runs" / name / RECORD).exists():
            continue
        record = read_json(path, "record")
        evaluated, prepared = path.parent / record["folders"]["evaluate"], plan.prepared.get(record["modality"])
        if evaluated.exists():
            continue
        found = prepared and compare_published(record, prepared, accept_code=True)
        other_data = isinstance(found, Stale) and found.cause == "files"
        if other_data or not (evaluated.name in keys or name in pending):
            lost.append(name)
    if not lost:
        return None
    return (
        f"this would replace {len(lost)} recorded runs in {out} that had other settings or data, and were made "
        f"elsewhere ({listing(lost, 3)}); give another --out, or --force to replace them"
    )


def would_change_published(plan: Plan, home: Path, forced: bool, accept_code: bool, dry: bool) -> bool:
    """Whether a run with --set would redo, in the shared work folder, a stage that published scores may rest on."""
    if plan.problems or not (home / "study.json").exists():
        return False
    for stage in plan.stages("train"):
        if record := load_record(stage):
            reason = why_rerun(stage, record["inputs"], accept_code=accept_code, dry=dry)
            if forced or (reason and "damaged" not in reason):
                return True
    return False
