"""A table as HTML, Markdown, LaTeX, CSV and plain text, in which any text stays text; and the usual cells."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.config.locations import PUBLISHED, slug
from bertcap.data.export import spreadsheet_csv
from bertcap.metrics.catalogue import METRICS, PRIMARY
from bertcap.system.storage import markdown_text, write_text

PAPERS = {
    "image": "Atliha and Šešok 2020 (COCO, Karpathy test split; single runs)",
    "audio": "Liu et al. 2022 (AudioCaps test split; their own rows are means of three runs, spread in brackets)",
}
PAPERS_LAYOUTS = {"image": "coco", "audio": "audiocaps"}
TEXT_COLUMN = 26  # characters; a longer column wraps
COLUMN, PAGE = 58, 124  # how many characters of a table fit in one column of a paper, and across both
GAP = 2  # characters between two columns
LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "×": r"$\times$", "−": "$-$",
    "≤": r"$\le$", "≥": r"$\ge$", "±": r"$\pm$", "→": r"$\to$", "†": r"$\dagger$",
}  # fmt: skip
KNOWN = "ßæÆøØœŒłŁ°§–—‘’“”…"  # to pdflatex without further packages, as are Latin letters with these accents
ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
FLOAT = r"""% needs \usepackage{{booktabs,graphicx}}
\begin{{{kind}}}
\centering\footnotesize\setlength{{\tabcolsep}}{{4pt}}
\caption{{{title}.}}\label{{tab:{label}}}
\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{%
\begin{{tabular}}{{{sides}}}
\toprule
{head} \\
\midrule
{body}
\bottomrule
\end{{tabular}}}}
\par\smallskip{{\footnotesize\raggedright {notes}\par}}
\end{{{kind}}}
"""


def _latex_character(character: str) -> str:
    if character in LATEX:
        return LATEX[character]
    accented = character < "\u0180" and unicodedata.normalize("NFD", character)[-1] in ACCENTS
    known = " " <= character <= "~" or character in KNOWN or accented
    return character if known else f"{{[}}U+{ord(character):04X}{{]}}"


def latex_text(text: str) -> str:
    """A character that pdflatex would stop at is written as its number, such as [U+6C49]."""
    return "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _latex_cell(text: str, width: int, side: str, aligned: str = "t") -> str:
    """In as many lines as it needs at so many characters."""
    lines = [latex_text(line) for line in textwrap.wrap(text, max(width, 1))]
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[{aligned}]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


@dataclass
class Table:
    title: str
    cells: pd.DataFrame  # of text
    notes: Sequence[str] = ()
    labels: int = 1  # how many columns, from the left, hold words rather than numbers
    headings: Sequence[int] = ()  # the rows of `cells` that only name the block below them

    @classmethod
    def of(cls, title: str, cells: pd.DataFrame, notes: Iterable[str | None], labels: int = 1) -> "Table":
        """From cells of any kind, without the columns and the notes that are empty."""
        text = cells.astype(object).fillna("").map(str)
        filled = (text != "").any()
        return cls(title, text.loc[:, filled], [note for note in notes if note], int(filled[:labels].sum()))

    @property
    def head(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def body(self) -> list[list[str]]:
        return self.cells.to_numpy().tolist()

    def _html_row(self, tag: str, row: list[str]) -> str:
        """Numbers stand on the right, as the page and JupyterLab have it."""
        cells = ""
        for number, text in enumerate(row):
            side = ' style="text-align:left"' if number < self.labels else ""
            wraps = ' class="words"' if len(text) > TEXT_COLUMN else ""
            cells += f"<{tag}{side}{wraps}>{escape(text)}</{tag}>"
        return f"<tr>{cells}</tr>"

    def _repr_html_(self) -> str:
        rows = [self._html_row("td", row) for row in self.body]
        for number in self.headings:
            heading = escape(self.body[number][0])
            rows[number] = f'<tr><th colspan="{len(self.head)}" style="text-align:left">{heading}</th></tr>'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            '<div style="overflow-x:auto"><table style="margin-left:0;table-layout:auto">'
            f"<thead>{self._html_row('th', self.head)}</thead><tbody>{''.join(rows)}</tbody></table></div>"
            f"<p><small>{'<br>'.join(map(escape, self.notes))}</small></p></div>"
        )

    def _repr_markdown_(self) -> str:
        rows = [list(map(markdown_text, row)) for row in [self.head, *self.body]]
        for number in self.headings:
            rows[1 + number][0] = f"**{rows[1 + number][0]}**"
        head, *body = (f"| {' | '.join(row)} |" for row in rows)
        rule = "|" + ":--|" * self.labels + "--:|" * (len(self.head) - self.labels)
        table = "\n".join([head, rule, *body])
        return "\n\n".join([f"**{markdown_text(self.title)}**", table, *map(markdown_text, self.notes)]) + "\n"

    def __repr__(self) -> str:
        rows = [[" ".join(cell.split()) for cell in row] for row in [self.head, *self.body]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = [cell.ljust(widths[n]) if n < self.labels else cell.rjust(widths[n]) for n, cell in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        return "\n".join([self.title, *lines, *(textwrap.fill(note, 110) for note in self.notes)])

    def _latex_widths(self) -> list[int]:
        """In characters. A column's heading counts by its longest word, and long columns share what room is left."""
        rows = [row for number, row in enumerate(self.body) if number not in self.headings]
        widths = [max(map(len, [*cells, *head.split(), ""])) for head, *cells in zip(self.head, *rows, strict=True)]
        long = sum(width for width in widths if width > TEXT_COLUMN)
        room = PAGE - GAP * len(widths) - sum(widths) + long
        return [min(width, max(room * width // long, 24)) if width > TEXT_COLUMN else width for width in widths]

    def latex(self, label: str) -> str:
        """A float for one column or across two. LaTeX numbers it, so a paper's own number is left out."""
        widths = self._latex_widths()
        sides = "l" * self.labels + "r" * (len(widths) - self.labels)
        rows = [" & ".join(map(_latex_cell, row, widths, sides)) for row in self.body]
        for number in self.headings:
            rows[number] = rf"\multicolumn{{{len(widths)}}}{{l}}{{\emph{{{latex_text(self.body[number][0])}}}}}"
        return FLOAT.format(
            kind="table" if sum(widths) + GAP * len(widths) <= COLUMN else "table*",
            title=latex_text(re.sub(r"^Table [\dIV]+\. ", "", self.title)),
            label=label,
            sides=sides,
            head=" & ".join(map(partial(_latex_cell, aligned="b"), self.head, widths, sides)),
            body="\n".join(rf"{row} \\" for row in rows),
            notes=latex_text(" ".join(self.notes)),
        )

    def save(self, path: Path, study: str, values: pd.DataFrame | None = None) -> None:
        """The CSV file holds the `values`, where there are numbers behind the cells."""
        write_text(path.with_suffix(".csv"), spreadsheet_csv(self.cells if values is None else values))
        write_text(path.with_suffix(".md"), self._repr_markdown_())
        write_text(path.with_suffix(".tex"), self.latex(f"{slug(study)}-{path.name}"))


def formatted(values: pd.Series, form: str = "{:,.1f}") -> pd.Series:
    """As text, with a true minus sign. What is missing is empty."""
    return values.map(lambda value: "" if pd.isna(value) else form.format(value).replace("-", "−")).astype(str)


def signed(values: pd.Series) -> pd.Series:
    return formatted(values.astype(float).round(1) + 0.0, "{:+.1f}")  # adding zero turns −0.0 into +0.0


def estimates(rows: pd.DataFrame, of: str | None = None) -> pd.Series:
    """`+1.8 (+1.0 to +2.7)`, from the columns difference, low and high; or from `of`, `of`_low and `of`_high."""
    mean, low, high = (
        rows[name] for name in ([of, f"{of}_low", f"{of}_high"] if of else ["difference", "low", "high"])
    )
    return signed(mean) + (" (" + signed(low) + " to " + signed(high) + ")").where(low.notna(), "")


def worths(rows: pd.DataFrame) -> pd.Series:
    """`+180 (+100 to +260)`, from rows of a study's `worth`."""

    def two_digits(captions: float, span: float) -> str:
        if math.isinf(captions):
            return f"beyond {math.copysign(span, captions):+,.0f}"
        return f"{round(float(f'{captions:.2g}')):+,}"

    mean, low, high = (rows[name].combine(rows["span"], two_digits) for name in ("worth", "worth_low", "worth_high"))
    return (mean.astype(str) + " (" + low.astype(str) + " to " + high.astype(str) + ")").str.replace("-", "−")


def stretches(rows: pd.DataFrame) -> pd.Series:
    """`1,820 to 2,000`, from the same rows."""
    return formatted(rows["stretch_from"], "{:,.0f}") + formatted(rows["stretch_to"], " to {:,.0f}")


def daggered(texts: pd.Series, marked: pd.Series) -> pd.Series:
    return texts.where(texts.isna() | ~marked.astype(bool), texts.astype(str) + " †")


def mean_and_spread(values: pd.Series, decimals: int = 1) -> str:
    """The mean over seeds, and their standard deviation in brackets."""
    if values.isna().any():
        return "n/a"
    mean = f"{values.mean():,.{decimals}f}"
    return f"{mean} ({values.std():.{decimals}f})" if len(values) > 1 else mean


def distinct(values: Iterable[Any], between: str = "; ") -> str:
    return between.join(dict.fromkeys(str(value) for value in values if pd.notna(value) and value != "")) or "none"


def claim_labels(verdicts: pd.DataFrame) -> pd.Series:
    """`1. BERT beats none (2,000 items)`. A claim of a sweep is named by its amount of data, not by its `@`."""
    names, says, amounts = (verdicts[column].astype(str) for column in ("claim", "says", "amount"))
    swept = verdicts["arm"].astype(str).str.contains("@")
    numbers = names.mask(swept, names.str.replace(r"@[^@]*$", "", regex=True))
    metrics = (", in " + verdicts["metric"].astype(str)).where(verdicts["metric"] != PRIMARY, "")
    return numbers + ". " + says + metrics + (" (" + amounts + ")").where(amounts != "", "")


def score_rows(runs: pd.DataFrame, asked: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From a row for each run: a row for each arm, as text and as numbers. The primary metric comes first."""
    metrics = sorted(asked, key=lambda name: name != PRIMARY)
    cells, values = [], []
    for (label, amount), own in runs.groupby(["label", "amount"], sort=False):
        scored = own.dropna(subset="seed")
        shown = {name: mean_and_spread(scored[name]) if len(scored) else "not run" for name in metrics}
        cells.append({"": label, "data": amount, **shown, "seeds": str(len(scored))})
        row = {"row": label, "source": "ours", "seeds": len(scored)}
        for name in metrics:
            row |= {name: scored[name].mean(), f"{name} sd": scored[name].std()}
        values.append(row | own[["arm", "train_items", "train_captions"]].iloc[0].to_dict())
    return pd.DataFrame(cells), pd.DataFrame(values)


def published_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows of `published_scores`, as text and as numbers."""
    metrics = [name for name in METRICS if name in table and table[name].notna().any()]
    cells = table[["row", *metrics]].rename(columns={"row": ""}).assign(source="published")
    values = table[["row"]].assign(source="published", data=table["modality"].map(PAPERS))
    for name in metrics:
        numbers = table[name].str.extract(r"([\d.]+)(?: \(([\d.]+)\))?").astype(float)
        values[[name, f"{name} sd"]] = numbers
    return cells, values


def published_tables() -> pd.DataFrame:
    """The papers' own rows, as they print them."""
    parts = [pd.read_csv(PUBLISHED / f"{name}.csv", dtype=str).assign(modality=name) for name in PAPERS]
    return pd.concat(parts, ignore_index=True)


def published_scores(data: pd.DataFrame) -> pd.DataFrame:
    """The papers' rows for those of a study's `data` that are a paper's.

    Levels cannot be compared between data sets, so any other study gets none.
    """
    rows = published_tables()
    same = [modality for modality, layout in data["layout"].items() if layout == PAPERS_LAYOUTS[modality]]
    return rows[rows["modality"].isin(same)]


def published_settings() -> pd.DataFrame:
    """A column for each modality: how its paper describes its own setting."""
    return pd.read_csv(PUBLISHED / "settings.csv", dtype=str, index_col="setting")
