"""Before a study is shared, take out each generated caption that is also one of its data set's human captions.

    python scripts/withhold_memorised.py results/audiocaps_large DIR
    python run_all.py audiocaps_large --only report

It edits the published runs and notebooks. The scores stay those of the captions that the models wrote.
"""

import argparse
import re
from html import unescape
from pathlib import Path

import nbformat

from bertcap.analysis.results import Results
from bertcap.config.settings import Data
from bertcap.data.layouts import read_layout
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.storage import RUN_SCORES, as_gzip, read_json, replacing, write_text

WITHHELD = "[withheld: equal to a human caption]"


def words(caption: str) -> str:
    return " ".join(tokenize(caption))


def human_captions(study: Results, folder: Path) -> set[str]:
    found = set[str]()
    for modality, part in study.parts.items():
        data = Data(**part["data"])
        found.update(map(words, read_layout(data, folder / (data.folder or ""), modality)["caption"]))
    return found


def withhold(scores: Path, human: set[str]) -> None:
    run = read_json(scores, "evaluation")
    for phase in run["phases"].values():
        phase["captions"] = [WITHHELD if words(text) in human else text for text in phase["captions"]]
    with replacing(scores) as temporary:
        temporary.write_bytes(as_gzip("evaluation", run))


def withhold_in_tables(path: Path, human: set[str]) -> None:
    """In the tables that an executed notebook shows, as HTML and as plain text."""
    notebook, found = nbformat.read(path, as_version=4), False
    for shown in (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])):
        cells = re.findall("<td>([^<]+)</td>", shown.get("text/html", ""))
        for text in (text for text in cells if words(unescape(text)) in human):
            shown["text/html"] = shown["text/html"].replace(f"<td>{text}</td>", f"<td>{WITHHELD}</td>")
            shown["text/plain"], found = WITHHELD, True
    if found:
        write_text(path, nbformat.writes(notebook) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path, help="the study's results folder")
    parser.add_argument("data", type=Path, help="the folder that the study was given as --data")
    given = parser.parse_args()
    human = human_captions(Results(given.study), given.data)
    for scores in (given.study / "runs").rglob(RUN_SCORES):
        withhold(scores, human)
    for notebook in given.study.glob("notebooks/*.ipynb"):
        withhold_in_tables(notebook, human)


if __name__ == "__main__":
    main()
