"""What a notebook needs when it is opened by itself: the earlier stages of the small `tour` study."""

import tempfile
from pathlib import Path
from typing import Any

from bertcap.config.locations import HOME, example_places, find_study
from bertcap.errors import InputError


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


def picture(prepared: Path, file: str) -> Path | None:
    """A generated item's file. Those of other data lie elsewhere, and a training stage is not told where."""
    return path if (path := prepared / "media" / file).is_file() else None


def recorded(name: str) -> Path:
    """The results of the study `name`: this project's, or else those that come with a clone."""
    places = [project / "results" / name for project in (_project(), HOME)]
    if found := next((place for place in places if (place / "study.json").exists()), None):
        return found
    raise InputError(f"{places[0]} holds no results. Run that study, or use a clone, which has the recorded ones")


def results(folder: str | None = None, name: str = "tour") -> tuple[Path, dict[str, Any]]:
    """A finished study's folder, and where its pictures and sounds are. The tour study is run now."""
    results = Path(folder) if folder else _run(None)[0].results if name == "tour" else recorded(name)
    return results, example_places(results)


def scratch() -> Path:
    """A new, git-ignored folder for a notebook's output."""
    parent = _project() / "results/tour/explore"
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="notebook-", dir=parent))
