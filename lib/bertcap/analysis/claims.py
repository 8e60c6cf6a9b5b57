"""From a study's claims and its runs to a verdict on each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bertcap.analysis.intervals import (
    ALPHA,
    Difference,
    Variance,
    holm,
    known_within,
    paired_difference,
    run_variance,
)
from bertcap.analysis.results import Results
from bertcap.config.arms import Arm, final_phase, item_scores
from bertcap.config.schema import Claim
from bertcap.system.limits import FEWEST_SEEDS

Outcome = Literal["supported", "contradicted", "no effect", "no difference", "inconclusive", "estimate", "no verdict"]
View = Callable[[dict[str, Any]], dict[str, Any] | None]  # from a run's evaluation, the scores that count


def on_validation(run: dict[str, Any]) -> dict[str, Any] | None:
    return run.get("validation")


@dataclass
class Finding:
    name: str
    modality: str
    claim: Claim
    arms: list[Arm]  # those of `claim.arm`, then of `claim.over`
    by_seed: np.ndarray  # the difference, for each seed that all its arms have run
    why_not: str | None = None  # why there is no verdict
    seeds: Sequence[int] = ()  # those of `by_seed`
    counts: bool = False  # it has, or awaits, the runs for a test
    difference: Difference | None = None
    p: float | None = None
    adjusted_p: float | None = None
    detectable: float | None = None
    adjusted_within_p: float | None = None  # of the test that the difference lies within the claim's margin
    paper_p: float | None = None  # of the test that it equals the published one
    adjusted_paper_p: float | None = None
    differences: np.ndarray | None = None  # (seeds, items)
    baselines: np.ndarray | None = None  # the scores of `claim.over`, likewise
    pooled: Variance | None = None
    family: int = 0  # the claims that its test is corrected for, itself included

    @property
    def null(self) -> float:
        return self.claim.less_than or 0.0

    @property
    def surely_differs(self) -> bool:
        """From its null, after the correction. A difference can do so and still lie within the margin."""
        return self.adjusted_p is not None and self.adjusted_p <= ALPHA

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
        if not self.surely_differs:
            return "inconclusive"
        as_claimed = (self.by_seed.mean() > self.null) == (self.claim.less_than is None)
        return "supported" if as_claimed else "contradicted"

    @property
    def verdict(self) -> str:
        return f"no effect beyond ±{self.claim.margin:g}" if self.outcome == "no effect" else self.outcome

    def beyond(self, gain: float) -> Difference | None:
        """How far, in points, `arm` lies above `over` times 1 + `gain`. Zero is where the relative gain is that."""
        if self.differences is None or self.baselines is None or not self.difference:
            return None
        return paired_difference(self.differences - gain * self.baselines, self.pooled)

    @property
    def gain(self) -> tuple[float, float, float]:
        """The difference as a share of the baseline's score, and its 95% interval."""
        if self.baselines is None or self.baselines.mean() <= 0:
            return math.nan, math.nan, math.nan
        gain = float(self.by_seed.mean() / self.baselines.mean())
        rest = self.beyond(gain)
        reach = rest.reach() / float(self.baselines.mean()) if rest else math.nan
        return gain, gain - reach, gain + reach

    @property
    def paper_here(self) -> float | None:
        """The published difference in this study's points: the same share of our baseline, if the paper's is known."""
        return self.claim.paper.difference * self._paper_scale if self.claim.paper else None

    @property
    def _paper_scale(self) -> float:
        theirs = self.claim.paper and self.claim.paper.baseline
        return float(self.baselines.mean()) / theirs if theirs and self.baselines is not None else 1.0

    @property
    def beside_paper(self) -> Difference | None:
        """Our difference less the published one, with the noise of both."""
        paper = self.claim.paper
        if not paper or not self.difference:
            return None
        rest = replace(self.difference, mean=self.difference.mean - paper.difference)
        if paper.baseline:
            rest = self.beyond(paper.difference / paper.baseline) or rest
        return replace(rest, other=known_within((paper.error or 0.0) * self._paper_scale))

    @property
    def published_effect(self) -> Literal["ruled out", "exceeded", "not ruled out"] | None:
        """In this study's setting. It is exceeded where the difference is surely larger, in the same direction."""
        if self.adjusted_paper_p is None or self.paper_here is None:
            return None
        if self.adjusted_paper_p > ALPHA:
            return "not ruled out"
        return "exceeded" if (self.by_seed.mean() - self.paper_here) * self.paper_here > 0 else "ruled out"

    def came_late(self, *also: str) -> bool:
        """Whether the claim was written or changed after all its arms had scores. `also` names keys that count."""
        earlier = [arm.planned for arm in self.arms if arm.planned is not None]
        own = _substance(self.claim, also)
        return bool(earlier) and all(_substance(Claim(**c), also) != own for claims in earlier for c in claims)


def _substance(claim: Claim, also: tuple[str, ...] = ()) -> str:
    return claim.model_dump_json(include={"arm", "over", "metric", "measure", "less_than", "margin", "primary", *also})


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
        if finding.beside_paper and not finding.why_not:
            finding.paper_p = finding.beside_paper.p_value()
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
    finding = Finding(name, modality, claim, arms, np.empty(0), seeds=seeds, counts=len(planned) >= FEWEST_SEEDS)
    if not finding.counts:
        finding.why_not = f"fewer than {FEWEST_SEEDS} seeds"
    elif seeds != planned:  # testing after every seed would be many chances to be wrong
        finding.why_not = f"{len(seeds)} of {len(planned)} seeds have run"
    if not seeds:
        return finding
    runs = [arm.runs[seed] for arm in arms for seed in seeds]
    if claim.measure == "test":
        scores, lack = final_scores(runs, view, claim.metric), f"its runs did not record {claim.metric} by item"
    elif not all(run["validation_items"] for run in runs):
        scores, lack = None, "its runs did not keep their validations by item"
    else:
        scores, lack = _validation_scores(runs, claim.measure), "its arms were never validated over the same updates"
    if scores is None:
        finding.why_not, finding.counts = lack, False
        return finding
    scores = scores.reshape(len(arms), len(seeds), -1)
    finding.differences, finding.baselines = contrast(claim, scores), scores[len(claim.arm) :].mean(0)
    finding.by_seed = finding.differences.mean(1)
    if len(seeds) >= FEWEST_SEEDS:
        finding.pooled = pooled_variance(arms, every_arm, claim, view) if claim.measure == "test" else None
        finding.difference = paired_difference(finding.differences, finding.pooled)
    return finding


def final_scores(runs: list[dict[str, Any]], view: View, metric: str) -> np.ndarray | None:
    """(runs, items): the scores in this view, of which test items are joined by id. None if a run lacks them."""
    rows = []
    for run in runs:
        recorded = item_scores(view(run), metric)
        if recorded is None:
            return None
        scores = np.array(recorded)
        places = {item: place for place, item in enumerate(run["ids"])}
        rows.append(scores if view is on_validation else scores[[places[item] for item in runs[0]["ids"]]])
    return np.array(rows)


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


def pooled_variance(arms: list[Arm], every_arm: list[Arm], claim: Claim, view: View = final_phase) -> Variance | None:
    """Arms that differ only in their captions tell each other how much a seed matters."""
    peers = [arm for arm in every_arm if (arm.size, arm.train) == (arms[0].size, arms[0].train) and arm.runs]
    # Two names for the same settings share their runs, which must count once.
    peers = list({str(arm.augment): arm for arm in sorted(peers, key=lambda arm: arm in arms)}.values())
    if not all(arm in peers for arm in arms):
        return None
    views = {(arm.name, seed): view(run) for arm in peers for seed, run in arm.runs.items()}
    scores: dict[tuple[str, int], Any] = {run: seen and seen["corpus"].get(claim.metric) for run, seen in views.items()}
    if None in scores.values():
        return None
    one_run = run_variance(scores)
    return Variance(one_run.value * (1 / len(claim.arm) + 1 / len(claim.over)), one_run.freedom)
