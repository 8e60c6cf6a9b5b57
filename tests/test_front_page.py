"""The page over all studies: its figure, and when it is written."""

import json
import shutil

import pytest

from bertcap.analysis.claims import judge
from bertcap.analysis.questions import Evidence, evidence_in
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.report.gains import gains
from bertcap.study.front_page import update_front_page


@pytest.fixture(scope="module")
def flickr8k():
    return Results(HOME / "results/flickr8k")


def test_the_figure_of_gains_takes_each_claim_by_its_arms_settings(flickr8k):
    evidence = evidence_in([flickr8k, Results(HOME / "results/esc10")])
    asked = {one.finding.name: one.question for one in evidence if one.study is flickr8k and one.question}
    assert asked == dict.fromkeys(["1", "6a", "6b"], "augmentation") | {"2": "words", "3": "words", "8": "pre-training"}
    means = flickr8k.score_rows().groupby("arm")["CIDEr"].mean()
    (point,) = (line for line in gains(evidence).axes[1].lines if line.get_marker() == "o")  # none from templates
    expected = [30_000, means["bert_decoder"] - means["bert_decoder_random"]]
    assert point.get_xydata()[0].tolist() == pytest.approx(expected, abs=0.01)


def test_the_figure_of_gains_marks_only_amounts_that_were_used_and_that_have_room(flickr8k):
    def ticks(*studies):
        return gains(evidence_in(list(studies))).axes[0].get_xticks().tolist()

    music, labels = (Results(HOME / "results" / name) for name in ("musiccaps", "audiocaps_labels"))
    assert ticks(flickr8k, music) == [2264, 30_000]
    assert ticks(music, labels)[0] == 2000
    assert 2264 not in ticks(music, labels)


def test_random_words_against_none_says_nothing_for_or_against_bert():
    study = Results(HOME / "results/audiocaps_labels")
    asked = {finding.name[0]: Evidence(study, finding).question for finding in judge(study)}
    assert [asked[claim] for claim in "234"] == ["augmentation", "words", "cheaper copies"]


def test_the_page_over_all_studies_follows_them_and_never_replaces_the_users(tmp_path):
    shutil.copytree(HOME / "results/flickr8k", tmp_path / "mine", ignore=shutil.ignore_patterns("work", "notebooks"))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/study.json").write_text("{}")
    page = update_front_page(tmp_path)
    assert all(text in page.read_text() for text in ("−2.5 (−4.5 to −0.5)", "(mine/README.md)", "`other` could not"))
    study = json.loads((tmp_path / "mine/study.json").read_text())
    (tmp_path / "mine/study.json").write_text(json.dumps(study | {"title": "Retitled"}))
    assert "Retitled" in update_front_page(tmp_path).read_text()
    page.write_text("My notes")
    assert (update_front_page(tmp_path), page.read_text()) == (None, "My notes")
