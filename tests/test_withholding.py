"""The script that takes human captions out of a study's published runs."""

import runpy

import nbformat
import pandas as pd
import pytest

from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.system.storage import as_gzip, read_json

ON_HUMAN_CAPTIONS = "flickr8k flickr8k_best flickr8k_fair flickr8k_m2 audiocaps_labels audiocaps_large musiccaps"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(HOME / "scripts/withhold_memorised.py"))


def test_only_captions_with_a_human_captions_words_are_withheld_and_the_scores_stay(script, tmp_path):
    scores = tmp_path / "evaluation.json.gz"
    phase = {"captions": ["a kettle hums twice", "a kettle hums"], "items": {"CIDEr": [80.25, 3.5]}}
    scores.write_bytes(as_gzip("evaluation", {"ids": ["a", "b"], "phases": {"xe": phase, "scst": phase}}))
    script["withhold"](scores, {script["words"]("A kettle  hums, twice.")})
    left = {**phase, "captions": [script["WITHHELD"], "a kettle hums"]}
    assert read_json(scores, "evaluation") == {"ids": ["a", "b"], "phases": {"xe": left, "scst": left}}


def test_they_leave_a_notebooks_tables_too(script, tmp_path):
    path = tmp_path / "run.ipynb"
    table = pd.DataFrame({"xe": ["a kettle hums twice", "a kettle hums"]})
    output = nbformat.v4.new_output("display_data", {"text/html": table.to_html(), "text/plain": str(table)})
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])]), path)
    script["withhold_in_tables"](path, {"a kettle hums twice"})
    assert "twice" not in path.read_text()
    assert "<td>a kettle hums</td>" in path.read_text()


@pytest.mark.parametrize("name", ON_HUMAN_CAPTIONS.split())
def test_no_recorded_run_holds_a_human_caption(script, real_data, name):
    study = Results(HOME / "results" / name)
    written = {text for arm in study.all_arms for found in arm.phases() for text in found["captions"]}
    assert len(written) > 100
    assert not script["human_captions"](study, real_data).intersection(map(script["words"], written))
