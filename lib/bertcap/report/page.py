"""The executed report notebook as one self-contained HTML page with its code folded away, and as Markdown."""

from html import escape
from pathlib import Path
from typing import Any

import mistune
import nbformat

from bertcap.report.formats import markdown_text

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { line-height: 1.2 } h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd; padding-bottom: .3rem }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .45rem; border-bottom: 1px solid #e5e5e5 } th { border-bottom: 1.5px solid #555 }
p { max-width: 58rem } p:has(img) { max-width: none }
div { overflow-x: auto } img { max-width: 100% } small { color: #555 }
summary { color: #999; font-size: 12px; cursor: pointer; text-align: right }
pre { background: #f6f6f6; padding: .6rem; overflow-x: auto; font-size: 13px }
"""


def _output(output: Any) -> str:
    data = output.get("data", {})
    text = escape(data.get("text/plain", output.get("text", "")))
    if "image/png" in data:
        return f'<p><img alt="{text}" src="data:image/png;base64,{data["image/png"]}"></p>'
    return data.get("text/html", f"<pre>{text}</pre>")


def _has_content(section: list[Any]) -> bool:
    """False for a section that shows nothing, or only says which arms this study lacks."""
    outputs = [output for cell in section for output in cell.get("outputs", [])]
    prose_alone = all(cell.cell_type != "code" for cell in section) or section[0].source.startswith("# ")
    return prose_alone or not all(output.get("metadata", {}).get("absent") for output in outputs)


def _cells(notebook: Path) -> list[Any]:
    sections: list[list[Any]] = [[]]
    for cell in nbformat.read(notebook, as_version=4).cells:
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
            parts.append(f"<details><summary>code</summary><pre>{escape(cell.source)}</pre></details>")
            parts += map(_output, cell.outputs)
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>bertcap report</title>'
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head><body>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )
