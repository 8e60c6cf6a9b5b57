"""What a study file may hold, and its arms with every default filled in."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from bertcap.config import limits, presets
from bertcap.config.settings import (
    SIZES,
    AudioFeatures,
    Augment,
    BertSize,
    Count,
    Data,
    Evaluate,
    ImageFeatures,
    Number,
    Settings,
    Size,
    Train,
    Whole,
)
from bertcap.errors import InputError, listing

S = TypeVar("S", bound=Settings)


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if not seeds or len(set(seeds)) < len(seeds) or max(seeds) >= 2**32:
        raise ValueError("should be one or more different numbers below 2^32")
    return seeds


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, int | str) else value)
MayBeEmpty = BeforeValidator(lambda value: {} if value is None else value)
Seeds = Annotated[tuple[Whole, ...], OneOrMore, AfterValidator(_distinct)]
ArmNames = Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]


class Arm(Settings):
    label: str | None = None
    model: str | None = None
    pretrained: bool | None = None
    augment: Augment = Augment()
    train: Train = Train()
    seeds: Seeds | None = None
    optional: bool = False


class Claim(Settings):
    """That `arm` scores higher than `over`. Where a side lists several arms, it is their mean."""

    says: str
    arm: ArmNames
    over: ArmNames
    measure: Literal["test", "validation_by_epoch", "validation_by_updates"] = "test"
    less_than: Annotated[float, Number] | None = None  # claims instead that the difference is under this
    paper: Annotated[float, Number] | None = None  # the difference that a paper reports

    @model_validator(mode="after")
    def _two_sides(self) -> Self:
        if len({*self.arm, *self.over}) < len(self.arm + self.over):
            raise ValueError("an arm may stand only once in a claim")
        return self


class Part(Settings):
    """One modality of a study: a data set, its features, and the arms that are compared on it."""

    data: Data
    model: str
    models: dict[str, Annotated[dict[str, Any], MayBeEmpty]] = Field(default_factory=dict)
    augment: Augment = Augment()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()
    arms: Annotated[dict[str, Annotated[Arm, MayBeEmpty]], Field(min_length=1)]
    claims: Annotated[dict[str, Claim], MayBeEmpty] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _claims_name_arms(self) -> Self:
        for name, claim in self.claims.items():
            if unknown := [arm for arm in claim.arm + claim.over if arm not in self.arms]:
                raise ValueError(f"claim {name} names {listing(unknown)}, but the arms are {listing(self.arms, 40)}")
        return self


class ImagePart(Part):
    model: str = "m2"
    features: ImageFeatures = ImageFeatures()


class AudioPart(Part):
    model: str = "bert_tiny"
    features: AudioFeatures = AudioFeatures()


class Study(Settings):
    format: Literal[1] = 1
    title: str | None = None
    note: str | None = None
    seeds: Seeds = (0,)
    arms: Annotated[tuple[str, ...], OneOrMore] | None = None  # run only these
    threads: Count | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cpu_precision: Literal["fp32", "bf16"] = "fp32"
    image: ImagePart | None = None
    audio: AudioPart | None = None

    @property
    def parts(self) -> dict[str, ImagePart | AudioPart]:
        return {name: part for name, part in (("image", self.image), ("audio", self.audio)) if part}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [name for part in self.parts.values() for name in part.arms]
        if not names:
            raise ValueError("a study needs an image: or an audio: section")
        if self.arms is not None and (not self.arms or set(self.arms) - set(names)):
            raise ValueError(f"arms must be among {listing(names, 40)}, not {listing(set(self.arms) - set(names))}")
        for modality, foreign in (
            ("image", "soundscapes audiocaps clotho"),
            ("audio", "scenes flickr8k flickr30k coco"),
        ):
            if (part := self.parts.get(modality)) and part.data.layout in foreign.split():
                raise ValueError(f"{modality}.data: the layout {part.data.layout} does not hold {modality} data")
        return self


@dataclass(frozen=True)
class ResolvedArm:
    modality: str
    name: str
    label: str | None
    model: str
    size: Size
    augment: Augment
    train: Train
    seeds: tuple[int, ...]
    optional: bool


def resolve_arms(study: Study) -> list[ResolvedArm]:
    """Later wins: the model's own settings, the section's, those under `models`, the arm's."""
    arms = [
        _resolve(study, modality, part, name)
        for modality, part in study.parts.items()
        for name in part.arms
        if study.arms is None or name in study.arms
    ]
    for modality, part in study.parts.items():
        for name in part.models:  # a mistyped name would otherwise leave its model at paper size
            _size(part, name, f"{modality}.models.{name}", None)
    if (runs := sum(len(arm.seeds) for arm in arms)) > limits.RUNS_IN_STUDY:
        raise InputError(f"{runs:,} runs are past the limit of {limits.RUNS_IN_STUDY:,} in one study")
    return arms


def _size(part: Part, model: str, where: str, pretrained: bool | None) -> Size:
    values = presets.MODELS.get(model, {}) | part.models.get(model, {})
    values.pop("train", None)
    if str(values.get("architecture")) not in SIZES:
        raise InputError(
            f"{where}: there is no model {model!r}; use one of {', '.join(presets.MODELS)}, "
            f"or define it under models: with an architecture ({', '.join(SIZES)})"
        )
    if pretrained is not None:
        if values["architecture"] != "bert":
            raise InputError(f"{where}.pretrained: only a BERT decoder can be pre-trained")
        values["pretrained"] = pretrained
    size: Any = validated(SIZES[values["architecture"]], values, where)
    return size


def _resolve(study: Study, modality: str, part: ImagePart | AudioPart, name: str) -> ResolvedArm:
    arm, where = part.arms[name], f"{modality}.arms.{name}"
    model = arm.model or part.model
    size = _size(part, model, f"{modality}.models.{model}" if model in part.models else where, arm.pretrained)
    own = validated(Train, part.models.get(model, {}).get("train") or {}, f"{modality}.models.{model}.train")
    layers = presets.TRAINING[size.architecture] | presets.MODEL_TRAINING.get(model, {})
    train = validated(Train, layers | _given(part.train) | _given(own) | _given(arm.train), f"{where}.train")
    augment = validated(Augment, _given(part.augment) | _given(arm.augment), f"{where}.augment")
    if augment.method == "none" and "method" not in arm.augment.model_fields_set and _given(arm.augment):
        raise InputError(f"{where}.augment: give a method (bert, synonym or repeat)")
    if isinstance(part, AudioPart) and not part.features.frozen and not isinstance(size, BertSize):
        raise InputError(f"{where}: {model} cannot fine-tune CNN10; set audio.features.frozen to true")
    if train.sampling_increase and size.architecture in ("m2", "bert"):
        raise InputError(f"{where}.train.sampling_increase: scheduled sampling needs an LSTM decoder")
    if modality == "audio":
        train = train.model_copy(update={"max_regions": None})
    # Keep only what the method reads, so that arms which do the same thing share their stages.
    unread = {"bert": {"q", "thesaurus"}, "synonym": {"model", "engine"}}.get(augment.method)
    read = set(Augment.model_fields) - unread if unread else {"method", "d"} if augment.method == "repeat" else set()
    augment = Augment(**augment.model_dump(include=read))
    return ResolvedArm(modality, name, arm.label, model, size, augment, train, arm.seeds or study.seeds, arm.optional)


def _given(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True)


def validated(kind: type[S], values: Any, where: str = "") -> S:
    """As `kind(**values)`, with every problem named by its dotted key, and a suggestion for a mistyped one."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(filter(None, [where, *map(str, problem["loc"])]))
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
            if problem["type"] == "extra_forbidden":
                message = "unknown key" + _suggestion(key, kind, where)
            elif problem["type"] == "model_type":
                message = "should be a section of `key: value` lines"
            elif isinstance(problem["input"], str | int | float) and problem["type"] != "value_error":
                message += f", not {problem['input']!r:.60}"
            problems.append(f"{key}: {message}" if key else message)
        raise InputError("\n  ".join(problems)) from None


def _keys(kind: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        yield prefix + name
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from _keys(inner, f"{prefix}{name}.")


def _suggestion(key: str, kind: type[BaseModel], where: str) -> str:
    parent, _, name = key.rpartition(".")
    known = list(_keys(kind, f"{where}." if where else ""))
    if len(path := key.split(".")) > 3 and path[1] in ("arms", "claims"):
        known += _keys(Arm if path[1] == "arms" else Claim, ".".join(path[:3]) + ".")
    for close in difflib.get_close_matches(name.lower(), {k.rpartition(".")[2] for k in known}, n=1):
        homes = [k for k in known if k.rpartition(".")[2] == close]
        return f"; did you mean {next((k for k in homes if k.startswith(parent)), homes[0])}?"
    return ""
