"""A study's arms with every default filled in: one per point of the sweep, each with the candidates of its search."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from bertcap.config.keys import without_paths
from bertcap.config.models import MODELS, SIZES, BertSize, NeighboursSize, Pretrained, Size
from bertcap.config.schema import (
    ArmEntry,
    AudioPart,
    ImagePart,
    Overrides,
    Part,
    Point,
    Study,
    at_point,
    chosen_points,
    combinations,
    sweep_points,
    validated,
)
from bertcap.config.settings import Augment, Method, Settings, Train, implied
from bertcap.errors import InputError, listing
from bertcap.system import limits

# Whether a run can start from another run's weights.

FREE = {"dropout", "pretrained", "keep_offset"}  # these leave the weights' shapes and meaning alone


def check_same_sizes(theirs: dict[str, Any], size: Size) -> None:
    ours, theirs = without_paths(size.model_dump()), without_paths(theirs)
    other = {key: value for key, value in theirs.items() if key not in FREE and ours.get(key) != value}
    if other:
        needed = ", ".join(f"{key}: {'null' if value is None else value}" for key, value in other.items())
        raise InputError(f"train.init: that run's model has other sizes; give this one {{{needed}}}")


def check_same_features(theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """Each is a feature store's `about`. A grid or a length may differ, since a captioner reads any number of rows."""

    def kind(about: dict[str, Any]) -> dict[str, Any]:
        given = about["settings"]
        made = {"backbone": PurePath(given["backbone"]).name} if about["source"] == "backbone" else {}
        flags = {name: bool(given.get(name)) for name in ("frozen", "standardise") if given.get(name)}
        return {"modality": about["modality"], "source": about["source"], **made, **flags}

    if kind(theirs) != kind(ours):
        raise InputError(f"train.init: that run read the features {kind(theirs)}, and this one {kind(ours)}")


SELECTING = {"p", "d", "selection", "draw", "keep_original", "fresh"}
READS: dict[Method, set[str]] = {  # the settings that each method reads
    "none": set(),
    "repeat": {"d"},
    "bert": {*SELECTING, "top_k", "model", "engine", "int8"},
    "synonym": {*SELECTING, "top_k", "q", "thesaurus"},
    "random": SELECTING,
    "file": {"file", "keep_original"},
    "function": {"function", "keep_original"},
}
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
    chosen: "Arm | None" = None  # until one is, the arm has its first candidate's settings
    # Once its study is recorded:
    runs: dict[int, dict[str, Any]] = field(default_factory=dict)  # by seed: evaluation.json, or else trial.json
    not_run: str | None = None  # why an optional arm was left out
    edits: dict[str, Any] | None = None  # what augmentation did to its first seed's captions
    planned: list[dict[str, Any]] | None = None  # the claims that stood before its runs were scored
    partly_planned: list[dict[str, Any]] = field(default_factory=list)  # those that stood before only some of them

    def using(self, candidate: "Arm") -> "Arm":
        return replace(self, size=candidate.size, augment=candidate.augment, train=candidate.train, chosen=candidate)

    def finals(self) -> list[dict[str, Any]]:
        return list(map(final_phase, self.runs.values()))


def final_phase(run: dict[str, Any]) -> dict[str, Any]:
    """Of a run's evaluation: the captions and scores of its final model."""
    return list(run["phases"].values())[-1]


def resolve_arms(study: Study, overrides: Overrides | None = None) -> list[Arm]:
    arms: list[Arm] = []
    for modality, part in study.parts.items():
        points, given = sweep_points(part, modality), (overrides or {}).get(modality, {})
        own: list[Arm] = []
        for point, search in points:
            if any(given.get(key, value) != value for key, value in point.items()):
                continue
            for name, arm in part.arms.items():
                here = point in chosen_points(arm.at, [point for point, _ in points], f"{modality}.arms.{name}")
                if here and (study.arms is None or any(_names(wanted, name, point) for wanted in study.arms)):
                    own.append(_resolve(study, modality, name, point, part.tune | search, given))
                    _check_count(study, arms + own)
        if study.arms is None and given.keys().isdisjoint(points[0][0]):  # no arm was left out
            _check_varied(part, modality, own)
            _check_lookups(part, modality, own)
        for name in part.models:  # a mistyped name would otherwise leave its model at paper size
            _size(part, name, f"{modality}.models.{name}", None, {})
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
    for point, search in sweep_points(part, modality):
        for name, arm in part.arms.items():
            grid = {
                key: values for key, values in (part.tune | search | arm.tune).items() if key.startswith("augment.")
            }
            if arm.optional and "model" in _given(arm.augment):  # it may be absent, and no other arm must need it
                continue
            for tuned in combinations(grid):
                if source := source_of_words(_augment(part, arm, f"{modality}.arms.{name}", point, tuned)):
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


def admits_copies(size: Size, train: Train) -> bool:
    """Whether a run's vocabulary takes in its section's augmenters' words. BERT's own pieces spell any word."""
    whole = isinstance(size, NeighboursSize) or (isinstance(size, BertSize) and not train.trim_pieces)
    return train.vocabulary == "shared" and not whole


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
        varied = (key for point, search in sweep_points(part, modality) for key in (*point, *search))
        if unread := {*part.tune, *varied, *(f"train.{name}" for name in _given(part.train))} - LOOKUP_READS:
            raise InputError(f"{modality}: {min(unread)} is given, but neighbours is not trained and does not read it")


def _unread(key: str, augment: Augment, candidates: tuple[Arm, ...] = ()) -> bool:
    group, _, name = key.partition(".")
    methods = {augment.method, *(candidate.augment.method for candidate in candidates)}
    return group == "augment" and name != "method" and not any(name in READS[method] for method in methods)


def _resolve(
    study: Study, modality: str, name: str, point: Point, shared: dict[str, tuple[Any, ...]], given: Point
) -> Arm:
    part, where = study.parts[modality], f"{modality}.arms.{name}"
    arm, grid = part.arms[name], shared | part.arms[name].tune
    own = {f"{group}.{key}" for group in ("train", "augment") for key in _given(getattr(arm, group))}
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
        settings = _settings(part, arm, where, point, values, given)
        read = {key: value for key, value in values.items() if not _unread(key, settings[1])}
        candidate = Arm(
            modality, at_point(name, point), arm.model or part.model, *settings, study.tune_seeds, tuned=read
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
        seeds=arm.seeds or study.seeds,
        label=arm.label,
        optional=arm.optional,
        base=name,
        point=point,
        tuned={},
        candidates=candidates if others else (),
    )


def _check_untrained(arm: Arm, own: set[str], where: str) -> None:
    """The section's training settings pass the lookup by. Its `own` must be read."""
    if unread := own - LOOKUP_READS:
        raise InputError(f"{where}: neighbours is not trained, and does not read {min(unread)}")
    if arm.augment.method != "none":
        raise InputError(f"{where}: neighbours looks up human captions, and takes no copies")


def _settings(
    part: ImagePart | AudioPart, arm: ArmEntry, where: str, point: Point, tuned: Point, overrides: Point
) -> tuple[Size, Augment, Train]:
    """Later wins: the model's authors, the section, its entry under `models`, the sweep, the arm, the search."""
    model, modality = arm.model or part.model, where.partition(".")[0]
    sizes = _group("model", point) | _group("model", tuned)
    size = _size(part, model, f"{modality}.models.{model}" if model in part.models else where, arm.pretrained, sizes)
    own = validated(Train, part.models.get(model, {}).get("train") or {}, f"{modality}.models.{model}.train")
    preset = size.recipe | (MODELS[model].recipe if model in MODELS else {})
    layers = [_given(part.train), _given(own), _group("train", point), _given(arm.train), _group("train", tuned)]
    given, augment = _merged(layers), _augment(part, arm, where, point, tuned)
    if isinstance(size, NeighboursSize):
        read = {key: value for key, value in given.items() if key in size.reads or key in layers[1]}
        if unread := read.keys() - size.reads:
            raise InputError(f"{modality}.models.{model}: it is not trained, and does not read train.{min(unread)}")
        return size, augment, validated(Train, preset | read, f"{where}.train")
    if isinstance(part, AudioPart) and part.features.fine_tuned and not isinstance(size, BertSize):
        raise InputError(f"{where}: {model} cannot fine-tune CNN10; set audio.features.frozen to true")
    train = validated(Train, preset | implied(given, preset) | given, f"{where}.train")
    if train.max_words and "max_length" not in given:
        train = train.model_copy(update={"max_length": max(size.steps, train.max_words + 1)})
    if isinstance(size, BertSize) and train.vocabulary == "shared" and "min_count" not in given:
        train = train.model_copy(update={"min_count": 1})  # BERT knows even the rarest piece
    section = {*layers[0], *layers[2], *layers[4].keys() - _group("train", arm.tune)}  # with its sweep and search
    levels: list[Collection[str]] = [
        section,
        layers[1],
        {*layers[3], *_group("train", arm.tune)},
        _group("train", overrides),
    ]
    _check_training(train, size, levels, part.evaluate.both_decodings, f"{where}.train")
    return size, augment, train


def _augment(part: Part, arm: ArmEntry, where: str, point: Point, tuned: Point) -> Augment:
    layers = [_given(part.augment), _group("augment", point), _given(arm.augment), _group("augment", tuned)]
    augment = validated(Augment, _merged(layers), f"{where}.augment")
    if "method" not in augment.model_fields_set and _given(arm.augment):
        raise InputError(f"{where}.augment: give a method ({', '.join(READS)})")
    if augment.method in ("file", "function") and not getattr(augment, augment.method):
        raise InputError(f"{where}.augment: the method {augment.method} needs `{augment.method}:` too")
    # Keep only what the method reads, so that arms which do the same thing share their stages.
    return Augment(**augment.model_dump(include={"method", *READS[augment.method]}))


def _check_training(train: Train, size: Size, levels: list[Collection[str]], both_decodings: bool, where: str) -> None:
    """`levels` are what the section, the model, the arm and --set name. A later one may set an earlier aside."""

    def last(name: str) -> int:
        return max((number for number, names in enumerate(levels) if name in names), default=-1)

    if train.sampling_increase and not size.recurrent:
        raise InputError(f"{where}.sampling_increase: scheduled sampling needs an LSTM decoder")

    def given_beside(name: str, other: str) -> bool:
        return last(name) >= max(last(other), 0)

    averaged, by_epoch = train.schedule == "averaged", train.schedule == "step" or train.sampling_increase
    if train.updates and not by_epoch and given_beside("epochs", "updates"):
        raise InputError(f"{where}: updates takes the place of epochs; give one of them, or updates: null")
    if train.updates and train.patience and not (averaged or train.scst_epochs) and given_beside("patience", "updates"):
        raise InputError(f"{where}.patience: a fixed number of updates is cut short only under schedule: averaged")
    if train.updates and train.copies_add_updates and given_beside("copies_add_updates", "updates"):
        raise InputError(f"{where}.copies_add_updates: the number of updates is fixed; give epochs in its place")
    for name in ("warmup_epochs", "decay", "decay_every"):
        if averaged and given_beside(name, "schedule"):
            raise InputError(f"{where}.{name}: under schedule: averaged the rate stays the same after warmup_updates")
    if not train.updates and last("validations") > last("updates"):
        raise InputError(f"{where}.validations: this needs updates; otherwise every epoch ends with one")
    for name in ("consensus_samples", "consensus_draws", "consensus_top_k", "consensus_temperature"):
        # Study files of format 1 could give the others beside `decode: beam`.
        unread = given_beside(name, "decode") if name == "consensus_draws" else last(name) > last("decode")
        if train.decode == "beam" and not both_decodings and unread:
            raise InputError(f"{where}.{name}: this needs decode: consensus")
    if train.updates and train.updates < train.validations:
        raise InputError(f"{where}: {train.updates} updates are too few for {train.validations} validations")
    if train.keep_items and train.train_fraction < 1:
        raise InputError(f"{where}: give keep_items or train_fraction, not both")
    if train.decoupled_decay and not train.weight_decay:
        raise InputError(f"{where}.decoupled_decay: give a weight_decay too")


def _size(part: Part, model: str, where: str, pretrained: Pretrained | None, varied: dict[str, Any]) -> Size:
    values = (MODELS[model].values if model in MODELS else {}) | part.models.get(model, {})
    values.pop("train", None)
    if str(values.get("architecture")) not in SIZES:
        raise InputError(
            f"{where}: there is no model {model!r}; use one of {', '.join(MODELS)}, "
            f"or define it under models: with an architecture ({', '.join(SIZES)})"
        )
    if values["architecture"] == "neighbours":  # a section's search of dropout passes it by
        varied = {key: value for key, value in varied.items() if key in NeighboursSize.model_fields}
    if pretrained is not None:
        if values["architecture"] != "bert":
            raise InputError(f"{where}.pretrained: only a BERT decoder can be pre-trained")
        if "pretrained" in varied:
            raise InputError(f"{where}.pretrained: model.pretrained is varied too; give one of them")
        values["pretrained"] = pretrained
    return validated(SIZES[values["architecture"]], values | varied, where)


def _given(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True)


def _group(group: str, values: Point) -> dict[str, Any]:
    return {key.removeprefix(f"{group}."): value for key, value in values.items() if key.startswith(f"{group}.")}


def _merged(layers: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.items()}
