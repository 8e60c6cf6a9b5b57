"""A study's arms with every default filled in: one per point of the sweep, each with the candidates of its search."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from bertcap.config.layers import READS, augment_of, given_in, settings_of, size_of
from bertcap.config.models import NeighboursSize, Size, size_from
from bertcap.config.schema import (
    Overrides,
    Part,
    Point,
    Study,
    SweepPoint,
    at_point,
    chosen_points,
    combinations,
    lender,
    sweep_points,
)
from bertcap.config.settings import Augment, Settings, Train
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import METRICS
from bertcap.system import limits

# Study files of format 1 let a method pass over the settings that it does not read. These came later, and must be read.
STRICT = {"augment.fresh", "augment.int8", "augment.file", "augment.function"}
LOOKUP_READS = {"model.counts", "augment.method", *(f"train.{name}" for name in NeighboursSize.reads)}
GROUPS = ("train", "augment", "model")  # what `tune` and `sweep` can vary


@dataclass(eq=False)
class Arm:
    """One variant of a captioner, from its plan to its scores. Each candidate of its search is an arm too."""

    modality: str
    name: str
    model: str
    size: Size
    augment: Augment
    train: Train
    seeds: tuple[int, ...]
    label: str | None = None
    optional: bool = False
    base: str = ""  # its name in the study file, which it shares with itself at the other points of a sweep
    point: Point = field(default_factory=dict)
    tuned: Point = field(default_factory=dict)  # of a candidate: its values for the settings that are searched
    candidates: tuple["Arm", ...] = ()
    augmenters: tuple[Augment, ...] = ()  # its section's, whose words a shared vocabulary admits
    tuned_at: Point | None = None  # another point of the sweep, where its candidates are tried
    tried_as: "Arm | None" = None  # of a candidate: itself at that point
    chosen: "Arm | None" = None  # until one is, the arm has its first candidate's settings
    # Once its study is recorded:
    runs: dict[int, dict[str, Any]] = field(default_factory=dict)  # by seed: evaluation.json, or else trial.json
    baseline: bool = False  # another study recorded it
    not_run: str | None = None  # why an optional arm was left out
    edits: dict[str, Any] | None = None  # what augmentation did to its first seed's captions
    planned: list[dict[str, Any]] | None = None  # the claims that stood before its runs were scored
    partly_planned: list[dict[str, Any]] = field(default_factory=list)  # those that stood before only some of them

    def using(self, candidate: "Arm") -> "Arm":
        return replace(self, size=candidate.size, augment=candidate.augment, train=candidate.train, chosen=candidate)

    @property
    def code(self) -> set[str]:
        """Each `FILE.py:NAME` that it or a candidate of its search runs."""
        named = (self.size.architecture, self.train.loss, self.augment.function)
        return {name for name in named if name and ".py:" in name}.union(*(one.code for one in self.candidates))

    def finals(self) -> list[dict[str, Any]]:
        return list(map(final_phase, self.runs.values()))


def recorded_arm(entry: dict[str, Any]) -> Arm:
    """From its entry in study.json, without its runs. An earlier release had the later settings at their defaults."""
    settings = size_from(entry["size"]), Augment(**entry["augment"]), Train(**entry["train"])
    arm = Arm(entry["modality"], entry["name"], entry["model"], *settings, tuple(entry["seeds"]), entry["label"])
    arm.base, arm.point, arm.tuned_at = entry["base"], entry["point"], entry.get("tuned_at")
    arm.not_run, arm.edits, arm.baseline = entry["not_run"], entry["edits"], "folder" in entry
    arm.planned, arm.partly_planned = entry["planned"], entry.get("partly_planned", [])
    return arm


def final_phase(run: dict[str, Any]) -> dict[str, Any]:
    """Of a run's evaluation: the captions and scores of its final model."""
    return list(run["phases"].values())[-1]


def item_scores(seen: dict[str, Any] | None, metric: str) -> list[float] | None:
    """A corpus's BLEU or METEOR is no mean of its items'. Each item's share of it stands in for its score."""
    return (seen or {}).get("items" if METRICS[metric].is_mean else "shares", {}).get(metric)


def resolve_arms(study: Study, overrides: Overrides | None = None) -> list[Arm]:
    arms: list[Arm] = []
    for modality, part in study.parts.items():
        points, given = sweep_points(part, modality), (overrides or {}).get(modality, {})
        own: list[Arm] = []
        for point in points:
            if any(given.get(key, value) != value for key, value in point.values.items()):
                continue
            for name, arm in part.arms.items():
                here = point.values in chosen_points(arm.at, [one.values for one in points], f"{modality}.arms.{name}")
                if here and (study.arms is None or any(_names(wanted, name, point.values) for wanted in study.arms)):
                    own.append(_resolve(study, modality, name, point, given))
                    _check_count(study, arms + own)
        if study.arms is None and given.keys().isdisjoint(points[0].values):  # no arm was left out
            _check_varied(part, modality, own)
            _check_lookups(part, modality, own)
        for name in part.models:  # a mistyped name would otherwise leave its model at paper size
            size_of(part, name, f"{modality}.models.{name}", None, {})
        augmenters = _augmenters(part, modality)
        arms += [replace(arm, augmenters=augmenters) for arm in own]
    for wanted in study.arms or ():
        if not any(_names(wanted, arm.base, arm.point) for arm in arms):
            raise InputError(f"arms: {wanted!r} runs at no such point of the sweep")
    if any(arm.candidates for arm in arms) and (both := {s for arm in arms for s in arm.seeds} & {*study.tune_seeds}):
        raise InputError(f"tune_seeds: the study's own runs use {listing(sorted(both))}; give the search other seeds")
    return arms


def _augmenters(part: Part, modality: str) -> tuple[Augment, ...]:
    """The sources of new words in all of a section's arms, whichever of them run."""
    found: set[Augment] = set()
    for point in sweep_points(part, modality):
        for name, arm in part.arms.items():
            searched, where = part.tune | point.tune | arm.tune, f"{modality}.arms.{name}"
            grid = {key: values for key, values in searched.items() if key.startswith("augment.")}
            if arm.optional and "model" in given_in(arm.augment):  # it may be absent, and no other arm must need it
                continue
            for tuned in combinations(grid):
                if source := source_of_words(augment_of(part, arm, where, point.values, tuned)):
                    found.add(source)
    return tuple(sorted(found, key=str))


def source_of_words(augment: Augment) -> Augment | None:
    """Only the settings that decide which words it offers, and not how many or when. None if it offers none."""
    top_k = augment.top_k if augment.draw == "top_k" else 1000
    match augment.method:
        case "bert":
            return Augment(method="bert", model=augment.model, top_k=top_k)
        case "synonym":
            return Augment(method="synonym", thesaurus=augment.thesaurus, q=augment.q, top_k=top_k)
        case "random":
            return Augment(method="random")
    return None


def _names(wanted: str, arm: str, point: Point) -> bool:
    """`bert` names that arm at every point, and `bert@2000` at those whose values begin so."""
    return wanted == arm or f"{at_point(arm, point)},".startswith(f"{wanted},")


def _check_count(study: Study, arms: list[Arm], more: int = 0) -> None:
    runs = more + sum(len(arm.seeds) + len(arm.candidates) * len(study.tune_seeds) for arm in arms)
    if runs > limits.RUNS_IN_STUDY:
        raise InputError(f"{runs:,} runs or more are past the limit of {limits.RUNS_IN_STUDY:,} in one study")


def _check_varied(part: Part, modality: str, arms: list[Arm]) -> None:
    """A section's setting may pass some arms by, as `augment.p` does an unaugmented one, but not all of them."""
    given = STRICT.intersection(f"augment.{name}" for name in part.augment.changed())
    for key in {*part.tune, *given, *(key for arm in arms for key in arm.point)}:
        if all(_unread(key, arm.augment, arm.candidates) for arm in arms):
            raise InputError(f"{modality}: {key} is given, but no arm's method reads it")


def _check_lookups(part: Part, modality: str, arms: list[Arm]) -> None:
    lookups = {arm.base for arm in arms if isinstance(arm.size, NeighboursSize)}
    for name, claim in part.claims.items():
        if claim.measure != "test" and lookups.intersection(claim.arm + claim.over):
            raise InputError(f"{modality}.claims.{name}: neighbours is not trained, so it has no {claim.measure}")
    if lookups == part.arms.keys():
        varied = (key for point in sweep_points(part, modality) for key in (*point.values, *point.tune))
        if unread := {*part.tune, *varied, *(f"train.{name}" for name in given_in(part.train))} - LOOKUP_READS:
            raise InputError(f"{modality}: {min(unread)} is given, but neighbours is not trained and does not read it")


def _unread(key: str, augment: Augment, candidates: tuple[Arm, ...] = ()) -> bool:
    group, _, name = key.partition(".")
    methods = {augment.method, *(candidate.augment.method for candidate in candidates)}
    return group == "augment" and name != "method" and not any(name in READS[method] for method in methods)


def _resolve(study: Study, modality: str, name: str, at: SweepPoint, given: Point) -> Arm:
    part, where = study.parts[modality], f"{modality}.arms.{name}"
    point, search, lending = at.values, at.tune, lender(part, at, modality)
    tuned_at, borrowed = (lending.values, lending.tune) if lending else (None, {})
    arm, shared = part.arms[name], part.tune | borrowed | search
    grid = shared | arm.tune
    own = {f"{group}.{key}" for group in ("train", "augment") for key in given_in(getattr(arm, group))}
    wrong = [key for key in (*point, *grid) if key.partition(".")[0] not in GROUPS or key.count(".") != 1]
    if wrong:
        raise InputError(
            f"{where}: tune and sweep take keys such as train.lr, augment.p or model.dropout, not {wrong[0]}"
        )
    if twice := point.keys() & grid.keys():
        raise InputError(f"{where}: {min(twice)} cannot be both swept and tuned")
    if fixed := (own & shared.keys()) - arm.tune.keys():
        raise InputError(
            f"{where} sets {min(fixed)}, which is searched for every arm; give it a tune of its own instead"
        )
    if point and point.keys() <= own and not arm.at:
        raise InputError(f"{where} sets {listing(point)} itself, so the sweep would not change it; give it an `at`")
    _check_count(study, [], math.prod(map(len, grid.values())))
    found: dict[tuple[Settings, ...], Arm] = {}
    for values in combinations(grid):
        settings = settings_of(part, arm, where, point, values, given)
        read = {key: value for key, value in values.items() if not _unread(key, settings[1])}
        candidate = Arm(
            modality, at_point(name, point), arm.model or part.model, *settings, study.tune_seeds, tuned=read
        )
        if tuned_at:
            there = {key: value for key, value in values.items() if key not in search or key in arm.tune}
            there = {key: borrowed[key][0] for key in search.keys() & borrowed.keys()} | there
            size, augment, train = settings_of(part, arm, where, tuned_at, there, given)
            shown = {key: value for key, value in there.items() if key in read}
            candidate.tried_as = replace(
                candidate, name=at_point(name, tuned_at), size=size, augment=augment, train=train, tuned=shown
            )
        found.setdefault(settings, candidate)
    first, *others = candidates = tuple(found.values())
    if isinstance(first.size, NeighboursSize):
        _check_untrained(first, {*own, *arm.tune}, where)
    # A section's `fresh` passes by the arms that cannot use it, as its `p` does. An arm's own must be read.
    strict = {*arm.tune, *(own if first.augment.method in ("random", "file", "function") else own & STRICT)}
    if unread := [key for key in strict if _unread(key, first.augment, candidates)]:
        raise InputError(f"{where}: the method {first.augment.method} does not read {min(unread)}")
    return replace(
        first,
        seeds=arm.seeds or at.seeds or study.seeds,
        label=arm.label,
        optional=arm.optional,
        base=name,
        point=point,
        tuned={},
        tuned_at=tuned_at if others else None,
        tried_as=None,
        candidates=candidates if others else (),
    )


def _check_untrained(arm: Arm, own: set[str], where: str) -> None:
    """The section's training settings pass the lookup by. Its `own` must be read."""
    if unread := own - LOOKUP_READS:
        raise InputError(f"{where}: neighbours is not trained, and does not read {min(unread)}")
    if arm.augment.method != "none":
        raise InputError(f"{where}: neighbours looks up human captions, and takes no copies")
