"""Every setting that a stage takes, with its type, range and default. docs/parameters.md explains them."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bertcap.errors import InputError
from bertcap.metrics.catalogue import METRICS, OF_THE_PAPERS, PRIMARY
from bertcap.system.limits import CAPTION_TOKENS


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _known_metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"should be one of {', '.join(METRICS)}, not {name!r}")
    return name


Number = BeforeValidator(_not_boolean)
Count = Annotated[int, Number, Field(ge=1)]
Whole = Annotated[int, Number, Field(ge=0)]
Positive = Annotated[float, Number, Field(gt=0)]
NotNegative = Annotated[float, Number, Field(ge=0)]
Share = Annotated[float, Number, Field(ge=0, le=1)]
Rate = Annotated[float, Number, Field(ge=0, lt=1)]
Metric = Annotated[str, AfterValidator(_known_metric)]
SPLITS = ("train", "val", "test")
ImageLayout = Literal["scenes", "flickr8k", "flickr30k", "coco"]
AudioLayout = Literal["soundscapes", "audiocaps", "audiocaps_labels", "musiccaps", "clotho"]
Method = Literal["none", "repeat", "bert", "synonym", "random", "file", "function"]
Decoding = Literal["beam", "consensus"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    def changed(self) -> set[str]:
        """The settings that are not at their defaults."""
        return {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}


S = TypeVar("S", bound=Settings)


def checked(kind: type[S], **values: Any) -> S:
    """Settings from a function's arguments; a bad one is an InputError."""
    try:
        return kind(**values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                message = f"there is no such setting here; there are {', '.join(kind.model_fields)}"
            problems.append(": ".join([*map(str, problem["loc"]), message]))
    raise InputError("; ".join(problems))


class Columns(Settings):
    """A caption table's columns, where their names are not the usual ones."""

    file: str | None = None
    id: str | None = None
    caption: Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)] = ()
    split: str | None = None


class Data(Settings):
    layout: Literal[ImageLayout, AudioLayout, "table"]
    name: str | None = None
    note: str | None = None
    redistribute: bool = True  # false keeps its pictures, sounds and captions out of the published results
    folder: str | None = None
    captions: str | None = None
    columns: Columns = Columns()
    items: tuple[Count, Count, Count] | None = None  # train, val, test: how many to generate, or to keep
    resplit: bool = False  # split it at random, whatever split it brings
    held_out: Annotated[float, Number, Field(gt=0, lt=0.5)] = 0.1
    seconds: Annotated[float, Number, Field(ge=2, le=60)] = 10
    seed: Whole = 0

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.layout in ("scenes", "soundscapes") and not self.items:
            raise ValueError(f"layout {self.layout} needs items: [train, val, test]")
        if self.layout not in ("scenes", "soundscapes") and self.folder is None:
            raise ValueError(f"layout {self.layout} needs a folder")
        if self.layout == "table" and not self.captions:
            raise ValueError("layout table needs captions: the name of the caption file")
        if self.columns.changed() and self.layout != "table":
            raise ValueError("columns can be named for layout table only")
        if self.resplit and self.layout not in ("musiccaps", "table"):
            raise ValueError("resplit is for the layouts musiccaps and table")
        if self.items and min(self.items[1:]) < 2:
            raise ValueError("CIDEr needs at least 2 validation and 2 test items")
        return self


class Features(Settings):
    vectors: str | None = None  # ready ones, in place of an encoder
    standardise: bool = False
    half: bool = False  # store them as float16

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.vectors and (unread := self.changed() - {"vectors", "standardise", "half"}):
            raise ValueError(f"ready vectors need no encoder, so leave out {', '.join(sorted(unread))}")
        return self


class ImageFeatures(Features):
    backbone: str = "facebook/dinov2-small"
    pixels: Annotated[int, Number, Field(ge=28, le=1024)] = 224
    grid: Count = 4
    regions: str | None = None


class AudioFeatures(Features):
    weights: str | None = None
    trunk: str | None = None  # a finished run, whose CNN10 is taken
    frozen: bool = False
    channels: Count = 64
    hop: Count = 512
    seconds: Annotated[float, Number, Field(ge=1, le=600)] | None = None  # where clips are cut
    pad: bool = False
    tagging_epochs: Count = 10
    backbone: str | None = None  # a Hugging Face encoder, in place of CNN10
    vectors_per_second: Positive = 4

    @property
    def fine_tuned(self) -> bool:
        """Whether CNN10 is part of the captioner. Every other encoder's outputs are stored once."""
        return not (self.frozen or self.backbone or self.vectors)

    @model_validator(mode="after")
    def _fits_weights(self) -> Self:
        if self.pad and not self.seconds:
            raise ValueError("pad needs seconds, the length to pad to")
        if self.weights and self.channels != 64:
            raise ValueError("the PANNs weights fit channels: 64 only")
        if self.trunk and (unread := self.changed() & {"weights", "tagging_epochs"}):
            raise ValueError(f"a run's trunk is trained already, so leave out {', '.join(sorted(unread))}")
        if self.backbone and (
            unread := self.changed() & {"weights", "trunk", "channels", "hop", "pad", "tagging_epochs"}
        ):
            raise ValueError(f"a backbone takes CNN10's place, so leave out {', '.join(sorted(unread))}")
        if not self.backbone and "vectors_per_second" in self.changed():
            raise ValueError("vectors_per_second needs a backbone")
        if self.standardise and self.fine_tuned:
            raise ValueError("a fine-tuned CNN10 scales its own input; standardise needs frozen, backbone or vectors")
        return self


class Augment(Settings):
    method: Method = "none"
    p: Share = 0.1
    d: Annotated[int, Number, Field(ge=1, le=100)] = 2
    q: Annotated[float, Number, Field(gt=0, le=1)] = 0.5
    selection: Literal["independent", "count"] = "count"
    draw: Literal["full", "top_k"] = "top_k"
    top_k: Count = 100
    model: str = "bert-base-uncased"
    thesaurus: str | None = None
    engine: Literal["bertcap", "nlpaug"] = "bertcap"
    keep_original: bool = True
    fresh: bool = False
    int8: bool = False
    file: str | None = None
    function: str | None = None

    @model_validator(mode="after")
    def _engine_fits(self) -> Self:
        if self.engine == "nlpaug" and self.method in ("synonym", "random"):
            raise ValueError("engine nlpaug serves method bert only")
        if self.engine == "nlpaug" and (self.fresh or self.int8):
            raise ValueError("engine nlpaug has neither fresh copies nor int8")
        if self.fresh and self.method == "bert" and self.draw == "full":
            raise ValueError("fresh copies are drawn from BERT's stored top_k words, so they need draw: top_k")
        return self


class Train(Settings):
    # Text and data
    train_fraction: Annotated[float, Number, Field(gt=0, le=1)] = 1.0
    keep_items: Count | None = None
    keep_captions: Count | None = None
    vocabulary: Literal["shared", "all", "human"] = "shared"
    copies_add_updates: bool = False
    shuffle_inputs: bool = False
    min_count: Count = 5
    trim_pieces: bool = False
    max_words: Annotated[int, Number, Field(ge=1, le=CAPTION_TOKENS)] | None = None  # where captions are cut
    max_regions: Count | None = None
    init: str | None = None  # a finished run to start from
    # Cross-entropy
    epochs: Count = 12
    updates: Count | None = None  # in place of epochs
    validations: Count = 5  # in the course of those updates
    patience: Count | None = None
    batch_items: Count = 10
    captions_per_item: Count = 5
    lr: Positive = 5e-4
    schedule: Literal["noam", "one_cycle", "step", "averaged"] = "step"
    warmup_updates: Count = 10_000
    warmup_epochs: Whole = 0
    decay: Annotated[float, Number, Field(gt=0, le=1)] = 1.0
    decay_every: Count = 1
    betas: tuple[Rate, Rate] = (0.9, 0.999)
    epsilon: Positive = 1e-8
    weight_decay: NotNegative = 0.0
    decoupled_decay: bool = False
    hide_words: Rate = 0.0
    feature_noise: NotNegative = 0.0
    clip_norm: Positive | None = None
    clip_value: Positive | None = None
    label_smoothing: Rate = 0.0
    loss: str | None = None  # the user's own, in place of cross-entropy
    sampling_increase: Share = 0.0
    sampling_start: Whole = 0
    sampling_every: Count = 5
    sampling_max: Share = 0.5
    # Self-critical
    scst_epochs: Whole = 0
    scst_batch_items: Count = 10
    scst_samples: Annotated[int, Number, Field(ge=2)] = 5
    scst_lr: Positive = 5e-6
    scst_baseline: Literal["beam_mean", "greedy", "other_samples"] = "beam_mean"
    scst_references: Literal["all", "human"] = "all"
    scst_end_token: bool = True
    scst_keep_moments: bool = False
    scst_clip_value: Positive | None = None
    scst_decay: Annotated[float, Number, Field(gt=0, le=1)] = 1.0
    scst_decay_patience: Count = 3
    # Decoding and selection
    decode: Decoding = "beam"
    consensus_samples: Annotated[int, Number, Field(ge=2, le=1000)] = 32
    consensus_draws: Annotated[int, Number, Field(ge=1, le=100)] = 1
    consensus_beams: bool = True
    consensus_top_k: Count = 20
    consensus_temperature: Positive = 0.8
    beams: Annotated[tuple[Annotated[int, Number, Field(ge=1, le=100)], ...], Field(min_length=1)] = (5,)
    beam_style: Literal["frozen", "pool", "normalised"] = "frozen"
    max_length: Annotated[int, Number, Field(ge=2, le=CAPTION_TOKENS + 1)] | None = None
    forbid_unknown: bool = False
    collapse_repeats: bool = False
    select_on: Metric = PRIMARY
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"

    @property
    def words(self) -> int:
        """The most tokens of a caption that are learnt."""
        return self.max_words or CAPTION_TOKENS

    @property
    def steps(self) -> int:
        """The most tokens that are written, with the end token."""
        return self.max_length or self.words + 1

    @property
    def positions(self) -> int:
        return max(self.steps, self.words + 1)

    @property
    def draws(self) -> int:
        """How many captions of each test item the run's own score is the mean of."""
        return self.consensus_draws if self.decode == "consensus" else 1


def implied(given: dict[str, Any], recipe: dict[str, Any]) -> dict[str, Any]:
    """The defaults that follow from the training settings that were `given`, on top of a model's `recipe`."""
    defaults: dict[str, Any] = {}
    if given.get("vocabulary") != "all":  # the few words of the copies that it lacks would teach it that token
        defaults["forbid_unknown"] = True
    if given.get("schedule") == "averaged":
        defaults["warmup_updates"] = 50
        if not (recipe | given).get("scst_epochs"):  # `patience` would end that phase too
            defaults["patience"] = 2
        if "epochs" not in given:
            defaults["updates"] = 4_000
        updates = given.get("updates", defaults.get("updates"))
        if isinstance(updates, int):
            defaults["validations"] = max(1, min(14, updates // 10))
    return defaults


def train_settings(given: dict[str, Any]) -> Train:
    return checked(Train, **implied(given, {}) | given)


class Evaluate(Settings):
    metrics: tuple[Metric, ...] = OF_THE_PAPERS
    tokenizer: Literal["auto", "ptb", "bertcap"] = "auto"
    both_decodings: bool = False

    @model_validator(mode="after")
    def _has_primary(self) -> Self:
        if PRIMARY not in self.metrics:
            raise ValueError(f"metrics must include {PRIMARY}, which the report compares arms on")
        return self
