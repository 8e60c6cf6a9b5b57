"""A run's model: made new for training, and described on disk so that it loads without its study."""

import shutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch

from bertcap.config.keys import without_paths
from bertcap.config.models import Size
from bertcap.config.settings import AudioFeatures, Train
from bertcap.data.scaling import SCALE
from bertcap.data.seen import save_seen, seen_hashes
from bertcap.data.store import FeatureStore
from bertcap.data.subsets import Subset
from bertcap.features.sounds import cnn10_role, load_trunk
from bertcap.models.bert_decoder import BertCaptioner
from bertcap.models.build import new_captioner
from bertcap.models.interface import Captioner
from bertcap.system.devices import choose_device
from bertcap.system.storage import TRUNK, write_json
from bertcap.training.batches import CaptionSet
from bertcap.training.decoding import gram_weights
from bertcap.training.vocabulary import Pieces, Vocabulary
from bertcap.training.warm_start import load_start


def model_for(size: Size, vocabulary: Vocabulary, store: FeatureStore, settings: Train, seed: int) -> Captioner:
    """A model to train, on the best device. Sounds stored as log-mel frames bring their pre-trained CNN10."""
    trunk = None
    if cnn10_role(store.about) == "fine-tuned":
        trunk = load_trunk(store.folder, AudioFeatures(**store.about["settings"]))
    torch.manual_seed(seed)
    model = new_captioner(size, len(vocabulary), store.width, max_length=settings.positions, trunk=trunk)
    if isinstance(model, BertCaptioner) and isinstance(vocabulary, Pieces) and vocabulary.kept:
        model.decoder.keep_words(vocabulary.kept)
    if settings.init:
        load_start(model, vocabulary, store, Path(settings.init))
    return model.to(choose_device())


def weight_origins(model: Captioner, size: Size, store: FeatureStore) -> pd.DataFrame:
    """The trainable parameters by part, and where each part's first values came from."""
    sizes = without_paths(size.model_dump())
    loaded = f"loaded from {sizes['checkpoint']}" if sizes.get("pretrained") else "new"
    pretraining = "loaded from PANNs" if store.about["source"] == "panns" else "pre-trained on tagging sounds"
    rows = [("CNN10", f"{pretraining}; frozen", 0, 0)] if cnn10_role(store.about) == "frozen" else []
    for name, parameter in model.named_parameters():
        part, origin = name.split(".")[0], "new"
        if part == "trunk":
            part, origin = "CNN10", pretraining
        elif isinstance(model, BertCaptioner) and part == "decoder":
            part, origin = ("cross-attention", "new") if ".cross." in name else ("BERT", loaded)
        rows.append((part, "loaded from an earlier run" if model.warm else origin, 1, parameter.numel()))
    return (
        pd.DataFrame(rows, columns=["part", "origin", "tensors", "parameters"])
        .groupby(["part", "origin"], sort=False)
        .sum()
    )


def save_description(model: Captioner, size: Size, captions: CaptionSet, settings: Train, folder: Path) -> None:
    """Write captioner.json beside the weights, so that they load anywhere, and hashes of the items that they saw."""
    vocabulary, inputs, store = captions.vocabulary, captions.inputs, captions.inputs.store
    save_seen(seen_hashes(inputs.corpus, settings, inputs.seed, store.about), folder)
    description = {
        "size": size.model_dump(),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "vocab_size": len(vocabulary),
        "feature_size": store.width,
        "features": store.about,
        "train": settings.model_dump(),
    }
    if settings.decode == "consensus":
        gram_weights(Subset.of(settings, inputs.seed).rows(inputs.corpus)).save(folder)
    if isinstance(model, BertCaptioner):
        description["shape"] = asdict(model.decoder.shape)
        description["decoder_parameters"] = sum(parameter.numel() for parameter in model.decoder.parameters())
    if cnn10_role(store.about) == "frozen":
        shutil.copyfile(store.folder / TRUNK, folder / TRUNK)
    if store.about["settings"].get("standardise"):
        shutil.copyfile(store.folder / SCALE, folder / SCALE)
    write_json(folder / "captioner.json", "captioner", description | {"vocabulary": vocabulary.stored()}, indent=None)
