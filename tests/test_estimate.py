"""The dry run's estimate. Its arithmetic is tested with fixed rates, since a test must not depend on the clock."""

import re
from pathlib import Path

import pandas as pd
import pytest

from bertcap.config.locations import HOME
from bertcap.config.settings import Evaluate, Train
from bertcap.study import estimate, probe
from bertcap.study.cli import main
from bertcap.study.probe import NOTEBOOK_SECONDS, Sample
from bertcap.study.runner import Request, make_plan

RATES = probe.Rates(
    5, update=1, scst_update=10, save=2, loss=0.5, decode={"beam": 3, "consensus": 7}, weights=100, gpu=9
)
SEARCHED = """
seeds: [0, 1, 2]
image:
  data: {layout: scenes, items: [8, 2, 40]}
  evaluate: {metrics: [CIDEr]}
  tune: {train.epochs: [1, 3]}
  arms: {a: , b: {augment: {method: repeat}}}
  claims: {1: {says: b beats a, arm: b, over: a}}
"""


def test_updates_validations_and_phases_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "_tried", lambda *_: RATES)
    sizes = {"train": 25, "val": 4, "test": 6}
    rows = [(f"{split}{n}", split, "a dog") for split, count in sizes.items() for n in range(count) for _ in range(5)]
    costs = probe.Training(Sample(pd.DataFrame(rows, columns=["id", "split", "caption"]), [], None), tmp_path)
    run = {
        "size": {"architecture": "m2"},
        "settings": Train(epochs=4, scst_epochs=1, copies_add_updates=True).model_dump(),
    }
    trained = costs.train(run, copies=2)
    # 4 epochs of 2 passes of 3 batches; 3 self-critical batches; 5 validations of 20 captions and 4 items.
    assert trained.seconds == NOTEBOOK_SECONDS + 5 + 24 * 1 + 3 * 10 + 5 * (20 * 0.5 + 4 * 3 + 2)
    equal = run | {"settings": Train(epochs=4, scst_epochs=1).model_dump()}
    assert costs.train(equal, copies=2).seconds == trained.seconds - 12
    assert (trained.disk, trained.gpu) == (200, 9)
    tested = costs.evaluate({"settings": Evaluate(metrics=["CIDEr"], both_decodings=True).model_dump()}, run)
    assert tested.seconds == NOTEBOOK_SECONDS + 6 * (2 * 3 + 7) + 4 * 3 + 2 * (30 * 0.5 + 2)


def test_a_run_that_waits_for_its_search_counts_once(tmp_path):
    (tmp_path / "s.yml").write_text(SEARCHED)
    plan = make_plan(Request(tmp_path / "s.yml", out=tmp_path))
    expected = estimate.shares(plan, plan.stages(), "evaluate")
    totals = pd.Series(expected.values(), [stage.kind for stage in expected]).groupby(level=0).sum()
    assert totals.to_dict() == {"prepare": 1, "augment": 1, "train": 4 + 6, "evaluate": 6}


def test_too_few_test_items_and_too_little_gpu_memory_are_said_before_the_cost(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bertcap.study.preflight.check_reachable", lambda *_, **__: None)
    monkeypatch.setattr(estimate, "_ask", lambda *_: {"problem": "this GPU has too little memory"})
    monkeypatch.chdir(tmp_path)
    Path("s.yml").write_text(SEARCHED)
    assert main(["s.yml", "--dry-run"]) == 1
    said = capsys.readouterr()
    assert ("40 test items" in said.out, "too little memory" in said.err) == (True, True)
    assert main(["s.yml", "--dry-run", "--no-probe", "--set", "data.items=[8, 2, 20000]"]) == 0
    assert "stay open" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_real_probe_gives_every_kind_of_work_a_time_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([str(HOME / "params/smoke.yml"), "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert re.search(r"Time: about .*prepare \d.*augment \d.*train \d.*evaluate \d", said)
    assert 2 < int(re.search(r"Disk: about (\d+) MB", said)[1]) < 60  # BERT_tiny's weights take 18
    assert not list(tmp_path.iterdir())
