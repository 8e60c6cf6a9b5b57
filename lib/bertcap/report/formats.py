"""A table with its title and notes, as HTML, Markdown, LaTeX, CSV and plain text. Cells are always text."""

import re
import textwrap
from collections.abc import Hashable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import pandas as pd

from bertcap.config.locations import slug
from bertcap.data.export import spreadsheet_csv
from bertcap.report.markup import latex_text, markdown_text
from bertcap.system.storage import write_text

TEXT_COLUMN = 45  # characters; a longer one wraps in LaTeX


@dataclass
class Table:
    name: str  # of its files
    title: str
    cells: pd.DataFrame  # as they are printed
    notes: list[str] = field(default_factory=list)
    labels: int = 1  # how many columns, from the left, hold words rather than numbers
    values: pd.DataFrame | None = None  # for the CSV file, where numbers should be numbers
    subjects: tuple[Hashable, ...] = ()  # what each row is about, so that a page can show it once

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(str, row)) for row in [self.cells.columns, *self.cells.to_numpy().tolist()]]

    def _repr_html_(self) -> str:
        def line(row: list[str], tag: str) -> str:
            sides = [
                "left" if n < self.labels else "right" if len(cell) > 12 else "right;white-space:nowrap"
                for n, cell in enumerate(row)
            ]
            cells = (f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(row, sides, strict=True))
            theirs = ' style="opacity:.65"' if "published" in row[self.labels :] else ""
            return f"<tr{theirs}>{''.join(cells)}</tr>"

        head, *body = self.rows
        table = f"<thead>{line(head, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in body)}</tbody>"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f'<div style="overflow-x:auto"><table style="margin-left:0;table-layout:auto">{table}</table></div>'
            f"<p><small>{'<br>'.join(map(escape, self.notes))}</small></p></div>"
        )

    def __repr__(self) -> str:
        rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join((cell.ljust if n < self.labels else cell.rjust)(widths[n]) for n, cell in enumerate(row)).rstrip()
            for row in rows
        ]
        return "\n".join([self.title, *lines, *(textwrap.fill(note, 110) for note in self.notes)])

    def _repr_markdown_(self) -> str:
        head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in self.rows)
        rule = "|" + "".join(":--|" if n < self.labels else "--:|" for n in range(self.cells.shape[1]))
        table = "\n".join([head, rule, *body])
        return "\n\n".join([f"**{markdown_text(self.title)}**", table, *map(markdown_text, self.notes)]) + "\n"

    def latex(self, study: str = "") -> str:
        """A float that is never wider than the text. LaTeX numbers it, so a paper's own number is left out."""
        head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in self.rows)
        long = [max(map(len, column)) > TEXT_COLUMN for column in zip(*self.rows, strict=True)]
        wrapped = rf"p{{{0.8 / max(2, sum(long)):.2f}\linewidth}}"
        columns = "".join(wrapped if wraps else "l" if n < self.labels else "r" for n, wraps in enumerate(long))
        title, label = (
            re.sub(r"^Table [\dIV]+\. ", "", self.title),
            "-".join(filter(None, [slug(study) * bool(study), self.name])),
        )
        lines = [
            r"% needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{latex_text(title)}.}}\label{{tab:{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize\raggedright {latex_text(' '.join(self.notes))}\par}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def save(self, folder: Path, study: str = "") -> None:
        write_text(folder / f"{self.name}.csv", spreadsheet_csv(self.cells if self.values is None else self.values))
        write_text(folder / f"{self.name}.md", self._repr_markdown_())
        write_text(folder / f"{self.name}.tex", self.latex(study))


def without_empty_columns(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.loc[:, (cells != "").any()]
