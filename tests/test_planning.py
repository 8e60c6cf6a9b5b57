"""The seeds that a claim needs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from bertcap.analysis.intervals import Variance, paired_difference
from bertcap.analysis.planning import Noise, noise_of, outlooks
from test_statistics import arm, judged


def differences(rng, seeds, items, of_seed=1.5, of_item=8, of_cell=40):
    return rng.normal(0, of_seed, (seeds, 1)) + rng.normal(0, of_item, items) + rng.normal(0, of_cell, (seeds, items))


def test_with_seed_noise_alone_the_count_is_the_t_tests():
    def power(seeds):
        return stats.nct.sf(stats.t.isf(0.025, seeds - 1), seeds - 1, 0.5 * seeds**0.5)

    assert (
        Noise(4, Variance(0, 99)).seeds_for(1, 0.05)
        == next(seeds for seeds in range(3, 99) if power(seeds) >= 0.8)
        == 34
    )


def test_the_planned_seeds_decide_a_margin_four_times_in_five_whichever_way_it_falls():
    rng, margin, alpha = np.random.default_rng(0), 3, 0.05 / 6
    noise = noise_of(differences(rng, 200, 250), 500)  # from half as many items as the test has
    assert (noise.one_seed, noise.items.value) == pytest.approx((1.5**2 + 40**2 / 500, 8**2 / 500), rel=0.25)
    seeds = noise.seeds_for(margin, alpha, margin=True)
    studies = [paired_difference(differences(rng, seeds, 500)) for _ in range(400)]
    assert 0.72 < np.mean([study.p_within(margin) <= alpha for study in studies]) < 0.9
    assert np.mean([study.p_value(-margin) <= alpha for study in studies]) > 0.8


def test_trials_of_one_draw_foretell_the_noise_of_a_test_with_four():
    rng = np.random.default_rng(2)

    def drawn(items, draws):
        luck = rng.normal(0, 40 * 0.6**0.5, (draws, 3000, items)).mean(0)
        return differences(rng, 3000, items, of_seed=0.5, of_cell=40 * 0.4**0.5) + luck

    seen_in_tests = drawn(500, 4).mean(1).var(ddof=1)
    assert noise_of(drawn(400, 1), 500, draws=4).one_seed == pytest.approx(seen_in_tests, rel=0.15)


def outlook(table, tuned=False, draws=1, decode="consensus"):
    arms = [arm("a", table), arm("b", np.zeros_like(table))]
    for one in arms:
        one.train = one.train.model_copy(update={"consensus_draws": draws, "decode": decode})
    for one in arms if tuned else []:
        trials = {seed: {"items": run["phases"]["xe"]["items"]["CIDEr"]} for seed, run in one.runs.items()}
        one.chosen, one.runs = replace(one, runs=trials), {}
    findings = judged(arms, {"arm": "a", "over": "b", "margin": 1.5})
    (found,) = outlooks(SimpleNamespace(item_count=lambda *_: table.shape[1]), findings)
    return found


def test_an_open_claim_says_whether_seeds_or_items_are_the_limit():
    rng = np.random.default_rng(1)
    noisy_seeds, few_items = differences(rng, 5, 1000, 3, 0, 5), differences(rng, 5, 40, 0, 20, 5)
    first, second = outlook(noisy_seeds), outlook(few_items)
    assert (first.limit, first.seeds > 10, second.limit, second.seeds) == ("seeds", True, "items", None)
    before_any_run = outlook(noisy_seeds, tuned=True)
    assert (before_any_run.basis, before_any_run.seeds) == ("tuning", first.seeds)


def test_draws_lower_the_count_only_before_runs_whose_scores_include_them():
    table = differences(np.random.default_rng(3), 40, 1000, 0, 0, 200)
    assert outlook(table, tuned=True, draws=4).seeds < outlook(table, tuned=True).seeds
    assert outlook(table, draws=4).seeds == outlook(table).seeds
    assert outlook(table, tuned=True, draws=4, decode="beam").seeds == outlook(table, tuned=True).seeds


def test_two_seeds_give_the_noise_of_single_items_wherever_their_means_fall():
    table = differences(np.random.default_rng(4), 2, 2000, of_seed=0)
    for apart in (0, 10):
        assert noise_of(table + np.array([[0], [apart]]), 500).one_seed == pytest.approx(40**2 / 500, rel=0.1)
