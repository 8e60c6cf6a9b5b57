"""From the git-ignored work folder to the files that a reader opens."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any

from bertcap.config.locations import HOME, example_places, examples_file, find_notebook
from bertcap.data.files import files_under
from bertcap.study import stage_records
from bertcap.study.code_hashes import SHOWING
from bertcap.study.description import describe
from bertcap.study.plan import Plan, PlannedRun, Trial
from bertcap.study.published_runs import run_record
from bertcap.study.redaction import shareable, without_human_captions
from bertcap.study.stage import Stage
from bertcap.study.tuning import trial_scores
from bertcap.study.written import WRITTEN, publish_files, put
from bertcap.system.storage import RUN_SCORES, TRUNK, as_gzip, as_json, digest, read_json, read_json_if_whole


def _run_files(plan: Plan, run: PlannedRun, out: Path) -> dict[str, bytes]:
    """Its scores and, for an arm's first seed, its executed notebooks."""
    if run.recorded:
        scores = (out / run.scores.parents[1] / run.recorded_as / run.scores.name).read_bytes()
    elif isinstance(run, Trial):
        scores = as_gzip("trial", trial_scores(run, out))
    else:
        scores = as_gzip("evaluation", read_json(run.last.folder / "evaluation.json", "evaluation"))
    if not isinstance(run, Trial):
        scores = without_human_captions(scores, plan, run.arm.modality)
    files, with_data = {run.scores.as_posix(): scores}, plan.study.parts[run.arm.modality].data.redistribute
    for stage in run.stages if run.seed == run.arm.seeds[0] else []:
        name = f"notebooks/{stage.notebook.stem}-{run.arm.modality if stage.kind == 'prepare' else run.name}.ipynb"
        executed = (
            out / name.replace(run.name, run.recorded_as) if run.recorded else stage.folder / stage_records.NOTEBOOK
        )
        if executed.exists():
            files[name] = shareable(executed, None if with_data else stage.notebook)
    return files


def withhold_recorded(plan: Plan, out: Path) -> None:
    """For runs that are not published again, and that a release before evaluation format 3 may have left whole."""
    for modality, part in plan.study.parts.items():
        if part.data.redistribute or modality not in plan.prepared:
            continue
        for path in out.glob(f"runs/{modality}-*/{RUN_SCORES}"):
            put(path, without_human_captions(path.read_bytes(), plan, modality))
        for path in out.glob(f"notebooks/0[1-5]_*-{modality}*.ipynb"):
            put(path, shareable(path, find_notebook(path.name[:2], plan.file)))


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
    publish_files(files, out, "runs", tidy=settled)
    put(examples_file(out), json.dumps(_examples([run for run in plan.runs if run in done])).encode())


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


def lesson_stages(plan: Plan, out: Path) -> list[Stage]:
    """Notebooks 00 and 07 on a finished study. They have no results of their own."""
    sources, places = [out / "study.json", out / "runs"], {"results": str(out)}
    lessons: list[tuple[str, str, dict[str, Any]]] = [
        ("the tour", "00", {"photos": None}),
        ("is it real?", "07", {"name": out.name, "arm": None}),
    ]
    return [
        Stage("report", title, find_notebook(number, plan.file), plan.work, parameters, sources=sources, places=places)
        for title, number, parameters in lessons
    ]


def _drawn_from(stage: Stage) -> str:
    """A hash of all that a report's figures show, and of the code that draws them."""
    record = read_json(stage.folder / stage_records.RECORD, "record")
    code = {name: value for name, value in record["code"].items() if name.startswith(SHOWING) or "bertcap" not in name}
    tables = [path.read_text(encoding="utf-8") for path in sorted(stage.folder.glob("tables/*.md"))]
    return digest([record["sources"]["hash"], record["facts"], code, tables])


def publish_report(stage: Stage, out: Path, redraw: bool) -> None:
    """Each matplotlib draws in its own way, so without `redraw`, figures that would show the same stay as they are."""
    notebook = stage.folder / stage_records.NOTEBOOK
    pages = {"report.html": stage.folder / ".report.html", "README.md": stage.folder / ".README.md"}
    if not all(path.exists() for path in pages.values()):  # a rerun replaces the folder, and these with it
        from bertcap.report.page import as_markdown, as_page

        put(pages["report.html"], as_page(notebook).encode())
        put(pages["README.md"], as_markdown(notebook).encode())
    hidden = (stage_records.RECORD, stage_records.LOG, stage_records.NOTEBOOK)
    files = {name: stage.folder / name for name in files_under(stage.folder) if name not in hidden} | pages
    contents = {name: path.read_bytes() for name, path in files.items()} | {"report.ipynb": shareable(notebook)}
    stamp = _drawn_from(stage)
    drawn = [name for name in contents if name.endswith((".png", ".svg", ".html", ".ipynb")) and (out / name).exists()]
    if not redraw and (read_json_if_whole(out / WRITTEN, "written") or {}).get("drawn_from") == stamp:
        contents |= {name: (out / name).read_bytes() for name in drawn}
    publish_files(contents, out, "report", drawn_from=stamp)
