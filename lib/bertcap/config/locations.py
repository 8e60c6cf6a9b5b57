"""Where the notebooks and parameter files are: in a clone, in an installed package, or copied out by --init."""

import json
import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

from bertcap.errors import InputError, listing
from bertcap.system.storage import digest

PACKAGE = Path(__file__).parents[1]
HOME = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1]
PUBLISHED = HOME / "params/published"  # the papers' own numbers
SHIPPED = PACKAGE / "captioners"  # trained ones, each in a folder of its name
# `all` leaves these out.
NOT_STUDIES = """
smoke tour my_data my_sounds fair_example esc10_captioner weekend_image weekend_audio drop_words focal_loss distilgpt2
""".split()


def study_files(project: Path = Path()) -> dict[str, Path]:
    """Studies by name. Those in the project's own params/ hide those that ship with bertcap."""
    return {path.stem: path for folder in (HOME, project) for path in sorted((folder / "params").glob("*.y*ml"))}


def find_study(name: str, project: Path = Path()) -> Path:
    if Path(name).is_file():
        return Path(name)
    known = study_files(project)
    if name not in known:
        raise InputError(f"{name!r} is neither a file nor a study; the studies are {', '.join(sorted(known))}")
    return known[name]


def find_notebook(number: str, study_file: Path) -> Path:
    """The notebook beside the study's params/ folder if there is one, or else the one that ships."""
    folders = [study_file.absolute().parents[1]] if study_file.absolute().parent.name == "params" else []
    paths = [
        folder / "notebooks" / next((HOME / "notebooks").glob(f"{number}_*.ipynb")).name for folder in [*folders, HOME]
    ]
    found = next(path for path in paths if path.is_file())
    if _edition(found) != _edition(paths[-1]):
        raise InputError(
            f"{found} is from another release of bertcap; run --init in a new folder, and carry your edits over, "
            "or delete this notebook to use the one that ships"
        )
    return found


@cache
def _edition(notebook: Path) -> int | None:
    """It goes up whenever the calls between the notebooks and the library change."""
    try:
        return json.loads(notebook.read_text(encoding="utf-8"))["metadata"].get("bertcap", {}).get("version")
    except (ValueError, KeyError):
        raise InputError(f"{notebook} is not a valid notebook") from None


def copy_out(folder: Path) -> None:
    files = [
        path for pattern in ("notebooks/*.ipynb", "params/*.yml", "params/*.py") for path in sorted(HOME.glob(pattern))
    ]
    targets = [folder / path.relative_to(HOME) for path in files]
    if taken := [str(target) for target in targets if target.exists()]:
        raise InputError(f"nothing was copied, because that would overwrite {listing(taken, 3)}")
    for path, target in zip(files, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def examples_file(results: Path) -> Path:
    """Names this machine's paths, so it stays in the study's git-ignored work folder."""
    home = results.parents[1] if results.parent.name == "explore" else results
    return home / f"work/published/examples-{slug(results.name)}.json"


def example_places(results: Path) -> dict[str, Any]:
    """By modality: the folders of a study's corpus, media and augmented captions, if they are on this machine."""
    path = examples_file(results.resolve())
    places = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {modality: found for modality, found in places.items() if Path(found["prepared"]).is_dir()}


def slug(name: str) -> str:
    """A file name for any text. Where characters had to go, a hash keeps different names apart."""
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
    return plain if plain and plain == name else f"{plain or 'x'}-{digest(name)[:6]}"
