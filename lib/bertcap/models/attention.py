"""Multi-head attention, and the decoding that M2 and the BERT decoder share."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from bertcap.models.interface import Captioner, Memory, Probe, Slots, State
from bertcap.system.cpu_kernels import dropout, linear


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(B, N, h·d) → (B, h, N, d)"""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float = 0.0, probe: Probe | None = None) -> Tensor:
    """softmax(qkᵀ/√d)·v for (B, h, ·, d) inputs, with heads joined: (B, Q, h·d). `p` drops weights."""
    watching = probe is not None and probe.seen is not None
    # The fused CPU kernel has no dropout, and in bf16 its backward pass is ten times slower than this.
    # It is also the slower for many queries on a few keys.
    if watching or (
        q.is_cpu and (p or (q.requires_grad and q.dtype == torch.bfloat16) or k.shape[2] < 16 <= q.shape[2])
    ):
        # Keys run down the columns: along rows as short as these, softmax is not vectorised, and ten times slower.
        hidden = torch.where(mask, 0.0, -torch.inf).mT
        weights = torch.add(hidden, k @ q.mT, alpha=q.shape[-1] ** -0.5).softmax(-2).to(v.dtype).mT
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

    def self_attention(self, layer: int, qkv: Tensor, p: float = 0.0) -> Tensor:
        """Causal attention between packed rows, from their (n, 3·width) queries, keys and values."""
        if self.state is None:
            length = self.slots.shape[2]
            by_head = self.slots.spread(qkv).flatten(0, 1).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            q, k, v = by_head.contiguous()  # each (B·K, h, T, d)
            causal = torch.ones(length, length, dtype=torch.bool, device=q.device).tril()
            return self.slots.pack(attend(q, k, v, causal, p).unflatten(0, self.slots.shape[:2]))
        # An item's beams share one cache that only grows, and each sees its own ancestors in it.
        # Reordering the beams then moves a few indices, not the keys and values.
        beams = self.slots.shape[1]
        end = (self.state.step + 1) * beams
        q, k, v = (split_heads(x, self.heads) for x in self.slots.spread(qkv)[:, :, 0].chunk(3, -1))
        keys, values = self.state.per_item[2 * layer : 2 * layer + 2]
        keys[:, :, end - beams : end], values[:, :, end - beams : end] = k, v
        if self.slots.index is not None and not p:
            return self._over_ancestors(qkv.chunk(3, -1)[0], keys, values)
        visible = keys.new_zeros(len(keys), beams, end, dtype=torch.bool).scatter_(-1, self._ancestors, True)
        return self.slots.pack(attend(q, keys[:, :, :end], values[:, :, :end], visible[:, None], p)[:, :, None])

    @property
    def _ancestors(self) -> Tensor:
        """(B, K, steps so far): the rows of its item's cache that each beam has read."""
        assert self.state
        return self.state.per_beam[0][..., : self.state.step + 1]

    def _over_ancestors(self, q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Among many samples each sees one cached row in K, so fetching those costs less than masking the rest."""
        items, beams, _ = self.slots.shape
        _, heads, room, width = keys.shape
        places = self.slots.pack(self._ancestors[:, :, None])[:, None]  # (n, 1, steps)
        item = self.slots.pack(torch.arange(items, device=q.device).view(-1, 1, 1).expand(-1, beams, 1))
        rows = ((item.view(-1, 1) * heads + torch.arange(heads, device=q.device))[..., None] * room + places).flatten()
        k, v = (x.view(-1, width).index_select(0, rows).view(len(q), heads, -1, width) for x in (keys, values))
        return F.scaled_dot_product_attention(q.view(-1, heads, 1, width), k, v).flatten(1)

    def cross_attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float, probe: Probe) -> Tensor:
        """Packed queries against their item's (B, levels·h, N, d) keys: (n, levels·width)."""
        q = split_heads(self.slots.spread(q).flatten(1, 2), self.heads)
        levels = k.shape[1] // self.heads
        if levels > 1:
            q = torch.cat([q] * levels, 1)  # whose gradient is quicker than that of `repeat`
        return self.slots.pack(attend(q, k, v, mask[:, None, None], p, probe).unflatten(1, self.slots.shape[1:]))


class TransformerCaptioner(Captioner):
    """Memory is the mask, then each decoder layer's cross-attention keys and values."""

    heads: int

    def decode(self, memory: Memory, tokens: Tensor, positions: Tensor, through: Pass) -> Tensor:
        """(n, width) outputs from packed tokens and their positions, counted from 0."""
        raise NotImplementedError

    def outputs(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        positions = torch.arange(tokens.shape[-1], device=tokens.device).expand_as(tokens)
        return self.decode(memory, slots.pack(tokens), slots.pack(positions), Pass(slots, self.heads))

    def start(self, memory: Memory, beams: int, steps: int) -> State:
        mask, *caches = memory
        shape = len(mask), self.heads, steps * beams, caches[0].shape[-1]
        return State([mask.new_zeros(len(mask), beams, steps, dtype=torch.long)], [x.new_empty(shape) for x in caches])

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> Tensor:
        return self.advance_some(memory, state, tokens, Slots((*tokens.shape, 1))).unflatten(0, tokens.shape)

    def advance_some(self, memory: Memory, state: State, tokens: Tensor, slots: Slots) -> Tensor:
        beams, packed = tokens.shape[1], slots.pack(tokens[..., None])
        state.per_beam[0][..., state.step] = torch.arange(beams, device=tokens.device) + state.step * beams
        y = self.decode(memory, packed, torch.full_like(packed, state.step), Pass(slots, self.heads, state))
        state.step += 1
        return linear(y, *self.word_layer)
