"""The script that takes human captions out of a study's published runs."""

import gzip
import json
import runpy

import nbformat
import pandas as pd

from bertcap.config.locations import HOME


def test_only_captions_with_a_human_captions_words_are_withheld_and_the_scores_stay(tmp_path):
    script, scores = runpy.run_path(str(HOME / "scripts/withhold_memorised.py")), tmp_path / "evaluation.json.gz"
    phase = {"captions": ["a kettle hums twice", "a kettle hums"], "items": {"CIDEr": [80.25, 3.5]}}
    scores.write_bytes(gzip.compress(json.dumps({"ids": ["a", "b"], "phases": {"xe": phase, "scst": phase}}).encode()))
    script["withhold"](scores, {script["words"]("A kettle  hums, twice.")})
    left = {**phase, "captions": [script["WITHHELD"], "a kettle hums"]}
    assert json.loads(gzip.decompress(scores.read_bytes())) == {"ids": ["a", "b"], "phases": {"xe": left, "scst": left}}


def test_they_leave_a_notebooks_tables_too(tmp_path):
    script, path = runpy.run_path(str(HOME / "scripts/withhold_memorised.py")), tmp_path / "run.ipynb"
    table = pd.DataFrame({"xe": ["a kettle hums twice", "a kettle hums"]})
    output = nbformat.v4.new_output("display_data", {"text/html": table.to_html(), "text/plain": str(table)})
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])]), path)
    script["withhold_in_tables"](path, {"a kettle hums twice"})
    assert "twice" not in path.read_text()
    assert "<td>a kettle hums</td>" in path.read_text()
