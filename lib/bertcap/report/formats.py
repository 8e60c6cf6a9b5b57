"""A table with its title and notes, as HTML, Markdown, LaTeX, CSV and plain text. Cells are always text."""

import re
import textwrap
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import pandas as pd

from bertcap.data.export import spreadsheet_csv
from bertcap.system.storage import write_text

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "×": r"$\times$", "−": "$-$",
}  # fmt: skip


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate({ord(mark): code for mark, code in LATEX.items()})


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(" ".join(text.split()), quote=False))


@dataclass
class Table:
    name: str  # of its files
    title: str
    cells: pd.DataFrame  # as they are printed
    notes: list[str] = field(default_factory=list)
    labels: int = 1  # how many columns, from the left, hold words rather than numbers
    values: pd.DataFrame | None = None  # for the CSV file, where numbers should be numbers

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
            theirs = ' style="opacity:.65"' if row[1:2] == ["published"] else ""
            return f"<tr{theirs}>{''.join(cells)}</tr>"

        head, *body = self.rows
        table = f"<thead>{line(head, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in body)}</tbody>"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f'<table style="margin-left:0;table-layout:auto">{table}</table>'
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

    def latex(self) -> str:
        head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in self.rows)
        columns = "l" * self.labels + "r" * (self.cells.shape[1] - self.labels)
        caption = latex_text(" ".join([f"{self.title}.", *self.notes]))
        lines = [r"% needs \usepackage{booktabs}", r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])

    def save(self, folder: Path) -> None:
        write_text(folder / f"{self.name}.csv", spreadsheet_csv(self.cells if self.values is None else self.values))
        write_text(folder / f"{self.name}.md", self._repr_markdown_())
        write_text(folder / f"{self.name}.tex", self.latex())
