"""Before a study is shared, take out each generated caption that is also one of its data set's human captions.

    python scripts/withhold_memorised.py results/audiocaps_large DIR
    python run_all.py audiocaps_large --only report

It edits the published runs and notebooks. The scores stay those of the captions that the models wrote.
"""

import argparse
import gzip
import json
import re
from html import unescape
from pathlib import Path

import nbformat

from bertcap.analysis.results import Results
from bertcap.config.settings import Data
from bertcap.data.layouts import read_layout
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.storage import RUN_SCORES, replacing, write_text

WITHHELD = "[withheld: equal to a human caption]"


def words(caption: str) -> str:
    return " ".join(tokenize(caption))


def withhold(scores: Path, human: set[str]) -> None:
    run = json.loads(gzip.decompress(scores.read_bytes()))
    for phase in run["phases"].values():
        phase["captions"] = [WITHHELD if words(text) in human else text for text in phase["captions"]]
    with replacing(scores) as temporary:
        temporary.write_bytes(gzip.compress(json.dumps(run, separators=(",", ":")).encode(), mtime=0))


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
    given, human = parser.parse_args(), set[str]()
    for modality, part in Results(given.study).parts.items():
        data = Data(**part["data"])
        human.update(map(words, read_layout(data, given.data / (data.folder or ""), modality)["caption"]))
    for scores in (given.study / "runs").rglob(RUN_SCORES):
        withhold(scores, human)
    for notebook in given.study.glob("notebooks/*.ipynb"):
        withhold_in_tables(notebook, human)


if __name__ == "__main__":
    main()
