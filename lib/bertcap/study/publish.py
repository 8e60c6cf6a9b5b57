"""From the git-ignored work folder to the files that a reader opens."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from bertcap.data.files import files_under
from bertcap.storage import FORMATS, read_json, replacing
from bertcap.study import records
from bertcap.study.locations import HOME, example_places, examples_file, find_notebook, slug
from bertcap.study.plan import Plan, PlannedRun, Stage

PROVENANCE = ("parameters", "versions", "commit", "date", "threads", "seconds", "accepted_code_changes")


def _put(path: Path, content: bytes) -> None:
    """Write only what differs, so that a second run touches nothing."""
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as temporary:
            temporary.write_bytes(content)


def _json(kind: str, content: dict[str, Any]) -> bytes:
    return (json.dumps({"kind": kind, "format": FORMATS[kind], **content}, indent=1) + "\n").encode()


def _publish(files: dict[str, bytes], out: Path, manifest: Path) -> None:
    """Also removes what an earlier version of the study published and this one does not. A user's own files stay."""
    for name, content in files.items():
        _put(out / name, content)
    before = manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else []
    for path in (out / name for name in before if name not in files):
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # if that left it empty
    _put(manifest, "\n".join(files).encode())


def _run_record(run: PlannedRun, out: Path) -> dict[str, Any]:
    stages = [*run.train.inputs.values(), run.train, run.evaluate]
    made = {stage.kind: records.load_record(stage) or {} for stage in stages}
    return {
        "modality": run.arm.modality,
        "arm": run.arm.name,
        "seed": run.seed,
        "folders": {s.kind: Path(os.path.relpath(s.folder, out / "runs" / run.name)).as_posix() for s in stages},
        "stages": {kind: {key: record[key] for key in PROVENANCE} for kind, record in made.items()},
    }


def _described(plan: Plan, name: str, overrides: list[str]) -> dict[str, Any]:
    parts = {}
    for modality, stage in plan.prepared.items():
        if stage in plan.stages():
            parts[modality] = {
                "data": plan.study.parts[modality].data.model_dump(),
                "features": read_json(stage.folder / "features.json", "features")["about"],
                "audit": read_json(stage.folder / "audit.json", "audit"),
            }
    arms = []
    for arm in plan.arms:
        runs = [run for run in plan.runs if run.arm is arm]
        copies = None if runs[0].not_run else runs[0].train.inputs.get("augmented")
        arms.append(
            {
                **{key: getattr(arm, key) for key in ("modality", "name", "label", "model")},
                **{key: getattr(arm, key).model_dump() for key in ("size", "augment", "train")},
                "runs": {run.name: run.seed for run in runs if not run.not_run},
                "not_run": runs[0].not_run,
                "edits": copies and read_json(copies.folder / "summary.json", "augmented"),
            }
        )
    study = plan.study
    return {
        "name": name,
        "title": study.title,
        "note": study.note,
        "overrides": overrides,
        "parts": parts,
        "arms": arms,
    }


def publish_runs(plan: Plan, name: str, overrides: list[str], out: Path) -> None:
    """Write study.json, runs/ and notebooks/. The report is made from the first two."""
    files = {}
    for run in plan.runs:
        if not run.not_run:
            files[f"runs/{run.name}/evaluation.json"] = (run.evaluate.folder / "evaluation.json").read_bytes()
            files[f"runs/{run.name}/record.json"] = _json("record", _run_record(run, out))
            for stage in [*run.train.inputs.values(), run.train, run.evaluate]:
                owner = run.arm.modality if stage.kind == "prepare" else run.name
                files[f"notebooks/{stage.notebook.stem}-{owner}.ipynb"] = (stage.folder / records.NOTEBOOK).read_bytes()
    files["study.json"] = _json("study", _described(plan, name, overrides))
    _publish(files, out, plan.work / f"published/runs-{slug(out.name)}.txt")
    _put(examples_file(out), json.dumps(_examples(plan)).encode())


def _examples(plan: Plan) -> dict[str, Any]:
    places: dict[str, Any] = {}
    for run in (run for run in plan.runs if not run.not_run):
        prepared = run.train.inputs["prepared"]
        media = (
            prepared.folder / "media" if (prepared.folder / "media").is_dir() else Path(prepared.places["data_folder"])
        )
        found = {"prepared": str(prepared.folder.resolve()), "media": str(media.resolve()), "augmented": {}}
        copies = places.setdefault(run.arm.modality, found)["augmented"]
        if augmented := run.train.inputs.get("augmented"):
            copies.setdefault(run.arm.name, str(augmented.folder.resolve()))
    return places


def report_stage(plan: Plan, out: Path) -> Stage:
    return Stage(
        "report",
        plan.file.stem,
        find_notebook("06", plan.file),
        plan.work,
        parameters={"name": out.name},
        sources=[out / "study.json", out / "runs", HOME / "params/published"],
        places={"results": str(out)},
        facts={"examples": sorted(example_places(out))},
    )


def publish_report(stage: Stage, out: Path) -> None:
    hidden = (records.RECORD, records.LOG, records.NOTEBOOK)
    files = {name: (stage.folder / name).read_bytes() for name in files_under(stage.folder) if name not in hidden}
    files["report.ipynb"] = (stage.folder / records.NOTEBOOK).read_bytes()
    page = stage.folder / ".report.html"  # a rerun replaces the folder, and this with it
    if not page.exists():
        from bertcap.report.page import as_page

        _put(page, as_page(stage.folder / records.NOTEBOOK).encode())
    files["report.html"] = page.read_bytes()
    _publish(files, out, stage.work / f"published/report-{slug(out.name)}.txt")
