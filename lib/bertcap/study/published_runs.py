"""A published run's record: what it was made from, and so whether --fill-in may keep it without its work folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from bertcap.config.keys import without_paths
from bertcap.errors import InputError, listing
from bertcap.study.plan import PlannedRun
from bertcap.study.stage_records import RECORD, Record, load_record
from bertcap.study.staleness import Stale, compare
from bertcap.system.storage import TRUNK, read_json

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
            for kind, record in made.items()
        },
    }
    if (path := (out / run.scores).with_name(RECORD)).exists() and _model(
        before := read_json(path, "record")
    ) == _model(record):
        record["claims"] = before.get("claims")  # scoring a model again does not make its outcome unknown again
    return without_paths(record)


def _model(record: Record) -> tuple[str, str]:
    return Path(record["folders"]["train"]).name, record["audit"].get("hash")


def keep_recorded(runs: Sequence[PlannedRun], out: Path, *, accept_code: bool) -> None:
    """Give `recorded` to each run that `out` holds with the same settings.

    Runs from other files or other code are refused rather than redone, since the first new run would unlist them all.
    """
    other_files: list[Path | str] = []
    other_code: set[str] = set()
    for run in runs:
        scores = out / run.scores
        if run.pending or run.recorded or not scores.exists() or not scores.with_name(RECORD).exists():
            continue
        record = read_json(scores.with_name(RECORD), "record")
        if Path(record["folders"][run.last.kind]).name != run.last.key:  # which names all earlier stages too
            continue
        for stage in run.stages:
            made = record["stages"][stage.kind]
            found = compare(
                made | {"sources": {"stamp": None, "hash": made["sources"]}}, stage, None, accept_code=accept_code
            )
            if not isinstance(found, Stale):
                made |= found | {"sources": found["sources"]["hash"]}
            elif found.cause == "files":
                other_files += stage.sources or ["its data"]
            elif found.cause == "code":
                other_code.update(found.names)
            else:
                break
        else:
            run.recorded = record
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
