"""The user's own model as a captioner: its `forward`, and its `step` if it has one (docs/your-idea.md)."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bertcap.config.models import OwnSize
from bertcap.errors import InputError
from bertcap.models.interface import Captioner, Memory, Slots, State
from bertcap.system.own_code import OwnCode, wanted_by


def own_tokenizer(size: OwnSize) -> Any:
    """The Hugging Face tokenizer that the class brings, or None."""
    return _tokenizer(OwnCode(size.architecture), size)


def _tokenizer(code: OwnCode, size: OwnSize) -> Any:
    brings = getattr(code.found, "tokenizer", None)
    if brings is None:
        return None
    with code.running():
        tokenizer = brings(**wanted_by(brings, size.arguments))
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{code.name}.tokenizer must return one of Hugging Face's tokenizers, not {tokenizer!r:.60}")
    return tokenizer


def _built(code: OwnCode, size: OwnSize, names: Sequence[Any], feature_size: int) -> nn.Module:
    arguments: dict[str, Any] = {"vocab_size": len(names), "feature_size": feature_size}
    if tokenizer := _tokenizer(code, size):  # the special tokens that it lacks start as its end token
        known, end = len(tokenizer), tokenizer.eos_token_id or 0
        arguments["pieces"] = [piece if piece < known else end for piece in names]
    if taken := arguments.keys() & size.arguments.keys():
        raise InputError(f"{code.name} is given its {min(taken)} by bertcap; leave that out of the study file")
    try:
        inspect.signature(code.found).bind(**arguments, **size.arguments)
    except TypeError as error:
        raise InputError(f"{code.name} must take {', '.join(arguments | size.arguments)} ({error})") from None
    with code.running():
        model = code.found(**arguments, **size.arguments)
    if not isinstance(model, nn.Module):
        raise InputError(f"{code.name} must be a torch.nn.Module")
    return model


@dataclass
class _Cached(State):
    """`per_beam` holds each beam's row of the `cache`, so beams that share their words share one row."""

    cache: list[Tensor] = field(default_factory=list)


class OwnCaptioner(Captioner):
    """`names` are those of the vocabulary's tokens."""

    has_word_layer = False

    def __init__(self, size: OwnSize, names: Sequence[Any], feature_size: int) -> None:
        super().__init__()
        self.code, self.vocab_size = OwnCode(size.architecture), len(names)
        self.own = _built(self.code, size, names, feature_size)

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        return [mask, features]

    def read(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        mask, features = (x.repeat_interleave(tokens.shape[1], 0) for x in memory)
        return slots.pack(self._logits(features, tokens.flatten(0, 1), mask).unflatten(0, tokens.shape[:2]))

    def start(self, memory: Memory, beams: int, steps: int) -> State:
        return _Cached([memory[0].new_zeros(len(memory[0]), beams, dtype=torch.long)])

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> Tensor:
        return self.advance_some(memory, state, tokens, Slots((*tokens.shape, 1))).unflatten(0, tokens.shape)

    def advance_some(self, memory: Memory, state: State, tokens: Tensor, slots: Slots) -> Tensor:
        assert isinstance(state, _Cached)
        items = torch.arange(len(tokens), device=tokens.device)[:, None].expand_as(tokens)
        items, rows, last = (slots.pack(x[..., None]) for x in (items, state.per_beam[0], tokens))
        mask, features = (x[items] for x in memory)
        logits, state.cache = self._step(features, last[:, None], mask, [x[rows] for x in state.cache])
        state.per_beam = [slots.spread(torch.arange(len(last), device=tokens.device))[..., 0]]
        state.step += 1
        return logits

    def _logits(self, features: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        with self.code.running():
            logits = self.own(features, tokens, mask)
        return self._shaped(logits, tokens, "forward")

    def _step(self, features: Tensor, last: Tensor, mask: Tensor, cache: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """A model without a cache of its own reads all the tokens again, and those are its cache."""
        step: Any = getattr(self.own, "step", None)
        if step is None:
            tokens = torch.cat([*cache, last], 1)
            return self._logits(features, tokens, mask)[:, -1], [tokens]
        with self.code.running():
            logits, kept = step(features, last, mask, cache)
        if not (isinstance(kept, list | tuple) and all(isinstance(x, Tensor) and len(x) == len(last) for x in kept)):
            raise InputError(f"{self.code.name}.step must give its cache as a list of tensors, with a row per caption")
        return self._shaped(logits, last, "step")[:, 0], list(kept)

    def _shaped(self, logits: Any, tokens: Tensor, method: str) -> Tensor:
        wanted = (*tokens.shape, self.vocab_size)
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        if found != wanted:
            raise InputError(f"{self.code.name}.{method} must return logits of the shape {wanted}, not {found}")
        return logits

    @torch.no_grad()
    def check(self, item: Tensor) -> None:
        """On one item's vectors. Both mistakes train without an error, and give a score that says nothing."""
        generator, twin = torch.Generator().manual_seed(0), deepcopy(self).eval()
        for parameter in twin.parameters():
            if not parameter.any():  # a layer that starts at zero would hide both
                parameter.normal_(std=0.1, generator=generator)
        features, mask = item.expand(2, -1, -1), torch.ones(2, len(item), dtype=torch.bool)
        tokens = torch.randint(self.vocab_size, (2, 3), generator=generator)
        logits = twin._logits(features, tokens, mask)
        finite = logits[logits.isfinite()]
        same = partial(torch.allclose, rtol=0, atol=1e-3 * float(finite.std()) + 1e-5 * float(finite.abs().max()))
        other = torch.cat([tokens[:, :-1], (tokens[:, -1:] + 1) % self.vocab_size], 1)
        if not same(twin._logits(features, other, mask)[:, :-1], logits[:, :-1]):
            raise InputError(f"{self.code.name} sees the tokens that it is to predict; its attention must be causal")
        cache: list[Tensor] = []
        for place, last in enumerate(tokens.split(1, 1)):
            stepped, cache = twin._step(features, last, mask, cache)
            if not same(stepped, logits[:, place]):
                raise InputError(f"{self.code.name} gives other logits token by token than for a whole caption")
