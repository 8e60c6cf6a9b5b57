"""BERT or RoBERTa as a caption decoder (Liu et al. 2022): made causal, with new cross-attention in every layer."""

import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from bertcap.config.models import BertSize, Pretrained
from bertcap.errors import InputError, listing
from bertcap.models.attention import Pass, TransformerCaptioner, split_heads
from bertcap.models.cnn10 import CNN10
from bertcap.models.interface import Memory, Probe
from bertcap.system.cpu_kernels import Dropout, Linear, together
from bertcap.system.hub import decoder_config, model_folder, weight_files


@dataclass(frozen=True)
class BertShape:
    vocab_size: int
    layers: int
    width: int
    heads: int
    feed_forward: int
    positions: int = 512
    first_position: int = 0  # RoBERTa's first token is at row 2
    segments: int = 2
    epsilon: float = 1e-12
    dropout: float = 0.2


class Attention(nn.Module):
    def __init__(self, shape: BertShape) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (Linear(shape.width, shape.width) for _ in range(4))
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)


class Layer(nn.Module):
    def __init__(self, shape: BertShape) -> None:
        super().__init__()
        self.own, self.cross = Attention(shape), Attention(shape)
        self.up, self.down = Linear(shape.width, shape.feed_forward), Linear(shape.feed_forward, shape.width)
        self.norm, self.drop = nn.LayerNorm(shape.width, shape.epsilon), Dropout(shape.dropout)

    def forward(self, y: Tensor, number: int, memory: Memory, through: Pass, probe: Probe) -> Tensor:
        own, cross, p = self.own, self.cross, self.drop.p * self.training
        y = own.norm(y + self.drop(own.out(through.self_attention(number, together(y, own.q, own.k, own.v), p))))
        k, v = memory[1 + 2 * number : 3 + 2 * number]
        y = cross.norm(y + self.drop(cross.out(through.cross_attention(cross.q(y), k, v, memory[0], p, probe))))
        return self.norm(y + self.drop(self.down(F.gelu(self.up(y)))))


class BertDecoder(nn.Module):
    def __init__(self, shape: BertShape) -> None:
        super().__init__()
        self.shape = shape
        self.words, self.positions, self.segments = (
            nn.Embedding(rows, shape.width) for rows in (shape.vocab_size, shape.positions, shape.segments)
        )
        self.norm, self.drop = nn.LayerNorm(shape.width, shape.epsilon), Dropout(shape.dropout)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.transform, self.transform_norm = Linear(shape.width, shape.width), nn.LayerNorm(shape.width, shape.epsilon)
        self.word_bias = nn.Parameter(torch.zeros(shape.vocab_size))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def keep_words(self, kept: Sequence[int]) -> None:
        """Shrink the vocabulary, so that token n is the former `kept[n]`."""
        rows = torch.tensor(kept)
        self.shape = replace(self.shape, vocab_size=len(rows))
        self.words = nn.Embedding.from_pretrained(self.words.weight.detach()[rows], freeze=False)
        self.word_bias = nn.Parameter(self.word_bias.detach()[rows])

    def keys_and_values(self, x: Tensor) -> list[Tensor]:
        maps = [layer.get_submodule(name) for layer in self.layers for name in ("cross.k", "cross.v")]
        return [split_heads(project(x), self.shape.heads).contiguous() for project in maps]

    def forward(self, memory: Memory, tokens: Tensor, positions: Tensor, through: Pass, probe: Probe) -> Tensor:
        y = self.words(tokens) + self.positions(positions + self.shape.first_position) + self.segments.weight[0]
        y = self.drop(self.norm(y))  # (n, width)
        for number, layer in enumerate(self.layers):
            y = layer(y, number, memory, through, probe)
        return self.transform_norm(F.gelu(self.transform(y)))


class BertCaptioner(TransformerCaptioner):
    """With a `trunk` it reads log-mel frames. Without, it reads ready vectors: a frozen trunk's, or a photo's."""

    def __init__(self, shape: BertShape, feature_size: int, trunk: CNN10 | None = None) -> None:
        super().__init__()
        self.heads, self.trunk = shape.heads, trunk
        inputs = trunk.width if trunk else feature_size
        first, second = Linear(inputs, min(inputs, 512)), Linear(min(inputs, 512), shape.width)
        for layer in (first, second):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.head = nn.Sequential(first, nn.ReLU(), Dropout(shape.dropout), second, nn.ReLU())
        self.decoder = BertDecoder(shape)

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        if self.trunk:
            features, mask = self.trunk(features, mask)
        return [mask, *self.decoder.keys_and_values(self.head(features))]

    @property
    def word_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.decoder.words.weight, self.decoder.word_bias  # tied to the embedding

    def decode(self, memory: Memory, tokens: Tensor, positions: Tensor, through: Pass) -> Tensor:
        return self.decoder(memory, tokens, positions, through, self.probe)


# Reading a Hugging Face BERT or RoBERTa checkpoint into the decoder.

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


def is_loaded(name: str, pretrained: Pretrained) -> bool:
    """Whether this tensor of the decoder starts from BERT's. The word layer is the embedding, and counts as that."""
    embedding = name.partition(".")[0] in ("words", "positions", "segments", "norm", "word_bias")
    return ".cross." not in name and pretrained in (True, "embeddings" if embedding else "layers")


def load_pretrained(decoder: BertDecoder, checkpoint: str, pretrained: Pretrained = True) -> None:
    """Load everything but the cross-attention, or one part of that. A tensor that is absent is an error."""
    found = {}
    for name, tensor in _tensors(model_folder(checkpoint)).items():
        ours = name
        for pattern, replacement in RENAMES:
            ours = re.sub(pattern, replacement, ours)
        found[ours] = tensor
    wanted = {name: tensor for name, tensor in decoder.state_dict().items() if is_loaded(name, pretrained)}
    wrong = [name for name, tensor in wanted.items() if name not in found or found[name].shape != tensor.shape]
    if wrong:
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
