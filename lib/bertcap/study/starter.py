"""What a notebook needs when it is opened by itself: the earlier stages of the small `tour` study."""

import tempfile
from pathlib import Path
from typing import Any

from bertcap.study.locations import find_study


def _project() -> Path:
    return Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()


def _run(only: str | None, arm: str | None = None) -> tuple[Any, Any]:
    # Imported here: a notebook that is given its inputs should not wait for the runner.
    from bertcap.study.console import Screen
    from bertcap.study.runner import Request, run_study

    overrides = [f"arms={arm}"] if arm else []
    request = Request(find_study("tour", _project()), _project() / "data", _project() / "results", overrides, only)
    return request, run_study(request, Screen(quiet=True))


def prepared(modality: str = "image") -> Path:
    """Notebook 01's output for the tour's pictures or sounds, made now if it is not there yet."""
    return _run("prepare", "none" if modality == "image" else "bert_tiny")[1].prepared[modality].folder


def trained() -> Path:
    """Notebook 03's output for the tour's unaugmented arm."""
    return _run("train", "none")[1].runs[0].train.folder


def results() -> tuple[Path, dict[str, Any]]:
    """The whole tour study's results, and where its example pictures and sounds are."""
    from bertcap.study.publish import report_stage

    request, plan = _run(None)
    return request.results, report_stage(plan, request.results, examples=True).places["examples"]


def scratch() -> Path:
    """A new, git-ignored folder for a notebook's output."""
    parent = _project() / "results/tour/explore"
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="notebook-", dir=parent))
