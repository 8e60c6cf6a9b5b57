"""Showing the report's tables and figures, and writing each to its files on the way."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from bertcap.analysis.claims import judge
from bertcap.analysis.results import Results
from bertcap.data.export import export_captions, spreadsheet_csv
from bertcap.report import answer, overview, style, tables, tuning, verdicts
from bertcap.report.formats import Table
from bertcap.system.storage import write_text


class Writer:
    def __init__(self, results: Results, folder: Path) -> None:
        self.results, self.folder, self.findings = results, folder, judge(results)
        self.noted: set[str] = set()
        self.shown: set[Hashable] = set()

    def opening(self) -> None:
        display(answer.opening(self.results, self.findings))

    def remarks(self) -> None:
        """The study's note, its controls, and the warnings that the opening has not given."""
        given = answer.caveat(self.results, self.findings)
        warnings = [f"Warning: {doubt}" for doubt in tuning.doubts(self.results) if doubt != given]
        style.say(self.results.note, *overview.controls(self.results), *warnings)

    def table(self, table: Table | None, otherwise: str = "", *, rest: bool = False) -> None:
        """A saved table is whole, since it may be read alone. The page gives each score and each note once.

        It leaves out a table whose rows it has all shown, and with `rest` any such row.
        """
        if not table:
            style.say(otherwise, absent=True)
            return
        table.save(self.folder / "tables", self.results.name)
        new = [subject not in self.shown for subject in table.subjects]
        if rest and not all(new):
            table = replace(table, title=table.title.replace("Every", "Every other"), cells=table.cells[new])
        if any(new) or not new:
            self._show(table)
        self.shown.update(table.subjects)

    def _show(self, table: Table) -> None:
        title = table.title.partition(f"study {self.results.name}")[0]  # the opening has named the data
        title = title.rstrip(":; ") + max(map(self.results.stand_in, self.results.parts))
        display(replace(table, title=title, notes=[note for note in table.notes if note not in self.noted]))
        self.noted.update(table.notes)

    def figure(self, name: str, figure: Figure | None, otherwise: str = "") -> None:
        """Every figure is saved. The page leaves out one whose label says that it plots what an earlier one did."""
        if not figure:
            style.say(otherwise, absent=True)
        elif (content := figure.get_label() or name) in self.shown:
            style.save(figure, self.folder / "figures" / name)
        else:
            style.show(figure, self.folder / "figures" / name)
            self.shown.add(content)

    def verdicts(self) -> None:
        """The saved table also carries the study's note, which stands above it on the page."""
        if table := verdicts.table(self.results, self.findings):
            replace(table, notes=[*filter(None, [self.results.note]), *table.notes]).save(
                self.folder / "tables", self.results.name
            )
            self._show(table)

    def files(self) -> None:
        """scores.csv, its longer twin, each run's predictions, and the summary that the terminal prints."""
        results = self.results
        write_text(self.folder / "scores.csv", spreadsheet_csv(results.score_rows()))
        write_text(self.folder / "tables/scores_by_phase.csv", spreadsheet_csv(results.score_rows(every_phase=True)))
        for arm in results.all_arms:
            for (seed, run), final in zip(arm.runs.items(), arm.phases(), strict=True):
                predictions = pd.DataFrame({"id": run["ids"], "caption": final["captions"], **final["items"]})
                name = results.run_names[arm.modality, arm.name, seed]
                export_captions(predictions, self.folder / f"predictions/{name}.csv")
        main = [tables.every_arm(results, modality) for modality in results.parts]
        main += [tuning.search_table(results, m) for m in results.parts if not any(a.runs for a in results.arms(m))]
        main += [verdicts.table(results, self.findings), tuning.planning_table(results, self.findings)]
        parts = [*main, "\n".join(tuning.warnings(results)), results.note, answer.opening(results, self.findings)]
        write_text(self.folder / "summary.txt", "\n\n".join(str(part) for part in parts if part) + "\n")
