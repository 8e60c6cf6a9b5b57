"""A study that was thinned to fit in git has the same results, and refuses what needs the parts that went."""

import json
import shutil

import pandas as pd
import pytest

import bertcap
from bertcap import InputError
from bertcap.analysis.claims import compare
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.study.cli import main
from releases import OUT, edit
from thin_study import thin

WHOLE = HOME / "results/flickr8k"
TABLES = ("phases", "curves", "verdicts", "differences", "seeds_needed", "paper_metrics")


def runs_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("runs/*/*")}


@pytest.fixture(scope="module")
def thinned(tmp_path_factory):
    skipped = shutil.ignore_patterns("work", "explore", "notebooks", "predictions", "figures")
    folder = shutil.copytree(WHOLE, tmp_path_factory.mktemp("thin") / "flickr8k", ignore=skipped)
    thin(Results(folder))
    return folder


def test_it_is_smaller_and_has_the_same_tables(thinned):
    now, then = bertcap.load_study(thinned), bertcap.load_study(WHOLE)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(now, name), getattr(then, name))
    assert sum(map(len, runs_of(thinned).values())) < 0.9 * sum(map(len, runs_of(WHOLE).values()))


def test_the_first_three_seeds_keep_their_captions_and_a_later_one_is_not_scored_again(thinned):
    kept, whole = (bertcap.run_captions(folder / "runs/image-bert-seed2", "predictions") for folder in (thinned, WHOLE))
    assert kept["caption"].tolist() == whole["caption"].tolist()
    later = thinned / "runs/image-bert-seed3"
    with pytest.raises(InputError, match="only for each arm's first seeds"):
        bertcap.score(later, dict.fromkeys(kept["id"], ("A kettle hums.",)), metrics=["CIDEr"])
    with pytest.raises(InputError, match="not its captions"):
        bertcap.run_captions(later, "predictions")
    items = bertcap.load_study(thinned).items
    assert items["caption"].isna().tolist() == (items["seed"] > 2).tolist()
    now, then = (bertcap.compare(f"{folder}:bert", f"{folder}:none") for folder in (thinned, WHOLE))
    assert (now.mean, now.interval) == (then.mean, then.interval)


def test_its_runs_share_one_list_of_their_items_and_still_pair_with_any_other_run(thinned, monkeypatch):
    assert len(list(thinned.glob("ids/*"))) == 1
    now, then = (bertcap.load_study(folder).items.drop(columns="caption") for folder in (thinned, WHOLE))
    pd.testing.assert_frame_equal(now, then)
    other = WHOLE / "runs/image-none-seed3"
    expected = bertcap.compare(WHOLE / "runs/image-bert-seed3", other)
    monkeypatch.chdir(thinned / "runs")
    found = bertcap.compare("image-bert-seed3", other)
    assert (found.mean, found.interval) == (expected.mean, expected.interval)


def test_a_later_claim_on_the_validations_that_went_gets_no_verdict(thinned, tmp_path):
    folder = shutil.copytree(thinned, tmp_path / "flickr8k")
    study = Results(folder)
    on_speed = next(claim for claim in study.claims["image"].values() if claim.measure != "test")
    study.claims["image"] = {"1": study.claims["image"]["1"]}
    thin(study)
    found = compare("later", "image", on_speed, Results(folder).all_arms)
    assert (found.verdict, found.why_not) == ("no verdict", "its runs did not keep their validations by item")


@pytest.mark.slow
def test_filling_in_still_tells_whether_the_code_has_changed(first_release, capsys):
    shutil.rmtree(OUT / "work")
    assert main(["toy", "--fill-in", "--accept-code-change"]) == 0
    verdicts = bertcap.load_study(OUT).verdicts
    thin(Results(OUT), with_captions=1)
    assert main(["toy", "--fill-in"]) == 0
    assert not list(OUT.glob("work/train-*"))
    pd.testing.assert_frame_equal(bertcap.load_study(OUT).verdicts, verdicts)

    path = next(OUT.glob("runs/*/record.json"))
    (hashed,) = json.loads(path.read_text())["stages"]["train"]["code"].values()
    edit(path, hashed, "older")
    assert main(["toy", "--fill-in"]) == 1
    assert "before edits to 'the notebooks or the library'" in capsys.readouterr().err
