"""`bertcap.compare`: the paired difference between two systems, runs or arms."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bertcap.analysis.claims import pooled_variance
from bertcap.analysis.intervals import Difference, paired_bootstrap, paired_difference, unpaired_difference
from bertcap.analysis.results import Results
from bertcap.config.arms import Arm, final_phase, item_scores
from bertcap.config.schema import Claim
from bertcap.data.tables import ColumnsError
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import METRICS, PRIMARY
from bertcap.metrics.ngrams import bleu
from bertcap.metrics.scores import Scorer
from bertcap.system.limits import FEWEST_SEEDS
from bertcap.system.storage import read_run
from bertcap.tools.scoring import Given, Naming, as_draws, as_table, is_run, joined

Side: TypeAlias = Given | Sequence[Given]
Studies: TypeAlias = Callable[[Path], Results]


@dataclass(frozen=True)
class Comparison:
    """a − b, × 100, with a 95% interval and a p-value."""

    metric: str
    a: float
    b: float
    mean: float
    interval: tuple[float, float]
    p_value: float
    items: int
    seeds: tuple[int, int]  # the runs of a and of b
    fixed: tuple[bool, bool]  # whether a side is one output, of which no other seed is known
    bootstrap: bool = False  # whether the p-value is sacreBLEU's, and not the two-sided one that matches the interval

    @property
    def seeds_counted(self) -> bool:
        """Whether the interval allows for other seeds on both sides."""
        return not any(self.fixed)

    def __str__(self) -> str:
        low, high = self.interval
        if all(self.fixed):
            scope = "This compares two outputs, not two methods: the interval allows for other test items alone."
        elif any(self.fixed):
            side = "AB"[self.fixed.index(True)]
            scope = f"{side} is one output, not a method: the interval does not allow for other seeds of {side}."
        else:
            scope = "The interval allows for other test items and for other seeds."
        if self.bootstrap:
            scope += " The p-value is sacreBLEU's, which is more lenient than the interval."
        return (
            f"{self.metric} on {self.items:,} items: A {self.a:.1f}, B {self.b:.1f}. "
            f"A - B is {self.mean:+.1f} (95% interval {low:+.1f} to {high:+.1f}, p = {self.p_value:.2g}).\n"
            f"Runs: {self.seeds[0]} of A and {self.seeds[1]} of B. {scope}"
        )


@dataclass(frozen=True, eq=False)
class System:
    """One set of predictions. A study's run also knows its arm, whose other seeds show how much a seed matters."""

    given: Given
    study: Results | None = None
    arm: Arm | None = None
    seed: int | None = None
    whole_arm: bool = False  # it was asked for by its arm's name


def compare(
    a: Side,
    b: Side,
    references: Given | None = None,
    *,
    metric: str = PRIMARY,
    tokenizer: str = "bertcap",
    subset: bool = False,
    columns: Naming = None,
    prediction_columns: Naming = None,
) -> Comparison:
    """How much better `a` scores than `b` on the same items.

    A side is one system in any form that `score` takes; a list of them, one for each seed; or an arm of a study,
    written `results/flickr8k:bert`. Without `references`, both must be runs or arms, whose recorded scores are used.
    Two arms of one study are compared as its report compares them. Other sides with equally many runs are paired in
    order. Two single outputs are compared in BLEU by a paired bootstrap. With `subset`, only the items that all of
    them caption count.
    """
    if metric not in METRICS:
        raise InputError(f"the metric {metric!r} is none of {', '.join(METRICS)}")
    if references is None and (columns or prediction_columns or subset or tokenizer != "bertcap"):
        raise InputError("without references, recorded scores are compared, and no columns, subset or tokenizer apply")
    studies = cache(Results)
    first, second = _on_shared_seeds(_systems(a, studies), _systems(b, studies))
    every = [*first, *second]
    resampled = None
    if references is None:
        scores = _recorded(every, metric)
    else:
        tables = _predictions(every, prediction_columns)
        scorer, captions = _on_references(tables, as_table(references, columns), metric, tokenizer, subset)
        kind = "items" if METRICS[metric].is_mean else "shares"
        scores = np.array([getattr(found, kind)[metric] for found in scorer.score_draws(captions)])
        if metric.startswith("BLEU") and sum(map(len, captions)) == 2:
            resampled = partial(_bleu_bootstrap, scorer, metric, captions[0][0], captions[1][0])
    if scores.shape[1] < 2:
        raise InputError("an interval needs at least two items")
    ours, theirs = scores[: len(first)], scores[len(first) :]
    _check_distinct(first, second, ours, theirs)
    found, fixed = _difference(first, second, ours, theirs, metric)
    levels, sizes = (float(ours.mean()), float(theirs.mean())), (len(ours), len(theirs))
    if resampled and all(fixed):
        return Comparison(metric, *levels, found.mean, *resampled(), scores.shape[1], sizes, fixed, bootstrap=True)
    return Comparison(metric, *levels, found.mean, found.interval, found.p_value(), scores.shape[1], sizes, fixed)


def _bleu_bootstrap(
    scorer: Scorer, metric: str, a: dict[Any, str], b: dict[Any, str]
) -> tuple[tuple[float, float], float]:
    order = int(metric.removeprefix("BLEU-"))
    of_a, of_b = scorer.bleu_statistics(a), scorer.bleu_statistics(b)
    return paired_bootstrap(of_a, of_b, lambda sums: 100 * bleu(sums)[..., order - 1])


def _systems(side: Any, studies: Studies) -> list[System]:
    if isinstance(side, list | tuple):
        if not side:
            raise InputError("a side needs at least one system")
        if _lists_captions(side):
            return [System(list(side))]
        return [system for entry in side for system in _systems(entry, studies)]
    if not isinstance(side, str | os.PathLike):
        return [System(side)]
    folder, _, name = str(side).rpartition(":")
    if folder and Path(folder, "study.json").exists():
        return _arm_runs(studies(Path(folder).resolve()), name)
    run = Path(side).resolve()
    if is_run(run) and (run.parent.parent / "study.json").exists():
        study = studies(run.parent.parent)
        if arm_and_seed := study.run_in(run):
            return [System(run, study, *arm_and_seed)]
    return [System(run if is_run(run) else side)]


def _lists_captions(side: Sequence[Any]) -> bool:
    """Whether it is one system's captions, as COCO results or one item at a time, and not a list of systems."""
    if not isinstance(side[0], Mapping):
        return False
    return len(side[0]) == 1 or ("caption" in side[0] and bool(side[0].keys() & {"image_id", "id"}))


def _arm_runs(study: Results, name: str) -> list[System]:
    ran = [arm for arm in study.all_arms if arm.runs]
    arms = [arm for arm in ran if name in (arm.name, f"{arm.modality}-{arm.name}")]
    if len(arms) != 1:
        known = [f"{arm.modality}-{arm.name}" if len(study.parts) > 1 else arm.name for arm in ran]
        raise InputError(f"{name!r} is not one of the arms in {study.folder}: {listing(known, 40)}")
    (arm,) = arms
    return [System(study.run_folder(arm, seed), study, arm, seed, whole_arm=True) for seed in sorted(arm.runs)]


def _arm_of(side: list[System]) -> Arm | None:
    return side[0].arm if all(system.arm is side[0].arm for system in side) else None


def _two_arms_of_a_study(first: list[System], second: list[System]) -> bool:
    ours, theirs = _arm_of(first), _arm_of(second)
    return bool(ours and theirs) and ours is not theirs and first[0].study is second[0].study


def _on_shared_seeds(first: list[System], second: list[System]) -> tuple[list[System], list[System]]:
    """The runs of two arms of a study are paired by seed. Whole arms leave out the seeds that only one of them has."""
    if not _two_arms_of_a_study(first, second):
        return first, second
    shared = {system.seed for system in first} & {system.seed for system in second}
    if len(shared) >= FEWEST_SEEDS and all(system.whole_arm for system in first + second):
        first, second = ([system for system in side if system.seed in shared] for side in (first, second))
    first, second = (sorted(side, key=lambda system: system.seed or 0) for side in (first, second))
    return first, second


def _check_distinct(first: list[System], second: list[System], ours: np.ndarray, theirs: np.ndarray) -> None:
    """A run that counted twice would pass for a seed that changes nothing."""
    runs = [str(system.given) for system in first + second if is_run(system.given)]
    if twice := [run for run in runs if runs.count(run) > 1]:
        raise InputError(f"the run {twice[0]} stands more than once")
    for name, side, scores in (("A", first, ours), ("B", second, theirs)):
        if not _arm_of(side) and len(np.unique(scores, axis=0)) < len(scores):
            raise InputError(f"{name} lists the same predictions more than once; give each seed's once")


def _difference(
    first: list[System], second: list[System], ours: np.ndarray, theirs: np.ndarray, metric: str
) -> tuple[Difference, tuple[bool, bool]]:
    """The difference, and which sides had to be taken as fixed."""
    peers = _arm_scores(first, metric), _arm_scores(second, metric)
    one_study = _arm_of(first) and _arm_of(second) and first[0].study is second[0].study
    if one_study:
        paired = len(ours) >= FEWEST_SEEDS and [s.seed for s in first] == [s.seed for s in second]
    else:
        paired = len(ours) == len(theirs) > 1
    if not paired:
        fixed = len(ours) == 1 and peers[0] is None, len(theirs) == 1 and peers[1] is None
        return unpaired_difference(ours, theirs, peers), fixed
    pooled, study, arms = None, first[0].study, [arm for arm in (_arm_of(first), _arm_of(second)) if arm]
    if one_study and study and ours.shape[1] == study.item_count(arms[0].modality, "test"):
        claim = Claim(says="", arm=("a",), over=("b",), metric=metric)
        pooled = pooled_variance(arms, study.arms(arms[0].modality), claim)
    return paired_difference(ours - theirs, pooled), (False, False)


def _arm_scores(side: list[System], metric: str) -> np.ndarray | None:
    """(seeds, items): the recorded scores of all the runs of the side's arm, if it has several."""
    arm = _arm_of(side)
    rows = [item_scores(final, metric) for final in arm.finals()] if arm else []
    return np.array(rows) if len(rows) > 1 and None not in rows else None


def _recorded(systems: list[System], metric: str) -> np.ndarray:
    rows, signatures = [], set()
    for given in (system.given for system in systems):
        if not isinstance(given, Path) or not is_run(given):
            raise InputError(f"{given!r:.80} is neither a run nor an arm, so it needs references")
        run = read_run(given)
        final = final_phase(run)
        if item_scores(final, metric) is None:
            raise InputError(f"{given} has no recorded {metric} by item; give the references")
        rows.append(pd.Series(item_scores(final, metric), run["ids"]).sort_index())
        signatures.add(
            "|".join(part for part in final["signature"].split("|") if not part.startswith(("empty", "draws")))
        )
    if len(signatures) > 1:
        raise InputError(f"these runs were scored on other items or in other ways: {listing(sorted(signatures))}")
    return np.array(rows)


def _predictions(systems: list[System], columns: Naming) -> list[list[pd.DataFrame]]:
    """Each system's draws. `columns` are those of the files that have them, since two programs may differ."""
    tables, named = [], False
    for given in (system.given for system in systems):
        if columns and isinstance(given, str | os.PathLike) and not is_run(given):
            with suppress(ColumnsError):
                tables.append(as_draws(given, columns))
                named = True
                continue
        tables.append(as_draws(given))
    if columns and not named:
        raise InputError(f"none of the predictions' files has the columns {listing(columns.values())}")
    return tables


def _on_references(
    predictions: list[list[pd.DataFrame]], references: pd.DataFrame, metric: str, tokenizer: str, subset: bool
) -> tuple[Scorer, list[list[dict[Any, str]]]]:
    """A scorer for the items that count, and each system's draws under those items' ids."""
    pairs = [joined(table, references, subset) for draws in predictions for table in draws]
    captions, truth = [found for found, _ in pairs], pairs[0][1]
    if subset:
        captions = _on_shared_items(captions)
        truth = {item: texts for item, texts in truth.items() if item in captions[0]}
    scorer = Scorer(truth, metrics=[metric], tokenizer=tokenizer)
    if reason := scorer.unavailable.get(metric) or scorer.weightless:
        raise InputError(reason)
    each = iter(captions)
    return scorer, [list(islice(each, len(draws))) for draws in predictions]


def _on_shared_items(captions: list[dict[Any, str]]) -> list[dict[Any, str]]:
    shared = set(captions[0]).intersection(*captions)
    if not shared:
        first, last = listing(list(captions[0]), 2), listing(list(captions[-1]), 2)
        raise InputError(f"the two sides have no item in common: one has {first}, and the other {last}")
    if left_out := len(set().union(*captions) - shared):
        warnings.warn(f"{left_out:,} items are left out, since not every system has a caption for them", stacklevel=4)
    return [{item: text for item, text in found.items() if item in shared} for found in captions]
