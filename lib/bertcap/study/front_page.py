"""Keeping README.md, the page over all studies, up to date in a results folder."""

from pathlib import Path

from bertcap.config.locations import PACKAGE
from bertcap.errors import InputError
from bertcap.system.storage import digest, file_digest, replacing, write_text

MARK = "<!-- Written by bertcap, which replaces it after each study. Remove this line to keep your own edits. "
LEFT_OUT = ("smoke", "tour")  # they only serve the tests and the notebooks
FIGURE = "gain_against_data.png"


def update_front_page(out: Path) -> Path | None:
    """None if there is nothing to put on it, or if the user has a file of their own in its place."""
    page, picture = out / "README.md", out / FIGURE
    described = [path for path in sorted(out.glob("*/study.json")) if path.parent.name not in LEFT_OUT]
    before = page.read_bytes() if page.exists() else b""
    if not described or (not before.startswith(MARK.encode()) and (page.exists() or picture.exists())):
        return None
    reads = [*described, *(path.with_name("scores.csv") for path in described), *_code()]
    first_line = (
        f"{MARK}{digest([(path.parent.name, file_digest(path)) for path in reads if path.exists()])[:12]} -->\n"
    )
    if not before.startswith(first_line.encode()):
        _write(page, picture, first_line, [path.parent for path in described])
    return page


def _code() -> list[Path]:
    return [path for package in ("analysis", "report") for path in sorted((PACKAGE / package).glob("*.py"))]


def _write(page: Path, picture: Path, first_line: str, folders: list[Path]) -> None:
    from bertcap.analysis.results import Results  # these bring pandas and matplotlib
    from bertcap.report.front_page import front_page

    studies, unread = [], ""
    for folder in folders:
        try:
            studies.append(Results(folder))
        except InputError:  # another program's folder, a later release's, or one that is being written
            unread += f"\nThe folder `{folder.name.replace('`', '')}` could not be read as a study, and is left out.\n"
    text, figure = front_page(studies, picture.name)
    write_text(page, first_line + text + unread)
    picture.unlink(missing_ok=True)
    if figure:
        with replacing(picture) as temporary:
            temporary.write_bytes(figure)
