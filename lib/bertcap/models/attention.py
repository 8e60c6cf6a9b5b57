"""Multi-head attention, and the decoding that M2 and the BERT decoder share."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from bertcap.models.cpu_kernels import dropout
from bertcap.models.interface import Captioner, Memory, Probe, Slots, State


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(B, N, h·d) → (B, h, N, d)"""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float = 0.0, probe: Probe | None = None) -> Tensor:
    """softmax(qkᵀ/√d)·v for (B, h, ·, d) inputs, with heads joined: (B, Q, h·d). `p` drops weights."""
    watching = probe is not None and probe.seen is not None
    # The fused CPU kernel has no dropout, and in bf16 its backward pass is ten times slower than this.
    if watching or (q.is_cpu and (p or (q.requires_grad and q.dtype == torch.bfloat16))):
        weights = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~mask, -torch.inf).softmax(-1)
        if probe is not None and probe.seen is not None:
            probe.seen.append(weights.mean(1))
        result = dropout(weights, p, True) @ v
    else:
        result = F.scaled_dot_product_attention(q, k, v, mask, p)
    return result.transpose(1, 2).flatten(2)


@dataclass(frozen=True)
class Pass:
    """One pass through a Transformer decoder: over whole captions, or over one cached step."""

    slots: Slots
    heads: int
    state: State | None = None

    def self_attention(self, layer: int, q: Tensor, k: Tensor, v: Tensor, p: float = 0.0) -> Tensor:
        """Causal attention between packed (n, width) rows."""
        if self.state is None:
            length = self.slots.shape[2]
            q, k, v = (split_heads(self.slots.spread(x).flatten(0, 1), self.heads) for x in (q, k, v))
            causal = torch.ones(length, length, dtype=torch.bool, device=q.device).tril()
            return self.slots.pack(attend(q, k, v, causal, p).unflatten(0, self.slots.shape[:2]))
        # An item's beams share one cache that only grows, and each sees its own ancestors in it.
        # Reordering the beams then moves a small mask, not the keys and values.
        items, beams, _ = self.slots.shape
        end = (self.state.step + 1) * beams
        q, k, v = (split_heads(x.view(items, beams, -1), self.heads) for x in (q, k, v))
        keys, values = self.state.per_item[2 * layer : 2 * layer + 2]
        keys[:, :, end - beams : end], values[:, :, end - beams : end] = k, v
        visible = self.state.per_beam[0][:, None, :, :end]
        return attend(q, keys[:, :, :end], values[:, :, :end], visible, p).flatten(0, 1)

    def cross_attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float, probe: Probe) -> Tensor:
        """Packed queries against their item's (B, levels·h, N, d) keys: (n, levels·width)."""
        q = split_heads(self.slots.spread(q).flatten(1, 2), self.heads)
        if (levels := k.shape[1] // self.heads) > 1:
            q = q.repeat(1, levels, 1, 1)
        return self.slots.pack(attend(q, k, v, mask[:, None, None], p, probe).unflatten(1, self.slots.shape[1:]))


class TransformerCaptioner(Captioner):
    """Memory is the mask, then each decoder layer's cross-attention keys and values."""

    heads: int

    def decode(self, memory: Memory, tokens: Tensor, positions: Tensor, through: Pass) -> Tensor:
        """(n, V) logits from packed tokens and their positions, counted from 0."""
        raise NotImplementedError

    def read(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        positions = torch.arange(tokens.shape[-1], device=tokens.device).expand_as(tokens)
        return self.decode(memory, slots.pack(tokens), slots.pack(positions), Pass(slots, self.heads))

    def start(self, memory: Memory, beams: int, steps: int) -> State:
        mask, *caches = memory
        shape = len(mask), self.heads, steps * beams, caches[0].shape[-1]
        return State([mask.new_zeros(len(mask), beams, steps * beams)], [x.new_empty(shape) for x in caches])

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> Tensor:
        items, beams = tokens.shape
        state.per_beam[0].diagonal(state.step * beams, 1, 2).fill_(True)  # each beam sees the token that it reads now
        flat = tokens.flatten()
        logits = self.decode(
            memory, flat, torch.full_like(flat, state.step), Pass(Slots((items, beams, 1)), self.heads, state)
        )
        state.step += 1
        return logits.view(items, beams, -1)
