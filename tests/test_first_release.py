"""Files that the first release (commit 3997880) wrote: a study file, its copied-out notebooks, and its results."""

import importlib
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bertcap import load_captioner, run_captions
from bertcap.analysis.claims import judge
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME, PACKAGE
from bertcap.moved import MOVED
from bertcap.study.cli import main
from bertcap.study.runner import Request, make_plan
from bertcap.training import loop
from toys import toy_model, toy_task

OUT = Path("results/toy")


@pytest.fixture
def project(tmp_path, monkeypatch):
    with tarfile.open(HOME / "tests/data/first_release.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return pd.read_csv(OUT / "scores.csv")


@pytest.mark.parametrize("module", MOVED)
def test_an_earlier_module_still_imports(module):
    earlier = importlib.import_module(f"bertcap.{module}")
    assert not (PACKAGE / f"{module.replace('.', '/')}.py").exists()
    for home in MOVED[module]:
        names = {name for name in vars(importlib.import_module(f"bertcap.{home}")) if not name.startswith("__")}
        assert names <= set(vars(earlier))


@pytest.mark.parametrize("name", ["flickr8k", "esc10"])
def test_the_recorded_studies_keep_their_keys(name):
    plan = make_plan(Request(HOME / f"params/{name}.yml"))
    records = {
        path.parent.name: json.loads(path.read_text()) for path in HOME.glob(f"results/{name}/runs/*/record.json")
    }
    keys = {run.name: run.last.key for run in plan.runs if run.name in records}
    assert keys == {run: Path(record["folders"]["evaluate"]).name for run, record in records.items()} != {}


@pytest.mark.parametrize("arm", ["none", "synonym", "decoder"])
def test_its_weights_write_the_same_captions(project, arm):
    run = OUT / f"runs/image-{arm}-seed0"
    recorded = run_captions(run, "predictions")
    features = [np.load(f"data/toy/regions/{item}.npz")["feat"] for item in recorded["id"]]
    assert load_captioner(run).caption_features(features) == recorded["caption"].tolist()


def test_its_checkpoint_goes_on_to_the_same_end(project, tmp_path, monkeypatch):
    settings, captions, validate = toy_task(tmp_path, epochs=3, lr=1e-2)
    update, count = loop.update, []
    monkeypatch.setattr(loop, "update", lambda *arguments: count.append(update(*arguments)))
    trained = loop.train(
        toy_model("m2", len(validate.vocabulary)), captions, validate, settings, 0, Path("interrupted")
    )
    expected = json.loads(Path("interrupted/expected.json").read_text())["history"]
    assert len(count) == 3
    pd.testing.assert_frame_equal(pd.DataFrame(trained.history), pd.DataFrame(expected), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--fill-in"]])
def test_an_upgrade_trains_nothing_again_and_says_so_in_the_record(project, capsys, flags):
    assert main(["toy", *flags]) == 0
    assert "to run" not in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(OUT / "scores.csv"), project)
    record = json.loads((OUT / "runs/image-none-seed0/record.json").read_text())
    assert record["stages"]["train"]["accepted_code_changes"][0]["changed"] == ["an upgrade from the first release"]
    (finding,) = judge(Results(OUT))
    assert (finding.came_late(), finding.came_late("paper")) == (False, True)


@pytest.mark.slow
def test_its_notebooks_train_the_same_models(project):
    before = Results(OUT)
    variables = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    subprocess.run([sys.executable, "-m", "bertcap", "toy", "--force"], env=variables, check=True)
    for then, now in zip(before.all_arms, Results(OUT).all_arms, strict=True):
        if then.method == "synonym":  # that release offered an insult for `cat`
            continue
        # Rounding differs between processors, and later epochs amplify it.
        losses = ["train_loss", "val_loss"]
        assert now.history[losses].iloc[0].tolist() == pytest.approx(then.history[losses].iloc[0].tolist(), rel=1e-3)
        assert now.history["updates"].tolist() == then.history["updates"].tolist()


@pytest.mark.parametrize(
    "setting", ["train.vocabulary=human", "augment.fresh=true", "evaluate.both_decodings=true", "tune.train.lr=0.1,0.2"]
)
def test_its_notebooks_refuse_a_setting_that_they_would_ignore(project, capsys, setting):
    assert main(["toy", "--dry-run", "--set", "arms=synonym", "--set", setting]) == 1
    assert "is from an earlier release, and would ignore" in capsys.readouterr().err


def test_an_edit_to_its_notebook_is_not_taken_for_the_upgrade(project, capsys):
    notebook = Path("notebooks/05_evaluate.ipynb")
    notebook.write_text(notebook.read_text().replace('corpus, \\"test\\")', 'corpus, \\"val\\")'))
    assert main(["toy", "--fill-in", "--dry-run"]) == 1
    assert "before edits to '05_evaluate.ipynb'" in capsys.readouterr().err
