"""Batches of items with their captions. Every arm gets batches of the same shape."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bertcap.augmentation.fresh import Fresh
from bertcap.config.settings import Train
from bertcap.models.interface import Slots, Special
from bertcap.training.examples import Inputs
from bertcap.training.vocabulary import Vocabulary

T = TypeVar("T")
IGNORED = -100


def sent(x: Tensor, device: torch.device) -> Tensor:
    """From the CPU to `device`, without waiting for the work that is queued there."""
    return x if device.type == "cpu" else x.pin_memory().to(device, non_blocking=True)


@dataclass(frozen=True)
class Captions:
    """(B, K, T) captions laid out for teacher forcing."""

    tokens: Tensor  # the start token, then all but the last
    slots: Slots
    targets: Tensor  # (n,): the next token of each slot, or IGNORED

    @classmethod
    def of(cls, captions: Tensor, special: Special) -> "Captions":
        real = captions != special.pad
        length = max(1, int(real.sum(-1).max()))
        captions, real = captions[..., :length], real[..., :length]
        tokens = torch.nn.functional.pad(captions[..., :-1], (1, 0), value=special.start)
        slots = Slots.covering(real)
        return cls(tokens, slots, slots.pack(captions.masked_fill(~real, IGNORED)))

    def to(self, device: torch.device) -> "Captions":
        return Captions(sent(self.tokens, device), self.slots.to(device), sent(self.targets, device))


@dataclass(frozen=True)
class Batch:
    items: np.ndarray  # (B,) positions in `CaptionSet.ids`
    features: Tensor
    mask: Tensor
    captions: Captions

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.items, sent(self.features, device), sent(self.mask, device), self.captions.to(device))


class CaptionSet:
    """A split's captions as token ids, grouped by item. With `fresh`, copies are drawn anew for every batch."""

    def __init__(
        self,
        table: pd.DataFrame,
        vocabulary: Vocabulary,
        inputs: Inputs,
        settings: Train,
        fresh: Fresh | None = None,
    ) -> None:
        self.table, self.inputs, self.vocabulary, self.special = table, inputs, vocabulary, vocabulary.special
        self.fresh, self.max_words, self.copies_add_updates = fresh, settings.words, settings.copies_add_updates
        numbers = table["copy"].to_numpy()
        firsts = np.flatnonzero(numbers == 0)
        self.copies = round(len(table) / len(firsts))  # d; or its mean, where captions differ in it
        # One more row, all padding, fills the group of an item that has fewer captions.
        self.versions = np.full(len(table) + 1, self.copies)  # at a caption's first row: how many rows it has
        self.versions[firsts] = np.diff(firsts, append=len(table))
        self.tokens = np.full((len(table) + 1, settings.words + 1), self.special.pad, dtype=np.int32)
        self.redrawn = np.append(numbers >= (fresh.first_copy if fresh else np.inf), False)
        self.origins = list(zip(table["source"].tolist(), table["original"].tolist(), strict=True)) if fresh else []
        for row, text, redrawn in zip(self.tokens, table["caption"].tolist(), self.redrawn, strict=False):
            if not redrawn:
                self._encode(text, row)
        by_item: dict[str, list[int]] = {}
        for row_number, item in zip(firsts.tolist(), table["id"].iloc[firsts].tolist(), strict=True):
            by_item.setdefault(item, []).append(row_number)
        self.ids = list(by_item)
        # A group is an item and up to K of its captions, each as the row of its first copy.
        size = min(settings.captions_per_item, max(map(len, by_item.values())))
        groups = [(n, rows[k : k + size]) for n, rows in enumerate(by_item.values()) for k in range(0, len(rows), size)]
        self.groups = np.array([[item, *rows, *[-1] * (size - len(rows))] for item, rows in groups])
        self.by_function = fresh is not None and fresh.rule.method == "function"
        self.per_draw = math.ceil(len(groups) / settings.batch_items) if self.by_function else 1  # updates

    def _encode(self, text: str, row: np.ndarray) -> None:
        ids = [*self.vocabulary.encode(text)[: self.max_words], self.special.end]
        row[: len(ids)] = ids

    def _pass(self, turns: np.ndarray, batch_items: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Every group once, with the copy of each caption whose turn it is."""
        rows = self.groups[:, 1:]
        shown = np.column_stack([self.groups[:, 0], np.where(rows < 0, -1, rows + turns % self.versions[rows])])
        return _cut(rng.permutation(shown), batch_items)

    def _first_turns(self, seed: int) -> np.ndarray:
        return np.random.default_rng([seed, 2]).integers(self.versions[self.groups[:, 1:]])

    def epoch(self, batch_items: int, rng: np.random.Generator, number: int = 0) -> list[np.ndarray]:
        """One pass over the items, in an order that the copies do not change. They take turns from epoch to epoch.

        In the image paper's recipe it is d passes instead, with the d copies of a caption in different passes.
        """
        if not self.copies_add_updates:
            return self._pass(self._first_turns(self.inputs.seed) + number, batch_items, rng)
        turns = rng.integers(self.versions[self.groups[:, 1:]])
        return [plan for copy in range(self.copies) for plan in self._pass(turns + copy, batch_items, rng)]

    def updates(self, start: int, stop: int, batch_items: int, seed: int) -> list[np.ndarray]:
        """The plans of these updates, from passes without end. Whatever their copies, arms see the same items."""
        per_pass = math.ceil(len(self.groups) / batch_items)
        turns = self._first_turns(seed)
        passes = range(start // per_pass, math.ceil(stop / per_pass))
        plans = [
            plan for n in passes for plan in self._pass(turns + n, batch_items, np.random.default_rng([seed, 3, n]))
        ]
        return plans[start % per_pass :][: stop - start]

    def each_item(self, batch_items: int, rng: np.random.Generator) -> list[np.ndarray]:
        """One pass over the items, for self-critical training, where captions serve only as references."""
        first = np.unique(self.groups[:, 0], return_index=True)[1]
        return _cut(rng.permutation(self.groups[first]), batch_items)

    def batch(self, plan: np.ndarray, showing: int = 0) -> Batch:
        features, mask = self.inputs([self.ids[item] for item in plan[:, 0]])
        rows = plan[:, 1:]
        tokens = self.tokens[rows]
        if self.fresh:
            for item, k in np.argwhere(self.redrawn[rows]).tolist():
                source, original = self.origins[rows[item, k]]
                self._encode(self.fresh(source, original, showing // self.per_draw), tokens[item, k])
        return Batch(plan[:, 0], features, mask, Captions.of(torch.from_numpy(tokens).long(), self.special))

    def batches(self, plans: Sequence[np.ndarray], device: torch.device, updates: int = 0) -> Iterable[Batch]:
        """Those that follow so many `updates`. The disk reads ahead, and for a GPU a thread pins and sends them."""

        def make(number: int) -> Batch:
            for later in plans[number + 2 : number + 3]:
                self.inputs.read_ahead([self.ids[item] for item in later[:, 0]])
            return self.batch(plans[number], updates + number).to(device)

        numbers = range(len(plans))
        if device.type == "cpu" or self.by_function:  # a function seeds the generators that dropout draws from
            return map(make, numbers)
        return prefetched(make, numbers)


def _cut(groups: np.ndarray, size: int) -> list[np.ndarray]:
    return [groups[start : start + size] for start in range(0, len(groups), size)]


def prefetched(make: Callable[[int], T], numbers: Iterable[int], ahead: int = 2) -> Iterator[T]:
    with ThreadPoolExecutor(1) as pool:
        coming = []
        for number in numbers:
            coming.append(pool.submit(make, number))
            if len(coming) > ahead:
                yield coming.pop(0).result()
        yield from (future.result() for future in coming)


# Noise on what a captioner reads while it learns, so that it cannot lean on any one word or channel.


def noisy(batch: Batch, settings: Train, unknown: int) -> Batch:
    """Hidden words become the unknown token in the input alone; they are still to be predicted."""
    if settings.feature_noise:
        batch = replace(
            batch, features=torch.randn_like(batch.features).mul_(settings.feature_noise).add_(batch.features)
        )
    if settings.hide_words:
        tokens = batch.captions.tokens
        hidden = torch.rand(tokens.shape, device=tokens.device) < settings.hide_words
        hidden[..., 0] = False  # the start token
        batch = replace(batch, captions=replace(batch.captions, tokens=tokens.masked_fill(hidden, unknown)))
    return batch
