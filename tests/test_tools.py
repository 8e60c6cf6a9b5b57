"""score, compare, augment and load_study, on files and from the command line."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bertcap
from bertcap import InputError
from bertcap.analysis.intervals import unpaired_difference
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.study.cli import main
from toys import SENTENCES

REFERENCES = {n: [text, f"look {text}"] for n, text in enumerate(SENTENCES)}
GOOD = {n: text if n else "" for n, text in enumerate(SENTENCES)}
POOR = {n: " ".join(text.split()[:2]) for n, text in enumerate(SENTENCES)}
FLICKR = HOME / "results/flickr8k"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(n, f"p/{n}.wav", "test", text) for n, texts in REFERENCES.items() for text in texts]
    table = pd.DataFrame(
        [*rows, (9, "p/9.wav", "train", "a big car")], columns=["audio_id", "file", "split", "caption"]
    )
    table.to_csv("truth.csv", index=False)
    (tmp_path / "good.json").write_text(json.dumps([{"image_id": n, "caption": text} for n, text in GOOD.items()]))
    for name, system in (("good", GOOD), ("poor", POOR)):
        dcase = pd.DataFrame({"file_name": [f"{n}.wav" for n in system], "caption_predicted": system.values()})
        dcase.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    "candidates",
    ["good.json", "good.csv", GOOD, [{"image_id": n, "id": 7, "caption": text} for n, text in GOOD.items()]],
)
def test_every_form_scores_the_same_and_an_empty_caption_scores_zero(files, candidates):
    expected = bertcap.score(GOOD, REFERENCES)
    for references in ("truth.csv", bertcap.read_captions("truth.csv"), REFERENCES):
        found = bertcap.score(candidates, references)
        assert (found.corpus, found.empty) == (expected.corpus, 1)


def test_an_item_without_a_prediction_is_an_error_unless_a_subset_is_asked_for(files):
    some = {n: POOR[n] for n in range(4)}
    with pytest.raises(InputError, match="no candidate for '4', '5'"):
        bertcap.score(some, "truth.csv")
    assert (
        bertcap.score(some, "truth.csv", subset=True).corpus
        == bertcap.score(some, {n: REFERENCES[n] for n in some}).corpus
    )
    with pytest.raises(InputError, match="sides swapped"):
        bertcap.score("truth.csv", "good.json")


def test_two_single_systems_get_the_t_test_over_items():
    found = bertcap.compare(GOOD, POOR, REFERENCES)
    expected = stats.ttest_rel(*(bertcap.score(system, REFERENCES).items["CIDEr"] for system in (GOOD, POOR)))
    assert (found.p_value, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert not found.seeds_counted
    assert "two outputs, not two methods" in str(found)


@pytest.mark.parametrize("seeds", [(5, 1), (3, 8)])
def test_unequal_sides_have_intervals_that_cover_the_truth(seeds):
    rng = np.random.default_rng(0)

    def side(count):  # one run is taken as it is, so it has no seed effect to allow for
        return rng.normal(0, 2 * (count > 1), (count, 1)) + rng.normal(0, 15, 100) + rng.normal(0, 20, (count, 100))

    found = [unpaired_difference(*map(side, seeds)) for _ in range(1000)]
    assert 0.94 < np.mean([abs(one.mean) < one.reach() for one in found]) < 0.998


def test_recorded_arms_are_compared_without_data_and_only_on_the_same_items():
    found, claim = bertcap.compare(f"{FLICKR}:bert", f"{FLICKR}:none"), bertcap.load_study(FLICKR).verdicts.iloc[0]
    assert (found.mean, found.seeds, found.seeds_counted) == (pytest.approx(claim["difference"]), (8, 8), True)
    with pytest.raises(InputError, match="scored on other items"):
        bertcap.compare(FLICKR / "runs/image-bert-seed0", HOME / "results/esc10/runs/audio-bert_tiny-seed0")
    with pytest.raises(InputError, match="not one of the arms"):
        bertcap.compare(f"{FLICKR}:brt", f"{FLICKR}:none")


@pytest.mark.parametrize("name", ["flickr8k", "flickr8k_fair", "audiocaps_large"])
def test_compare_gives_a_reports_own_interval(name):
    folder = HOME / "results" / name
    claims = bertcap.load_study(folder).verdicts.query("measure == 'test' and seeds >= 3").head(3)
    assert len(claims) == 3
    for claim in claims.to_dict("records"):
        found = bertcap.compare(f"{folder}:{claim['arm']}", f"{folder}:{claim['over']}")
        assert (found.mean, *found.interval) == pytest.approx((claim["difference"], claim["low"], claim["high"]))


def test_two_runs_of_one_arm_seldom_differ_and_no_run_counts_twice(monkeypatch):
    study = Results(HOME / "results/audiocaps_large")
    monkeypatch.setattr("bertcap.tools.comparing.Results", lambda _: study)
    runs = [study.folder / f"runs/audio-bert_tiny-seed{seed}" for seed in range(16)]
    found = [bertcap.compare(a, b) for a, b in itertools.combinations(runs, 2)]
    assert all(one.seeds_counted for one in found)
    assert sum(one.p_value < 0.05 for one in found) <= 0.075 * len(found)
    for a, b in [([runs[0]] * 3, runs[1:4]), (runs[0], runs[0]), (f"{study.folder}:bert_tiny", runs[0])]:
        with pytest.raises(InputError, match="more than once"):
            bertcap.compare(a, b)


def test_a_result_is_printed_whatever_the_code_page(files):
    variables = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(HOME / "lib")}
    command = [sys.executable, "-m", "bertcap", "compare", "good.csv", "poor.csv", "--references", "truth.csv"]
    said = subprocess.run(command, env=variables, capture_output=True, check=True).stdout.decode("cp1252")
    assert f"{bertcap.compare(GOOD, POOR, REFERENCES).mean:+.1f}" in said


def test_a_subset_compares_the_items_that_both_systems_have():
    words = "dog cat bird fish horse".split()
    references = {n: [f"a {word} runs", f"the {word} is here"] for n, word in enumerate(words)}
    ours, theirs = {n: f"a {words[n]} runs" for n in (0, 1, 2, 3)}, {n: f"one {words[n % 5]}" for n in (1, 2, 3, 4, 9)}
    shared = [{n: side[n] for n in (1, 2, 3)} for side in (ours, theirs, references)]
    with pytest.warns(UserWarning, match="3 items are left out"):
        assert bertcap.compare(ours, theirs, references, subset=True) == bertcap.compare(*shared)
    with pytest.raises(InputError, match="no candidate"):
        bertcap.compare(ours, theirs, references)
    with pytest.raises(InputError, match="no item in common"):
        bertcap.compare({0: "a dog"}, {1: "a cat"}, references, subset=True)


def test_a_recorded_study_opens_without_its_weights():
    study = bertcap.load_study(FLICKR)
    means = study.items.groupby(["arm", "seed"], sort=False)["CIDEr"].mean()
    assert means.tolist() == pytest.approx(study.scores["CIDEr"].tolist(), abs=0.01)
    assert study.curves.query("arm == 'none' and seed == 0")["phase"].tolist() == ["xe"] * 8 + ["scst"]
    predictions = bertcap.run_captions(FLICKR / "runs/image-none-seed0", "predictions")
    assert predictions["caption"].tolist() == study.items["caption"][:1000].tolist()


def test_the_commands_print_json_and_keep_their_notes_out_of_it(files, capsys):
    assert main(["score", "good.csv", "truth.csv", "--metrics", "CIDEr", "--json"]) == 0
    said = capsys.readouterr()
    assert json.loads(said.out)["scores"] == {"CIDEr": bertcap.score(GOOD, REFERENCES).corpus["CIDEr"]}
    assert "id from audioid" in said.err
    assert main(["compare", "good.csv", "poor.csv", "--references", "truth.csv", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["mean"], found["seeds"]) == (pytest.approx(bertcap.compare(GOOD, POOR, REFERENCES).mean), [1, 1])
    assert main(["compare", "good.csv+good.json", "poor.csv", "--references", "truth.csv"]) == 1
    assert "more than once" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["more.csv", "more.json"])
def test_the_augment_command_copies_training_captions_alone_and_replaces_no_file(files, capsys, target):
    command = ["augment", "truth.csv", "--to", target, "--method", "synonym", "--set", "p=1", "--set", "d=3"]
    assert main(command) == 0
    table = bertcap.read_captions(target)
    assert table["split"].value_counts().to_dict() == {"test": 12, "train": 3}
    assert [table["caption"][12:].tolist()] == bertcap.augment(["a big car"], "synonym", p=1, d=3)
    assert (main(command), "add --force" in capsys.readouterr().err) == (1, True)
    assert (main([*command, "--force", "--set", "rate=1"]), "the settings are" in capsys.readouterr().err) == (1, True)
