"""Intervals and verdicts, against SciPy, hand-worked cases and simulated studies."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bertcap.analysis.claims import compare, judge, on_validation, withdrawn
from bertcap.analysis.intervals import holm, paired_difference, run_variance
from bertcap.config.arms import Arm
from bertcap.config.locations import HOME
from bertcap.config.models import M2Size
from bertcap.config.reader import load_study
from bertcap.config.schema import Claim
from bertcap.config.settings import Augment, Train


def arm(name, scores, planned=None, size="m2", augment=None, **more):
    """From (seeds, items) test scores."""
    runs = {
        seed: {
            "ids": list(range(len(items))),
            "phases": {"xe": {"items": {"CIDEr": items.tolist()}, "corpus": {"CIDEr": np.mean(items)}, "style": {}}},
            **more,
        }
        for seed, items in enumerate(scores)
    }
    seeds = tuple(range(planned or len(scores)))
    # Arms of one size pool their seeds, and those that also have the same copies are the same runs.
    settings = M2Size.model_construct(architecture=size), Augment.model_construct(model=augment or name), Train()
    return Arm("image", name, "m2", *settings, seeds, runs=runs)


def judged(arms, *claims):
    named = {str(n): claim if isinstance(claim, Claim) else Claim(says="", **claim) for n, claim in enumerate(claims)}
    return judge(SimpleNamespace(all_arms=arms, claims={"image": named}))


def test_with_seed_noise_alone_it_is_the_paired_t_test():
    by_seed = np.array([1.0, 2.5, 0.2, 3.1])
    found, expected = paired_difference(np.tile(by_seed[:, None], 50)), stats.ttest_1samp(by_seed, 0.5)
    assert found.p_value(0.5) == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_with_item_noise_alone_it_is_the_t_test_over_items():
    by_item = np.random.default_rng(0).normal(1, 5, 40)
    assert paired_difference(np.tile(by_item, (3, 1))).p_value() == pytest.approx(stats.ttest_1samp(by_item, 0).pvalue)


def test_a_hand_worked_case():
    # Seed means 3, 4, 5; item means 1, 4, 7; residuals of ±1 in four cells, over four degrees of freedom.
    found = paired_difference(np.array([[1, 2, 6], [0, 5, 7], [2, 5, 8]]))
    assert (found.mean, *found.seeds, *found.items) == pytest.approx((4, 1 / 3, 2, (9 - 1 / 3) / 3, 2))
    assert found.reach() == pytest.approx(4.302653 * (29 / 9) ** 0.5)


def test_pooling_two_arms_gives_their_own_paired_variance():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    scores = {(name, seed): x for name, xs in {"a": [*a, 9.0], "b": b}.items() for seed, x in enumerate(xs)}
    assert run_variance(scores) == pytest.approx(((a - b).var(ddof=1) / 2, 4))  # a's own sixth seed says nothing


def test_holm_on_a_hand_worked_case():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, alpha):
    ordered, rejected = sorted(p_values), []
    while ordered and ordered[0] * len(ordered) <= alpha:
        rejected.append(ordered.pop(0))
    assert sorted(p for p, adjusted in zip(p_values, holm(p_values), strict=True) if adjusted <= alpha) == rejected


@given(st.integers(0, 1000), st.integers(3, 8), st.floats(-3, 3))
def test_the_interval_holds_the_values_that_the_test_accepts(seed, seeds, null):
    differences = np.random.default_rng(seed).normal(0, 5, (seeds, 20))
    found = paired_difference(differences)
    assert (found.interval[0] < null < found.interval[1]) == (found.p_value(null) > 0.05)
    assert paired_difference(-differences).p_value(-null) == pytest.approx(found.p_value(null))


@pytest.fixture
def arms():
    rng = np.random.default_rng(0)
    levels = {"low": 50, "same": 50, "high": 60}
    return [arm(name, level + rng.normal(0, 5, (3, 100))) for name, level in levels.items()]


def test_each_verdict(arms):
    claims = [
        ({"arm": "high", "over": "low"}, "supported"),
        ({"arm": "low", "over": "high"}, "contradicted"),
        ({"arm": "same", "over": "low"}, "inconclusive"),
        ({"arm": "same", "over": "low", "less_than": 8}, "supported"),
        ({"arm": "high", "over": "low", "less_than": 1}, "contradicted"),
        ({"arm": "high", "over": ["low", "same"]}, "supported"),
    ]
    findings = judged(arms, *(claim for claim, _ in claims))
    assert [finding.verdict for finding in findings] == [verdict for _, verdict in claims]
    low, same, high = (np.mean([final["corpus"]["CIDEr"] for final in one.finals()]) for one in arms)
    assert findings[-1].difference.mean == pytest.approx(high - (low + same) / 2)


def test_the_correction_can_leave_a_difference_inconclusive():
    # Seeds differ by 4, 5 and 7, so t = 6.05 on two degrees of freedom and p = 0.026: under 0.05, but not twice over.
    pair = [arm("a", np.full((3, 10), 50.0)), arm("b", np.outer([54.0, 55.0, 57.0], np.ones(10)))]
    claim = {"arm": "b", "over": "a"}
    assert judged(pair, claim)[0].verdict == "supported"
    first, second = judged(pair, claim, claim | {"less_than": 6})
    assert (first.p, first.verdict, second.verdict) == (pytest.approx(0.026, abs=1e-3), *["inconclusive"] * 2)


def test_no_verdict_without_three_seeds_or_before_the_last_but_a_waiting_claim_counts(arms):
    scores = np.random.default_rng(1).normal(90, 5, (3, 100))
    more = [arm("two", scores[:2], size="a"), arm("some", scores, 8, size="b"), arm("none yet", [], 8, size="b")]
    more += [arm("others", scores - 40, 8, size="c")]
    pairs = [("high", "low"), ("two", "low"), ("some", "others"), ("none yet", "low"), ("absent", "low")]
    first, *rest = judged(arms + more, *({"arm": a, "over": b} for a, b in pairs))
    assert [(finding.verdict, finding.why_not) for finding in rest] == [
        ("no verdict", why)
        for why in ("fewer than 3 seeds", "3 of 8 seeds have run", "0 of 3 seeds have run", "absent did not run")
    ]
    assert first.adjusted_p == pytest.approx(3 * first.p)


def test_items_are_paired_by_id_and_a_run_under_two_names_counts_once(arms):
    (before,) = judged(arms, claim := {"arm": "high", "over": "low"})
    for run in arms[0].runs.values():
        run["ids"].reverse()
        run["phases"]["xe"]["items"]["CIDEr"] = run["phases"]["xe"]["items"]["CIDEr"][::-1]
    twin = arm("twin", [], 3, augment="high")
    twin.runs = arms[2].runs
    (after,) = judged([*arms, twin], claim)
    assert (after.p, after.difference.seeds.freedom) == (pytest.approx(before.p), 4)


def test_a_difference_can_change_sides_in_self_critical_training(arms):
    low, _, high = arms
    (plain,) = judged(arms, claim := {"arm": "high", "over": "low"})
    for one, other in ((low, high), (high, low)):
        for seed, run in one.runs.items():
            run["phases"]["scst"] = other.runs[seed]["phases"]["xe"]
    (final,) = judged(arms, claim)
    early = compare("early", "image", final.claim, arms, lambda run: run["phases"]["xe"])
    assert (plain.verdict, final.verdict, early.verdict) == ("supported", "contradicted", "no verdict")
    assert early.difference == plain.difference


def test_speed_is_read_by_epoch_or_over_the_updates_that_both_arms_have():
    def learning(name, per_epoch):  # one point for every ten updates, whatever the arm
        history = [{"phase": "xe", "epoch": n, "updates": n * per_epoch} for n in range(1, 7)]
        items = [[row["updates"] / 10] * 2 for row in history]
        history.append({"phase": "scst", "epoch": 7, "updates": 999})
        return arm(name, np.zeros((3, 2)), history=history, validation_items=items)

    arms = [learning("plain", 10), learning("long", 25), learning("far", 100)]
    by_epoch, by_updates, apart = judged(
        arms,
        {"arm": "long", "over": "plain", "measure": "validation_by_epoch"},
        {"arm": "long", "over": "plain", "measure": "validation_by_updates"},
        {"arm": "far", "over": "plain", "measure": "validation_by_updates"},
    )
    assert (by_epoch.difference.mean, by_updates.difference.mean) == pytest.approx((3.5 * 1.5, 0))
    assert "never validated over the same updates" in apart.why_not


def simulated(rng, seeds, noise, items=60, gain=None):
    """Skewed scores: an item's difficulty × (its luck with the arm + with the run), plus the seed's and the run's."""
    by_seed, by_item = rng.normal(0, 1, (8, 1)), rng.gamma(2, 35, items)
    of_run, of_arm, of_cell = noise

    def scores(name):
        luck = of_arm * (rng.exponential(size=items) - 1) + of_cell * (rng.exponential(size=(seeds[name], items)) - 1)
        run = rng.normal(0, of_run.get(name, of_run["*"]), (seeds[name], 1))
        return by_item * (1 + luck) + by_seed[: seeds[name]] + run + (gain or {}).get(name, 0)

    return {name: scores(name) for name in seeds}


NOISE = {  # of a run; of an arm on an item; of a run on an item
    "seeds": ({"*": 10}, 0, 0.1),
    "items": ({"*": 0}, 0.3, 0.1),
    "both": ({"*": 3}, 0.3, 0.4),
    "one unsteady arm": ({"*": 3, "bert_p5": 6}, 0.05, 0.1),
}


@pytest.mark.parametrize("noise", NOISE)
def test_with_no_true_effect_one_study_in_twenty_at_most_has_a_wrong_verdict(noise):
    """The flickr8k study's own arms, seeds and claims. Claim 5 is made null by a gain of exactly its bound."""
    study, planned = load_study(HOME / "params/flickr8k.yml")
    claims = [claim for claim in study.image.claims.values() if claim.measure == "test"]
    rng, seeds, trials, wrong = np.random.default_rng(0), {a.name: len(a.seeds) for a in planned}, 400, 0
    for _ in range(trials):
        scores = simulated(rng, seeds, NOISE[noise], gain={"bert_d3": 1})
        findings = judged(
            [arm(a.name, scores[a.name], size=a.model + str(a.size.model_dump().get("pretrained"))) for a in planned],
            *claims,
        )
        wrong += any(finding.verdict != "inconclusive" for finding in findings)
    print(f"{noise}: {wrong / trials:.1%}")
    assert wrong <= stats.binom.ppf(0.95, trials, 0.05)


@pytest.mark.parametrize("seeds", [3, 8])
@pytest.mark.parametrize("noise", ["seeds", "items", "both"])
def test_intervals_cover_the_truth_and_a_detectable_effect_is_detected(noise, seeds):
    rng = np.random.default_rng(0)
    pairs = (simulated(rng, {"a": seeds, "b": seeds}, NOISE[noise], items=200) for _ in range(2000))
    found = [paired_difference(pair["a"] - pair["b"]) for pair in pairs]
    assert 0.94 < np.mean([abs(one.mean) < one.reach() for one in found]) < 0.995
    effect = np.sqrt(np.mean([one.detectable(0.05) ** 2 for one in found]))
    assert 0.7 < np.mean([one.mean + effect > one.reach() for one in found]) < 0.92


def test_a_margin_can_end_a_claim_as_no_effect_and_an_estimate_is_not_counted(arms):
    same, high = {"arm": "same", "over": "low"}, {"arm": "high", "over": "low"}
    findings = judged(
        arms, same | {"margin": 6}, same | {"margin": 0.5}, high | {"margin": 6}, high | {"primary": False}
    )
    assert [f.verdict for f in findings] == ["no effect beyond ±6", "inconclusive", "supported", "estimate"]
    assert [f.surely_differs for f in findings] == [False, False, True, False]
    assert findings[2].adjusted_p == pytest.approx(3 * findings[2].p)
    assert (findings[3].p, findings[3].difference) == (None, findings[2].difference)


def test_with_seed_noise_alone_no_effect_is_the_larger_of_two_one_sided_t_tests_doubled():
    by_seed = np.array([0.3, -0.2, 0.6, 0.1])
    sides = [
        stats.ttest_1samp(by_seed, bound, alternative=side).pvalue for bound, side in ((1, "less"), (-1, "greater"))
    ]
    assert paired_difference(np.tile(by_seed[:, None], 9)).p_within(1) == pytest.approx(2 * max(sides))


def test_a_claim_stays_in_the_count_until_both_its_tests_are_done():
    assert holm([0.001, 0.5, 0.02], "aab") == pytest.approx([0.002, 0.5, 0.04])


def test_a_published_effect_is_ruled_out_exceeded_or_neither(arms):
    findings = judged(arms, *({"arm": "high", "over": "low", "paper": paper} for paper in (30, -5, 1, 10, None)))
    assert [f.published_effect for f in findings] == ["ruled out", "ruled out", "exceeded", "not ruled out", None]


def test_sides_that_are_the_same_runs_have_no_difference(arms):
    twins = [arm(name, [], 3, augment="low") for name in "abc"]
    for twin in twins:
        twin.runs = arms[0].runs
    (finding,) = judged(arms + twins, {"arm": ["a", "b", "c"], "over": "low"})
    assert (finding.verdict, finding.difference.mean) == ("no difference", 0)


def test_a_claim_is_late_only_if_every_one_of_its_arms_was_scored_without_it(arms):
    low, _, high = arms
    claim = {"says": "", "arm": "high", "over": "low"}
    low.planned, high.planned = [], [claim | {"says": "other words"}]
    as_planned, with_margin = (judged(arms, Claim(**claim | more))[0] for more in ({}, {"margin": 2}))
    assert (as_planned.came_late(), with_margin.came_late()) == (False, True)
    assert withdrawn(SimpleNamespace(all_arms=arms, claims={"image": {"1": with_margin.claim}})) == ["other words"]


@pytest.mark.parametrize("second", [{}, None, {"primary": False}, {"margin": 2}])
def test_removing_or_changing_a_planned_claim_leaves_the_correction_as_it_was(arms, second):
    first, other = ({"says": name, "arm": name, "over": "low"} for name in ("high", "same"))
    for one in arms:
        one.planned = [claim for claim in (first, other) if one.name in (claim["arm"], claim["over"])]
    found = judged(arms, Claim(**first), *([] if second is None else [Claim(**other | second)]))[0]
    assert (found.family, found.adjusted_p) == (2, pytest.approx(2 * found.p))


TRUTHS = {  # six claims' true differences, in margins
    "none": [0] * 6,
    "at the margin": [1, -1] * 3,
    "mixed": [0, 0, 1, 1, 5, 0.5],
}


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("noise", ["seeds", "items", "both"])
def test_verdicts_with_margins_and_on_published_effects_are_wrong_in_one_study_in_twenty_at_most(noise, truth):
    """Each claim's published effect is its true difference, so ruling it out is always wrong."""
    rng, margin, trials, wrong, ruled_out, decided = np.random.default_rng(0), 14, 200, 0, 0, 0
    gains = {f"a{n}": margin * share for n, share in enumerate(TRUTHS[truth])}
    claims = [Claim(says="", arm=name, over=f"b{name}", margin=margin, paper=gain) for name, gain in gains.items()]
    seeds = dict.fromkeys([*gains, *(f"b{name}" for name in gains)], 8)
    for _ in range(trials):
        scores = simulated(rng, seeds, NOISE[noise], gain=gains)
        findings = judged([arm(name, scores[name], size=name) for name in seeds], *claims)
        untrue = [{"supported": g <= 0, "contradicted": g >= 0, "no effect": abs(g) >= margin} for g in gains.values()]
        wrong += any(kinds.get(finding.outcome) for kinds, finding in zip(untrue, findings, strict=True))
        ruled_out += any(finding.published_effect != "not ruled out" for finding in findings)
        decided += any(finding.outcome != "inconclusive" for finding in findings)
    print(f"{noise}, {truth}: {wrong / trials:.1%} wrong verdicts, {ruled_out / trials:.1%} on the published effects")
    assert max(wrong, ruled_out) <= stats.binom.ppf(0.95, trials, 0.05) < decided


def test_with_a_baseline_the_published_gain_is_a_share_of_ours_and_its_error_counts():
    # Ours is +5 on 50, or 10%, and all but free of noise. Theirs is +10 on 100.
    pair = [arm("a", 50 + np.outer([0, 0.1, -0.1], np.ones(9))), arm("b", 55 + np.outer([0.1, 0, -0.1], np.ones(9)))]
    papers = [10, {"difference": 10, "baseline": 100}, {"difference": 10, "baseline": 200}]
    papers += [{"difference": 10, "baseline": 200, "error": error} for error in (20, 5)]
    findings = [judged(pair, {"arm": "b", "over": "a", "paper": paper})[0] for paper in papers]
    effects = ["ruled out", "not ruled out", "exceeded", "not ruled out", "exceeded"]
    assert [finding.published_effect for finding in findings] == effects
    assert [finding.paper_here for finding in findings] == pytest.approx([10, 5, 2.5, 2.5, 2.5])
    assert findings[0].gain[0] == pytest.approx(0.1)
    assert findings[3].beside_paper.reach() == pytest.approx(20 / 200 * 50, rel=0.01)


@pytest.mark.parametrize("noise", ["seeds", "items", "both"])
def test_a_true_relative_gain_that_a_paper_measured_with_error_is_ruled_out_one_time_in_twenty_at_most(noise):
    """Both gain a tenth. The paper's level is twice ours, and its estimate is off by its own error."""
    rng, trials, ruled_out, without_error, covered = np.random.default_rng(0), 400, 0, 0, 0
    for _ in range(trials):
        scores = simulated(rng, {"a": 8, "b": 8}, NOISE[noise], items=200)
        pair = [arm("a", 1.1 * scores["a"], size="a"), arm("b", scores["b"], size="b")]
        paper = {"difference": rng.normal(14, 15), "baseline": 140}
        (found,) = judged(pair, {"arm": "a", "over": "b", "paper": paper | {"error": 1.96 * 15}})
        ruled_out += found.published_effect != "not ruled out"
        without_error += judged(pair, {"arm": "a", "over": "b", "paper": paper})[0].published_effect != "not ruled out"
        covered += found.gain[1] < 0.1 < found.gain[2]
    print(f"{noise}: {ruled_out / trials:.1%} ruled out, {without_error / trials:.1%} without the paper's error")
    assert max(ruled_out, trials - covered) <= stats.binom.ppf(0.95, trials, 0.05) < without_error


@pytest.mark.parametrize("noise", ["seeds", "items", "both"])
def test_the_interval_on_validation_covers_the_truth_there_and_leaves_the_verdict_alone(noise):
    rng, trials, missed = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        tested, validated = (simulated(rng, {"a": 5, "b": 5}, NOISE[noise], gain={"a": gain}) for gain in (-90, 7))
        pair = [arm(name, tested[name], size=name) for name in "ab"]
        for one in pair:
            for run, items in zip(one.runs.values(), validated[one.name], strict=True):
                run["validation"] = {"items": {"CIDEr": items[:40].tolist()}, "corpus": {"CIDEr": items[:40].mean()}}
        (found,) = judged(pair, {"arm": "a", "over": "b"})
        assert found.verdict == "contradicted"
        low, high = compare("", "image", found.claim, pair, on_validation).difference.interval
        missed += not low < 7 < high
    print(f"{noise}: the interval on validation misses {missed / trials:.1%}")
    assert missed <= stats.binom.ppf(0.95, trials, 0.05)


def test_a_claim_is_judged_in_its_own_metric_and_on_the_corpus_score_where_that_is_no_mean(arms):
    for one, level in zip(arms, (30, 30, 20), strict=True):
        for run in one.runs.values():
            final = run["phases"]["xe"]
            final["items"] |= dict.fromkeys(["SBERT", "BLEU-4"], np.negative(final["items"]["CIDEr"]).tolist())
            final["shares"] = {"BLEU-4": [level, level + 1] * 50}
            final["corpus"] |= {"SBERT": -final["corpus"]["CIDEr"], "BLEU-4": level + 0.5}
    claims = ({"arm": "high", "over": "low", "metric": name} for name in ("CIDEr", "SBERT", "BLEU-4", "SPICE"))
    cider, sbert, bleu, spice = judged(arms, *claims)
    assert (cider.verdict, sbert.verdict, sbert.difference.mean) == (
        "supported",
        "contradicted",
        -cider.difference.mean,
    )
    assert bleu.difference.mean == pytest.approx(-10)
    assert spice.why_not == "its runs did not record SPICE by item"
