"""A study with a search, a sweep and a user's own vectors and augmenters, through the real command."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bertcap import InputError, load_captioner, run_captions
from bertcap.analysis.claims import withdrawn
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.study.cli import main
from bertcap.training.decoding import Draws
from processes import wait_for

pytestmark = pytest.mark.slow
STUDY = """
title: Fair
threads: 1
audio:
  data: {layout: table, folder: clips, captions: captions.csv}
  features: {vectors: embeddings.npz, standardise: true}
  model: m2
  models:
    m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0}
  train: {updates: 9, validations: 1, schedule: one_cycle, lr: 3e-2, scst_epochs: 0, min_count: 1, keep_captions: 1,
          vocabulary: human, decode: consensus, consensus_samples: 4, beams: [1], max_length: 8}
  evaluate: {metrics: [CIDEr], tokenizer: bertcap, both_decodings: true}
  tune: {train.updates: [60, 2]}
  sweep: {train.keep_items: [12, 24]}
  arms:
    none:
    noise: {augment: {method: random, fresh: true}}
    coded:
      augment: {method: function, function: "rewrite.py:copies"}
      tune: {train.updates: 9}
      at: &few {train.keep_items: 12}
    mine: {augment: {method: file, file: copies.csv}, tune: {train.updates: 9}, at: *few}
  claims:
    1: {says: Noise beats none, arm: noise, over: none, margin: 5}
"""
OUT = Path("results/fair")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Killed during its search, then run as far as the search, then to its end."""
    project = tmp_path_factory.mktemp("données")
    (project / "data/clips").mkdir(parents=True)
    words = [(animal, verb) for animal in ("dog", "cat", "bird") for verb in ("runs", "sleeps")] * 6
    splits = ["train"] * 24 + ["val"] * 6 + ["test"] * 6
    rows = [
        (f"c{n}", splits[n], f"{a} {animal} {verb}") for n, (animal, verb) in enumerate(words) for a in ("A", "One")
    ]
    pd.DataFrame(rows, columns=["id", "split", "caption"]).to_csv(project / "data/clips/captions.csv", index=False)
    vectors = 100 + np.tile(np.eye(6), (6, 1))
    np.savez(project / "data/clips/embeddings.npz", ids=[f"c{n}" for n in range(36)], features=vectors)
    (project / "fair.yml").write_text(STUDY)
    (project / "copies.csv").write_text("id,caption\n" + "".join(f"c{n},some animal\n" for n in range(24)))
    (project / "words.py").write_text("ENDING = ' today'\n")
    (project / "rewrite.py").write_text(
        "import words\ndef copies(t):\n    return t.assign(caption=t.caption + words.ENDING)\n"
    )
    command = [
        sys.executable,
        HOME / "run_all.py",
        "fair.yml",
        "--out",
        project / "results",
        "--data",
        project / "data",
    ]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: len(list(project.glob("results/fair/work/train-*[0-9a-f]"))) >= 2)
        process.send_signal(signal.SIGKILL)
    said = subprocess.run([*command, "--only", "tune"], cwd=project, check=True, capture_output=True, text=True).stdout
    assert "up to date" in said
    assert "0 of 6 runs have test scores" in said
    assert "Seeds needed" in said
    assert not list(project.glob("results/fair/work/evaluate-*"))
    subprocess.run(command, cwd=project, check=True)
    return project


@pytest.fixture
def moved(finished, tmp_path, monkeypatch, capsys):
    """Runs the command in a copy of the project, and returns what it said."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "elsewhere"))

    def run(*arguments):
        assert main(["fair.yml", *arguments]) == 0
        return capsys.readouterr().out

    return run


def test_each_arm_runs_with_the_best_of_its_search(finished):
    results, search = Results(finished / OUT), pd.read_csv(finished / OUT / "tables/audio_tuning.csv")
    best = search.loc[search.groupby("arm")["score"].idxmax()]
    assert best["chosen"].all()
    assert (len(search), search["chosen"].sum()) == (8, 4)
    updates = {arm.name: arm.runs[0]["history"][-1]["updates"] for arm in results.all_arms}
    assert updates == dict(zip(best["arm"], best["train.updates"], strict=True)) | {"coded@12": 9, "mine@12": 9}
    assert {json.loads(path.read_text())["seed"] for path in finished.glob(f"{OUT}/tuning/*/record.json")} == {100}
    assert len({arm.runs[0]["model"]["vocab_size"] for arm in results.all_arms if "@12" in arm.name}) == 1
    assert all(len(arm.finals()[0]["loss"]) == 6 for arm in results.all_arms)


def test_the_report_shows_the_search_and_the_sweep(finished):
    report = (finished / OUT / "README.md").read_text()
    assert "The search, by train.updates" in report
    assert "(figures/audio_sweep.png)" in report
    assert "audio_by_decoder" not in report  # its runs are validated once
    assert r"1\. Noise beats none (12 items)" in report
    assert (
        pd.read_csv(finished / OUT / "tables/differences_by_decoding.csv")["view"].tolist()
        == ["final", "other decoding"] * 2
    )


def test_nothing_that_is_published_names_a_local_path(finished):
    files = [
        path
        for path in (finished / OUT).rglob("*")
        if path.is_file() and "work" not in path.relative_to(finished).parts
    ]
    assert len(files) > 40
    assert not [path for path in files if finished.parent.name.encode() in path.read_bytes()]


def test_a_loaded_run_standardises_and_decodes_as_it_did_in_the_study(finished):
    run = next(finished.glob(f"{OUT}/runs/audio-none-24*"))
    captioner = load_captioner(run)
    recorded = run_captions(run, "predictions")
    draws = Draws(0, recorded["id"].tolist())  # vectors as plain as these are tags, and a study draws by their ids
    assert captioner.draw(100 + np.eye(6), draws) == [recorded["caption"].tolist()]
    assert len(set(captioner.caption_features(100 + np.eye(6)))) > 3
    with pytest.raises(InputError, match="ready vectors"):
        captioner.caption(["new.wav"])


def test_a_moved_project_reruns_only_what_an_edit_reaches(moved):
    Path("data/clips/notes.txt").write_text("Recorded in spring.")
    assert "to run" not in moved("--dry-run")
    Path("words.py").write_text("ENDING = ' again'\n")
    said = subprocess.check_output(
        [sys.executable, HOME / "run_all.py", "fair.yml", "--dry-run", "--no-probe"], text=True
    )
    assert "augment   1 to run (code changed in 'words.py'), 5 up to date" in said
    assert "train     1 to run (if its input changes), 13 up to date" in said


def test_a_clone_keeps_the_recorded_search_and_marks_a_claim_that_came_later(moved):
    shutil.rmtree(OUT / "work")
    assert "14 of them are recorded" in moved("--fill-in", "--dry-run")
    later = "    2: {says: A second thought, arm: mine, over: none}\n"
    Path("fair.yml").write_text(STUDY.replace("Fair", "Retitled").replace("Noise beats", "Noise outdoes") + later)
    shutil.rmtree("data")
    moved("--only", "report")
    assert "Retitled" in (OUT / "README.md").read_text()
    verdicts = pd.read_csv(OUT / "tables/verdicts.csv")
    assert verdicts[["says", "added_later"]].to_numpy().tolist() == [
        *[["Noise outdoes none", False]] * 2,
        ["A second thought", True],
    ]


def test_a_wider_search_keeps_the_recorded_runs_that_it_chooses_again(moved, capsys):
    scores = (OUT / "scores.csv").read_text()
    for folder in OUT.glob("work/[te]*-*"):  # as if they had run on another machine
        shutil.rmtree(folder)
    Path("fair.yml").write_text(STUDY.replace("    none:", "    none: {tune: {train.updates: [60, 2, 1]}}"))
    assert main(["fair.yml", "--only", "tune"]) == 1
    assert "could unlist the runs" in capsys.readouterr().err
    moved("--fill-in")
    assert (len(list(OUT.glob("work/train-*"))), list(OUT.glob("work/evaluate-*"))) == (2, [])
    assert (OUT / "scores.csv").read_text() == scores


def test_scoring_again_does_not_make_a_later_claim_a_planned_one(moved):
    Path("fair.yml").write_text(STUDY.replace("margin: 5", "margin: 50"))
    moved("--force", "--only", "evaluate")
    moved()
    assert pd.read_csv(OUT / "tables/verdicts.csv")["added_later"].all()
    assert "and still counted: Noise beats none" in (OUT / "README.md").read_text()


def test_a_removed_claim_is_still_remembered_after_another_seed_has_run_without_it(moved):
    Path("fair.yml").write_text(STUDY.replace("margin: 5", "margin: 50").replace("threads:", "seeds: [0, 1]\nthreads:"))
    moved()
    assert {len(arm.runs) for arm in Results(OUT).all_arms} == {2}
    assert withdrawn(Results(OUT)) == [f"Noise beats none (noise@{size}, none@{size})" for size in (12, 24)]


def test_a_point_that_is_dropped_with_all_its_arms_is_still_remembered(moved):
    Path("fair.yml").write_text(STUDY.replace("keep_items: [12, 24]", "keep_items: [12]"))
    moved()
    assert withdrawn(Results(OUT)) == ["Noise beats none (noise@24, none@24)"]
