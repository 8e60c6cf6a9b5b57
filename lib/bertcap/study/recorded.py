"""What a study has recorded: which runs --fill-in may keep, what its searches chose, and what must not be replaced."""

import os
import tempfile
from collections.abc import Container, Sequence
from copy import deepcopy
from pathlib import Path
from statistics import fmean
from typing import Any

from bertcap.config.keys import without_paths
from bertcap.errors import InputError, listing
from bertcap.study.plan import Plan, PlannedRun, Trial
from bertcap.study.records import RECORD, Record, Stale, compare, load_record, why_rerun
from bertcap.study.stage import Stage
from bertcap.system.storage import TRUNK, read_json, read_json_if_whole

# A published run's record: what it was made from, and so whether --fill-in may keep it without its work folder.

KEPT = ("runs", "tuning")
PROVENANCE = "parameters code output versions commit date threads seconds accepted_code_changes".split()


def run_record(run: PlannedRun, out: Path) -> Record:
    """From the run's finished stages."""
    made = {stage.kind: load_record(stage) or {} for stage in run.stages}
    prepared, copies = run.train.inputs["prepared"].folder, run.train.inputs.get("augmented")
    record = {
        "modality": run.arm.modality,
        "arm": run.arm.name,
        "seed": run.seed,
        "claims": made[run.last.kind].get("claims"),
        "folders": {s.kind: Path(os.path.relpath(s.folder, out / run.scores.parent)).as_posix() for s in run.stages},
        "features": read_json(prepared / "features.json", "features")["about"],
        "audit": read_json(prepared / "audit.json", "audit"),
        "edits": copies and read_json(copies.folder / "summary.json", "augmented"),
        "stages": {
            kind: {key: record[key] for key in PROVENANCE}
            | {"sources": record["sources"]["hash"], "cpu_precision": record.get("cpu_precision", "fp32")}
            | {"device": record.get("device")}
            | {key: record[key] for key in ("revisions", "script_data") if record.get(key)}
            for kind, record in made.items()
        },
    }
    before = read_json_if_whole((out / run.scores).with_name(RECORD), "record")
    if before and _model(before) == _model(record):
        record["claims"] = before.get("claims")  # scoring a model again does not make its outcome unknown again
    return without_paths(record)


def _model(record: Record) -> tuple[str, str]:
    return Path(record["folders"]["train"]).name, record["audit"].get("hash")


def published_records(out: Path) -> dict[Path, Record]:
    """Of its runs and trials. One whose record is damaged counts as not there."""
    paths = (path for folder in KEPT for path in sorted(out.glob(f"{folder}/*/{RECORD}")))
    return {path: record for path in paths if (record := read_json_if_whole(path, "record"))}


def compare_published(record: Record, stage: Stage, *, accept_code: bool) -> Stale | Record:
    made = record["stages"][stage.kind]
    return compare(made | {"sources": {"stamp": None, "hash": made["sources"]}}, stage, None, accept_code=accept_code)


def keep_recorded(runs: Sequence[PlannedRun], out: Path, *, accept_code: bool) -> None:
    """Give `recorded` to each run that `out` holds with the same settings.

    Runs from other files or other code are refused rather than redone, since the first new run would unlist them all.
    """
    other_files: list[Path | str] = []
    other_code: set[str] = set()
    published = published_records(out)
    # A run's last stage names all earlier ones too, and not its arm: a renamed arm keeps its runs.
    keys = {path: Path(list(record["folders"].values())[-1]).name for path, record in published.items()}
    by_key = {key: path for path, key in keys.items()}
    for run in runs:
        own = (out / run.scores).with_name(RECORD)
        path = own if keys.get(own) == run.last.key else by_key.get(run.last.key)
        if run.pending or run.recorded or not path:
            continue
        if not read_json_if_whole(path.with_name(run.scores.name), "trial" if isinstance(run, Trial) else "evaluation"):
            continue
        record: Record = deepcopy(published[path]) | {"arm": run.arm.name}
        for stage in run.stages:
            made, found = record["stages"][stage.kind], compare_published(record, stage, accept_code=accept_code)
            if not isinstance(found, Stale):
                made |= found | {"sources": found["sources"]["hash"]}
            elif found.cause == "files":
                other_files += stage.sources or ["its data"]
            elif found.cause == "code":
                other_code.update(found.names)
            else:
                break
        else:
            run.recorded, run.recorded_as = record, path.parent.name
        if record["features"]["source"] == "tagging" and (out / TRUNK).exists():  # every machine uses the same one
            prepared = run.train.inputs["prepared"]
            prepared.given = [out / TRUNK]
            here = prepared.folder / TRUNK
            if here.exists() and here.read_bytes() != (out / TRUNK).read_bytes():
                other_files.append(here)
    redo = "run without --fill-in to redo them, or give another --out"
    if other_files:
        raise InputError(f"the runs in {out} were made from another copy of {other_files[0]}; {redo}")
    if other_code:
        raise InputError(
            f"the runs in {out} were made before edits to {listing(sorted(other_code), 3)}. "
            f"If those cannot change results, add --accept-code-change; or else {redo}"
        )


# Refusing a run that would replace what cannot be made again here.

WRITTEN = """
README.md report.html report.ipynb scores.csv summary.txt study.json written.json tables figures predictions notebooks
baselines
""".split()


def check_folder(plan: Plan, home: Path) -> None:
    """A study's folder must be its own."""
    if plan.baselines and plan.baselines.folder.resolve().is_relative_to(home.resolve()):
        raise InputError(f"the results would replace their baselines in {home}; rename your study file")
    for stage in plan.prepared.values():
        data = stage.places["data_folder"]
        if data and Path(data).resolve().is_relative_to(home.resolve()):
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


# Choosing each arm's settings from its search, by validation scores alone.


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
