"""The executed report notebook as one self-contained HTML page with its code folded away, and as Markdown."""

import re
from pathlib import Path
from typing import Any

import nbformat
from nbconvert import HTMLExporter, TemplateExporter

from bertcap.system.storage import markdown_text

TEMPLATES = Path(__file__).parent


def _shown(notebook: Path) -> Any:
    """Without the cells that are tagged `notebook-only`, and the sections whose code showed nothing."""
    content = nbformat.read(notebook, as_version=4)
    sections: list[list[Any]] = [[]]
    for cell in content.cells:
        if cell.cell_type == "markdown" and cell.source.startswith(("## ", "### ")):
            sections.append([])
        if "notebook-only" not in cell.metadata.get("tags", []):
            sections[-1].append(cell)
    content.cells = []
    for section in sections:
        code = [cell for cell in section if cell.cell_type == "code"]
        if not code or any(cell.outputs for cell in code):
            content.cells += [cell for cell in section if cell.cell_type != "code" or cell.outputs]
    return content


def _anchor(heading: str) -> str:
    """As GitHub names a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _rendered(exporter: TemplateExporter, notebook: Path, listed: bool) -> str:
    """A study that is `listed` on the page over all studies leads back to that."""
    content, contents = _shown(notebook), {}
    for cell in content.cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            heading = cell.source.partition("\n")[0].removeprefix("## ")
            cell.metadata["anchor"] = _anchor(heading)
            contents[_anchor(heading)] = heading
    if content.cells:
        content.cells[0].metadata["before_contents"] = True
    return exporter.from_notebook_node(content, {"contents": contents, "listed": listed})[0]


def _to_pages(markdown: str) -> str:
    """A link to a study's report leads to its HTML twin."""
    return markdown.replace("/README.md", "/report.html")


def as_page(notebook: Path, listed: bool = False) -> str:
    """nbconvert's `basic` template, which ours extends, loads no outside script."""
    template = (TEMPLATES / "page.html.j2").read_text(encoding="utf-8")
    exporter = HTMLExporter(
        template_name="basic", raw_template=template, exclude_anchor_links=True, filters={"to_pages": _to_pages}
    )
    return _rendered(exporter, notebook, listed)


def as_markdown(notebook: Path, listed: bool = False) -> str:
    """Without the code, and with links to figures/. GitHub shows it under the listing of the study's folder."""
    template = (TEMPLATES / "page.md.j2").read_text(encoding="utf-8")
    exporter = TemplateExporter(raw_template=template, filters={"markdown_text": markdown_text})
    return _rendered(exporter, notebook, listed).strip() + "\n"
