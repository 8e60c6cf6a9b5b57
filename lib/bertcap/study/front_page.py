"""README.md and index.html of a results folder: the findings beside the recorded studies, and elsewhere an index."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from bertcap.config.locations import HOME
from bertcap.errors import InputError
from bertcap.study.written import put
from bertcap.system.storage import markdown_text, read_json

MARKDOWN, HTML = "README.md", "index.html"
# The first line of each page. A page without one is the user's.
INDEX_MARK = "<!-- Written by bertcap, which replaces it after each study. Remove this line to keep your own edits. -->"
FINDINGS_MARK = "<!-- Written by bertcap from notebooks/08_findings.ipynb. Remove this line to keep your own edits. -->"
FINDINGS_OF = (
    "flickr8k_fair flickr8k flickr8k_m2 audiocaps_labels audiocaps_large musiccaps esc10 flickr8k_best".split()
)
WORD_ENDINGS = "word_endings.json"  # what scripts/word_endings.py adds to a study, for the findings
# These only show how things work.
LEFT_OUT = ("demo", "smoke", "tour", "by_hand", "drop_words", "focal_loss", "distilgpt2")
TITLE = "The studies in this folder"
INDEX = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>
</head><body style="font: 16px/1.8 system-ui, sans-serif; margin: 1.2rem"><h1>{title}</h1><ul>
{items}</ul></body></html>
"""


def begins_with(page: Path, *marks: str) -> bool:
    return page.exists() and page.read_bytes().startswith(tuple(mark.encode() for mark in marks))


def holds_findings(out: Path) -> bool:
    """Whether it is a clone's results/, or a copy of that, with every study that they rest on."""
    ours = out.resolve() == (HOME / "results").resolve() or begins_with(out / MARKDOWN, FINDINGS_MARK)
    return ours and all((out / name / "study.json").exists() for name in FINDINGS_OF)


def is_listed(study: Path) -> bool:
    """Whether the page above a study's folder leads to it. The findings list only the studies that they rest on."""
    if holds_findings(study.parent):
        return study.name in FINDINGS_OF
    return study.name not in LEFT_OUT and study.parent.name != "explore"


def put_front_page(page: Path, mark: str, text: str) -> bool:
    """Whether it was written. The findings replace an index, and nothing else replaces another kind of page."""
    free = not page.exists() or begins_with(page, mark, INDEX_MARK)
    if free:
        put(page, f"{mark}\n{text}".encode())
    return free


def update_index(out: Path) -> Path | None:
    """None if the folder has the findings or the user's own page instead, or no study to list."""
    folders = [path.parent for path in sorted(out.glob("*/study.json")) if path.parent.name not in LEFT_OUT]
    if not folders:
        return None
    lines, items = "", ""
    for folder in folders:
        address, title = quote(folder.name), _title(folder)
        lines += f"- [{markdown_text(folder.name)}]({address}/README.md) {markdown_text(title)}".rstrip() + "\n"
        items += f'<li><a href="{address}/report.html">{escape(folder.name)}</a> {escape(title)}</li>\n'
    put_front_page(out / HTML, INDEX_MARK, INDEX.format(title=TITLE, items=items))
    return out / MARKDOWN if put_front_page(out / MARKDOWN, INDEX_MARK, f"# {TITLE}\n\n{lines}") else None


def _title(folder: Path) -> str:
    try:
        return read_json(folder / "study.json", "study")["title"] or ""
    except InputError:  # another program's folder, a later release's, or one that is being written
        return "This folder could not be read as a study."
