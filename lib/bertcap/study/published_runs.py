"""A published run's record: what it was made from, and so whether --fill-in may keep it without its work folder."""

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from bertcap.config.keys import without_paths
from bertcap.errors import InputError, listing
from bertcap.study.plan import PlannedRun, Trial
from bertcap.study.stage import Stage
from bertcap.study.stage_records import RECORD, Record, load_record
from bertcap.study.staleness import Stale, compare
from bertcap.system.storage import TRUNK, read_json, read_json_if_whole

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
            if (here := prepared.folder / TRUNK).exists() and here.read_bytes() != (out / TRUNK).read_bytes():
                other_files.append(here)
    redo = "run without --fill-in to redo them, or give another --out"
    if other_files:
        raise InputError(f"the runs in {out} were made from another copy of {other_files[0]}; {redo}")
    if other_code:
        raise InputError(
            f"the runs in {out} were made before edits to {listing(sorted(other_code), 3)}. "
            f"If those cannot change results, add --accept-code-change; or else {redo}"
        )
