"""A published run's record: what it was made from, and so whether --fill-in may keep it without its work folder."""

import os
from functools import cache
from pathlib import Path

from bertcap.errors import InputError, listing
from bertcap.study import stage_records
from bertcap.study.plan import Plan, PlannedRun
from bertcap.system.storage import RUN_SCORES, TRUNK, read_json

PROVENANCE = "parameters code output versions commit date threads seconds accepted_code_changes".split()


def run_record(run: PlannedRun, out: Path) -> stage_records.Record:
    """From the run's finished stages."""
    made = {stage.kind: stage_records.load_record(stage) or {} for stage in run.stages}
    prepared, copies = run.train.inputs["prepared"].folder, run.train.inputs.get("augmented")
    return {
        "modality": run.arm.modality,
        "arm": run.arm.name,
        "seed": run.seed,
        "folders": {s.kind: Path(os.path.relpath(s.folder, out / "runs" / run.name)).as_posix() for s in run.stages},
        "features": read_json(prepared / "features.json", "features")["about"],
        "audit": read_json(prepared / "audit.json", "audit"),
        "edits": copies and read_json(copies.folder / "summary.json", "augmented"),
        "stages": {
            kind: {key: record[key] for key in PROVENANCE}
            | {"sources": record["sources"]["hash"], "cpu_precision": record.get("cpu_precision", "fp32")}
            for kind, record in made.items()
        },
    }


def keep_recorded(plan: Plan, out: Path, *, accept_code: bool) -> None:
    """Give `recorded` to each run that `out` holds with the same settings.

    Runs from other files or other code are refused rather than redone, since the first new run would unlist them all.
    """
    sources_hash = cache(stage_records.sources_hash)
    other_files: list[Path | str] = []
    other_code: set[str] = set()
    for run in plan.runs:
        folder = out / "runs" / run.name
        if not (folder / RUN_SCORES).exists() or not (folder / stage_records.RECORD).exists():
            continue
        record = read_json(folder / stage_records.RECORD, "record")
        if Path(record["folders"]["evaluate"]).name != run.evaluate.key:  # which names all earlier stages too
            continue
        for stage in run.stages:
            made = record["stages"][stage.kind]
            if made["sources"] != sources_hash(stage):
                other_files += stage.sources or ["its data"]
            if change := stage_records.code_change(made["code"], stage):
                other_code.update(change["changed"])
                made |= {"code": stage_records.stage_code(stage)}
                made["accepted_code_changes"].append(change)
        run.recorded = record
        if record["features"]["source"] == "tagging" and (out / TRUNK).exists():  # every machine uses the same one
            prepared = run.train.inputs["prepared"]
            prepared.given = [out / TRUNK]
            if (here := prepared.folder / TRUNK).exists() and here.read_bytes() != (out / TRUNK).read_bytes():
                other_files.append(here)
    redo = "run without --fill-in to redo them, or give another --out"
    if other_files:
        raise InputError(f"the runs in {out} were made from another copy of {other_files[0]}; {redo}")
    if other_code and not accept_code:
        raise InputError(
            f"the runs in {out} were made before edits to {listing(sorted(other_code), 3)}. "
            f"If those cannot change results, add --accept-code-change; or else {redo}"
        )
