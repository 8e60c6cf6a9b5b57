"""`bertcap.compare`: the paired difference between two systems, runs or arms."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bertcap.analysis.intervals import paired_difference, unpaired_difference
from bertcap.analysis.results import Results
from bertcap.data.captions import read_captions
from bertcap.errors import InputError, listing
from bertcap.metrics.scores import Scorer
from bertcap.system.storage import RUN_SCORES, read_json
from bertcap.tools.systems import Given, as_candidates, is_run, joined

ITEM_MEANS = ("CIDEr", "ROUGE-L", "SPICE", "SPIDEr")  # BLEU and METEOR are not means over items
Side: TypeAlias = Given | Sequence[Given]


@dataclass(frozen=True)
class Comparison:
    """a − b, × 100, with a 95% interval and a two-sided p-value."""

    metric: str
    a: float
    b: float
    mean: float
    interval: tuple[float, float]
    p_value: float
    items: int
    seeds: tuple[int, int]  # of a and of b

    @property
    def seeds_counted(self) -> bool:
        """Whether the interval allows for other seeds on both sides."""
        return min(self.seeds) > 1

    def __str__(self) -> str:
        single = " and ".join(name for name, count in zip("AB", self.seeds, strict=True) if count == 1)
        allows = f", but not for other seeds of {single}" if single else " and for other seeds"
        low, high = self.interval
        return (
            f"{self.metric} on {self.items:,} items: A {self.a:.1f}, B {self.b:.1f}. "
            f"A − B is {self.mean:+.1f} (95% interval {low:+.1f} to {high:+.1f}, p = {self.p_value:.2g}).\n"
            f"Runs: {self.seeds[0]} of A and {self.seeds[1]} of B. The interval allows for other test items{allows}."
        )


def compare(
    a: Side,
    b: Side,
    references: Given | None = None,
    *,
    metric: str = "CIDEr",
    tokenizer: str = "bertcap",
    subset: bool = False,
) -> Comparison:
    """How much better `a` scores than `b` on the same items.

    A side is one system in any form that `score` takes; a list of them, one for each seed; or an arm of a study,
    written `results/flickr8k:bert`. Without `references`, both must be runs or arms, whose recorded scores are used.
    Sides with equally many runs are paired in order. With `subset`, only the items that all of them caption count.
    """
    if metric not in ITEM_MEANS:
        raise InputError(f"compare takes a metric that is a mean over items ({', '.join(ITEM_MEANS)}), not {metric!r}")
    first, second = _systems(a), _systems(b)
    every = [*first, *second]
    scores = _recorded(every, metric) if references is None else _scored(every, references, metric, tokenizer, subset)
    ours, theirs = scores[: len(first)], scores[len(first) :]
    if scores.shape[1] < 2:
        raise InputError("an interval needs at least two items")
    found = paired_difference(ours - theirs) if len(ours) == len(theirs) > 1 else unpaired_difference(ours, theirs)
    levels, sizes = (float(ours.mean()), float(theirs.mean())), (len(ours), len(theirs))
    return Comparison(metric, *levels, found.mean, found.interval, found.p_value(), scores.shape[1], sizes)


def _systems(side: Any) -> list[Given]:
    if isinstance(side, list | tuple):
        if not side:
            raise InputError("a side needs at least one system")
        coco_results = (
            isinstance(side[0], Mapping) and "caption" in side[0] and bool(side[0].keys() & {"image_id", "id"})
        )
        return [list(side)] if coco_results else [system for entry in side for system in _systems(entry)]
    if not isinstance(side, str | os.PathLike):
        return [side]
    folder, _, name = str(side).rpartition(":")
    if not folder or not Path(folder, "study.json").exists():
        return [side]
    results = Results(Path(folder))
    arms = [arm for arm in results.all_arms if name in (arm.name, f"{arm.modality}-{arm.name}") and arm.runs]
    if len(arms) != 1:
        known = [f"{arm.modality}-" * (len(results.parts) > 1) + arm.name for arm in results.all_arms if arm.runs]
        raise InputError(f"{name!r} is not one of the arms in {folder}: {listing(known, 40)}")
    return [
        Path(folder, "runs", results.run_names[arms[0].modality, arms[0].name, seed]) for seed in sorted(arms[0].runs)
    ]


def _recorded(systems: list[Given], metric: str) -> np.ndarray:
    rows, signatures = [], set()
    for system in systems:
        if not isinstance(system, str | os.PathLike) or not is_run(system):
            raise InputError(f"{system!r:.80} is neither a run nor an arm, so it needs references")
        run = read_json(Path(system, RUN_SCORES), "evaluation")
        final = list(run["phases"].values())[-1]
        if metric not in final["items"]:
            raise InputError(f"{system} has no recorded {metric}; give the references")
        rows.append(pd.Series(final["items"][metric], run["ids"]).sort_index())
        signatures.add("|".join(part for part in final["signature"].split("|") if not part.startswith("empty")))
    if len(signatures) > 1:
        raise InputError(f"these runs were scored on other items or in other ways: {listing(sorted(signatures))}")
    return np.array(rows)


def _scored(systems: list[Given], references: Given, metric: str, tokenizer: str, subset: bool) -> np.ndarray:
    if isinstance(references, str | os.PathLike):
        references = read_captions(references)  # once for all systems
    pairs = [joined(as_candidates(system), references, subset) for system in systems]
    captions, truth = [found for found, _ in pairs], pairs[0][1]
    if subset:
        captions = _on_shared_items(captions)
        truth = {item: texts for item, texts in truth.items() if item in captions[0]}
    scorer = Scorer(truth, metrics=[metric], tokenizer=tokenizer)
    if reason := scorer.unavailable.get(metric) or scorer.weightless:
        raise InputError(reason)
    return np.array([scores.items[metric] for scores in scorer.score(captions)])


def _on_shared_items(captions: list[dict[Any, str]]) -> list[dict[Any, str]]:
    shared = set(captions[0]).intersection(*captions)
    if not shared:
        first, last = listing(list(captions[0]), 2), listing(list(captions[-1]), 2)
        raise InputError(f"the two sides have no item in common: one has {first}, and the other {last}")
    if left_out := len(set().union(*captions) - shared):
        warnings.warn(f"{left_out:,} items are left out, since not every system has a caption for them", stacklevel=4)
    return [{item: text for item, text in found.items() if item in shared} for found in captions]
