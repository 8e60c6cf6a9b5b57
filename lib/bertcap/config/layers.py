"""One arm's size, augmenter and training settings, from the layers of a study file that give them."""

from collections.abc import Collection
from functools import partial
from typing import Any

from bertcap.config.models import MODELS, SIZES, BertSize, NeighboursSize, OwnSize, Pretrained, Size, size_kind
from bertcap.config.schema import (
    ArmEntry,
    AudioPart,
    ImagePart,
    Part,
    Point,
    validated,
)
from bertcap.config.settings import Augment, Method, Settings, Train, implied
from bertcap.errors import InputError

SELECTING = {"p", "d", "selection", "draw", "keep_original", "fresh"}
READS: dict[Method, set[str]] = {  # the settings that each method reads
    "none": set(),
    "repeat": {"d"},
    "bert": {*SELECTING, "top_k", "model", "engine", "int8"},
    "synonym": {*SELECTING, "top_k", "q", "thesaurus"},
    "random": SELECTING,
    "file": {"file", "keep_original"},
    "function": {"function", "keep_original", "fresh"},
}


def settings_of(
    part: ImagePart | AudioPart, arm: ArmEntry, where: str, point: Point, tuned: Point, overrides: Point
) -> tuple[Size, Augment, Train]:
    """Later wins: the model's authors, the section, its entry under `models`, the sweep, the arm, the search."""
    model, modality = arm.model or part.model, where.partition(".")[0]
    sizes = _group("model", point) | _group("model", tuned)
    size = size_of(part, model, f"{modality}.models.{model}" if model in part.models else where, arm.pretrained, sizes)
    own = validated(Train, part.models.get(model, {}).get("train") or {}, f"{modality}.models.{model}.train")
    preset = size.recipe | (MODELS[model].recipe if model in MODELS else {})
    layers = [given_in(part.train), given_in(own), _group("train", point), given_in(arm.train), _group("train", tuned)]
    given, augment = _merged(layers), augment_of(part, arm, where, point, tuned)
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
    if "min_count" not in given and _knows_rare_words(part, size, train):
        train = train.model_copy(update={"min_count": 1})
    section = {*layers[0], *layers[2], *layers[4].keys() - _group("train", arm.tune)}  # with its sweep and search
    levels: Levels = [
        section,
        layers[1],
        {*layers[3], *_group("train", arm.tune)},
        _group("train", overrides),
    ]
    if train.loss and not _given_beside(levels, "label_smoothing", "loss"):  # it was meant for the other arms
        train = train.model_copy(update={"label_smoothing": 0.0})
    _check_training(train, size, levels, part.evaluate.both_decodings, f"{where}.train")
    return size, augment, train


def _knows_rare_words(part: Part, size: Size, train: Train) -> bool:
    """BERT does. So does the user's own model where the section's is a BERT, or it would have far fewer words."""
    if isinstance(size, OwnSize):
        return isinstance(size_of(part, part.model, f"models.{part.model}", None, {}), BertSize)
    return isinstance(size, BertSize) and train.vocabulary == "shared"  # the other vocabularies do not count pieces


def augment_of(part: Part, arm: ArmEntry, where: str, point: Point, tuned: Point) -> Augment:
    layers = [given_in(part.augment), _group("augment", point), given_in(arm.augment), _group("augment", tuned)]
    augment = validated(Augment, _merged(layers), f"{where}.augment")
    if "method" not in augment.model_fields_set and given_in(arm.augment):
        raise InputError(f"{where}.augment: give a method ({', '.join(READS)})")
    if augment.method in ("file", "function") and not getattr(augment, augment.method):
        raise InputError(f"{where}.augment: the method {augment.method} needs `{augment.method}:` too")
    # Keep only what the method reads, so that arms which do the same thing share their stages.
    return Augment(**augment.model_dump(include={"method", *READS[augment.method]}))


Levels = list[Collection[str]]  # the settings that the section, the model, the arm and --set name


def _last(levels: Levels, name: str) -> int:
    return max((number for number, names in enumerate(levels) if name in names), default=-1)


def _given_beside(levels: Levels, name: str, other: str) -> bool:
    """A setting is refused beside one that takes its place. One from an earlier level is only set aside."""
    return _last(levels, name) >= max(_last(levels, other), 0)


def _check_training(train: Train, size: Size, levels: Levels, both_decodings: bool, where: str) -> None:
    last, given_beside = partial(_last, levels), partial(_given_beside, levels)
    if train.loss and train.label_smoothing:
        raise InputError(f"{where}.label_smoothing: your own loss takes its place, so smooth the targets there")
    if train.init and isinstance(size, OwnSize):
        raise InputError(f"{where}.init: your own model loads its first weights itself")
    if train.sampling_increase and not size.recurrent:
        raise InputError(f"{where}.sampling_increase: scheduled sampling needs an LSTM decoder")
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
    for name in ("consensus_samples", "consensus_draws", "consensus_beams", "consensus_top_k", "consensus_temperature"):
        # Study files of format 1 could give the others beside `decode: beam`.
        unread = (
            given_beside(name, "decode")
            if name in ("consensus_draws", "consensus_beams")
            else last(name) > last("decode")
        )
        if train.decode == "beam" and not both_decodings and unread:
            raise InputError(f"{where}.{name}: this needs decode: consensus")
    if train.updates and train.updates < train.validations:
        raise InputError(f"{where}: {train.updates} updates are too few for {train.validations} validations")
    if train.keep_items and train.train_fraction < 1:
        raise InputError(f"{where}: give keep_items or train_fraction, not both")
    if train.decoupled_decay and not train.weight_decay:
        raise InputError(f"{where}.decoupled_decay: give a weight_decay too")


def size_of(part: Part, model: str, where: str, pretrained: Pretrained | None, varied: dict[str, Any]) -> Size:
    values = (MODELS[model].values if model in MODELS else {}) | part.models.get(model, {})
    values.pop("train", None)
    kind = size_kind(values.get("architecture"))
    if kind is None:
        raise InputError(
            f"{where}: there is no model {model!r}; use one of {', '.join(MODELS)}, "
            f"or define it under models: with an architecture ({', '.join(SIZES)} or FILE.py:CLASS)"
        )
    if values["architecture"] == "neighbours":  # a section's search of dropout passes it by
        varied = {key: value for key, value in varied.items() if key in NeighboursSize.model_fields}
    if pretrained is not None:
        if kind not in (BertSize, OwnSize):
            raise InputError(f"{where}.pretrained: only a BERT decoder can be pre-trained")
        if "pretrained" in varied:
            raise InputError(f"{where}.pretrained: model.pretrained is varied too; give one of them")
        values["pretrained"] = pretrained
    return validated(kind, values | varied, where)


def given_in(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True)


def _group(group: str, values: Point) -> dict[str, Any]:
    return {key.removeprefix(f"{group}."): value for key, value in values.items() if key.startswith(f"{group}.")}


def _merged(layers: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.items()}
