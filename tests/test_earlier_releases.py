"""What commits 3997880 and 7e73517 stored still opens: study files, features, weights, checkpoints and results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bertcap import InputError, load_captioner, load_study, run_captions
from bertcap.data.corpus import load_corpus
from bertcap.data.store import FeatureStore
from bertcap.data.subsets import refuse_seen
from bertcap.study.cli import main
from bertcap.training.finished import stage_folder
from bertcap.training.run import Run
from releases import OUT, SECOND_OUT, edit
from toys import toy_model, toy_task, train

RUNS = [("first_release", OUT / f"runs/image-{arm}-seed0") for arm in ("none", "synonym", "decoder")]
RUNS += [("second_release", SECOND_OUT / f"runs/{name}-seed0") for name in ("image-noise", "audio-none")]


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_their_weights_and_features_give_the_same_captions(request, release, run):
    request.getfixturevalue(release)
    recorded, store = run_captions(run, "predictions"), FeatureStore(stage_folder(run, "prepare"))
    features = [np.array(store[item]) for item in recorded["id"]]
    assert load_captioner(run).caption_features(features) == recorded["caption"].tolist()


@pytest.mark.parametrize(("release", "run"), RUNS[2:4])
def test_their_runs_still_tell_what_they_learnt_from(request, release, run, tmp_path):
    request.getfixturevalue(release)
    corpus, trained = load_corpus(stage_folder(run, "prepare")), stage_folder(run, "train")
    unique = corpus.assign(caption=corpus["caption"] + " " + corpus["id"])  # a shared caption identifies no item
    stored = json.loads((path := stage_folder(run, "prepare") / "corpus.json").read_text())
    path.write_text(json.dumps(stored | {"columns": unique.to_dict("list")}))
    refuse_seen(unique, trained, "train.init")
    with pytest.raises(InputError, match="was trained on"):
        refuse_seen(unique.assign(split="test"), trained, "train.init")
    with pytest.raises(InputError, match="does not say"):
        refuse_seen(unique, shutil.copytree(trained, tmp_path / "alone/run"), "train.init")


def test_a_checkpoint_goes_on_to_the_same_end(first_release, tmp_path, monkeypatch):
    settings, captions, validate = toy_task(tmp_path, epochs=3, lr=1e-2, vocabulary="all", copies_add_updates=True)
    step, count = Run.step, []
    monkeypatch.setattr(Run, "step", lambda *arguments, lr: count.append(step(*arguments, lr=lr)))
    model = toy_model("m2", len(validate.vocabulary))
    trained = train(model, captions, validate, settings, Path("interrupted"))
    expected = json.loads(Path("interrupted/expected.json").read_text())["history"]
    assert len(count) == 3
    pd.testing.assert_frame_equal(pd.DataFrame(trained.history), pd.DataFrame(expected), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--fill-in"]])
def test_the_first_releases_runs_can_be_kept(first_release, capsys, flags):
    before = pd.read_csv(OUT / "scores.csv")
    assert main(["toy", "--accept-code-change", *flags]) == 0
    assert "to run" not in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(OUT / "scores.csv"), before)
    record = json.loads((OUT / "runs/image-none-seed0/record.json").read_text())
    assert len(record["stages"]["train"]["accepted_code_changes"]) == 1
    assert load_study(OUT).verdicts["added_later"].tolist() == [False]


@pytest.mark.slow
def test_the_second_releases_runs_are_trained_again_to_the_same_scores(second_release):
    before = load_study(SECOND_OUT).curves
    edit(
        Path("params/second.yml"),
        "min_count: 1, beams: [1],",
        "min_count: 1, beams: [1], max_words: 16, max_regions: 50, vocabulary: all,",
    )
    edit(
        Path("params/second.yml"),
        "min_count: 1, beams: [1]}",
        "min_count: 1, beams: [1], max_words: 16, vocabulary: all}",
    )
    edit(Path("params/second.yml"), "tagging_epochs: 1", "tagging_epochs: 1, seconds: 10")
    keys = {path.name for path in SECOND_OUT.glob("work/train-*")}
    assert main(["second"]) == 0
    assert {path.name for path in SECOND_OUT.glob("work/train-*")} == keys
    # Rounding differs between processors.
    assert load_study(SECOND_OUT).curves["train_loss"].tolist() == pytest.approx(
        before["train_loss"].tolist(), rel=0.02
    )


@pytest.mark.slow
def test_a_report_on_the_second_releases_runs_withholds_what_they_recited(second_release):
    before = load_study(SECOND_OUT).scores
    (SECOND_OUT / "tables/image_table2.csv").write_text("from an earlier study file")
    assert main(["second", "--only", "report"]) == 0
    pd.testing.assert_frame_equal(load_study(SECOND_OUT).scores, before)
    assert load_study(SECOND_OUT).items.query("modality == 'image'")["caption"].str.startswith("[withheld").all()
    shared = [path for path in SECOND_OUT.rglob("*") if path.is_file() and "work" not in path.parts]
    assert not [path for path in shared if b"in the yard" in path.read_bytes()]
    assert not (SECOND_OUT / "tables/image_table2.csv").exists()


def test_a_run_of_the_second_release_hears_whole_clips(second_release):
    assert load_captioner(SECOND_OUT / "runs/audio-none-seed0").encoder.settings.seconds is None


def test_notebooks_from_another_release_are_refused_with_the_remedy(first_release, capsys):
    Path("old_notebooks").rename("notebooks")
    assert main(["toy", "--dry-run"]) == 1
    assert "--init" in capsys.readouterr().err
