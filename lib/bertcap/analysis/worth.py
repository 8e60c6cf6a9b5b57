"""What a claim's difference is worth in human captions, read off its baseline's own curve (docs/statistics.md)."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bertcap.analysis.claims import Finding, final_scores
from bertcap.analysis.intervals import Variance, paired_difference
from bertcap.analysis.results import AMOUNTS, Results
from bertcap.config.arms import Arm, final_phase
from bertcap.system.limits import FEWEST_SEEDS


@dataclass(frozen=True)
class Curve:
    """One variant's scores at several amounts of data, joined by straight lines on a logarithmic axis."""

    captions: np.ndarray  # rising
    scores: np.ndarray  # (amounts, seeds, items), with NaN where an amount lacks a seed

    @cached_property
    def seeds(self) -> np.ndarray:
        return np.isfinite(self.scores[..., 0]).sum(1)

    @cached_property
    def filled(self) -> np.ndarray:
        """An absent seed takes its amount's mean. The others move apart, so that this mean seems as noisy as it is."""
        means, every = np.nanmean(self.scores, axis=1, keepdims=True), self.scores.shape[1]
        apart = np.sqrt(every * (every - 1) / (self.seeds * (self.seeds - 1)))
        return means + np.nan_to_num(self.scores - means) * apart[:, None, None]

    @property
    def span(self) -> float:
        return float(self.captions[-1] - self.captions[0])

    def shares(self, captions: float) -> np.ndarray:
        """Of each amount's scores in the curve's height at so many captions."""
        # One logarithm for both, so that at an amount the others' shares are exactly 0. `rise` relies on that.
        places, corners = [math.log(amount) for amount in self.captions], np.eye(len(self.captions))
        return np.array([np.interp(math.log(captions), places, corner) for corner in corners])

    def rise(self, start: float, end: float) -> tuple[np.ndarray, Variance]:
        """A (seeds, items) table, and the degrees of freedom of the amount in it that has the fewest seeds."""
        weights = self.shares(end) - self.shares(start)
        fewest = self.seeds[weights != 0].min(initial=self.scores.shape[1])
        return np.tensordot(weights, self.filled, 1), Variance(0.0, int(fewest) - 1)

    @property
    def rises(self) -> bool:
        """Whether each step surely does. Otherwise a gain could be worth any number of captions."""
        return all(paired_difference(*self.rise(*step)).interval[0] > 0 for step in pairwise(self.captions))

    def stretch(self, start: float, added: float) -> tuple[float, float]:
        """From `start` to so many more captions, or fewer. One that would pass an end of the curve is moved inside."""
        low, high = sorted([start, start + added])
        start += max(self.captions[0] - low, 0) - max(high - self.captions[-1], 0)
        return start, start + added


class Worth(NamedTuple):
    """In human captions. A value is infinite where the whole curve does not rise by enough."""

    captions: int  # that the baseline has
    worth: float
    worth_low: float
    worth_high: float
    span: float  # of the curve
    stretch_from: float  # the part of the curve that rises by the difference
    stretch_to: float


def read_off(differences: np.ndarray, curve: Curve, start: int, pooled: Variance | None = None) -> Worth:
    """The interval holds every number of captions whose gain the (seeds, items) `differences` cannot be told from."""

    def left(added: float, side: int) -> float:
        rise, unpooled = curve.rise(*curve.stretch(start, added))
        rest = differences - rise
        # The curve's noise is not pooled, so the pooled degrees of freedom alone could be too many.
        reach = max(paired_difference(rest, known).reach() for known in {pooled, unpooled}) if side else 0.0
        return float(rest.mean()) + side * reach

    def captions(side: int) -> float:
        end = math.copysign(curve.span, left(0, side))
        if left(end, side) * end > 0:
            return math.copysign(math.inf, end)
        return float(optimize.brentq(left, 0, end, args=(side,), xtol=0.01))

    found = captions(0)
    stretch = curve.stretch(start, found) if math.isfinite(found) else (math.nan, math.nan)
    return Worth(start, found, captions(-1), captions(1), curve.span, *stretch)


def _beside_amount(arm: Arm) -> tuple[str, dict]:
    return arm.base, {key: value for key, value in arm.point.items() if key not in AMOUNTS}


def _has_run(arm: Arm, finding: Finding) -> bool:
    """All those of the claim's seeds that it is to have, and enough for an interval."""
    shared = set(arm.seeds) & set(finding.seeds)
    return len(shared) >= FEWEST_SEEDS and shared <= arm.runs.keys()


def worth(results: Results, finding: Finding) -> Worth | None:
    """None unless the claim has one baseline, which ran at several amounts and rose with each."""
    claim = finding.claim
    if finding.why_not or claim.measure != "test" or len(claim.over) > 1:
        return None
    baseline = finding.arms[-1]
    captions = {
        arm: results.training_size(arm)[1]
        for arm in results.arms(finding.modality)
        if _beside_amount(arm) == _beside_amount(baseline) and _has_run(arm, finding)
    }
    points = sorted(captions, key=captions.__getitem__)
    if len(points) < 2 or len(set(captions.values())) < len(points):  # no curve, or two scores at one amount
        return None
    first = finding.arms[0].runs[finding.seeds[0]]  # the differences have its order of the items
    ran = np.array([[seed in arm.runs for seed in finding.seeds] for arm in points])
    runs = [points[row].runs[finding.seeds[column]] for row, column in np.argwhere(ran)]
    scores = final_scores([first, *runs], final_phase, claim.metric)
    if scores is None or finding.differences is None:
        return None
    table = np.full((len(points), *finding.differences.shape), np.nan)
    table[ran] = scores[1:]
    curve = Curve(np.array([captions[arm] for arm in points]), table)
    return read_off(finding.differences, curve, captions[baseline], finding.pooled) if curve.rises else None
