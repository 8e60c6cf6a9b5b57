"""A run's model: made new or from another run's weights, and described on disk so that it loads without its study."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from bertcap.config.keys import keyed, without_paths
from bertcap.config.models import MODELS, BertSize, NeighboursSize, OwnSize, Size, check_same_features, size_from
from bertcap.config.settings import AudioFeatures, Train
from bertcap.data.store import SCALE, FeatureStore
from bertcap.data.subsets import Subset, save_seen, seen_hashes
from bertcap.errors import InputError
from bertcap.features.sounds import cnn10_role, load_trunk
from bertcap.models.bert_decoder import BertCaptioner, BertShape, bert_shape, is_loaded, keep_offset, load_pretrained
from bertcap.models.cnn10 import CNN10
from bertcap.models.interface import Captioner
from bertcap.models.own import OwnCaptioner
from bertcap.system.devices import choose_device
from bertcap.system.storage import TRUNK, digest, read_json, write_json
from bertcap.system.tensorfiles import load_tensors
from bertcap.training.batches import CaptionSet
from bertcap.training.decoding import gram_weights
from bertcap.training.examples import Inputs
from bertcap.training.vocabulary import Pieces, Vocabulary, stored_vocabulary, unknown_share

# From a name and sizes to a captioner.


def build_model(name: str, *, vocab_size: int | None = None, feature_size: int = 2048, **sizes: Any) -> Captioner:
    """A new captioner, at its paper's size unless `sizes` say otherwise (`width=128, heads=4`, ...).

    `name` is `m2`, `aoanet` or `xlan`, which need `vocab_size`, or a decoder such as `bert_tiny`, which brings
    its own vocabulary and, unless `pretrained=False`, its weights.
    """
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; there are {', '.join(MODELS)}")
    size = size_from(MODELS[name].values | sizes)
    if isinstance(size, NeighboursSize):
        raise InputError("neighbours has no weights to build; name it as an arm's model in a study")
    if isinstance(size, BertSize):
        model = new_captioner(size, (), feature_size)
        own = bert_shape(size).vocab_size
        if vocab_size not in (None, own):
            raise InputError(f"{name} has its own vocabulary of {own:,}; leave vocab_size out")
        return model
    if not vocab_size or vocab_size < 1 or feature_size < 1:
        raise InputError(f"{name} needs a positive vocab_size and feature_size")
    return new_captioner(size, range(vocab_size), feature_size)


def new_captioner(
    size: Size,
    names: Sequence[Any],
    feature_size: int,
    *,
    max_length: int = 54,
    trunk: CNN10 | None = None,
    shape: BertShape | None = None,
) -> Captioner:
    """`names` are those of its tokens. With `shape`, a BERT decoder is built bare, to receive trained weights."""
    model: Captioner
    if isinstance(size, BertSize):
        model = bert = BertCaptioner(shape or bert_shape(size), feature_size, trunk)
        if size.pretrained and shape is None:
            load_pretrained(bert.decoder, size.checkpoint, size.pretrained)
            if size.keep_offset and size.pretrained != "embeddings":
                keep_offset(bert.decoder)
    elif isinstance(size, OwnSize):
        model = OwnCaptioner(size, names, feature_size)
    else:
        model = size.build(len(names), feature_size, max_length)
    model.origin = digest(without_paths(keyed(size)))
    return model


# Starting from another run's weights, with rows added for the words that it did not know.


@torch.no_grad()
def load_start(model: Captioner, vocabulary: Vocabulary, store: FeatureStore, folder: Path) -> None:
    """Copy in the final weights of the run in `folder`. A new word keeps the row that `model` gave it."""
    described = read_json(folder / "captioner.json", "captioner")
    check_same_features(described["features"], store.about)
    if described["feature_size"] != store.width:
        raise InputError(f"train.init: that run read vectors {described['feature_size']} wide, not {store.width}")
    if (folder / TRUNK).exists() and not _same_weights(folder / TRUNK, store.folder / TRUNK):
        raise InputError("train.init: that run listened through another frozen CNN10; name it as features.trunk too")
    phase = list(read_json(folder / "training.json", "training")["chosen"])[-1]
    weights, before = (
        load_tensors(folder / f"{phase}.safetensors")[0]["model"],
        stored_vocabulary(described["vocabulary"]),
    )
    ours = {name: number for number, name in enumerate(vocabulary.names)}
    rows = torch.tensor([ours[name] for name in before.names])
    embeddings = [m.weight for m in model.modules() if isinstance(m, nn.Embedding) and len(m.weight) == len(vocabulary)]
    by_word = [*embeddings, *model.word_layer]
    for name, tensor in model.state_dict(keep_vars=True).items():
        theirs = weights[name].to(tensor)
        if any(tensor is other for other in by_word) and len(theirs) == len(before):
            tensor[rows] = theirs
        elif name == "positions":  # M2's table is as long as the longest caption
            tensor[: len(theirs)] = theirs[: len(tensor)]
        else:
            tensor.copy_(theirs)
    model.warm = True


def _same_weights(a: Path, b: Path) -> bool:
    ours, theirs = (load_tensors(path)[0]["model"] for path in (a, b))
    return ours.keys() == theirs.keys() and all(torch.equal(x, theirs[name]) for name, x in ours.items())


# A run's model: made new for training, and described on disk so that it loads without its study.


def model_for(size: Size, vocabulary: Vocabulary, store: FeatureStore, settings: Train, seed: int) -> Captioner:
    """A model to train, on the best device. Sounds stored as log-mel frames bring their pre-trained CNN10."""
    trunk = None
    if cnn10_role(store.about) == "fine-tuned":
        trunk = load_trunk(store.folder, AudioFeatures(**store.about["settings"]))
    torch.manual_seed(seed)
    model = new_captioner(size, vocabulary.names, store.width, max_length=settings.positions, trunk=trunk)
    if isinstance(model, BertCaptioner) and isinstance(vocabulary, Pieces) and vocabulary.kept:
        model.decoder.keep_words(vocabulary.kept)
    if isinstance(model, OwnCaptioner):
        model.check(torch.tensor(store[next(iter(store.spans))][: settings.max_regions], dtype=torch.float32))
    if settings.init:
        load_start(model, vocabulary, store, Path(settings.init))
    return model.to(choose_device())


def weight_origins(model: Captioner, size: Size, store: FeatureStore) -> pd.DataFrame:
    """The trainable parameters by part, and where each part's first values came from."""
    sizes = without_paths(size.model_dump())
    pretraining = "loaded from PANNs" if store.about["source"] == "panns" else "pre-trained on tagging sounds"
    rows = [("CNN10", f"{pretraining}; frozen", 0, 0)] if cnn10_role(store.about) == "frozen" else []
    for name, parameter in model.named_parameters():
        part, origin = name.split(".")[0], "new"
        if part == "trunk":
            part, origin = "CNN10", pretraining
        elif isinstance(model, BertCaptioner) and part == "decoder":
            part = "cross-attention" if ".cross." in name else "BERT"
            if is_loaded(name.removeprefix("decoder."), sizes["pretrained"]):
                origin = f"loaded from {sizes['checkpoint']}"
        rows.append((part, "loaded from an earlier run" if model.warm else origin, 1, parameter.numel()))
    return (
        pd.DataFrame(rows, columns=["part", "origin", "tensors", "parameters"])
        .groupby(["part", "origin"], sort=False)
        .sum()
    )


def save_description(model: Captioner, size: Size, captions: CaptionSet, settings: Train, folder: Path) -> None:
    """Write captioner.json beside the weights, so that they load anywhere."""
    vocabulary = captions.vocabulary
    own = {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "vocab_size": len(vocabulary),
        "unknown_share": unknown_share(captions.table, vocabulary),
        "vocabulary": vocabulary.stored(),
    }
    if isinstance(model, BertCaptioner):
        own["shape"] = asdict(model.decoder.shape)
        own["decoder_parameters"] = sum(parameter.numel() for parameter in model.decoder.parameters())
    describe_run(size, captions.inputs, settings, folder, own)


def describe_run(size: Size, inputs: Inputs, settings: Train, folder: Path, own: dict[str, Any]) -> None:
    """What every captioner needs to read and decode new items, and hashes of the items that it saw."""
    store = inputs.store
    save_seen(seen_hashes(inputs.corpus, settings, inputs.seed, store.about), folder)
    if settings.decode == "consensus":
        gram_weights(Subset.of(settings, inputs.seed).rows(inputs.corpus)).save(folder)
    if cnn10_role(store.about) == "frozen":
        shutil.copyfile(store.folder / TRUNK, folder / TRUNK)
    if store.about["settings"].get("standardise"):
        shutil.copyfile(store.folder / SCALE, folder / SCALE)
    description = {
        "size": size.model_dump(),
        "feature_size": store.width,
        "features": store.about,
        "train": settings.model_dump(),
        "seed": inputs.seed,
    }
    write_json(folder / "captioner.json", "captioner", description | own, indent=None)
