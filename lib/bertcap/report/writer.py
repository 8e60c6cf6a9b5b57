"""Showing the report's tables and figures, and writing each to its files on the way."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from bertcap.analysis.claims import judge
from bertcap.analysis.results import Results
from bertcap.data.export import export_captions, spreadsheet_csv
from bertcap.report import overview, style, tables, tuning, verdicts
from bertcap.report.formats import Table
from bertcap.system.storage import write_text


class Writer:
    def __init__(self, results: Results, folder: Path) -> None:
        self.results, self.folder, self.findings = results, folder, judge(results)
        self.noted: set[str] = set()

    def table(self, table: Table | None, otherwise: str = "") -> None:
        """The page gives each note once. A saved table keeps all of its own, since it may be read alone."""
        if table:
            table.save(self.folder / "tables")
            display(replace(table, notes=[note for note in table.notes if note not in self.noted]))
            self.noted.update(table.notes)
        else:
            style.say(otherwise, absent=True)

    def figure(self, name: str, figure: Figure | None, otherwise: str = "") -> None:
        if figure:
            style.show(figure, self.folder / "figures" / name)
        else:
            style.say(otherwise, absent=True)

    def verdicts(self) -> None:
        """The saved table also carries the study's note, which stands above it on the page."""
        if table := verdicts.table(self.results, self.findings):
            replace(table, notes=[*filter(None, [self.results.note]), *table.notes]).save(self.folder / "tables")
            display(table)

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
        parts = [*main, "\n".join(tuning.warnings(results)), overview.progress(results), results.note]
        write_text(self.folder / "summary.txt", "\n\n".join(str(part) for part in parts if part) + "\n")
