"""The executed report notebook as one self-contained HTML page with its code folded away, and as Markdown."""

import re
from html import escape
from pathlib import Path
from typing import Any

import mistune
import nbformat

from bertcap.report.markup import markdown_text

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 1.2rem auto; padding: 0 1rem }
h1, h2 { line-height: 1.2 } h1 { font-size: clamp(1.35rem, 4vw, 2rem); margin-top: 0 }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd; padding-bottom: .3rem }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .45rem; border-bottom: 1px solid #e5e5e5 } th { border-bottom: 1.5px solid #555 }
td:first-child { min-width: 9rem } p, ul { max-width: 52rem; overflow-wrap: anywhere } ul { padding-left: 1.2rem }
figure { margin: 1rem 0; overflow-x: auto } img { max-width: 100% } small { color: #555 }
summary { color: #777; font-size: 12px; cursor: pointer; text-align: right }
pre { background: #f6f6f6; padding: .6rem; overflow-x: auto; font-size: 13px }
@media (max-width: 600px) { body { font-size: 15px; line-height: 1.4 } .beside td { display: block; border: 0 } }
"""
SCALES = 0.76, 1.25  # of a figure's own width. Below the first its text is under 9 px, so a narrow page scrolls it.


def _output(output: Any) -> str:
    data = output.get("data", {})
    text = escape(data.get("text/plain", output.get("text", "")))
    if "image/png" in data:
        least, most = (scale * output.metadata.get("image/png", {}).get("width", 700) for scale in SCALES)
        size = f"min-width:{least:.0f}px;width:{most:.0f}px"
        return f'<figure><img alt="{text}" style="{size}" src="data:image/png;base64,{data["image/png"]}"></figure>'
    return data.get("text/html", f"<pre>{text}</pre>")


def _has_content(section: list[Any]) -> bool:
    """False for a section that shows nothing, or only says which arms this study lacks."""
    outputs = [output for cell in section for output in cell.get("outputs", [])]
    prose_alone = all(cell.cell_type != "code" for cell in section) or section[0].source.startswith("# ")
    return prose_alone or not all(output.get("metadata", {}).get("absent") for output in outputs)


def _cells(notebook: Path) -> list[Any]:
    sections: list[list[Any]] = [[]]
    cells = nbformat.read(notebook, as_version=4).cells
    for cell in (cell for cell in cells if "notebook-only" not in cell.metadata.get("tags", [])):
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        sections[-1].append(cell)
    return [cell for section in filter(_has_content, sections) for cell in section]


def as_markdown(notebook: Path) -> str:
    """Without the code, and with links to figures/. GitHub shows it under the listing of the study's folder."""
    parts = []
    for cell in _cells(notebook):
        parts += [cell.source] if cell.cell_type == "markdown" else []
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            text = markdown_text(data.get("text/plain", output.get("text", "")))
            figure = output.get("metadata", {}).get("figure")
            parts.append(f"![{text}](figures/{figure}.png)" if figure else data.get("text/markdown", text).strip())
    return "\n\n".join(parts) + "\n"


def as_page(notebook: Path) -> str:
    parts = []
    for cell in _cells(notebook):
        if cell.cell_type == "markdown":
            parts.append(str(mistune.html(cell.source)))
        elif cell.get("outputs"):
            parts += map(_output, cell.outputs)
            parts.append(f"<details><summary>code</summary><pre>{escape(cell.source)}</pre></details>")
    title = next(iter(re.findall("<h1>(.*?)</h1>", "".join(parts))), "bertcap report")
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head><body>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )
