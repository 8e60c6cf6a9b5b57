"""A claim's difference seen another way, to tell how far its verdict can be trusted. None of these is a test."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bertcap.analysis.arms import Arm
from bertcap.analysis.claims import Finding, compare
from bertcap.analysis.questions import Evidence
from bertcap.analysis.results import Results


def before_self_critical(results: Results, finding: Finding) -> Finding | None:
    """The same comparison between the cross-entropy models, untested. None if those are the final ones."""
    if finding.claim.measure != "test" or not len(finding.by_seed) or not any(a.phases("scst") for a in finding.arms):
        return None
    return _again(results, finding, lambda run: run["phases"]["xe"])


def by_other_decoding(results: Results, finding: Finding) -> Finding | None:
    """The same comparison with the decoding that its arms do not use, untested. None if that was not scored."""
    runs = [run for arm in results.all_arms if arm.modality == finding.modality for run in arm.runs.values()]
    if finding.claim.measure != "test" or not len(finding.by_seed) or not all("other_decoding" in run for run in runs):
        return None
    return _again(results, finding, lambda run: run["other_decoding"])


def faint_input(results: Results, finding: Finding) -> float | None:
    """What the right input adds to another item's, if a control shows that this is less than the claim's margin."""
    gains = [
        arm.mean() - control.mean()
        for control in results.arms(finding.modality)
        for arm in finding.arms
        if control.runs and control.train["shuffle_inputs"] and arm.runs and not arm.train["shuffle_inputs"]
        if (arm.model_name, arm.amount) == (control.model_name, control.amount)
    ]
    return max(gains) if gains and finding.claim.margin and max(gains) < finding.claim.margin else None


def over_better_baseline(results: Results, finding: Finding) -> Finding | None:
    """A gain over a random start, untested, against the best other model that is not pre-trained either.

    None unless the gain is supported, and that model beats the random start on the same captions.
    """
    if finding.outcome != "supported" or Evidence(results, finding).question != "pre-training":
        return None
    theirs, arms = finding.arms[1], results.arms(finding.modality)
    rivals = [
        arm
        for arm in arms
        if arm.runs and not (arm.size.get("pretrained") or arm.train["init"] or arm.train["shuffle_inputs"])
        if (arm.amount, arm.method) == (theirs.amount, theirs.method) and arm.model != theirs.model
    ]
    if (best := max([theirs, *rivals], key=Arm.mean)) is theirs:
        return None
    again = compare(finding.name, finding.modality, finding.claim.model_copy(update={"over": (best.name,)}), arms)
    return again if again.difference else None


def _again(results: Results, finding: Finding, scores: Callable[[dict[str, Any]], dict[str, Any]]) -> Finding:
    arms = [
        replace(arm, runs={seed: run | {"phases": {"xe": scores(run)}} for seed, run in arm.runs.items()})
        for arm in results.all_arms
        if arm.modality == finding.modality
    ]
    return compare(finding.name, finding.modality, finding.claim, arms)
