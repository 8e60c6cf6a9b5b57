"""What a study file may hold."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bertcap.config.settings import (
    AudioFeatures,
    AudioLayout,
    Augment,
    Count,
    Data,
    Evaluate,
    ImageFeatures,
    ImageLayout,
    Number,
    Positive,
    Settings,
    Train,
    Whole,
)
from bertcap.errors import listing


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if not seeds or len(set(seeds)) < len(seeds) or max(seeds) >= 2**32:
        raise ValueError("should be one or more different numbers below 2^32")
    return seeds


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, int | float | str | dict) else value)
MayBeEmpty = BeforeValidator(lambda value: {} if value is None else value)
Seeds = Annotated[tuple[Whole, ...], OneOrMore, AfterValidator(_distinct)]
ArmNames = Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]
Overrides = dict[str, dict[str, Any]]  # by section: the train.* and augment.* settings that --set gives
Point = dict[str, Any]  # a value for each of some dotted keys, such as {"train.keep_items": 2000}
Points = Annotated[tuple[Point, ...], OneOrMore, Field(min_length=1)]
Grid = Annotated[dict[str, Annotated[tuple[Any, ...], OneOrMore, Field(min_length=1)]], MayBeEmpty]
OWN_VECTORS = ("audiocaps_labels", "musiccaps")  # layouts that come with their features


class ArmEntry(Settings):
    """An arm as a study file writes it: only what it does differently."""

    label: str | None = None
    model: str | None = None
    pretrained: bool | None = None
    augment: Augment = Augment()
    train: Train = Train()
    seeds: Seeds | None = None
    optional: bool = False
    tune: Grid = Field(default_factory=dict)
    at: Points | None = None  # the points of the sweep where it runs


class Claim(Settings):
    """That `arm` scores higher than `over`. Where a side lists several arms, it is their mean."""

    says: str
    arm: ArmNames
    over: ArmNames
    measure: Literal["test", "validation_by_epoch", "validation_by_updates"] = "test"
    less_than: Annotated[float, Number] | None = None  # claims instead that the difference is under this
    paper: Annotated[float, Number] | None = None  # the difference that a paper reports
    margin: Positive | None = None  # the smallest difference that would matter
    primary: bool = True  # false makes it an estimate, without a test
    at: Points | None = None  # the points of the sweep where it is tested; at the others it is an estimate

    @model_validator(mode="after")
    def _two_sides(self) -> Self:
        if len({*self.arm, *self.over}) < len(self.arm + self.over):
            raise ValueError("an arm may stand only once in a claim")
        if self.margin is not None and self.less_than is not None:
            raise ValueError("a claim has a margin or less_than, not both")
        return self


class Part(Settings):
    """One modality of a study: a data set, its features, and the arms that are compared on it."""

    data: Data
    model: str
    models: dict[str, Annotated[dict[str, Any], MayBeEmpty]] = Field(default_factory=dict)
    augment: Augment = Augment()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()
    tune: Grid = Field(default_factory=dict)
    sweep: Annotated[dict[str, Any] | list[Point], MayBeEmpty] = Field(default_factory=dict)
    arms: Annotated[dict[str, Annotated[ArmEntry, MayBeEmpty]], Field(min_length=1)]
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

    @model_validator(mode="before")
    @classmethod
    def _own_vectors(cls, values: Any) -> Any:
        match values:
            case {"data": {"layout": layout}} if layout in OWN_VECTORS and isinstance(values.get("features", {}), dict):
                return values | {"features": {"vectors": "auto"} | values.get("features", {})}
        return values

    @model_validator(mode="after")
    def _labels_are_read(self) -> Self:
        if self.data.layout == "audiocaps_labels" and not self.features.vectors:
            raise ValueError("the layout audiocaps_labels reads no audio; use the layout audiocaps for that")
        return self


class Study(Settings):
    format: Literal[1] = 1
    title: str | None = None
    note: str | None = None
    seeds: Seeds = (0,)
    tune_seeds: Seeds = (100,)
    arms: Annotated[tuple[str, ...], OneOrMore] | None = None  # run only these
    threads: Count | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cpu_precision: Literal["fp32", "bf16"] = "fp32"
    teaching: bool = False  # the first execution of each notebook includes its worked examples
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
        unknown = [arm for arm in self.arms or () if arm not in names and arm.rpartition("@")[0] not in names]
        if unknown or self.arms == ():
            raise ValueError(f"arms must be among {listing(names, 40)}, not {listing(unknown)}")
        for modality, foreign in (("image", AudioLayout), ("audio", ImageLayout)):
            if (part := self.parts.get(modality)) and part.data.layout in get_args(foreign):
                raise ValueError(f"{modality}.data: the layout {part.data.layout} does not hold {modality} data")
        return self
