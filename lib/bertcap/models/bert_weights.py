"""Reading a Hugging Face BERT or RoBERTa checkpoint into the decoder."""

import pickle
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from bertcap.config.models import BertSize
from bertcap.errors import InputError, listing
from bertcap.models.bert_decoder import BertDecoder, BertShape
from bertcap.system.hub import decoder_config, model_folder, weight_files

RENAMES = [  # from the checkpoint's names to ours, applied in order
    (r"^(bert|roberta)\.", ""),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^embeddings\.word_embeddings", "words"),
    (r"^embeddings\.position_embeddings", "positions"),
    (r"^embeddings\.token_type_embeddings", "segments"),
    (r"^embeddings\.LayerNorm", "norm"),
    (r"^encoder\.layer", "layers"),
    (r"\.attention\.self\.([qkv])[a-z]+", r".own.\1"),
    (r"\.attention\.output\.dense", ".own.out"),
    (r"\.attention\.output\.LayerNorm", ".own.norm"),
    (r"\.intermediate\.dense", ".up"),
    (r"\.output\.dense", ".down"),
    (r"\.output\.LayerNorm", ".norm"),
    (r"^(cls\.predictions\.transform|lm_head)\.dense", "transform"),
    (r"^(cls\.predictions\.transform\.LayerNorm|lm_head\.layer_norm)", "transform_norm"),
    (r"^(cls\.predictions|lm_head)\.bias", "word_bias"),
]


def bert_shape(size: BertSize) -> BertShape:
    model_folder(size.source, weights=False, reads="text")
    config = decoder_config(size.source, size.demanded)
    layers, width = size.layers or config["num_hidden_layers"], size.width or config["hidden_size"]
    resized = width != config["hidden_size"]
    return BertShape(
        vocab_size=config["vocab_size"],
        layers=layers,
        width=width,
        heads=width // 64 if resized else config["num_attention_heads"],
        feed_forward=4 * width if resized else config["intermediate_size"],
        positions=config["max_position_embeddings"],
        first_position=config.get("pad_token_id", 1) + 1 if config["model_type"] == "roberta" else 0,
        segments=config["type_vocab_size"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=size.dropout,
    )


def load_pretrained(decoder: BertDecoder, checkpoint: str) -> None:
    """Load everything but the cross-attention. A tensor that is absent is an error."""
    found = {}
    for name, tensor in _tensors(model_folder(checkpoint)).items():
        ours = name
        for pattern, replacement in RENAMES:
            ours = re.sub(pattern, replacement, ours)
        found[ours] = tensor
    wanted = {name: tensor for name, tensor in decoder.state_dict().items() if ".cross." not in name}
    if wrong := [name for name, tensor in wanted.items() if name not in found or found[name].shape != tensor.shape]:
        raise InputError(f"{checkpoint} lacks weights that the decoder needs: {listing(wrong, 4)}")
    decoder.load_state_dict({name: found[name] for name in wanted}, strict=False)


@torch.no_grad()
def keep_offset(decoder: BertDecoder) -> None:
    """Let each new norm put back the mean that it takes from the norm before it.

    RoBERTa's feed-forward layers rest on that mean, about 0.1. Without it they lose all that they had learnt.
    """
    for layer in decoder.layers:
        layer.get_parameter("cross.norm.bias").fill_(layer.get_parameter("own.norm.bias").mean())


def _tensors(folder: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    try:
        for file in weight_files(folder):
            safe = file.suffix == ".safetensors"
            tensors |= load_file(file) if safe else torch.load(file, map_location="cpu", weights_only=True)
        return tensors
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError):
        raise InputError(f"the weights in {folder} are damaged, or hold more than tensors") from None
