"""A difference in human captions: cases worked by hand, and how often its interval holds the truth."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bertcap import load_study
from bertcap.analysis.claims import judge
from bertcap.analysis.intervals import paired_difference
from bertcap.analysis.results import Results
from bertcap.analysis.worth import Curve, read_off, worth
from bertcap.config.arms import final_phase
from bertcap.config.locations import HOME
from bertcap.report.tables import worths

CAPTIONS, LEVELS = np.array([100, 400, 1600]), np.array([20.0, 40.0, 50.0])  # a doubling gains 10, and then 5
EXACT = Curve(CAPTIONS, np.tile(LEVELS[:, None, None], (1, 3, 4)))


@pytest.mark.parametrize(
    ("start", "difference", "captions"),
    [
        (100, 10, 100),  # one doubling
        (100, 25, 700),  # to 400, and one more doubling
        (400, -10, -200),
        (400, 0, 0),
        (1600, 5, 800),  # the curve ends here, so it is what the last 800 brought
        (100, -10, -100),  # and here, what the first 100 brought
        (400, 20, 1400),  # from 200 to the end
        (100, 31, math.inf),
        (1600, -31, -math.inf),
    ],
)
def test_a_difference_is_read_off_the_curve_and_never_beyond_it(start, difference, captions):
    found = read_off(np.full((3, 4), float(difference)), EXACT, start)
    assert found[1:4] == pytest.approx([captions] * 3, abs=0.02)


def test_the_stretch_says_which_captions_are_meant():
    ends = [read_off(np.full((3, 4), gain), EXACT, start)[-2:] for start, gain in [(100, 10), (1600, 5), (100, -10)]]
    assert np.array(ends) == pytest.approx(np.array([(100, 200), (800, 1600), (200, 100)]), abs=0.02)


def test_a_curve_rises_only_if_every_step_surely_does():
    rng = np.random.default_rng(0)
    curves = (
        Curve(CAPTIONS, rng.normal(0, 8, (3, 5, 60)) + np.reshape([20, 40, top], (3, 1, 1))) for top in (50, 40.5)
    )
    assert [curve.rises for curve in curves] == [True, False]


def noisy(rng, start, difference, seeds=5, items=60):
    """The method's differences and the baseline's curve, which share the baseline's noise at `start`."""

    def noise():
        return rng.normal(0, 1, (seeds, 1)) + rng.normal(0, 4, items) + rng.normal(0, 8, (seeds, items))

    scores = np.array([level + noise() for level in LEVELS])
    place = CAPTIONS.tolist().index(start)
    return LEVELS[place] + difference + noise() - scores[place], Curve(CAPTIONS, scores)


@given(st.integers(0, 10_000), st.sampled_from(CAPTIONS.tolist()), st.floats(-6, 6))
def test_the_interval_holds_zero_just_when_the_claims_does(seed, start, difference):
    differences, curve = noisy(np.random.default_rng(seed), start, difference)
    low, high = paired_difference(differences).interval
    found = read_off(differences, curve, start)
    assert found.worth_low <= found.worth <= found.worth_high
    assert (found.worth_low <= 0 <= found.worth_high) == (low <= 0 <= high)


@pytest.mark.parametrize(("start", "difference", "truth"), [(100, 10, 100), (1600, 5, 800)])
def test_the_interval_covers_the_truth(start, difference, truth):
    rng = np.random.default_rng(0)
    found = [read_off(*noisy(rng, start, difference), start) for _ in range(100)]
    assert np.mean([one.worth_low <= truth <= one.worth_high for one in found]) >= 0.93


def test_an_amount_with_fewer_seeds_keeps_its_mean_and_that_means_noise():
    scores = np.random.default_rng(0).normal(0, 8, (3, 9, 60))
    scores[0], scores[1, 4:] = 0, np.nan
    filled, own = paired_difference(*Curve(CAPTIONS, scores).rise(100, 400)), paired_difference(scores[1, :4])
    assert filled.interval == pytest.approx(own.interval)


def test_an_amount_with_fewer_seeds_leaves_a_worth_elsewhere_on_the_curve_alone():
    differences, whole = noisy(np.random.default_rng(0), 100, 5, seeds=12)
    short = Curve(CAPTIONS, whole.scores.copy())
    short.scores[2, 3:] = np.nan
    assert read_off(differences, short, 100) == pytest.approx(read_off(differences, whole, 100), abs=0.02)


def test_the_interval_covers_the_truth_where_an_amount_has_three_of_the_seeds():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        differences, curve = noisy(rng, 1600, 5, seeds=12)
        curve.scores[:2, 3:] = np.nan
        found = read_off(differences, curve, 1600)
        covered.append(found.worth_low <= 800 <= found.worth_high)
    assert np.mean(covered) >= 0.93


def test_a_studys_curve_takes_an_amount_that_has_fewer_seeds_but_not_one_that_awaits_some():
    study = Results(HOME / "results/flickr8k_fair")
    finding = next(found for found in judge(study) if found.name == "1@500,1")
    (far,) = (arm for arm in study.arms("image") if arm.name == "none@2000,1")
    for seed in far.seeds[4:]:
        del far.runs[seed]
    assert worth(study, finding) is None
    far.seeds = far.seeds[:4]
    top = np.mean([final_phase(run)["corpus"]["CIDEr"] for run in far.runs.values()])
    share = finding.by_seed.mean() / (top - finding.baselines.mean())
    assert worth(study, finding).worth == pytest.approx(500 * 4**share - 500, abs=0.1)


def test_a_studys_worth_follows_from_its_mean_scores():
    study = load_study(HOME / "results/flickr8k_fair")
    means = study.scores.groupby("arm")["CIDEr"].mean()
    share = (means["bert@500,1"] - means["none@500,1"]) / (means["none@2000,1"] - means["none@500,1"])
    assert study.worth.set_index("claim")["worth"]["1@500,1"] == pytest.approx(500 * 4**share - 500, abs=0.1)


def test_a_baseline_at_one_amount_gives_no_worth():
    assert load_study(HOME / "results/esc10").worth.empty


def test_a_worth_is_written_to_two_digits_or_as_beyond_the_curve():
    rows = pd.DataFrame({"worth": [1234.0], "worth_low": [-67.8], "worth_high": [math.inf], "span": [1500.0]})
    assert worths(rows).tolist() == ["+1,200 (−68 to beyond +1,500)"]
