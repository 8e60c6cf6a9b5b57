"""From the git-ignored work folder to the files that a reader opens."""

import gzip
import json
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from bertcap.config.locations import HOME, example_places, examples_file, find_notebook, slug
from bertcap.data.files import files_under
from bertcap.study import stage_records
from bertcap.study.description import describe
from bertcap.study.plan import Plan, PlannedRun, Trial
from bertcap.study.published_runs import run_record
from bertcap.study.redaction import shareable
from bertcap.study.stage import Stage
from bertcap.study.tuning import trial_scores
from bertcap.system.storage import TRUNK, as_gzip, as_json, replacing


def _put(path: Path, content: bytes) -> None:
    """Write only what differs, so that a second run touches nothing."""
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as temporary:
            temporary.write_bytes(content)


def _publish(files: dict[str, bytes], out: Path, manifest: Path, tidy: bool = True) -> None:
    """With `tidy`, what an earlier version of the study published and this one does not is removed. Nothing else is."""
    for name, content in files.items():
        _put(out / name, content)
    before = manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else []
    left = [name for name in before if name not in files]
    for path in (out / name for name in left if tidy):
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # if that left it empty
    _put(manifest, "\n".join(files if tidy else [*files, *left]).encode())


def _run_files(plan: Plan, run: PlannedRun, out: Path) -> dict[str, bytes]:
    """Its scores and, for an arm's first seed, its executed notebooks."""
    if run.recorded:
        scores = (out / run.scores.parents[1] / run.recorded_as / run.scores.name).read_bytes()
    elif isinstance(run, Trial):
        scores = as_gzip("trial", trial_scores(run, out))
    else:
        scores = gzip.compress((run.last.folder / "evaluation.json").read_bytes(), mtime=0)
    files, with_data = {run.scores.as_posix(): scores}, plan.study.parts[run.arm.modality].data.redistribute
    for stage in run.stages if run.seed == run.arm.seeds[0] else []:
        name = f"notebooks/{stage.notebook.stem}-{run.arm.modality if stage.kind == 'prepare' else run.name}.ipynb"
        if (
            executed := out / name.replace(run.name, run.recorded_as)
            if run.recorded
            else stage.folder / stage_records.NOTEBOOK
        ).exists():
            files[name] = shareable(executed, None if with_data else stage.notebook)
    return files


def publish_runs(plan: Plan, name: str, overrides: list[str], out: Path, waiting: Container[Stage] = ()) -> None:
    """Write study.json, runs/, tuning/ and notebooks/, for the runs that are not `waiting`."""
    done = {run: run.recorded or run_record(run, out) for run in plan.done(waiting)}
    files: dict[str, bytes] = {}
    for run, record in done.items():
        run.files = run.files or _run_files(plan, run, out)
        files |= run.files | {run.scores.with_name(stage_records.RECORD).as_posix(): as_json("record", record).encode()}
        trunk = (out if run.recorded else run.train.inputs["prepared"].folder) / TRUNK
        own = record["features"]["source"] == "tagging" and not record["features"]["settings"].get("trunk")
        if own and TRUNK not in files and trunk.exists():
            files[TRUNK] = trunk.read_bytes()
    files["study.json"] = as_json("study", describe(plan, name, overrides, done, out)).encode()
    settled = not any(run.pending and not run.not_run for run in plan.runs)  # a wider search may choose as before
    _publish(files, out, plan.work / f"published/runs-{slug(out.name)}.txt", tidy=settled)
    if plan.study.image and not plan.study.image.data.redistribute:
        for path in out.glob("figures/image_figure[45]_*"):  # even if the list of what was published is gone
            path.unlink()
    _put(examples_file(out), json.dumps(_examples([run for run in plan.runs if run in done])).encode())


def _examples(runs: list[PlannedRun]) -> dict[str, Any]:
    places: dict[str, Any] = {}
    for run in runs:
        prepared = run.train.inputs["prepared"]
        generated = prepared.folder / "media"
        media = generated if generated.is_dir() else Path(prepared.places["data_folder"] or generated)
        found = {"prepared": str(prepared.folder.resolve()), "media": str(media.resolve()), "augmented": {}}
        copies = places.setdefault(run.arm.modality, found)["augmented"]
        if (augmented := run.train.inputs.get("augmented")) and augmented.folder.is_dir():
            copies.setdefault(run.arm.name, str(augmented.folder.resolve()))
    return places


def report_stage(plan: Plan, out: Path) -> Stage:
    return Stage(
        "report",
        plan.file.stem,
        find_notebook("06", plan.file),
        plan.work,
        parameters={"name": out.name},
        sources=[out / "study.json", out / "runs", out / "tuning", HOME / "params/published"],
        places={"results": str(out)},
        facts={"examples": sorted(example_places(out))},
    )


def publish_report(stage: Stage, out: Path) -> None:
    notebook = stage.folder / stage_records.NOTEBOOK
    pages = {"report.html": stage.folder / ".report.html", "README.md": stage.folder / ".README.md"}
    if not all(path.exists() for path in pages.values()):  # a rerun replaces the folder, and these with it
        from bertcap.report.page import as_markdown, as_page

        _put(pages["report.html"], as_page(notebook).encode())
        _put(pages["README.md"], as_markdown(notebook).encode())
    hidden = (stage_records.RECORD, stage_records.LOG, stage_records.NOTEBOOK)
    files = {name: stage.folder / name for name in files_under(stage.folder) if name not in hidden} | pages
    contents = {name: path.read_bytes() for name, path in files.items()} | {"report.ipynb": shareable(notebook)}
    _publish(contents, out, stage.work / f"published/report-{slug(out.name)}.txt")
