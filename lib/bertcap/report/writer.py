"""Showing a study's tables and figures in a notebook, and writing each to its files on the way."""

import textwrap
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from bertcap.analysis.frames import StudyTables
from bertcap.augmentation.edits import Edit, splice
from bertcap.config.arms import final_phase
from bertcap.config.locations import example_places
from bertcap.data.corpus import load_corpus
from bertcap.data.export import export_captions, spreadsheet_csv
from bertcap.data.layouts import seeded_order
from bertcap.metrics.catalogue import METRICS
from bertcap.report import style
from bertcap.report.tables import PAPERS, Table, published_rows, score_rows
from bertcap.system.storage import markdown_text, read_json, write_text

SCORES_NOTE = "Test scores × 100 of each run's best model on validation: the mean over seeds (standard deviation)."


class Report:
    """Each method passes over what is empty, so one notebook serves every study."""

    def __init__(self, study: StudyTables, folder: Path) -> None:
        self.study, self.folder = study, folder
        self.summary: list[str] = []  # what the terminal prints
        self.curved: set[tuple[str, str]] = set()  # the arms whose validations a figure has shown

    def opening(self, *paragraphs: str | None) -> None:
        title, texts = self.study.title, [text for text in paragraphs if text]
        html = f"<h1>{escape(title)}</h1>" + "".join(f"<p>{escape(text)}</p>" for text in texts)
        markdown = "\n\n".join([f"# {markdown_text(title)}", *map(markdown_text, texts)])
        plain = "\n".join([title, *(textwrap.fill(text, 110) for text in texts)])
        display({"text/html": style.Html(html)._repr_html_(), "text/markdown": markdown, "text/plain": plain}, raw=True)
        self._summarise(plain)

    def table(
        self,
        name: str,
        title: str,
        cells: pd.DataFrame,
        *notes: str | None,
        about: pd.DataFrame,
        values: pd.DataFrame | None = None,
        labels: int = 1,
        summary: bool = False,
        shown: bool = True,
    ) -> None:
        """`about` are the rows of `arms` that it concerns. Its first `labels` columns hold words. Empty ones go."""
        if cells.empty:
            return
        table = Table.of(title, cells, notes, labels)
        if shown:
            display(table)
        if summary:
            self._summarise(repr(table))
        table.title = f"{title}: {self._source(about)}"  # a saved table may be read alone
        features = self.study.data.loc[about["modality"].unique(), "features"]
        table.notes = [*table.notes, f"Inputs: {'; '.join(features)}."]
        table.save(self.folder / "tables" / name, self.study.name, values)

    def scores(
        self, name: str, title: str, runs: pd.DataFrame, published: pd.DataFrame | None = None, **options: bool
    ) -> None:
        """A row for each arm among `runs`, which are `arms` joined with scores, and then the `published` rows."""
        if runs["seed"].isna().all():
            return
        modality = runs["modality"].iloc[0]
        asked = {
            name for arm in self.study.results.arms(modality) for final in arm.finals() for name in final["corpus"]
        }
        metrics = [name for name in METRICS if name in runs and (name in asked or runs[name].notna().any())]
        cells, values = score_rows(runs, metrics)
        values = values.assign(study=self.study.name, data=self.study.data.loc[modality, "name"])
        notes = [SCORES_NOTE, *self._gaps(runs)]
        if published is not None and len(published):
            their_cells, their_values = published_rows(published)
            cells = pd.concat([cells.assign(source="ours"), their_cells])[[*cells.columns, "source"]]
            values = pd.concat([values, their_values])[values.columns]
            notes.append(f"Published: {PAPERS[modality]}. Compare differences between rows, not levels.")
        self.table(name, title, cells, *notes, about=runs, values=values, labels=2, **options)

    def _gaps(self, runs: pd.DataFrame) -> list[str]:
        """The reason for each "not run" and "n/a"."""
        absent = runs.dropna(subset="not_run").drop_duplicates("label")
        phases = self.study.phases.merge(runs[["modality", "arm"]].drop_duplicates())
        reasons = [f"Not run, {label}: its pre-trained weights were not available." for label in absent["label"]]
        return reasons + [f"n/a: {reason}." for reason in phases["unavailable"].unique() if reason]

    def figure(self, name: str, title: str, figure: Figure | None, *, about: pd.DataFrame, shown: bool = True) -> None:
        """One that is not `shown` is only saved."""
        if figure:
            write = style.show if shown else style.save
            write(style.entitle(figure, f"{title}: {self._source(about)}"), self.folder / "figures" / name)
        if figure and shown and "val_loss" in about:
            self.curved.update(zip(about["modality"], about["arm"], strict=True))

    def has_curves(self, arms: pd.DataFrame) -> bool:
        return self.curved.issuperset(zip(arms["modality"], arms["arm"], strict=True))

    def _source(self, arms: pd.DataFrame) -> str:
        """Whatever is saved carries these words, so that no number passes for another study's."""
        parts = []
        for modality, own in arms.groupby("modality", sort=False):
            data = self.study.data.loc[modality]
            counts = [f"{count:,}" for count in sorted(own["train_items"].unique())]
            trained = f"{counts[0]} to {counts[-1]}" if len(counts) > 2 else " or ".join(counts)
            parts.append(f"{data['name']} ({trained} training and {data['test']:,} test items)")
        study = (
            f"study {self.study.name} with overrides" if self.study.results.overrides else f"study {self.study.name}"
        )
        return f"{study}, {'; '.join(parts)}"

    def _summarise(self, text: str) -> None:
        self.summary.append(text)
        write_text(self.folder / "summary.txt", "\n\n".join(self.summary) + "\n")

    def files(self) -> None:
        """scores.csv, its longer twin, and each run's predictions."""
        results = self.study.results
        write_text(self.folder / "scores.csv", spreadsheet_csv(self.study.scores))
        write_text(self.folder / "tables/scores_by_phase.csv", spreadsheet_csv(self.study.phases))
        for arm in results.all_arms:
            for seed, run in arm.runs.items():
                final = final_phase(run)
                if final["captions"] is None:  # its study was thinned
                    continue
                predictions = pd.DataFrame({"id": run["ids"], "caption": final["captions"], **final["items"]})
                export_captions(predictions, self.folder / f"predictions/{results.run_folder(arm, seed).name}.csv")


def picked(ids: Sequence[str], count: int) -> list[str]:
    """Some items, by a hash of their ids, and never for how they came out."""
    return seeded_order(list(dict.fromkeys(ids)), 0)[:count]


def _shown_places(study: StudyTables) -> dict[str, dict]:
    places, parts = example_places(study.results.folder), study.results.parts
    return {
        modality: places[modality]
        for modality in parts
        if modality in places and parts[modality]["data"]["redistribute"]
    }


def local_items(study: StudyTables) -> pd.DataFrame:
    """Each item's split, file and first human caption, where they are on this machine and may be shown."""
    rows = []
    for modality, places in _shown_places(study).items():
        for item in load_corpus(Path(places["prepared"])).drop_duplicates("id").itertuples():
            rows.append((modality, item.id, item.split, Path(places["media"], item.file), item.caption))
    return pd.DataFrame(rows, columns=["modality", "id", "split", "path", "reference"])


def local_copies(study: StudyTables, ids: Sequence[str]) -> pd.DataFrame:
    """The stored copies of these pictures' first captions, with each new word in square brackets."""
    rows = []
    places = _shown_places(study).get("image", {})
    originals = load_corpus(Path(places["prepared"]))["caption"] if places else []
    for arm in study.results.arms("image"):
        # The stored copies of a fresh arm are not those that it was trained on.
        if arm.name in places.get("augmented", {}) and not arm.augment.fresh:
            table = pd.DataFrame(
                read_json(Path(places["augmented"][arm.name], "augmented.json"), "augmented")["columns"]
            )
            table = table[table["id"].isin(ids)]
            for copy in table[table["source"] == table.groupby("id")["source"].transform("min")].itertuples():
                if copy.edits:
                    marked = [Edit(start, end, old, f"[{new}]", chance) for start, end, old, new, chance in copy.edits]
                    rows.append(("image", arm.name, copy.id, splice(originals[copy.source], marked)))
    return pd.DataFrame(rows, columns=["modality", "arm", "id", "caption"])
