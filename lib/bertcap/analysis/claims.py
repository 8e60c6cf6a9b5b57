"""From a study's claims and its runs to a verdict on each, and to the seeds that would decide an open one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bertcap.analysis.intervals import (
    ALPHA,
    POWER,
    Difference,
    Variance,
    holm,
    paired_difference,
    run_variance,
    seed_variance,
)
from bertcap.analysis.results import Results
from bertcap.config.arms import Arm, final_phase
from bertcap.config.schema import Claim
from bertcap.metrics.catalogue import PRIMARY
from bertcap.system.limits import FEWEST_SEEDS, RUNS_IN_STUDY

Outcome = Literal["supported", "contradicted", "no effect", "no difference", "inconclusive", "estimate", "no verdict"]
View = Callable[[dict[str, Any]], dict[str, Any]]  # from a run's evaluation, the scores that count


@dataclass
class Finding:
    name: str
    modality: str
    claim: Claim
    arms: list[Arm]  # those of `claim.arm`, then of `claim.over`
    by_seed: np.ndarray  # the difference, for each seed that all its arms have run
    why_not: str | None = None  # why there is no verdict
    counts: bool = False  # it has, or awaits, the runs for a test
    difference: Difference | None = None
    p: float | None = None
    adjusted_p: float | None = None
    detectable: float | None = None
    adjusted_within_p: float | None = None  # of the test that the difference lies within the claim's margin
    paper_p: float | None = None  # of the test that it equals the published one
    adjusted_paper_p: float | None = None
    differences: np.ndarray | None = None  # (seeds, items)
    family: int = 0  # the claims that its test is corrected for, itself included

    @property
    def null(self) -> float:
        return self.claim.less_than or 0.0

    @property
    def outcome(self) -> Outcome:
        if self.why_not:
            return "no verdict"
        if self.differences is not None and not self.differences.any() and self.claim.less_than is None:
            return "no difference"
        if self.adjusted_p is None:
            return "no verdict" if self.claim.primary else "estimate"
        if self.adjusted_within_p is not None and self.adjusted_within_p <= ALPHA:
            return "no effect"
        if self.adjusted_p > ALPHA:
            return "inconclusive"
        as_claimed = (self.by_seed.mean() > self.null) == (self.claim.less_than is None)
        return "supported" if as_claimed else "contradicted"

    @property
    def verdict(self) -> str:
        return f"no effect beyond ±{self.claim.margin:g}" if self.outcome == "no effect" else self.outcome

    @property
    def published_effect(self) -> Literal["ruled out", "exceeded", "not ruled out"] | None:
        """In this study's setting. It is exceeded where the difference is surely larger, in the same direction."""
        if self.adjusted_paper_p is None or self.claim.paper is None:
            return None
        if self.adjusted_paper_p > ALPHA:
            return "not ruled out"
        return "exceeded" if (self.by_seed.mean() - self.claim.paper) * self.claim.paper > 0 else "ruled out"

    def came_late(self, *also: str) -> bool:
        """Whether the claim was written or changed after all its arms had scores. `also` names keys that count."""
        earlier = [arm.planned for arm in self.arms if arm.planned is not None]
        own = _substance(self.claim, also)
        return bool(earlier) and all(_substance(Claim(**c), also) != own for claims in earlier for c in claims)


def _substance(claim: Claim, also: tuple[str, ...] = ()) -> str:
    return claim.model_dump_json(include={"arm", "over", "measure", "less_than", "margin", "primary", *also})


def _withdrawn(results: Results) -> list[Claim]:
    standing = {(m, _substance(claim)) for m, claims in results.claims.items() for claim in claims.values()}
    ever = {arm: [*(arm.planned or []), *arm.partly_planned] for arm in results.all_arms}
    earlier = [(arm.modality, Claim(**claim)) for arm, claims in ever.items() for claim in claims]
    planned = {(m, _substance(claim)): claim for m, claim in earlier if claim.primary}
    return [claim for key, claim in planned.items() if key not in standing]


def withdrawn(results: Results) -> list[str]:
    """What the primary claims said that stood before the runs, and have been changed or removed since."""
    named = (f"{c.says} ({', '.join(c.arm + c.over)})" if c.at else c.says for c in _withdrawn(results))
    return list(dict.fromkeys(named))


def judge(results: Results) -> list[Finding]:
    findings = [
        compare(name, modality, claim, [arm for arm in results.all_arms if arm.modality == modality])
        for modality, claims in results.claims.items()
        for name, claim in claims.items()
    ]
    family = [finding for finding in findings if finding.counts and finding.claim.primary]
    # Removing a claim must not make another's verdict easier. One that was changed has its place taken by the new one.
    _test_claims(family, max(0, len(_withdrawn(results)) - sum(finding.came_late() for finding in family)))
    _test_published([finding for finding in findings if finding.counts and finding.claim.paper is not None])
    return findings


def _test_claims(family: list[Finding], removed: int) -> None:
    """A claim with a margin has two tests, of which only one can have a true null."""
    size = len(family) + removed
    tests = {(number, "null"): 1.0 for number in range(len(family), size)}
    for number, finding in enumerate(family):
        finding.family = size
        if finding.difference and not finding.why_not:
            finding.p = finding.difference.p_value(finding.null)
            finding.detectable = finding.difference.detectable(ALPHA / size)
            if finding.claim.margin:
                tests[number, "within"] = finding.difference.p_within(finding.claim.margin)
        tests[number, "null"] = finding.p or 1.0
    adjusted = dict(zip(tests, holm(list(tests.values()), [number for number, _ in tests]), strict=True))
    for number, finding in enumerate(family):
        if finding.p:
            finding.adjusted_p, finding.adjusted_within_p = adjusted[number, "null"], adjusted.get((number, "within"))


def _test_published(family: list[Finding]) -> None:
    """These tests are corrected among themselves, so quoting a paper changes no claim's verdict."""
    for finding in family:
        if finding.difference and not finding.why_not:
            finding.paper_p = finding.difference.p_value(finding.claim.paper or 0.0)
    for finding, adjusted in zip(family, holm([finding.paper_p or 1.0 for finding in family]), strict=True):
        finding.adjusted_paper_p = adjusted if finding.paper_p else None


def contrast(claim: Claim, scores: np.ndarray) -> np.ndarray:
    """(arms, ...) scores → the mean of `arm` less that of `over`. Equal sides give exactly 0, not a rounding error."""
    return (scores[: len(claim.arm)].mean(0) - scores[len(claim.arm) :].mean(0)).round(9)


def compare(name: str, modality: str, claim: Claim, every_arm: list[Arm], view: View = final_phase) -> Finding:
    """The claim's difference and its uncertainty, before any test."""
    known = {arm.name: arm for arm in every_arm if not arm.not_run}
    if absent := [arm for arm in claim.arm + claim.over if arm not in known]:
        return Finding(name, modality, claim, [], np.empty(0), f"{' and '.join(absent)} did not run")
    arms = [known[arm] for arm in claim.arm + claim.over]
    planned = [seed for seed in arms[0].seeds if all(seed in arm.seeds for arm in arms)]
    seeds = [seed for seed in planned if all(seed in arm.runs for arm in arms)]
    finding = Finding(name, modality, claim, arms, np.empty(0), counts=len(planned) >= FEWEST_SEEDS)
    if not finding.counts:
        finding.why_not = f"fewer than {FEWEST_SEEDS} seeds"
    elif seeds != planned:  # testing after every seed would be many chances to be wrong
        finding.why_not = f"{len(seeds)} of {len(planned)} seeds have run"
    if not seeds:
        return finding
    runs = [arm.runs[seed] for arm in arms for seed in seeds]
    scores = _test_scores(runs, view) if claim.measure == "test" else _validation_scores(runs, claim.measure)
    if scores is None:
        finding.why_not, finding.counts = "its arms were never validated over the same updates", False
        return finding
    finding.differences = differences = contrast(claim, scores.reshape(len(arms), len(seeds), -1))
    finding.by_seed = differences.mean(1)
    if len(seeds) >= FEWEST_SEEDS:
        pooled = pooled_variance(arms, every_arm, claim, view=view) if claim.measure == "test" else None
        finding.difference = paired_difference(differences, pooled)
    return finding


def _test_scores(runs: list[dict[str, Any]], view: View) -> np.ndarray:
    """(runs, items): the scores in this view, joined by id."""
    by_id = (dict(zip(run["ids"], view(run)["items"][PRIMARY], strict=True)) for run in runs)
    return np.array([[scores[item] for item in runs[0]["ids"]] for scores in by_id])


def _validation_scores(runs: list[dict[str, Any]], measure: str) -> np.ndarray | None:
    """(runs, items): the mean CIDEr over the stretch of cross-entropy training that every run covers.

    It is read where the run with the fewest validations has them, and the other runs are interpolated.
    """
    axis = "epoch" if measure == "validation_by_epoch" else "updates"
    places = [[row[axis] for row in run["history"] if row["phase"] == "xe"] for run in runs]
    first, last = max(xs[0] for xs in places), min(xs[-1] for xs in places)
    if first > last:
        return None
    grid = min(filter(None, ([x for x in xs if first <= x <= last] for xs in places)), key=len)
    shares = [[np.interp(grid, xs, one).mean() for one in np.eye(len(xs))] for xs in places]
    return np.stack([np.dot(share, run["validation_items"]) for share, run in zip(shares, runs, strict=True)])


def pooled_variance(
    arms: list[Arm], every_arm: list[Arm], claim: Claim, metric: str = PRIMARY, view: View = final_phase
) -> Variance | None:
    """Arms that differ only in their captions tell each other how much a seed matters."""
    peers = [arm for arm in every_arm if (arm.size, arm.train) == (arms[0].size, arms[0].train) and arm.runs]
    # Two names for the same settings share their runs, which must count once.
    peers = list({str(arm.augment): arm for arm in sorted(peers, key=lambda arm: arm in arms)}.values())
    if not all(arm in peers for arm in arms):
        return None
    scores = {(arm.name, seed): view(run)["corpus"].get(metric) for arm in peers for seed, run in arm.runs.items()}
    if None in scores.values():
        return None
    one_run = run_variance(scores)
    return Variance(one_run.value * (1 / len(claim.arm) + 1 / len(claim.over)), one_run.freedom)


# How many seeds would decide a claim that is still open, judged from its runs or from its arms' searches.

# Deviations of one item's difference in CIDEr between two arms: what changes with the seed, and what does not.
SEED_NOISE, ITEM_NOISE = 60, 10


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


def usual_resolution(items: int, seeds: int, claims: int) -> float:
    """Before any run: the difference that would be decided if the noise were as in the recorded studies."""
    noise = Noise(SEED_NOISE**2 / items, Variance(ITEM_NOISE**2 / items, items - 1))
    return noise.resolution(seeds, ALPHA / claims)


def noise_of(differences: np.ndarray, items: int) -> Noise:
    """From a (seeds, other items) array, for a test on so many `items`.

    One seed cannot tell the sources apart. All is then put down to the kind that seeds average out: a lower bound.
    """
    seeds, seen = differences.shape
    if seeds == 1:
        return Noise(float(differences.var(ddof=1)) / items, Variance(0.0, items - 1))
    of_items = paired_difference(differences).items.value * seen / items
    return Noise(seed_variance(differences, items), Variance(of_items, items - 1))


@dataclass(frozen=True)
class Outlook:
    finding: Finding
    target: float  # the difference to be decided
    aim: Literal["margin", "published", "observed"]  # where that comes from
    basis: Literal["runs", "tuning"]
    seeds_seen: int
    seeds: int | None  # how many it takes; with one seed seen, at least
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
        noise = noise_of(seen, results.item_count(finding.modality, "test" if claim.measure == "test" else "val"))
    aims: dict[Literal["margin", "published", "observed"], float | None] = {
        "margin": claim.margin,
        "published": claim.paper and abs(claim.paper - finding.null),
        "observed": abs(float(seen.mean()) - finding.null),
    }
    for aim, target in aims.items():
        if target:
            seeds, floor = (
                noise.seeds_for(target, alpha, aim == "margin"),
                noise.resolution(10**9, alpha, aim == "margin"),
            )
            return Outlook(finding, target, aim, "runs" if enough else "tuning", len(seen), seeds, floor)
    return None


def _from_tuning(finding: Finding) -> np.ndarray | None:
    """(tuning seeds, validation items): the difference between the arms' chosen candidates."""
    chosen = [[trial["items"] for trial in arm.chosen.runs.values()] if arm.chosen else [None] for arm in finding.arms]
    if finding.claim.measure != "test" or any(None in trials for trials in chosen):
        return None
    return contrast(finding.claim, np.array(chosen))
