"""Refusing a run that would replace what cannot be made again here."""

import tempfile
from pathlib import Path

from bertcap.errors import InputError, listing
from bertcap.study.plan import Plan
from bertcap.study.published_runs import compare_published, published_records
from bertcap.study.stage_records import load_record
from bertcap.study.staleness import Stale, why_rerun
from bertcap.system.storage import read_json_if_whole

WRITTEN = """
README.md report.html report.ipynb scores.csv summary.txt study.json written.json tables figures predictions notebooks
""".split()


def check_folder(plan: Plan, home: Path) -> None:
    """A study's folder must be its own."""
    for stage in plan.prepared.values():
        if (data := stage.places["data_folder"]) and Path(data).resolve().is_relative_to(home.resolve()):
            raise InputError(f"the results would go to {home}, which holds the data; give another --out")
    ours = read_json_if_whole(home / "study.json", "study") or (home / "runs").exists() or (home / "tuning").exists()
    if not ours and (taken := [name for name in WRITTEN if (home / name).exists()]):
        raise InputError(
            f"{home} holds {listing(taken)}, which bertcap did not write; move them, or give another --out"
        )
    nearest = next(folder for folder in (home, *home.absolute().parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"nothing can be written in {nearest} ({error.strerror}); give another --out") from None


def would_replace(plan: Plan, out: Path) -> str | None:
    """Names the recorded runs that this study does not repeat, and whose work is not on this machine."""
    if any(run.recorded for run in plan.runs):
        return None
    keys, pending = {run.last.key for run in plan.runs}, {run.name for run in plan.runs if run.pending}
    lost = []
    for path, record in published_records(out).items():
        if "evaluate" not in record["folders"]:  # a trial
            continue
        evaluated, prepared = path.parent / record["folders"]["evaluate"], plan.prepared.get(record["modality"])
        if evaluated.exists():
            continue
        found = prepared and compare_published(record, prepared, accept_code=True)
        other_data = isinstance(found, Stale) and found.cause == "files"
        if other_data or not (evaluated.name in keys or path.parent.name in pending):
            lost.append(path.parent.name)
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
