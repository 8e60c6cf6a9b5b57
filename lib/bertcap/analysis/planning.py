"""How many seeds would decide a claim that is still open, judged from its runs or from its arms' searches."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bertcap.analysis.claims import Finding, contrast
from bertcap.analysis.intervals import (
    ALPHA,
    KNOWN,
    POWER,
    Difference,
    Variance,
    paired_difference,
    residual,
    seed_variance,
)
from bertcap.analysis.results import Results
from bertcap.metrics.catalogue import PRIMARY
from bertcap.system.limits import FEWEST_SEEDS, RUNS_IN_STUDY

# Deviations of one item's difference in CIDEr between two arms: what changes with the seed, and what does not.
SEED_NOISE, ITEM_NOISE = 60, 10
OF_DRAWS = 0.6  # the share of the seeds' variance that more draws of consensus average out


@dataclass(frozen=True)
class Noise:
    """Of a difference in test scores."""

    one_seed: float  # the variance between seeds
    items: Variance  # what no number of seeds takes away

    def resolution(self, seeds: int, alpha: float, margin: bool = False) -> float:
        """The difference that so many seeds decide four times in five.

        With a `margin` that includes "no effect" where there is none, which can fail on either side.
        """
        mean = Difference(0.0, Variance(self.one_seed / seeds, seeds - 1), self.items)
        return mean.reach(alpha) + mean.reach(1 - POWER) if margin else mean.detectable(alpha)

    def seeds_for(self, target: float, alpha: float, margin: bool = False) -> int | None:
        """None if no study could have enough."""
        counts = range(FEWEST_SEEDS, RUNS_IN_STUDY // 2 + 1)
        return next((seeds for seeds in counts if self.resolution(seeds, alpha, margin) <= target), None)


def left_by(draws: int) -> float:
    """The share of one item's variance between seeds that remains when it is decoded so many times."""
    return 1 - OF_DRAWS + OF_DRAWS / draws


def usual_resolution(items: int, seeds: int, claims: int, draws: int = 1) -> float:
    """Before any run: the difference that would be decided if the noise were as in the recorded studies."""
    noise = Noise(SEED_NOISE**2 * left_by(draws) / items, Variance(ITEM_NOISE**2 / items, items - 1))
    return noise.resolution(seeds, ALPHA / claims)


def noise_of(differences: np.ndarray, items: int, draws: int = 1) -> Noise:
    """From a (seeds, other items) array, for a test on so many `items`, with `draws` times as many draws of each.

    With too few seeds for a test this is a lower bound. It leaves out any shift that a seed gives to all items alike,
    since the distance between two means says next to nothing about its size.
    """
    seeds, seen = differences.shape
    as_if_items = items / left_by(draws)  # draws average out what differs from item to item, as more items would
    if seeds == 1:  # which cannot tell seeds from items, so all is put down to the kind that seeds average out
        return Noise(float(differences.var(ddof=1)) / as_if_items, Variance(0.0, items - 1))
    of_items = Variance(paired_difference(differences).items.value * seen / items, items - 1)
    if seeds < FEWEST_SEEDS:
        return Noise(residual(differences) / as_if_items, of_items)
    return Noise(seed_variance(differences, as_if_items), of_items)


@dataclass(frozen=True)
class Outlook:
    finding: Finding
    target: float  # the difference to be decided
    aim: Literal["margin", "published", "observed"]  # where that comes from
    basis: Literal["runs", "tuning"]
    seeds_seen: int
    seeds: int | None  # how many it takes; with fewer seen than a test needs, at least
    floor: float  # the smallest difference that any number of seeds would decide

    @property
    def limit(self) -> Literal["seeds", "items"]:
        """Items are the limit where they take up most of the room that the target leaves."""
        return "items" if self.floor > self.target * math.sqrt(0.5) else "seeds"


def outlooks(results: Results, findings: list[Finding]) -> list[Outlook]:
    """For each primary claim without a verdict, at the strictest of Holm's levels."""
    family = [finding for finding in findings if finding.claim.primary and finding.arms]
    open_ones = [finding for finding in family if finding.outcome in ("inconclusive", "no verdict")]
    # The verdicts' own count, which includes removed claims. A claim with too few seeds would join it.
    size = max((finding.family for finding in findings), default=0) + sum(not finding.counts for finding in family)
    return list(filter(None, (_outlook(results, finding, ALPHA / size) for finding in open_ones)))


def _outlook(results: Results, finding: Finding, alpha: float) -> Outlook | None:
    claim, own, tuned = finding.claim, finding.differences, _from_tuning(finding)
    enough = own is not None and (tuned is None or len(own) >= min(len(tuned), FEWEST_SEEDS))
    seen = own if enough else tuned
    if seen is None:
        return None
    if finding.difference:
        noise = Noise(finding.difference.seeds.value * len(seen), finding.difference.items)
    else:
        items = results.item_count(finding.modality, "test" if claim.measure == "test" else "val")
        draws = 1 if enough else min(arm.train.draws for arm in finding.arms)  # a trial has only one
        noise = noise_of(seen, items, draws)
    aims: dict[Literal["margin", "published", "observed"], float | None] = {
        "margin": claim.margin,
        "published": finding.paper_here and abs(finding.paper_here - finding.null),
        "observed": abs(float(seen.mean()) - finding.null),
    }
    for aim, target in aims.items():
        if target:
            seeds, floor = (
                noise.seeds_for(target, alpha, aim == "margin"),
                noise.resolution(KNOWN, alpha, aim == "margin"),
            )
            return Outlook(finding, target, aim, "runs" if enough else "tuning", len(seen), seeds, floor)
    return None


def _from_tuning(finding: Finding) -> np.ndarray | None:
    """(tuning seeds, validation items): the difference between the arms' chosen candidates."""
    chosen = [[trial["items"] for trial in arm.chosen.runs.values()] if arm.chosen else [None] for arm in finding.arms]
    if (finding.claim.measure, finding.claim.metric) != ("test", PRIMARY) or any(None in trials for trials in chosen):
        return None
    return contrast(finding.claim, np.array(chosen))
