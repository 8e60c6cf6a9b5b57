"""How far a difference between arms could move with other seeds and other test items (docs/statistics.md)."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

ALPHA, POWER = 0.05, 0.8
SMALLEST_P = 1e-12
RESAMPLES = 1_000
KNOWN = 10**9  # the degrees of freedom of a variance that was not estimated here


class Variance(NamedTuple):
    value: float
    freedom: int  # the degrees of freedom of this estimate


EXACT = Variance(0.0, KNOWN)


@dataclass(frozen=True)
class Difference:
    mean: float
    seeds: Variance  # of the mean, from drawing other seeds
    items: Variance  # and from drawing other items
    other: Variance = EXACT  # of the number that it is set against, such as a paper's

    def reach(self, alpha: float = ALPHA) -> float:
        """Half the width of the 1 − alpha interval.

        Each variance gets its own t (Banerjee 1961). Satterthwaite's single t is too narrow with three seeds.
        """
        parts = self.seeds, self.items, self.other
        return math.sqrt(sum(part.value * special.stdtrit(part.freedom, alpha / 2) ** 2 for part in parts))

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.reach(), self.mean + self.reach()

    def p_value(self, null: float = 0.0) -> float:
        """Two-sided: the alpha at which the interval just touches `null`."""
        distance = abs(self.mean - null)
        if not distance:
            return 1.0
        if distance >= self.reach(SMALLEST_P):
            return SMALLEST_P
        return math.exp(optimize.brentq(lambda x: self.reach(math.exp(x)) - distance, math.log(SMALLEST_P), 0))

    def p_within(self, margin: float) -> float:
        """The alpha at which the interval just fits between −margin and +margin."""
        return self.p_value(math.copysign(margin, self.mean)) if abs(self.mean) < margin else 1.0

    def detectable(self, alpha: float) -> float:
        """The distance from the null that a test at this level finds four times in five."""
        return self.reach(alpha) + self.reach(2 * (1 - POWER))


def residual(differences: np.ndarray) -> float:
    """The variance of a (seeds, items) array that is neither its seeds' nor its items'."""
    rest = differences - differences.mean(1, keepdims=True) - differences.mean(0) + differences.mean()
    return float(np.square(rest).sum() / math.prod(size - 1 for size in differences.shape))


def paired_difference(differences: np.ndarray, pooled: Variance | None = None) -> Difference:
    """From a (seeds, items) array, with seeds and items as crossed random effects.

    `pooled` is a better-founded estimate of the variance of one seed's mean. It never lowers the array's own.
    """
    seeds, items = differences.shape
    mean, by_seed, by_item, rest = differences.mean(), differences.mean(1), differences.mean(0), residual(differences)
    pooled = pooled or Variance(0.0, seeds - 1)
    of_seeds = max(by_seed.var(ddof=1), pooled.value) / seeds
    of_items = max(by_item.var(ddof=1) - rest / seeds, 0) / items  # the rest is already in the seeds' spread
    return Difference(float(mean), Variance(float(of_seeds), pooled.freedom), Variance(float(of_items), items - 1))


def known_within(error: float) -> Variance:
    """That of a number whose 95% interval reaches `error` to either side."""
    return Variance(float(error / special.ndtri(ALPHA / 2)) ** 2, KNOWN)


def unpaired_difference(a: np.ndarray, b: np.ndarray, peers: Sequence[np.ndarray | None] = (None, None)) -> Difference:
    """From two (seeds, items) arrays that share their items alone.

    `peers` holds, for each side, the scores of all the seeds of its arm, which tell how much a seed matters even where
    the side has only one. A single run without peers is taken as fixed.
    """
    by_item = a.mean(0) - b.mean(0)
    of_seeds, counted, freedom = 0.0, 0.0, []
    for side, others in zip((a, b), peers, strict=True):
        spread = side if others is None or len(others) <= len(side) else others
        if len(spread) > 1:
            of_seeds += seed_variance(spread, len(by_item)) / len(side)
            counted += residual(spread) / len(side)
            freedom.append(len(spread) - 1)
    of_items = max(by_item.var(ddof=1) - counted, 0) / len(by_item)
    seeds = Variance(of_seeds, min(freedom, default=1))  # the fewer degrees err on the wide side
    return Difference(float(by_item.mean()), seeds, Variance(float(of_items), len(by_item) - 1))


def seed_variance(scores: np.ndarray, items: float) -> float:
    """From a (seeds, items) array: the variance between seeds of a mean over so many `items`."""
    own, seen = float(scores.mean(1).var(ddof=1)), scores.shape[1]
    if items == seen:
        return own
    return max(own - residual(scores) / seen, 0) + residual(scores) / items


def paired_bootstrap(
    a: np.ndarray, b: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
) -> tuple[tuple[float, float], float]:
    """The 95% interval and the p-value of score(a) − score(b), for a score of sums of (items, statistics) arrays.

    The test is sacreBLEU's, with its number of resamples and its seed (Koehn 2004).
    """
    picks = np.random.default_rng(12_345).choice(len(a), size=(RESAMPLES, len(a)))
    ours, theirs = (score(np.array([side[rows].sum(0) for rows in picks])) for side in (a, b))
    observed, sizes = abs(float(score(a.sum(0)) - score(b.sum(0)))), np.abs(ours - theirs)
    p = (np.sum(sizes - sizes.mean() > observed) + 1) / (RESAMPLES + 1) if observed else 1.0
    low, high = np.quantile(ours - theirs, [ALPHA / 2, 1 - ALPHA / 2])
    return (float(low), float(high)), float(p)


def run_variance(scores: Mapping[tuple[str, int], float]) -> Variance:
    """How much a run's score varies beyond its arm's level and its seed's. The keys are (arm, seed)."""
    factors, values = map(np.array, zip(*scores, strict=True)), np.array(list(scores.values()))
    design = np.hstack([factor[:, None] == np.unique(factor) for factor in factors]).astype(float)
    fitted, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-9)
    freedom = len(values) - int(rank)
    return Variance(float(np.square(values - design @ fitted).sum()) / freedom, freedom)


def holm(p_values: Sequence[float], claims: Sequence[Hashable] | None = None) -> list[float]:
    """Adjusted so that rejecting those under alpha errs anywhere in the family with probability alpha at most.

    Tests that share an entry of `claims` have nulls that exclude each other, and so count once (Shaffer 1986).
    """
    order, claims = np.argsort(p_values, kind="stable").tolist(), claims or range(len(p_values))
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, position in enumerate(order):
        still_open = len({claims[later] for later in order[rank:]})
        adjusted[position] = highest = max(highest, min(1.0, still_open * p_values[position]))
    return adjusted
