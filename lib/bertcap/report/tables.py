"""A table as HTML, Markdown, LaTeX, CSV and plain text, in which any text stays text; and the usual cells."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.config.locations import HOME, slug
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
{tabular}}}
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

    @property
    def rows(self) -> list[list[str]]:
        return [list(self.cells.columns), *self.cells.to_numpy().tolist()]

    @property
    def widths(self) -> list[int]:
        """Of each column's cells, in characters. Its heading counts by its longest word, since that can wrap."""
        return [max(map(len, [*cells, *head.split(), ""])) for head, *cells in zip(*self.rows, strict=True)]

    def _repr_html_(self) -> str:
        styler = self.cells.style.hide().format(escape="html").format_index(escape="html", axis=1)
        sides = [
            {"selector": "td, th", "props": "text-align: right"},
            {"selector": f"tr > :nth-child(-n+{self.labels})", "props": "text-align: left"},
            {"selector": "", "props": "margin-left: 0; table-layout: auto"},
        ]
        styler.set_table_styles(sides).set_uuid(f"labels{self.labels}").cell_ids = False
        table = re.sub(r' (id="T_\w+_col\d+"|class="[^"]*col\d+") ?|\n *', "", styler.to_html())  # nothing uses those
        table = re.sub(rf"<td ?>(?=[^<]{{{TEXT_COLUMN + 1}}})", '<td class="words">', table)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f'<div style="overflow-x:auto">{table}</div>'
            f"<p><small>{'<br>'.join(map(escape, self.notes))}</small></p></div>"
        )

    def _repr_markdown_(self) -> str:
        head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in self.rows)
        rule = "|" + ":--|" * self.labels + "--:|" * (self.cells.shape[1] - self.labels)
        table = "\n".join([head, rule, *body])
        return "\n\n".join([f"**{markdown_text(self.title)}**", table, *map(markdown_text, self.notes)]) + "\n"

    def __repr__(self) -> str:
        rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = [cell.ljust(widths[n]) if n < self.labels else cell.rjust(widths[n]) for n, cell in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        return "\n".join([self.title, *lines, *(textwrap.fill(note, 110) for note in self.notes)])

    def latex(self, label: str) -> str:
        """A float for one column or across two. LaTeX numbers it, so a paper's own number is left out."""
        widths, gaps = self.widths, 2 * len(self.widths)
        long = [width for width in widths if width > TEXT_COLUMN]
        room = PAGE - gaps - sum(widths) + sum(long)  # for the long columns together
        cells = self.cells.copy()
        cells.columns, heads = pd.RangeIndex(len(widths)), []
        for number, (width, head) in enumerate(zip(self.widths, self.rows[0], strict=True)):
            if width > TEXT_COLUMN:
                widths[number] = min(width, max(room * width // sum(long), 24))
            side = "l" if number < self.labels else "r"
            cells[number] = [_latex_cell(text, widths[number], side) for text in cells[number]]
            heads.append(_latex_cell(head, widths[number], side, "b"))
        sides = "l" * self.labels + "r" * (len(widths) - self.labels)
        tabular = cells.set_axis(heads, axis="columns").style.hide().to_latex(column_format=sides, hrules=True)
        return FLOAT.format(
            kind="table" if sum(widths) + gaps <= COLUMN else "table*",
            title=latex_text(re.sub(r"^Table [\dIV]+\. ", "", self.title)),
            label=label,
            tabular=tabular.strip(),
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
    swept = amounts != ""
    numbers = names.mask(swept, names.str.replace(r"@[^@]*$", "", regex=True))
    metrics = (", in " + verdicts["metric"].astype(str)).where(verdicts["metric"] != PRIMARY, "")
    return numbers + ". " + says + metrics + (" (" + amounts + ")").where(swept, "")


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


def published_scores(data: pd.DataFrame) -> pd.DataFrame:
    """The papers' own rows, as they print them, for those of a study's `data` that are a paper's.

    Levels cannot be compared between data sets, so any other study gets none.
    """
    parts = [pd.read_csv(HOME / f"params/published/{name}.csv", dtype=str).assign(modality=name) for name in PAPERS]
    rows = pd.concat(parts, ignore_index=True)
    same = [modality for modality, layout in data["layout"].items() if layout == PAPERS_LAYOUTS[modality]]
    return rows[rows["modality"].isin(same)]


def published_settings() -> pd.DataFrame:
    """A column for each modality: how its paper describes its own setting."""
    return pd.read_csv(HOME / "params/published/settings.csv", dtype=str, index_col="setting")
