"""Every model, declared once: its sizes, how its authors trained it, how it is built, its label and its colour.

A new one is a file under models/, and here a subclass of `Size` and a line in `MODELS`. Each `build` imports its
model only when it is called, so that reading a study file never waits for torch.
"""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from bertcap.config.keys import without_paths
from bertcap.config.settings import Count, Number, Rate, Settings, Train, Whole, checked
from bertcap.errors import InputError

if TYPE_CHECKING:
    from bertcap.models.interface import Captioner


Pretrained = bool | Literal["embeddings", "layers"]  # all of BERT, none of it, or only that part


class Size(Settings):
    architecture: str
    recipe: ClassVar[dict[str, Any]] = {}  # its authors' settings, where they are not those of `Train`
    steps: ClassVar[int] = 20  # their decoding steps, for a study that cuts its captions and gives no max_length
    recurrent: ClassVar[bool] = False  # only such a decoder can learn with scheduled sampling

    def build(self, vocab_size: int, feature_size: int, positions: int) -> "Captioner":
        raise NotImplementedError


class _Heads(Size):
    width: Count
    heads: Count = 8

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width {self.width} must be a multiple of twice the heads ({self.heads})")
        return self


class M2Size(_Heads):
    architecture: Literal["m2"] = "m2"
    width: Count = 512
    feed_forward: Count | None = None  # 4 × width
    encoder_layers: Count = 3
    decoder_layers: Count = 3
    memory_slots: Whole = 40
    dropout: Rate = 0.1
    positions: Literal["sinusoid", "random"] = "sinusoid"

    recipe: ClassVar[dict[str, Any]] = {
        "epochs": 100,
        "patience": 5,
        "schedule": "noam",
        "lr": (512 * 10_000) ** -0.5,  # the peak of Noam's schedule: (width × warm-up)^-½
        "betas": (0.9, 0.98),
        "scst_epochs": 100,
        "collapse_repeats": True,
    }

    def build(self, vocab_size: int, feature_size: int, positions: int) -> "Captioner":
        from bertcap.models.m2 import M2Transformer

        return M2Transformer(self, vocab_size, feature_size, positions)


class AoANetSize(_Heads):
    architecture: Literal["aoanet"] = "aoanet"
    width: Count = 1024
    encoder_layers: Count = 6
    dropout: Rate = 0.5

    recurrent: ClassVar[bool] = True
    recipe: ClassVar[dict[str, Any]] = {
        "epochs": 25,
        "lr": 2e-4,
        "decay": 0.8,
        "decay_every": 3,
        "clip_value": 0.1,
        "label_smoothing": 0.2,
        "sampling_increase": 0.05,
        "scst_epochs": 15,
        "scst_lr": 2e-5,
        "scst_baseline": "greedy",
        "scst_keep_moments": True,
        "scst_clip_value": 0.1,
        "scst_decay": 0.5,
        "scst_decay_patience": 1,  # the authors wait 9,000 updates, which is under one epoch of COCO
        "beams": (2,),
        "beam_style": "pool",
        "forbid_unknown": True,
    }

    def build(self, vocab_size: int, feature_size: int, positions: int) -> "Captioner":
        from bertcap.models.aoanet import AoANet

        return AoANet(self, vocab_size, feature_size)


class XLANSize(_Heads):
    architecture: Literal["xlan"] = "xlan"
    width: Count = 1024
    encoder_layers: Count = 4
    dropout: Rate = 0.5

    recurrent: ClassVar[bool] = True
    steps: ClassVar[int] = 17
    recipe: ClassVar[dict[str, Any]] = {
        "epochs": 70,
        "batch_items": 40,
        "schedule": "noam",
        "lr": (1024 * 10_000) ** -0.5,
        "betas": (0.9, 0.98),
        "epsilon": 1e-9,
        "clip_norm": 0.5,
        "sampling_increase": 0.05,
        "sampling_start": 7,
        "scst_epochs": 35,
        "scst_batch_items": 20,
        "scst_lr": 1e-5,
        "scst_baseline": "greedy",
        "scst_clip_value": 0.1,
        "scst_decay": 0.8,
        "beams": (3,),
        "beam_style": "pool",
        "forbid_unknown": True,
    }

    def build(self, vocab_size: int, feature_size: int, positions: int) -> "Captioner":
        from bertcap.models.xlan import XLAN

        return XLAN(self, vocab_size, feature_size)


class BertSize(Size):
    """It brings its own vocabulary and weights, and can hold CNN10, so `training/models.py` builds it."""

    architecture: Literal["bert"] = "bert"
    checkpoint: str
    pretrained: Pretrained = True
    layers: Count | None = None  # these three size a random decoder without its checkpoint
    width: Annotated[int, Number, Field(ge=64, multiple_of=64)] | None = None
    tokenizer: str | None = None
    dropout: Rate = 0.2
    keep_offset: bool = False

    steps: ClassVar[int] = 50
    recipe: ClassVar[dict[str, Any]] = {
        "epochs": 30,
        "batch_items": 32,
        "warmup_epochs": 5,
        "decay": 0.1,
        "decay_every": 10,
        "weight_decay": 1e-6,
        "clip_norm": 2.0,
        "beams": (3,),
        "beam_style": "normalised",
    }

    @model_validator(mode="before")
    @classmethod
    def _roberta_keeps_its_offset(cls, values: Any) -> Any:
        """Without it, a pre-trained RoBERTa starts with all that it has learnt lost (docs/papers.md)."""
        roberta = isinstance(values, dict) and "roberta" in str(values.get("checkpoint")).lower()
        return {"keep_offset": True} | values if roberta else values

    @property
    def source(self) -> str:
        """The Hugging Face model that this decoder is read from."""
        return self.checkpoint if self.pretrained else self.tokenizer or self.checkpoint

    @property
    def demanded(self) -> tuple[int | None, int | None]:
        """The layers and the width that the checkpoint must have. A random decoder takes any."""
        return (self.layers, self.width) if self.pretrained else (None, None)


class NeighboursSize(Size):
    """The captioner without training, `training/neighbours.py`."""

    architecture: Literal["neighbours"] = "neighbours"
    counts: Annotated[tuple[Annotated[int, Number, Field(ge=1, le=1000)], ...], Field(min_length=1)] = (
        1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128
    )  # fmt: skip

    recipe: ClassVar[dict[str, Any]] = {"decode": "consensus"}
    reads: ClassVar[set[str]] = {  # of the training settings
        "train_fraction", "keep_items", "keep_captions", "shuffle_inputs", "max_regions", "consensus_draws", "select_on"
    }  # fmt: skip


class OwnSize(Size):
    """The user's own class, as `FILE.py:NAME`. Every other key is an argument for it."""

    model_config = ConfigDict(extra="allow")

    steps: ClassVar[int] = BertSize.steps
    recipe: ClassVar[dict[str, Any]] = BertSize.recipe

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def changed(self) -> set[str]:
        return {"architecture", *self.arguments}


@dataclass(frozen=True)
class Model:
    label: str
    kind: type[Size]
    colour: str | None = None  # of its unaugmented arms; black if it has none
    sizes: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)  # on top of its kind's

    @property
    def values(self) -> dict[str, Any]:
        return {"architecture": self.kind.model_fields["architecture"].default, **self.sizes}


def _compact(layers: int, width: int) -> dict[str, Any]:
    checkpoint = f"google/bert_uncased_L-{layers}_H-{width}_A-{width // 64}"
    # The whole family shares one vocabulary, so a random member needs no checkpoint of its own.
    return {
        "checkpoint": checkpoint,
        "layers": layers,
        "width": width,
        "tokenizer": "google/bert_uncased_L-2_H-128_A-2",
    }


MODELS = {
    "m2": Model("M2", M2Size),
    "aoanet": Model("AoANet", AoANetSize),
    "xlan": Model("X-LAN", XLANSize),
    "bert_tiny": Model("BERT_tiny", BertSize, "#332288", _compact(2, 128)),
    "bert_mini": Model("BERT_mini", BertSize, "#999933", _compact(4, 256)),
    "bert_medium": Model("BERT_medium", BertSize, "#882255", _compact(6, 512)),  # as the audio paper's Table I has it
    "bert_medium_8": Model("BERT_medium (8 layers)", BertSize, "#44AA99", _compact(8, 512)),  # Google's BERT-Medium
    "bert_base": Model("BERT_base", BertSize, "#AA4499", {"checkpoint": "google-bert/bert-base-uncased"}, {"lr": 5e-5}),
    "roberta_base": Model("RoBERTa_base", BertSize, "#117733", {"checkpoint": "FacebookAI/roberta-base"}, {"lr": 5e-5}),
    "neighbours": Model("Nearest captions", NeighboursSize, "#8c8c8c"),
}
SIZES = {model.values["architecture"]: model.kind for model in MODELS.values()}


def size_kind(architecture: object) -> type[Size] | None:
    return OwnSize if ".py:" in str(architecture) else SIZES.get(str(architecture))


def size_from(values: dict[str, Any]) -> Size:
    """`architecture` may also be the name of one of the `MODELS`, which brings that model's sizes."""
    name = str(values.get("architecture"))
    if name in MODELS:
        values = MODELS[name].values | values | {"architecture": MODELS[name].values["architecture"]}
    kind = size_kind(values.get("architecture"))
    if kind is None:
        raise InputError(f"architecture should be FILE.py:CLASS or one of {', '.join(SIZES | MODELS)}, not {name!r}")
    return checked(kind, **values)


def model_name(size: Size) -> str:
    """The name in `MODELS` of the model that has this architecture and checkpoint, or else the architecture."""
    own = size.architecture, getattr(size, "checkpoint", None)
    names = (
        name for name, model in MODELS.items() if (model.values["architecture"], model.sizes.get("checkpoint")) == own
    )
    return next(names, size.architecture)


def admits_copies(size: Size, train: Train) -> bool:
    """Whether a run's vocabulary takes in its section's augmenters' words. BERT's own pieces spell any word."""
    whole = isinstance(size, NeighboursSize) or (isinstance(size, BertSize) and not train.trim_pieces)
    return train.vocabulary == "shared" and not whole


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
