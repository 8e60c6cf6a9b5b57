"""AoANet, attention on attention (Huang et al. 2019).

Its authors' layer norm divides by the unbiased deviation; the ordinary one used here differs by 0.05%.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bertcap.config.models import AoANetSize
from bertcap.models.attention import attend, split_heads
from bertcap.models.interface import Memory
from bertcap.models.recurrent import RecurrentCaptioner, masked_mean
from bertcap.system.cpu_kernels import Dropout, Linear

# The smaller dropout rates, as shares of the main one: 0.1 and 0.3 beside the paper's 0.5.
LIGHT, MEDIUM = 0.2, 0.6


class RefiningLayer(nn.Module):
    """Self-attention whose result is gated by how well it answers the query."""

    def __init__(self, size: AoANetSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.norm, self.qkv = nn.LayerNorm(size.width), Linear(size.width, 3 * size.width)
        self.gate = Linear(2 * size.width, 2 * size.width)  # the information vector, then its gate
        self.light, self.medium = Dropout(LIGHT * size.dropout), Dropout(MEDIUM * size.dropout)

    def forward(self, a: Tensor, mask: Tensor) -> Tensor:
        z = self.norm(a)
        q, k, v = (split_heads(x, self.heads) for x in self.qkv(z).chunk(3, -1))
        attended = attend(q, k, v, mask[:, None, None], self.light.p * self.training)  # (B, N, width)
        return a + self.light(F.glu(self.gate(self.medium(torch.cat([attended, z], -1)))))


class AoANet(RecurrentCaptioner):
    def __init__(self, size: AoANetSize, vocab_size: int, feature_size: int) -> None:
        super().__init__(size.width, vocab_size, nn.ReLU(), size.dropout)
        self.heads = size.heads
        self.regions = nn.Sequential(Linear(feature_size, size.width), nn.ReLU(), Dropout(size.dropout))
        self.refiner = nn.ModuleList(RefiningLayer(size) for _ in range(size.encoder_layers))
        self.norm, self.values_and_keys = nn.LayerNorm(size.width), Linear(size.width, 2 * size.width)
        self.query = nn.Sequential(nn.LayerNorm(size.width), Linear(size.width, size.width))

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        a = self.regions(features)
        for layer in self.refiner:
            a = layer(a, mask)
        a = self.norm(a)
        v, k = (split_heads(x, self.heads).contiguous() for x in self.values_and_keys(a).chunk(2, -1))
        return [mask, masked_mean(a, mask), k, v]

    def look(self, memory: Memory, h: Tensor) -> Tensor:
        mask, _, k, v = memory
        q = split_heads(self.query(h), self.heads)  # (B, heads, K, d)
        return attend(q, k, v, mask[:, None, None], LIGHT * self.drop.p * self.training, self.probe)
