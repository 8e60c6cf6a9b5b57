"""The Meshed-Memory Transformer (Cornia et al. 2020)."""

import torch
from torch import Tensor, nn

from bertcap.config.models import M2Size
from bertcap.models.attention import Pass, TransformerCaptioner, attend, split_heads
from bertcap.models.interface import Memory, Probe
from bertcap.system.cpu_kernels import Dropout, Linear, together


class FeedForward(nn.Module):
    def __init__(self, size: M2Size) -> None:
        super().__init__()
        inner = size.feed_forward or 4 * size.width
        self.up, self.down = Linear(size.width, inner), Linear(inner, size.width)
        self.drop, self.norm = Dropout(size.dropout), nn.LayerNorm(size.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.drop(self.down(self.drop(self.up(x).relu()))))


class Attention(nn.Module):
    """The four maps and the norm around an attention step."""

    def __init__(self, size: M2Size) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (Linear(size.width, size.width) for _ in range(4))
        self.drop, self.norm = Dropout(size.dropout), nn.LayerNorm(size.width)
        for projection in (self.q, self.k, self.v, self.out):
            nn.init.zeros_(projection.bias)

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        return self.norm(x + self.drop(self.out(attended)))


class EncoderLayer(nn.Module):
    """Self-attention over the regions and over learned memory slots, which hold what no region shows."""

    def __init__(self, size: M2Size) -> None:
        super().__init__()
        self.heads, self.slots, self.head_width = size.heads, size.memory_slots, size.width // size.heads
        self.attention, self.feed_forward = Attention(size), FeedForward(size)
        self.memory_k = nn.Parameter(torch.randn(self.slots, size.width) / self.head_width)
        self.memory_v = nn.Parameter(torch.randn(self.slots, size.width) / max(self.slots, 1))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        k = torch.cat([self.attention.k(x), (self.head_width**0.5 * self.memory_k).expand(len(x), -1, -1)], 1)
        v = torch.cat([self.attention.v(x), (self.slots**0.5 * self.memory_v).expand(len(x), -1, -1)], 1)
        q = self.attention.q(x)
        q, k, v = (split_heads(y.to(q.dtype), self.heads) for y in (q, k, v))  # (B, h, N + slots, d)
        visible = nn.functional.pad(mask, (0, self.slots), value=True)[:, None, None]
        return self.feed_forward(self.attention(x, attend(q, k, v, visible)))


class DecoderLayer(nn.Module):
    """Attends to every encoder level with one set of weights, and gates the results: the mesh."""

    def __init__(self, size: M2Size) -> None:
        super().__init__()
        self.own, self.cross, self.feed_forward = Attention(size), Attention(size), FeedForward(size)
        self.gates = nn.ModuleList(Linear(2 * size.width, size.width) for _ in range(size.encoder_layers))
        for gate in self.gates:
            nn.init.zeros_(gate.get_parameter("bias"))

    def forward(self, y: Tensor, number: int, memory: Memory, through: Pass, probe: Probe) -> Tensor:
        s = self.own(y, through.self_attention(number, together(y, self.own.q, self.own.k, self.own.v)))  # (n, width)
        k, v = memory[1 + 2 * number : 3 + 2 * number]
        attended = through.cross_attention(self.cross.q(s), k, v, memory[0], 0.0, probe)
        levels = self.cross(s[:, None], attended.unflatten(1, (len(self.gates), -1))).unbind(1)  # each (n, width)
        first, *rest = (gate(torch.cat([s, c], -1)).sigmoid() * c for gate, c in zip(self.gates, levels, strict=True))
        return self.feed_forward(sum(rest, first) / len(levels) ** 0.5)


def sinusoids(rows: int, width: int) -> Tensor:
    angles = torch.arange(rows)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class M2Transformer(TransformerCaptioner):
    positions: Tensor

    def __init__(self, size: M2Size, vocab_size: int, feature_size: int, max_length: int = 54) -> None:
        super().__init__()
        self.heads = size.heads
        self.regions = nn.Sequential(
            Linear(feature_size, size.width), nn.ReLU(), Dropout(size.dropout), nn.LayerNorm(size.width)
        )
        self.encoder = nn.ModuleList(EncoderLayer(size) for _ in range(size.encoder_layers))
        self.embedding = nn.Embedding(vocab_size, size.width)
        self.decoder = nn.ModuleList(DecoderLayer(size) for _ in range(size.decoder_layers))
        self.output = Linear(size.width, vocab_size, bias=False)
        self.register_buffer("positions", sinusoids(max(max_length, 54) + 1, size.width))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.xavier_uniform_(module.weight)
        if size.positions == "random":  # the authors' Xavier pass overwrites their frozen table too
            nn.init.xavier_uniform_(self.positions)

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        x, outputs = self.regions(features), []
        for layer in self.encoder:
            x = layer(x, mask)
            outputs.append(x)
        levels = torch.stack(outputs, 2)  # (B, N, levels, width)
        maps = [layer.get_submodule(name) for layer in self.decoder for name in ("cross.k", "cross.v")]
        return [
            mask,
            *(split_heads(project(levels).flatten(2), self.heads * len(outputs)).contiguous() for project in maps),
        ]

    @property
    def word_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.output.weight, None

    def decode(self, memory: Memory, tokens: Tensor, positions: Tensor, through: Pass) -> Tensor:
        y = self.embedding(tokens) + self.positions[positions + 1]  # the authors keep row 0 for padding
        for number, layer in enumerate(self.decoder):
            y = layer(y, number, memory, through, self.probe)
        return y
