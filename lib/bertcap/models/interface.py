"""What training and search need from a captioner.

Shapes: B items, N regions or frames, K captions or beams per item, T tokens, V words. An item is encoded once,
and its memory is never repeated for its K captions.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bertcap.system.cpu_kernels import linear

Memory = list[Tensor]  # each (B, ...)


class Special(NamedTuple):
    """A vocabulary's special tokens. A search never emits the `banned` ones."""

    start: int
    end: int
    pad: int
    banned: tuple[int, ...] = ()


@dataclass(frozen=True)
class Slots:
    """The slots of a (B, K, T) token array that are worth computing, as rows of a packed (n, ...) tensor."""

    shape: tuple[int, ...]
    index: Tensor | None = None  # None: all of them

    @classmethod
    def covering(cls, real: Tensor) -> "Slots":
        """The real slots, and a few padded ones: matrix kernels are built per shape, so n is a multiple of 32."""
        flat = real.flatten()
        extra = (~flat).cumsum(0) <= -flat.sum() % 32
        return cls(tuple(real.shape), (flat | extra).nonzero()[:, 0])

    def to(self, device: torch.device) -> "Slots":
        return Slots(self.shape, None if self.index is None else self.index.to(device, non_blocking=True))

    def pack(self, x: Tensor) -> Tensor:
        """(B, K, T, ...) → (n, ...)"""
        return x.flatten(0, 2) if self.index is None else x.flatten(0, 2).index_select(0, self.index)

    def spread(self, x: Tensor) -> Tensor:
        """(n, ...) → (B, K, T, ...), with zeros in the other slots."""
        if self.index is not None:
            x = x.new_zeros(torch.Size(self.shape).numel(), *x.shape[1:]).index_copy_(0, self.index, x)
        return x.unflatten(0, self.shape)


@dataclass
class State:
    """What a decoder remembers between steps."""

    per_beam: list[Tensor]  # each (B, K, ...); follows a beam to its children
    per_item: list[Tensor] = field(default_factory=list)  # each (B, ...); never reordered
    step: int = 0

    def reorder(self, parents: Tensor) -> None:
        items = torch.arange(len(parents), device=parents.device)[:, None]
        self.per_beam = [x[items, parents] for x in self.per_beam]

    def keep(self, items: Tensor) -> None:
        self.per_beam, self.per_item = [x[items] for x in self.per_beam], [x[items] for x in self.per_item]


class Probe(nn.Module):
    """Where a decoder's attention over the item can be watched: set `seen` to a list, and it fills with (B, Q, N)."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Tensor] | None = None


class Captioner(nn.Module):
    self_critical = False  # set by the training loop; X-LAN drops out differently in that phase
    has_word_layer = True  # otherwise it gives its logits by `read` alone
    warm = False  # its first weights came from an earlier run
    origin: str | None = None  # a hash of the sizes that it was built from, which its weights' shapes do not all show

    def __init__(self) -> None:
        super().__init__()
        self.probe = Probe()

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        """From (B, N, width) features and the (B, N) mask of real rows, all that decoding needs of the items."""
        raise NotImplementedError

    @property
    def word_layer(self) -> tuple[Tensor, Tensor | None]:
        """The (V, width) weight and the bias that turn the decoder's outputs into logits."""
        raise NotImplementedError

    def outputs(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        """(n, width): what the word layer reads at each slot of (B, K, T) `tokens`. `sampling`: scheduled sampling."""
        raise NotImplementedError

    def read(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        """(n, V) logits of the token after each slot."""
        return linear(self.outputs(memory, tokens, slots, sampling), *self.word_layer)

    def start(self, memory: Memory, beams: int, steps: int) -> State:
        raise NotImplementedError

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> Tensor:
        """Read one more token per beam, (B, K), into `state`, and return the (B, K, V) logits of the next."""
        raise NotImplementedError

    def advance_some(self, memory: Memory, state: State, tokens: Tensor, slots: Slots) -> Tensor:
        """As `advance`, with (n, V) logits for the (B, K, 1) `slots` alone. The other beams' state may be spoilt."""
        return slots.pack(self.advance(memory, state, tokens)[:, :, None])

    def forward(self, features: Tensor, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """Logits for every slot of (B, T) or (B, K, T) `tokens`."""
        if mask is None:
            mask = features.new_ones(features.shape[:2], dtype=torch.bool)
        grouped = tokens.view(len(tokens), -1, tokens.shape[-1])
        return self.read(self.encode(features, mask), grouped, Slots(tuple(grouped.shape))).view(*tokens.shape, -1)
