"""What a study file may hold, how its values are checked, and the points of its sweeps."""

import difflib
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from bertcap.config.models import Pretrained
from bertcap.config.settings import (
    AudioFeatures,
    AudioLayout,
    Augment,
    Count,
    Data,
    Evaluate,
    ImageFeatures,
    ImageLayout,
    Metric,
    Number,
    Positive,
    Settings,
    Train,
    Whole,
)
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import PRIMARY

# Checking a study file's values, so that every problem is named by its dotted key.

S = TypeVar("S", bound=Settings)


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
    path = key.split(".")
    if len(path) > 3 and path[1] in ("arms", "claims"):
        known += _keys(ArmEntry if path[1] == "arms" else Claim, ".".join(path[:3]) + ".")
    for close in difflib.get_close_matches(name.lower(), {k.rpartition(".")[2] for k in known}, n=1):
        homes = [k for k in known if k.rpartition(".")[2] == close]
        return f"; did you mean {next((k for k in homes if k.startswith(parent)), homes[0])}?"
    return ""


# What a study file may hold.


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
    pretrained: Pretrained | None = None
    augment: Augment = Augment()
    train: Train = Train()
    seeds: Seeds | None = None
    optional: bool = False
    tune: Grid = Field(default_factory=dict)
    at: Points | None = None  # the points of the sweep where it runs


class Published(Settings):
    """What a paper reports. A bare number is its `difference`."""

    difference: Annotated[float, Number]
    baseline: Positive | None = None  # the score that it is a gain over; with it, relative gains are compared
    error: Positive | None = None  # half the width of the difference's 95% interval

    @model_validator(mode="before")
    @classmethod
    def _bare_number(cls, value: Any) -> Any:
        return {"difference": value} if isinstance(value, int | float | str) else value


class Claim(Settings):
    """That `arm` scores higher than `over`. Where a side lists several arms, it is their mean."""

    says: str
    arm: ArmNames
    over: ArmNames
    metric: Metric = PRIMARY
    measure: Literal["test", "validation_by_epoch", "validation_by_updates"] = "test"
    less_than: Annotated[float, Number] | None = None  # claims instead that the difference is under this
    paper: Published | None = None
    margin: Positive | None = None  # the smallest difference that would matter
    primary: bool = True  # false makes it an estimate, without a test
    at: Points | None = None  # the points of the sweep where it is tested; at the others it is an estimate

    @model_validator(mode="after")
    def _two_sides(self) -> Self:
        if len({*self.arm, *self.over}) < len(self.arm + self.over):
            raise ValueError("an arm may stand only once in a claim")
        if self.margin is not None and self.less_than is not None:
            raise ValueError("a claim has a margin or less_than, not both")
        if self.measure != "test" and self.metric != PRIMARY:
            raise ValueError(f"the measure {self.measure} is in {PRIMARY} alone")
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
            unknown = [arm for arm in claim.arm + claim.over if arm not in self.arms]
            if unknown:
                raise ValueError(f"claim {name} names {listing(unknown)}, but the arms are {listing(self.arms, 40)}")
            if claim.metric not in self.evaluate.metrics:
                raise ValueError(f"claim {name} is in {claim.metric}; add that to evaluate.metrics")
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
    baselines: str | None = None  # a recorded study's folder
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
            part = self.parts.get(modality)
            if part and part.data.layout in get_args(foreign):
                raise ValueError(f"{modality}.data: the layout {part.data.layout} does not hold {modality} data")
        return self


# A sweep's points, and a study's claims repeated over them.


class SweepPoint(Settings):
    """The settings that a point gives, and what else it may have of its own."""

    values: Point
    tune: Grid = Field(default_factory=dict)
    tuned_at: Point | None = None
    seeds: Seeds | None = None


POINT_OPTIONS = SweepPoint.model_fields.keys() - {"values"}


def combinations(grid: dict[str, tuple[Any, ...]]) -> list[Point]:
    """Every choice of one value per key. An empty grid has one, which sets nothing."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sweep_points(part: Part, where: str) -> list[SweepPoint]:
    """A sweep is a grid, or a list of points."""
    if isinstance(part.sweep, dict):
        empty = [key for key, values in part.sweep.items() if not isinstance(values, list) or not values]
        if empty:
            raise InputError(f"{where}.sweep.{empty[0]}: should be a list of values")
        rows, extras = combinations(part.sweep), set()
    else:
        rows, extras = part.sweep or [{}], POINT_OPTIONS
    keys = [key for key in rows[0] if key not in extras]
    if any(row.keys() - extras != set(keys) for row in rows):
        raise InputError(f"{where}.sweep: every point needs a value for the same keys; null is the default")
    points = []
    for row in rows:
        own = {key: value for key, value in row.items() if key in extras}
        points.append(validated(SweepPoint, own | {"values": {key: row[key] for key in keys}}, f"{where}.sweep"))
    if len({at_point("", point.values) for point in points}) < len(points):
        raise InputError(f"{where}.sweep: a point stands twice")
    return points


def lender(part: Part, point: SweepPoint, where: str) -> SweepPoint | None:
    """The point that this one names as `tuned_at`. The trials there then choose for both."""
    wanted = point.tuned_at
    if wanted is None:
        return None
    found = [other for other in sweep_points(part, where) if wanted.items() <= other.values.items()]
    if len(found) != 1 or found[0].tuned_at:
        raise InputError(f"{where}.sweep: tuned_at must name one point that has a search of its own, not {wanted}")
    own, theirs = point.tune, found[0].tune
    if any(key in part.tune or len(own[key]) > 1 or len(theirs.get(key, ())) > 1 for key in own):
        raise InputError(f"{where}.sweep: beside tuned_at, a tune may only fix a setting that is not searched")
    return found[0]


def at_point(name: str, point: Point) -> str:
    """What an arm or a claim is called at one point of a sweep: `bert@2000`."""
    values = ("all" if value is None else str(value) for value in point.values())
    return f"{name}@{','.join(values)}" if point else name


def chosen_points(at: Points | None, points: list[Point], where: str) -> list[Point]:
    """Those of a sweep's points that `at` names."""
    for wanted in at or ():
        if not wanted or not any(wanted.items() <= point.items() for point in points):
            known = f"its points are {listing(points)}" if points[0] else "the section has none"
            raise InputError(f"{where}.at: {wanted} is no point of the sweep; {known}")
    return [point for point in points if at is None or any(wanted.items() <= point.items() for wanted in at)]


def resolve_claims(study: Study) -> dict[str, dict[str, Claim]]:
    """By modality: each claim at every point where all its arms run."""
    claims: dict[str, dict[str, Claim]] = {}
    for modality, part in study.parts.items():
        claims[modality], points = {}, [point.values for point in sweep_points(part, modality)]
        runs_at = {name: chosen_points(a.at, points, f"{modality}.arms.{name}") for name, a in part.arms.items()}
        for name, claim in part.claims.items():
            where = f"{modality}.claims.{name}"
            shared = [point for point in points if all(point in runs_at[arm] for arm in claim.arm + claim.over)]
            if not shared:
                raise InputError(f"{where}: its arms run together at no point of the sweep")
            tested = chosen_points(claim.at, shared, where)
            for point in shared:
                sides = {side: tuple(at_point(arm, point) for arm in getattr(claim, side)) for side in ("arm", "over")}
                here = {"primary": claim.primary and point in tested, "at": (point,) if point else None}
                claims[modality][at_point(name, point)] = claim.model_copy(update=sides | here)
    return claims
