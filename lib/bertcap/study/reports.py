"""The notebooks that read finished studies, and the pages, tables and figures that are published from them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bertcap.analysis.results import PAPER_METRICS
from bertcap.config.locations import HOME, PACKAGE, PUBLISHED, example_places, find_notebook
from bertcap.data.files import files_under
from bertcap.study.code_hashes import SHOWING
from bertcap.study.front_page import (
    FINDINGS_MARK,
    FINDINGS_OF,
    HTML,
    MARKDOWN,
    WORD_ENDINGS,
    begins_with,
    is_listed,
    put_front_page,
)
from bertcap.study.plan import Plan
from bertcap.study.publish import BASELINES, shareable
from bertcap.study.records import LOG, NOTEBOOK, RECORD
from bertcap.study.stage import Stage
from bertcap.study.written import WRITTEN, publish_files, put
from bertcap.system.storage import digest, read_json, read_json_if_whole

DRAWN = (".png", ".svg", ".pdf", ".html", ".ipynb")
FINDINGS_HOME = ".findings"
REPORTED = ("study.json", "runs", "tuning", BASELINES, PAPER_METRICS)


def _scores_of(studies: Iterable[Path]) -> list[Path]:
    return [study / name for study in studies for name in REPORTED]


def report_stage(plan: Plan, out: Path) -> Stage:
    return Stage(
        "report",
        plan.file.stem,
        find_notebook("06", plan.file),
        plan.work,
        parameters={"name": out.name},
        sources=[*_scores_of([out]), PUBLISHED],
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


def findings_stage(plan: Plan, out: Path) -> Stage:
    """Notebook 08 on the recorded studies in `out`. It has a folder of its own, so any study finds it up to date."""
    studies = [out / name for name in FINDINGS_OF]
    return Stage(
        "report",
        "the findings",
        find_notebook("08", plan.file),
        out / FINDINGS_HOME / "work",
        parameters={},
        sources=[*_scores_of(studies), *(study / WORD_ENDINGS for study in studies), PUBLISHED, HOME / "CITATION.cff"],
        places={"results": str(out)},
    )


def _pages(stage: Stage, listed: bool) -> tuple[Path, Path]:
    """The executed notebook as HTML and as Markdown. A rerun replaces the stage's folder, and these with it."""
    page, markdown = stage.folder / ".report.html", stage.folder / ".README.md"
    if not (page.exists() and markdown.exists()):
        from bertcap.report.page import as_markdown, as_page

        put(page, as_page(stage.folder / NOTEBOOK, listed).encode())
        put(markdown, as_markdown(stage.folder / NOTEBOOK, listed).encode())
    return page, markdown


def _saved(stage: Stage) -> dict[str, bytes]:
    names = [name for name in files_under(stage.folder) if name not in (RECORD, LOG, NOTEBOOK)]
    return {name: (stage.folder / name).read_bytes() for name in names}


def _drawn_from(stage: Stage) -> str:
    """A hash of all that a report's figures show, and of the code that draws them."""
    record = read_json(stage.folder / RECORD, "record")
    modules = [PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in record["code"] if name.startswith(SHOWING)]
    code = [path.read_text(encoding="utf-8") for path in modules]
    code += [hashed for name, hashed in record["code"].items() if name.endswith((".j2", ".ipynb"))]
    tables = [path.read_text(encoding="utf-8") for path in sorted(stage.folder.glob("tables/*.md"))]
    return digest([record["sources"]["hash"], record["facts"], code, tables])


def _publish(stage: Stage, contents: dict[str, bytes], out: Path, redraw: bool) -> bool:
    """Each matplotlib draws in its own way, so without `redraw`, figures that would show the same stay as they are.

    Returns whether they did.
    """
    stamp = _drawn_from(stage)
    same = not redraw and (read_json_if_whole(out / WRITTEN, "written") or {}).get("drawn_from") == stamp
    drawn = [name for name in contents if same and name.endswith(DRAWN) and (out / name).exists()]
    publish_files(contents | {name: (out / name).read_bytes() for name in drawn}, out, "report", drawn_from=stamp)
    return same


def publish_report(stage: Stage, out: Path, redraw: bool) -> None:
    page, markdown = _pages(stage, is_listed(out))
    pages = {"report.html": page.read_bytes(), "README.md": markdown.read_bytes()}
    _publish(stage, _saved(stage) | pages | {"report.ipynb": shareable(stage.folder / NOTEBOOK)}, out, redraw)


def publish_findings(stage: Stage, out: Path, redraw: bool) -> None:
    page, markdown = _pages(stage, listed=False)
    same_figures = _publish(stage, _saved(stage), out, redraw)
    put_front_page(out / MARKDOWN, FINDINGS_MARK, markdown.read_text(encoding="utf-8"))
    if not (same_figures and begins_with(out / HTML, FINDINGS_MARK)):  # which holds them
        put_front_page(out / HTML, FINDINGS_MARK, page.read_text(encoding="utf-8"))
