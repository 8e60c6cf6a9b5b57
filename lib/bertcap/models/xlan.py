"""X-LAN, X-Linear attention (Pan et al. 2020)."""

import torch
from torch import Tensor, nn

from bertcap.config.models import XLANSize
from bertcap.models.attention import split_heads
from bertcap.models.interface import Memory, Probe
from bertcap.models.recurrent import RecurrentCaptioner, masked_mean
from bertcap.system.cpu_kernels import Dropout, Linear, dropout

CELU_ALPHA = 1.3
# The smaller dropout rates, as shares of the main one: 0.1 and 0.3 beside the paper's 0.5.
LIGHT, MEDIUM = 0.2, 0.6


class Embedding(nn.Module):
    """φ: a map, CELU, and a norm over each head's channels."""

    def __init__(self, size: XLANSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.map, self.norm = Linear(size.width, size.width), nn.GroupNorm(size.heads, size.width)

    def forward(self, x: Tensor) -> Tensor:
        """(B, N, width) → (B, h, N, d)"""
        # A group norm over single vectors is a layer norm per head, for which PyTorch has the faster kernel.
        y = nn.functional.celu(self.map(x), CELU_ALPHA).unflatten(-1, (self.heads, -1))
        y = nn.functional.layer_norm(y, y.shape[-1:], eps=self.norm.eps).flatten(-2)
        return split_heads(torch.addcmul(self.norm.bias, y, self.norm.weight), self.heads)


class XLinear(nn.Module):
    """Bilinear attention, which weighs regions and channels."""

    def __init__(self, size: XLANSize) -> None:
        super().__init__()
        d = size.width // size.heads
        self.q, self.u, self.k, self.v = (Embedding(size) for _ in range(4))
        self.bilinear, self.spatial, self.channel = Linear(d, d // 2), Linear(d // 2, 1), Linear(d // 2, d)
        self.drop = Dropout(size.dropout)

    def forward(
        self, query: Tensor, k: Tensor, v: Tensor, mask: Tensor, light: bool, probe: Probe | None = None
    ) -> Tensor:
        """(B, K, width) queries against (B, h, N, d) keys and values: (B, K, width)."""
        b = self.bilinear(self.q(query)[:, :, :, None] * k[:, :, None]).relu()  # (B, h, K, N, d/2)
        b = dropout(b, LIGHT * self.drop.p, light)
        real = mask[:, None, None]  # (B, 1, 1, N)
        where = self.spatial(b)[..., 0].masked_fill(~real, -torch.inf).softmax(-1)  # (B, h, K, N)
        if probe is not None and probe.seen is not None:
            probe.seen.append(where.mean(1))
        what = self.channel((b * real[..., None]).sum(3) / real.sum(-1, keepdim=True)).sigmoid()  # (B, h, K, d)
        return self.drop((what * self.u(query) * (where @ v)).transpose(1, 2).flatten(2))


class EncoderBlock(nn.Module):
    def __init__(self, size: XLANSize) -> None:
        super().__init__()
        self.attention, self.merge = XLinear(size), Linear(2 * size.width, size.width)
        self.drop, self.norm = Dropout(MEDIUM * size.dropout), nn.LayerNorm(size.width)

    def forward(self, g: Tensor, a: Tensor, mask: Tensor, light: bool) -> tuple[Tensor, Tensor]:
        g = self.attention(g, self.attention.k(a), self.attention.v(a), mask, light)  # (B, 1, width)
        return g, self.norm(a + self.drop(self.merge(torch.cat([g.expand_as(a), a], -1)).relu()))


class XLAN(RecurrentCaptioner):
    def __init__(self, size: XLANSize, vocab_size: int, feature_size: int) -> None:
        super().__init__(size.width, vocab_size, nn.CELU(CELU_ALPHA), size.dropout)
        width = size.width
        self.regions = nn.Sequential(Linear(feature_size, width), nn.CELU(CELU_ALPHA), Dropout(size.dropout))
        self.encoder = nn.ModuleList(EncoderBlock(size) for _ in range(size.encoder_layers))
        self.summary = nn.Sequential(Linear((size.encoder_layers + 1) * width, width), nn.LayerNorm(width))
        self.attention = XLinear(size)
        self.merge = nn.Sequential(Linear(2 * width, width), nn.LayerNorm(width))

    @property
    def all_dropout(self) -> bool:
        """The authors turn two dropouts off for self-critical training: the bilinear one and the last."""
        return self.training and not self.self_critical

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        a = self.regions(features)
        summaries = [masked_mean(a, mask)[:, None]]
        for block in self.encoder:
            g, a = block(summaries[-1], a, mask, self.all_dropout)
            summaries.append(g)
        k, v = self.attention.k(a).contiguous(), self.attention.v(a).contiguous()
        return [mask, self.summary(torch.cat(summaries, -1))[:, 0], k, v]

    def look(self, memory: Memory, h: Tensor) -> Tensor:
        mask, _, k, v = memory
        return self.merge(torch.cat([h, self.attention(h, k, v, mask, self.all_dropout, self.probe)], -1))

    def before_words(self, context: Tensor) -> Tensor:
        return dropout(context, self.drop.p, self.all_dropout)
