"""What is committed under results/ opens, follows from its runs, and matches the study files."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest

from bertcap.analysis.claims import judge
from bertcap.analysis.planning import outlooks
from bertcap.analysis.results import Results
from bertcap.config.arms import final_phase
from bertcap.config.locations import HOME
from bertcap.config.reader import load_study
from bertcap.config.schema import resolve_claims
from bertcap.study.rerun import plan_again
from bertcap.study.runner import Request, make_plan
from cells import run_notebook

NAMES = """esc10 esc10_captioner flickr8k flickr8k_best flickr8k_fair flickr8k_m2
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
        [fmean(found["items"]["CIDEr"]) for arm in study.all_arms for found in arm.finals()],
        abs=0.01,
    )


@pytest.mark.slow
def test_notebook_06_makes_the_tables_that_are_committed(study, tmp_path, monkeypatch):
    monkeypatch.setattr("bertcap.report.style.show", lambda *_: None)  # drawing would take most of the time
    run_notebook("06", results=study.folder, output=tmp_path)
    made, saved = ({p.name: p.read_text() for p in folder.glob("tables/*.md")} for folder in (tmp_path, study.folder))
    assert made == saved
    assert ("verdicts.md" in made) == any(study.claims.values())


def test_notebook_07_works_on_it(study, monkeypatch):
    monkeypatch.setattr("bertcap.report.style.show", lambda *_: None)
    found = run_notebook("07", results=study.folder)
    runs = {arm.name: arm.runs for arm in study.all_arms}
    ours, theirs = ([final_phase(runs[found[side]][seed]) for seed in found["D"].index] for side in ("ours", "theirs"))
    gains = [a["corpus"]["CIDEr"] - b["corpus"]["CIDEr"] for a, b in zip(ours, theirs, strict=True)]
    assert found["mean"] == pytest.approx(sum(gains) / len(gains), abs=0.01)


def test_the_study_file_still_has_the_settings_and_claims_that_were_run(study):
    stated, arms = load_study(HOME / f"params/{study.name}.yml")
    assert resolve_claims(stated) == study.claims
    assert [(arm.name, list(arm.seeds)) for arm in arms] == [(arm.name, list(arm.seeds)) for arm in study.all_arms]
    for now, then in zip(arms, study.all_arms, strict=True):
        assert [one.tuned for one in now.candidates] == [one.tuned for one in then.candidates]
        if chosen := [one for one, tried in zip(now.candidates, then.candidates, strict=True) if tried is then.chosen]:
            now = now.using(*chosen)
        for key in ("size", "augment", "train"):
            assert getattr(now, key).model_dump() == getattr(then, key).model_dump()


def test_the_study_file_still_names_the_stages_that_were_run(study):
    plan = make_plan(Request(HOME / f"params/{study.name}.yml"))
    for arm, then in zip(plan.arms, study.all_arms, strict=True):
        for candidate, tried in zip(arm.candidates, then.candidates, strict=True):
            if tried is then.chosen:
                plan.choose(arm, candidate)
    records = {path.parent.name: json.loads(path.read_text()) for path in study.folder.glob("runs/*/record.json")}
    keys = {run.name: run.last.key for run in plan.runs if run.name in records}
    assert keys == {run: Path(record["folders"]["evaluate"]).name for run, record in records.items()} != {}


def test_a_rerun_plans_the_training_that_was_recorded(study):
    for arm in (arm for arm in study.all_arms if arm.runs):
        seed = max(arm.runs)
        (run,) = plan_again(study, arm, seed, Request(HOME / "params/rerun.yml")).runs
        record = json.loads((study.run_folder(arm, seed) / "record.json").read_text())
        assert run.train.key == Path(record["folders"]["train"]).name


def test_the_seeds_needed_allow_for_a_removed_claim():
    study = Results(HOME / "results/audiocaps_labels")
    before = outlooks(study, judge(study))[0]
    del study.claims["audio"]["1@2000"]
    after = outlooks(study, judge(study))[0]
    assert (after.finding.name, after.seeds) == (before.finding.name, before.seeds) == ("1@500", 42)
    assert before.seeds > before.seeds_seen


def test_they_stay_under_35_megabytes(committed):
    assert 0 < sum(path.stat().st_size for path in committed) < 35e6


def test_they_hold_no_photo_and_no_recording(committed):
    marks = [b"data:audio", b"data:image/jpeg", b"<image ", b"<del "]
    assert not [
        path for path in committed if path.match("*_figure[45]_*") or any(m in path.read_bytes() for m in marks)
    ]


def test_flickr8k_rules_out_the_papers_gain_and_keeps_its_planned_verdict():
    first = judge(Results(HOME / "results/flickr8k"))[0]
    assert (first.verdict, first.published_effect) == ("inconclusive", "ruled out")
    assert (first.came_late(), first.came_late("paper")) == (False, True)


def test_claims_that_still_wait_for_their_runs_count_in_the_correction():
    tested = [found for found in judge(Results(HOME / "results/audiocaps_labels")) if found.claim.primary]
    assert (len(tested), tested[0].family) == (8, 8)


@pytest.mark.parametrize(("name", "shown"), [("musiccaps", False), ("esc10", True)])
def test_a_report_shows_the_table_of_decoders_only_if_it_has_several(name, shown):
    folder = HOME / "results" / name
    assert ("**Table II." in (folder / "README.md").read_text(encoding="utf-8")) == shown
    assert (folder / "tables/audio_table2.md").exists()


@pytest.mark.parametrize(("name", "said"), [("audiocaps_labels", True), ("musiccaps", False)])
def test_a_verdict_of_no_effect_says_so_if_the_difference_is_surely_not_zero(name, said):
    rows = (HOME / "results" / name / "tables/verdicts.md").read_text(encoding="utf-8").splitlines()
    assert ["not zero, but within the margin" in row for row in rows if "no effect beyond" in row] == [said]


def test_a_searchs_table_marks_a_mean_that_still_lacks_a_seed(tmp_path, monkeypatch):
    monkeypatch.setattr("bertcap.report.style.show", lambda *_: None)
    folder = shutil.copytree(HOME / "results/flickr8k_best", tmp_path / "study", ignore=shutil.ignore_patterns("work"))
    listed = json.loads((folder / "study.json").read_text(encoding="utf-8"))
    listed["arms"][0]["search"]["candidates"][0]["trials"].popitem()
    (folder / "study.json").write_text(json.dumps(listed), encoding="utf-8")
    run_notebook("06", results=folder, output=tmp_path / "report")
    table = (tmp_path / "report/tables/image_tuning.md").read_text(encoding="utf-8")
    assert re.findall(r"\(\S+ of \S+ seeds\)", table) == ["(1 of 2 seeds)"]
