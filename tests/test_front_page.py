"""The page over all studies: its advice, its figure, and when it is written."""

import json
import shutil

import pytest

from bertcap.analysis.claims import judge
from bertcap.analysis.questions import Evidence, evidence_in
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.report.advice import HEADINGS, advice
from bertcap.report.gains import gains
from bertcap.study.front_page import update_front_page


@pytest.fixture(scope="module")
def flickr8k():
    return Results(HOME / "results/flickr8k")


def decoders(name, gain):
    """A recorded study's test of its decoders, with the pre-trained one's scores moved to this mean difference."""
    study = Results(HOME / "results" / name)
    first = next(one for one in evidence_in([study]) if one.question == "pre-training").finding
    shift = gain - first.by_seed.mean()
    for run in first.arms[0].phases():
        run["items"]["CIDEr"] = [score + shift for score in run["items"]["CIDEr"]]
    return next(one for one in evidence_in([study]) if one.finding.name == first.name)


@pytest.mark.parametrize(
    ("differences", "heading", "reason"),
    [
        ([10], "gain", "It gained on"),
        ([-10], "none", "It lost on"),
        ([0], "none", "It gained nothing that matters on"),
        ([1.4], "open", "1 test left it open."),
        ([-1.8], "open", "It pointed the other way, though not for certain"),
        ([10, 1.4], "gain", "1 other test left it open."),
        ([10, -1.8], "mixed", "It pointed the other way"),
        ([10, -10], "mixed", "It lost on"),
    ],
)
def test_the_advice_follows_all_the_verdicts(differences, heading, reason):
    (point,) = advice([decoders("audiocaps_labels", gain) for gain in differences])
    assert point.startswith(f"**{HEADINGS['pre-training'][heading]}**")
    assert reason in point


def test_a_weak_test_is_named_but_does_not_decide_the_advice():
    (point,) = advice([decoders("musiccaps", 0)])
    assert point.startswith(f"**{HEADINGS['pre-training']['open']}**")
    assert "That is a weak test" in point


def test_a_gain_under_one_shared_schedule_is_no_reason_for_advice():
    one = decoders("flickr8k", 30)
    assert one.finding.outcome == "supported"
    assert advice([one])[0].startswith(f"**{HEADINGS['pre-training']['open']}**")


@pytest.mark.parametrize(("extra", "heading"), [(0, "was not clearly worth more"), (10, "is worth more")])
def test_a_second_human_caption_is_set_beside_berts_copy(extra, heading):
    study = Results(HOME / "results/audiocaps_labels")
    arms = {arm.name: arm for arm in study.all_arms}
    study.parts["audio"]["audit"]["captions"]["train"] *= 5
    for arm in arms.values():
        arm.train["keep_captions"] = 1
    written = arms["random_words@2000"]
    written.augment["method"], written.train["keep_captions"] = "none", 2
    for run in written.phases():
        run["items"]["CIDEr"] = [score + extra for score in run["items"]["CIDEr"]]
    point = advice(evidence_in([study]))[-1]
    assert heading in point
    assert f"2,000 further human captions of the same items changed the score by +{3.4 + extra:.1f} (" in point
    assert point.endswith("BERT's copies by +2.2 (+0.4 to +4.0).")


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
