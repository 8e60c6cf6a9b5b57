"""A user's arms beside a recorded study's, and one recorded run trained again, through the real command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bertcap import InputError, compare, load_captioner, load_study
from bertcap.config import reader
from bertcap.config.locations import HOME
from bertcap.study.cli import main
from bertcap.study.preflight import check_test_items
from bertcap.study.rerun import Agreement
from bertcap.study.runner import Request, make_plan
from releases import edit
from toys import OWN_MODEL

RECORDED = """
title: Theirs
seeds: [0, 1, 2]
threads: 1
audio:
  data: {layout: table, folder: clips, captions: captions.csv}
  features: {vectors: embeddings.npz}
  model: m2
  models:
    m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0}
  augment: {fresh: true}
  train: {updates: 20, validations: 1, schedule: one_cycle, scst_epochs: 0, min_count: 1, decode: consensus,
          consensus_samples: 4, beams: [2], max_length: 6}
  evaluate: {metrics: [BLEU-2, CIDEr], tokenizer: bertcap}
  tune: {train.lr: [1e-4, 1e-2]}
  arms:
    none:
    noise: {augment: {method: random}, tune: {train.lr: 1e-2}, seeds: [0]}
  claims:
    1: {says: Their claim, arm: noise, over: none}
"""
MINE = """
baselines: recorded/theirs
audio:
  models:
    gru: {architecture: "model.py:Decoder", width: 8}
  arms:
    gru: {model: gru, train: {loss: "idea.py:loss"}}
    copied: {augment: {method: function, function: "rewrite.py:copies"}, tune: {train.lr: 1e-2}, seeds: [0]}
  claims:
    1: {says: My claim, arm: gru, over: none}
"""
OUT = Path("results/mine")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = tmp_path_factory.mktemp("idea")
    (project / "data/clips").mkdir(parents=True)
    words = [(animal, verb) for animal in ("dog", "cat", "bird") for verb in ("runs", "sleeps")] * 4
    splits = ["train"] * 12 + ["val"] * 6 + ["test"] * 6
    rows = [(f"c{n}", splits[n], f"A {animal} {verb}") for n, (animal, verb) in enumerate(words)]
    pd.DataFrame(rows, columns=["id", "split", "caption"]).to_csv(project / "data/clips/captions.csv", index=False)
    np.savez(project / "data/clips/embeddings.npz", ids=[row[0] for row in rows], features=np.tile(np.eye(6), (4, 1)))
    files = {"theirs.yml": RECORDED, "mine.yml": MINE, "model.py": OWN_MODEL, "weight.txt": "2"}
    files["idea.py"] = (
        "import pathlib, torch\ndef loss(logits, targets):\n"
        "    weight = float(pathlib.Path(__file__).with_name('weight.txt').read_text())\n"
        "    return weight * torch.nn.functional.cross_entropy(logits, targets)\n"
    )
    files["rewrite.py"] = (
        "def copies(table, seed):\n    return table.assign(caption=table.caption + ' a' * (seed % 3))\n"
    )
    for name, text in files.items():
        (project / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        assert main(["theirs.yml", "--out", "recorded"]) == 0
        shutil.rmtree("recorded/theirs/work")  # as in a clone
        before = contents(project / "recorded")
        assert main(["mine.yml"]) == 0
        assert contents(project / "recorded") == before
    return project


@pytest.fixture
def said(finished, tmp_path, monkeypatch, capsys):
    """Runs the command in a copy of the project, and returns what it said."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "elsewhere"))

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(arguments) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.slow
def test_only_the_users_arms_are_trained_and_only_their_claims_are_reported(finished):
    mine, theirs = load_study(finished / OUT), load_study(finished / "recorded/theirs")
    assert len(list(finished.glob(f"{OUT}/work/train-*"))) == 2 + 3 + 1
    assert mine.arms.set_index("arm")["baseline"].to_dict() == {"none": 1, "noise": 1, "gru": 0, "copied": 0}
    assert mine.tuning.query("arm == 'gru'")[["seed", "train.lr"]].to_numpy().tolist() == [[100, 1e-4], [100, 1e-2]]
    assert mine.arms["vocab_size"].nunique() == 1
    pd.testing.assert_frame_equal(mine.items.query("arm in ['none', 'noise']"), theirs.items)
    (verdict,) = mine.verdicts.itertuples()
    assert (verdict.says, verdict.seeds, verdict.corrected_for, verdict.added_later) == ("My claim", 3, 1, False)
    by_arm = mine.scores.groupby("arm")["CIDEr"].mean()
    assert verdict.difference == pytest.approx(by_arm["gru"] - by_arm["none"], abs=0.01)
    report = (finished / OUT / "README.md").read_text()
    assert ("Theirs" in report, "Their claim" in report, "fresh" in mine.arms["label"].iloc[-1]) == (False, False, True)
    published = [text for path, text in contents(finished / OUT).items() if path.parts[0] != "work"]
    assert not [text for text in published if finished.name.encode() in text]


@pytest.mark.slow
def test_the_results_outlive_their_baselines(said):
    shutil.rmtree("recorded")
    found, verdict = compare(f"{OUT}:gru", f"{OUT}:none"), load_study(OUT).verdicts.iloc[0]
    assert found.interval == pytest.approx((verdict["low"], verdict["high"]))
    assert "is not a study's results folder" in said("mine.yml", status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "plan"),
    [
        ("idea.py", "weight *", "1 + weight *", "train     2 to run (code changed in 'idea.py'), 1 up to date"),
        ("weight.txt", "2", "3", "train     2 to run (a file that its code reads has changed), 1 up to date"),
        ("model.py", ".tanh()", "", "train     2 to run (code changed in 'model.py'), 1 up to date"),
        ("rewrite.py", "% 3", "% 2", "train     1 to run (if its input changes), 5 up to date"),
    ],
)
def test_an_edit_to_the_users_file_reruns_that_arm_alone(said, file, old, new, plan):
    assert "to run" not in said("mine.yml", "--dry-run", "--no-probe")
    edit(Path(file), old, new)
    assert plan in said("mine.yml", "--dry-run", "--no-probe")


@pytest.mark.slow
def test_an_error_in_the_users_file_shows_their_line(said):
    edit(Path("idea.py"), "logits, targets)\n", "logits, target)\n")
    assert 'idea.py", line 4, in loss\n    return weight * torch' in said("mine.yml", status=1)


@pytest.mark.slow
def test_a_run_of_ones_own_model_loads_only_with_its_file_named(said):
    run = OUT / "runs/audio-gru-seed0"
    with pytest.raises(InputError, match=r"the class Decoder of model\.py; give that file as `code`"):
        load_captioner(run)
    captions = load_captioner(run, code="model.py").caption_features(np.eye(6))
    assert (len(captions), all(captions)) == (6, True)


@pytest.mark.slow
def test_other_data_is_refused_before_any_training(said):
    shutil.rmtree("results")
    edit(Path("data/clips/captions.csv"), "c0,train,A dog runs", "c0,train,A dog walks")
    assert "their ids, their words or their files differ" in said("mine.yml", status=1)
    assert not list(OUT.glob("work/train-*"))
    edit(Path("data/clips/captions.csv"), "c0,train,A dog walks\n", "")
    assert "train items is 11 here, and is 12 in the recorded study" in said("mine.yml", "--dry-run", status=1)


@pytest.mark.slow
def test_a_rerun_gives_the_recorded_score_and_leaves_the_study_as_it_is(said):
    before, run = contents(Path("recorded")), "recorded/theirs/runs/audio-none-seed1"
    found = json.loads(said("rerun", run, "--json"))
    cider = found["scores"]["CIDEr"]
    assert cider["now"] == cider["recorded"] == load_study("recorded/theirs").scores["CIDEr"][1]
    assert (found["agrees"], found["same_data"], len(cider["seeds"])) == (True, True, 3)
    assert contents(Path("recorded")) == before
    assert "give the folder of its study file with --code" in said("rerun", f"{OUT}/runs/audio-gru-seed0", status=1)
    assert "CIDEr moved by 0.0" in said("rerun", f"{OUT}/runs/audio-gru-seed0", "--code", ".")
    assert "is not a recorded run" in said("rerun", "recorded/theirs", status=1)


def test_two_runs_agree_within_what_two_seeds_differ_by():
    seeds = [50, 51, 52, 53, 54]  # t is 2.776 for four degrees of freedom, and their deviation is √2.5
    assert Agreement(52.8, 51.1, seeds).reach == pytest.approx(2.776 * 5**0.5, abs=0.01)
    assert [Agreement(52, now, seeds).agrees for now in (45.7, 45.9, 58.1, 58.3)] == [False, True, True, False]
    assert Agreement(52, 52, seeds[:2]).agrees is None


IDEA = """
baselines: results/audiocaps_labels
audio:
  arms:
    mine: {augment: {method: synonym}, at: {train.keep_items: 2000}}
  claims:
    1: {says: Mine, arm: mine, over: pretrained}
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  arms:", "  data: {items: [9, 9, 9]}\n  arms:", r"audio.data.items is \[9, 9, 9\] here, and is not given"),
        ("  arms:", "  train: {max_words: 9}\n  arms:", "audio.train.max_words is 9 here, and is 24 in the recorded"),
        ("  arms:", "  train: {clip_norm: null}\n  arms:", "audio.train.clip_norm is None here"),
        ("  claims:", "  claim:", "did you mean audio.claims"),
        ("over: pretrained", "over: pretrained, metric: BERTScore", "allow claims in .*'CIDEr'.*, not 'BERTScore'"),
        ("over: pretrained", "over: pretrained, measure: validation_by_updates", "allow only `measure: test`"),
        ("    mine:", "    random:", "has 'random'; give yours another name"),
        ("audio:", "tune_seeds: [700]\naudio:", "has the search of audiocaps_labels"),
        ("audio:", "arms: [random]\naudio:", "no arm to set beside"),
        ("audio:", "image:", "has no such section"),
        ("results/audiocaps_labels", "results/absent", "is not a study's results folder"),
    ],
)
def test_what_would_make_the_comparison_unfair_is_refused(tmp_path, old, new, message):
    (tmp_path / "s.yml").write_text(IDEA.replace(old, new))
    with pytest.raises(InputError, match=message):
        reader.load_study(tmp_path / "s.yml")


@pytest.mark.parametrize(
    ("group", "values", "message"),
    [
        ("train", {"clip_norm": 9}, r"train\.clip_norm differs"),
        ("features", {"half": True}, r"audio\.features\.half is True here"),
        ("train", {"loss": "theirs.py:loss"}, "if you trust it, name it yourself"),
    ],
)
def test_settings_that_the_baselines_did_not_run_with_are_refused(tmp_path, group, values, message):
    study = json.loads((HOME / "results/audiocaps_labels/study.json").read_text())
    study["file"]["audio"][group] |= values
    (tmp_path / "study.json").write_text(json.dumps(study))
    (tmp_path / "runs").symlink_to(HOME / "results/audiocaps_labels/runs")
    (tmp_path / "s.yml").write_text(IDEA.replace("results/audiocaps_labels", "."))
    with pytest.raises(InputError, match=message):
        reader.load_study(tmp_path / "s.yml")


def test_ones_own_model_knows_the_rare_words_where_the_sections_bert_does(tmp_path):
    for model, count in {"bert_tiny": 1, "m2": 5}.items():
        section = {"data": {"layout": "scenes", "items": [8, 2, 2]}, "model": model, "arms": {"a": {"model": "own"}}}
        (tmp_path / "s.yml").write_text(
            json.dumps({"image": section | {"models": {"own": {"architecture": "a.py:B"}}}})
        )
        assert reader.load_study(tmp_path / "s.yml")[1][0].train.min_count == count


def test_a_claim_against_a_baseline_is_warned_of_too_few_seeds():
    (note,) = check_test_items(make_plan(Request(HOME / "params/distilgpt2.yml")), "audio", 975)
    assert "will probably stay open" in note


def test_a_new_augmenter_leaves_the_recorded_vocabulary_as_it_is(tmp_path):
    (tmp_path / "s.yml").write_text(IDEA)
    (mine,) = reader.load_study(tmp_path / "s.yml")[1]
    assert [augment.method for augment in mine.augmenters] == ["bert", "random"]


def test_results_never_replace_their_baselines(tmp_path, capsys):
    (tmp_path / "audiocaps_labels.yml").write_text(IDEA)
    assert main([str(tmp_path / "audiocaps_labels.yml"), "--out", str(HOME / "results"), "--dry-run"]) == 1
    assert "would replace their baselines" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["drop_words", "focal_loss", "distilgpt2"])
def test_a_worked_example_plans_one_arm_beside_the_recorded_ones(name):
    plan = make_plan(Request(HOME / f"params/{name}.yml"))
    assert [arm.point for arm in plan.arms] == [{"train.keep_items": 2000}]
    assert plan.runs[0].train.scripts == [HOME / f"params/{name}.py"]
    assert "pretrained@2000" in [entry["name"] for entry in plan.baselines.beside(plan.arms)]


@pytest.mark.parametrize(("given", "seeds"), [("", range(17)), ("seeds: [3, 4]", [3, 4])])
def test_ones_own_seeds_take_the_place_of_those_of_a_recorded_point(tmp_path, given, seeds):
    (tmp_path / "s.yml").write_text(given + IDEA.replace("2000", "null").partition("  claims:")[0])
    (mine,) = reader.load_study(tmp_path / "s.yml")[1]
    assert mine.seeds == tuple(seeds)
