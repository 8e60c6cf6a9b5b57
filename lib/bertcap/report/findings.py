"""What notebook 08 needs beyond a report: prose with computed numbers, and a paper's table beside ours."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from math import fsum
from pathlib import Path

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from bertcap.analysis.frames import StudyTables
from bertcap.data.export import spreadsheet_csv
from bertcap.metrics.catalogue import METRICS, OF_THE_PAPERS, PRIMARY
from bertcap.report import style
from bertcap.report.tables import Table, formatted, published_rows, published_tables, signed
from bertcap.system.storage import write_text

RUN = ["modality", "arm", "seed"]
GAIN = f"{PRIMARY} gain, %"


def write(markdown: str) -> None:
    """Show our own prose. Text from a study's files goes through `style.say`, which keeps it text."""
    text = textwrap.dedent(markdown).strip()
    display({"text/markdown": text, "text/plain": text.removeprefix("# ")}, raw=True)


def their_rows(*tables: str) -> pd.DataFrame:
    """By the name of each row in these published tables: its scores, and their spread where it has one."""
    printed = published_tables()
    rows = published_rows(printed[printed["table"].isin(tables)])[1].set_index("row").drop(columns="data")
    return rows.assign(by_seed=[{0: score} for score in rows[PRIMARY]])


def our_rows(study: StudyTables, names: Mapping[str, str]) -> pd.DataFrame:
    """Likewise for the arms that `names` gives a row. A metric that was computed later has only some of the seeds."""
    runs = study.scores.set_index(RUN).combine_first(study.paper_metrics.set_index(RUN))
    by_arm = runs.reindex(columns=OF_THE_PAPERS).astype(float).groupby("arm")
    rows = by_arm.mean().join(by_arm.std().add_suffix(" sd")).assign(seeds=by_arm.size())
    rows["by_seed"] = [scores.droplevel(["modality", "arm"]).to_dict() for _, scores in by_arm[PRIMARY]]
    return rows.loc[list(names)].rename(index=names).rename_axis("row").assign(source="ours", study=study.name)


def over(rows: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """With each other row's gain over that one. As in a claim, it is of the seeds that both have."""
    theirs, gains = rows["by_seed"][baseline], {}
    for row, own in rows["by_seed"].drop(baseline).items():
        seeds = own.keys() & theirs.keys()
        gains[row] = 100 * (fsum(own[seed] for seed in seeds) / fsum(theirs[seed] for seed in seeds) - 1)
    return rows.drop(columns="by_seed").assign(**{GAIN: pd.Series(gains, dtype=float)})


def in_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """With every second row's gain over the one above it."""
    pairs = (rows.iloc[start : start + 2] for start in range(0, len(rows), 2))
    return pd.concat(over(pair, pair.index[0]) for pair in pairs)


def _cells(rows: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    cells = pd.DataFrame({"": rows.index, GAIN: signed(rows[GAIN])})
    for metric in sorted(metrics, key=lambda name: name != PRIMARY):
        cells[metric] = formatted(rows[metric]) + formatted(rows[f"{metric} sd"], " ({:.1f})")
    if "seeds" in rows:
        cells["seeds"] = formatted(rows["seeds"], "{:.0f}")
    return cells


class Findings:
    """Shows tables and figures, and writes each to its files on the way."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def table(self, name: str, table: Table, values: pd.DataFrame | None = None) -> None:
        display(table)
        table.save(self.folder / "tables" / name, "findings", values)

    def figure(self, name: str, title: str, figure: Figure) -> None:
        style.show(style.entitle(figure, title), self.folder / "figures" / name)

    def csv(self, name: str, values: pd.DataFrame) -> None:
        write_text(self.folder / f"tables/{name}.csv", spreadsheet_csv(values))

    def in_blocks(
        self, name: str, title: str, blocks: Mapping[str, pd.DataFrame], values: pd.DataFrame, *notes: str
    ) -> None:
        """Each block of cells under its heading."""
        parts: list[pd.DataFrame] = []
        headings = []
        for heading, cells in blocks.items():
            headings.append(sum(map(len, parts)))
            parts += [pd.DataFrame({cells.columns[0]: [heading]}), cells]
        self.table(name, replace(Table.of(title, pd.concat(parts), notes), headings=headings), values)

    def scores(self, name: str, title: str, blocks: Mapping[str, pd.DataFrame], *notes: str) -> None:
        """Blocks of `their_rows` and `our_rows`, with their gains, in the metrics of the first."""
        first, *_ = blocks.values()
        shown = {heading: _cells(rows, list(first.filter(METRICS))) for heading, rows in blocks.items()}
        values = pd.concat(blocks, names=["block", "row"]).reset_index().dropna(axis="columns", how="all")
        self.in_blocks(name, title, shown, values, *notes)
