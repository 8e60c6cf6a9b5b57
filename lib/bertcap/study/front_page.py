"""README.md in a results folder: each study's title, its author's note, and its table of claims."""

import re
from pathlib import Path
from urllib.parse import quote

from bertcap.errors import InputError
from bertcap.study.written import put
from bertcap.system.storage import read_json
from bertcap.system.textfiles import markdown_text

MARK = "<!-- Written by bertcap, which replaces it after each study. Remove this line to keep your own edits. "
LEFT_OUT = ("demo", "smoke", "tour", "by_hand")  # they only show how things work
OPENING = """# The studies in this folder

Differences are in points of CIDEr, which measures how well a caption agrees with the reference captions, and brackets
hold their 95% intervals. A verdict holds only for its own study's data and settings. *Inconclusive* means that the
study could not tell, and not that there is no effect. † marks what was added after the runs.
"""


def update_front_page(out: Path) -> Path | None:
    """None if there is nothing to put on it, or if the user has a file of their own in its place."""
    page = out / "README.md"
    folders = [path.parent for path in sorted(out.glob("*/study.json")) if path.parent.name not in LEFT_OUT]
    if not folders or (page.exists() and not page.read_bytes().startswith(MARK.encode())):
        return None
    put(page, "\n".join([f"{MARK}-->", OPENING, *map(_section, folders)]).encode())
    return page


def _section(folder: Path) -> str:
    name = markdown_text(folder.name)
    try:
        study = read_json(folder / "study.json", "study")
    except InputError:  # another program's folder, a later release's, or one that is being written
        return f"## {name}\n\nThis folder could not be read as a study.\n"
    parts = [f"## [{markdown_text(study['title'] or folder.name)}]({quote(folder.name)}/README.md) ({name})"]
    if study["note"]:
        parts.append(markdown_text(study["note"]))
    verdicts = folder / "tables/verdicts.md"
    if verdicts.exists():
        rows = [line for line in verdicts.read_text(encoding="utf-8").splitlines() if line.startswith("|")]
        # The claim, the difference and the verdict. The study's own page has the rest.
        parts.append("\n".join("|".join(re.split(r"(?<!\\)\|", row)[:4]) + "|" for row in rows))
    return "\n\n".join(parts) + "\n"
