"""What is committed under results/ opens, follows from its runs, and matches the study files."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from bertcap.analysis.claims import judge
from bertcap.analysis.planning import outlooks
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.config.reader import load_study
from bertcap.config.sweeps import resolve_claims
from bertcap.report import departures, tables, tuning, verdicts
from bertcap.study.runner import Request, make_plan

NAMES = """demo esc10 esc10_captioner flickr8k flickr8k_best flickr8k_fair flickr8k_m2
audiocaps_labels audiocaps_large musiccaps""".split()
RECORDED = [name for name in NAMES if (HOME / "results" / name / "study.json").exists()]


@pytest.fixture(scope="module", params=RECORDED)
def study(request):
    return Results(HOME / "results" / request.param)


@pytest.fixture(scope="module")
def committed():
    if not (HOME / ".git").exists():
        pytest.skip("this copy is not a git clone")
    names = subprocess.check_output(["git", "ls-files", "-z", "results"], cwd=HOME, text=True).split("\0")
    return [HOME / name for name in names if (HOME / name).is_file()]


def test_the_scores_follow_from_the_runs(study):
    assert pd.read_csv(study.folder / "scores.csv")["CIDEr"].tolist() == pytest.approx(
        [sum(found["items"]["CIDEr"]) / len(found["captions"]) for arm in study.all_arms for found in arm.phases()],
        abs=0.01,
    )


def test_the_verdicts_follow_from_the_runs(study):
    assert (study.folder / "tables/verdicts.csv").exists() == any(study.claims.values())
    if not any(study.claims.values()):
        return
    again, saved = verdicts.table(study, judge(study)).values, pd.read_csv(study.folder / "tables/verdicts.csv")
    assert again["verdict"].tolist() == saved["verdict"].tolist()
    for column in ("difference", "low", "high"):
        assert again[column].astype(float).tolist() == pytest.approx(saved[column].tolist(), abs=1e-3, nan_ok=True)


def test_the_study_file_still_has_the_settings_and_claims_that_were_run(study):
    stated, arms = load_study(HOME / f"params/{study.name}.yml")
    assert resolve_claims(stated) == study.claims
    assert [(arm.name, list(arm.seeds)) for arm in arms] == [(arm.name, arm.seeds) for arm in study.all_arms]
    for now, then in zip(arms, study.all_arms, strict=True):
        assert [one.values for one in now.candidates] == [one.values for one in then.search]
        if chosen := [one for one, tried in zip(now.candidates, then.search, strict=True) if tried.chosen]:
            now = now.using(*chosen)
        for key in ("size", "augment", "train"):
            assert getattr(now, key) == type(getattr(now, key))(**getattr(then, key))


def test_the_study_file_still_names_the_stages_that_were_run(study):
    plan = make_plan(Request(HOME / f"params/{study.name}.yml"))
    for arm, then in zip(plan.arms, study.all_arms, strict=True):
        for candidate, tried in zip(arm.candidates, then.search, strict=True):
            if tried.chosen:
                plan.choose(arm, candidate)
    records = {path.parent.name: json.loads(path.read_text()) for path in study.folder.glob("runs/*/record.json")}
    keys = {run.name: run.last.key for run in plan.runs if run.name in records}
    assert keys == {run: Path(record["folders"]["evaluate"]).name for run, record in records.items()} != {}


def test_a_table_says_what_its_rows_were_trained_on():
    large, fair = (Results(HOME / "results" / name) for name in ("audiocaps_large", "flickr8k_fair"))
    assert "(500 training" in tables.table_iv(large).title
    assert "(2,000 training" in tables.table_1(fair).title
    assert "500 or 2,000 / 1,000 / 1,000" in departures.setting(fair, "image").cells.iloc[0, 1]


def test_the_seeds_needed_allow_for_a_removed_claim():
    study = Results(HOME / "results/audiocaps_labels")
    assert [one.seeds for one in outlooks(study, judge(study))][:3] == [26, 20, 36]


def test_they_stay_under_50_megabytes(committed):
    assert 0 < sum(path.stat().st_size for path in committed) < 50e6


def test_the_real_studies_hold_no_photo_and_no_recording(committed):
    real = [path for path in committed if path.relative_to(HOME / "results").parts[0] != "demo"]
    marks = [b"data:audio", b"data:image/jpeg", b"<image ", b"<del "]
    assert real
    assert not [path for path in real if path.match("*_figure[45]_*") or any(m in path.read_bytes() for m in marks)]


def test_a_shorter_schedule_is_nobodys_twin_and_has_its_own_colour():
    esc10 = Results(HOME / "results/esc10")
    augmented = [arm.name for arm in tables.audio_augmentation_arms(esc10)]
    assert augmented == ["bert_tiny", "bert_tiny_augmented", "bert_tiny_repeated"]
    assert tables.table_iv(esc10).cells[""][:3].tolist() == [
        f"CNN10 + BERT_{name}" for name in ("tiny", "tiny, random", "mini")
    ]
    colours = [arm.colour for arm in tables.decoders(esc10, pretrained=True)]
    assert len(set(colours)) == len(colours) == 6


def test_flickr8k_rules_out_the_papers_gain_and_keeps_its_planned_verdict():
    first = judge(Results(HOME / "results/flickr8k"))[0]
    assert (first.verdict, first.published_effect) == ("inconclusive", "ruled out")
    assert first.paper_p < 1e-4
    assert (first.came_late(), first.came_late("paper")) == (False, True)


def test_the_size_that_audiocaps_labels_dropped_still_counts_in_its_correction():
    tested = [found for found in judge(Results(HOME / "results/audiocaps_labels")) if found.claim.primary]
    assert (len(tested), tested[0].family) == (4, 5)


@pytest.mark.parametrize(("name", "has_both"), [("esc10", True), ("musiccaps", False)])
def test_tables_speak_of_a_cnn10_and_of_changed_words_only_where_there_are_some(name, has_both):
    study = Results(HOME / "results" / name)
    style = tables.caption_style(study, "audio")
    assert ("CNN10" in tables.table_i(study).notes[0]) == has_both
    assert ("words changed %" in style.cells) == ("Words changed" in style.notes[0]) == has_both
    assert "words changed %" in style.values


@pytest.mark.parametrize(("name", "explained"), [("audiocaps_labels", True), ("audiocaps_large", False)])
def test_an_open_claim_that_had_its_seeds_is_explained(name, explained):
    study = Results(HOME / "results" / name)
    notes = tuning.planning_table(study, judge(study)).notes
    assert any("although it had the seeds that it needs" in note for note in notes) == explained
