"""README.md and index.html of a results folder: the findings beside the recorded studies, and elsewhere an index."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from bertcap.errors import InputError
from bertcap.study.written import WRITTEN, put
from bertcap.system.storage import markdown_text, read_json

MARKDOWN, HTML = "README.md", "index.html"
MARK = "<!-- Written by bertcap, which replaces it after each study. Remove this line to keep your own edits. "
# These only show how things work.
LEFT_OUT = ("demo", "smoke", "tour", "by_hand", "drop_words", "focal_loss", "distilgpt2")
TITLE = "The studies in this folder"
INDEX = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>
</head><body style="font: 16px/1.8 system-ui, sans-serif; margin: 1.2rem"><h1>{title}</h1><ul>
{items}</ul></body></html>
"""


def holds_findings(out: Path) -> bool:
    """As results/ does in a clone. No other folder has a list of written files without being a study's."""
    return (out / WRITTEN).exists() and not (out / "study.json").exists()


def put_front_page(page: Path, text: str) -> bool:
    """False if the user has a file of their own in its place."""
    ours = not page.exists() or page.read_bytes().startswith(MARK.encode())
    if ours:
        put(page, f"{MARK}-->\n{text}".encode())
    return ours


def update_index(out: Path) -> Path | None:
    """None if the folder has the findings or the user's own page instead, or no study to list."""
    folders = [path.parent for path in sorted(out.glob("*/study.json")) if path.parent.name not in LEFT_OUT]
    if not folders or holds_findings(out):
        return None
    lines, items = "", ""
    for folder in folders:
        address, title = quote(folder.name), _title(folder)
        lines += f"- [{markdown_text(folder.name)}]({address}/README.md) {markdown_text(title)}".rstrip() + "\n"
        items += f'<li><a href="{address}/report.html">{escape(folder.name)}</a> {escape(title)}</li>\n'
    put_front_page(out / HTML, INDEX.format(title=TITLE, items=items))
    return out / MARKDOWN if put_front_page(out / MARKDOWN, f"# {TITLE}\n\n{lines}") else None


def _title(folder: Path) -> str:
    try:
        return read_json(folder / "study.json", "study")["title"] or ""
    except InputError:  # another program's folder, a later release's, or one that is being written
        return "This folder could not be read as a study."
