"""Reference n-grams, counted once and held in sorted arrays, and their overlap with candidates."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

ORDERS = 4
WORD_BITS = 26  # an n-gram's key is the number of its first n − 1 words, then its last word in these bits
Tokens = Sequence[str]


@dataclass(frozen=True)
class Order:
    """The references' n-grams for one n. An entry is one n-gram in one sentence; entries are sorted by `key`."""

    grams: np.ndarray  # the distinct n-grams' keys, sorted; a position here is the n-gram's number
    documents: np.ndarray  # per n-gram: how many items' references hold it
    key: np.ndarray  # per entry: item × len(grams) + the n-gram's number
    sentence: np.ndarray
    count: np.ndarray


@dataclass(frozen=True)
class Overlap:
    """Candidates' n-grams for one n, and the pairs in which a reference of the same item has them too."""

    candidate: np.ndarray  # per entry
    gram: np.ndarray  # per entry: its number, or −1 if no reference has it
    count: np.ndarray
    ours: np.ndarray  # per pair: the candidate's entry
    theirs: np.ndarray  # per pair: the reference's entry


class References:
    def __init__(self, items: Iterable[Iterable[Tokens]]) -> None:
        words: defaultdict[str, int] = defaultdict()
        words.default_factory = words.__len__
        flat, lengths, ends = array("q"), [], [0]
        for sentences in items:
            for tokens in sentences:
                flat.extend(map(words.__getitem__, tokens))
                lengths.append(len(tokens))
            ends.append(len(lengths))
        self.words = dict(words)
        self.lengths = np.array(lengths, dtype=np.int64)
        self.first = np.array(ends)  # item i has the sentences first[i] to first[i + 1]
        item_of = np.repeat(np.arange(len(self)), np.diff(self.first))
        self.orders = []
        for grams, sentence, gram, count in _count(np.array(flat, dtype=np.int64), self.lengths):
            key = item_of[sentence] * len(grams) + gram
            order = np.argsort(key, kind="stable")
            key, gram = key[order], gram[order]
            documents = np.bincount(gram[np.diff(key, prepend=-1) > 0], minlength=len(grams))
            self.orders.append(
                Order(grams, documents, key, sentence[order].astype(np.int32), count[order].astype(np.int32))
            )

    def __len__(self) -> int:
        return len(self.first) - 1

    def overlaps(self, candidates: Sequence[Tokens], items: np.ndarray) -> list[Overlap]:
        """One Overlap per n. `items[i]` is the item that candidate i describes."""
        new: dict[str, int] = {}
        known = self.words
        flat = [known[w] if w in known else new.setdefault(w, len(known) + len(new)) for c in candidates for w in c]
        lengths = np.array([len(tokens) for tokens in candidates], dtype=np.int64)
        overlaps, numbers = [], np.zeros(1, dtype=np.int64)
        counted = _count(np.array(flat, dtype=np.int64), lengths)
        for order, (grams, candidate, local, count) in zip(self.orders, counted, strict=True):
            # From the candidates' own numbering to the references'. An unknown prefix gives a negative key.
            numbers = _find(order.grams, numbers[grams >> WORD_BITS] << WORD_BITS | grams & (1 << WORD_BITS) - 1)
            gram = numbers[local]
            key = np.where(gram < 0, -1, items[candidate] * len(order.grams) + gram)
            ours, theirs = ranges(order.key.searchsorted(key), order.key.searchsorted(key, side="right"))
            overlaps.append(Overlap(candidate, gram, count, ours, theirs))
        return overlaps


def ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with starts[i] ≤ j < ends[i]."""
    sizes = ends - starts
    i = np.repeat(np.arange(len(sizes)), sizes)
    return i, np.arange(len(i)) + (ends - sizes.cumsum())[i]


def _find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if not len(sorted_keys):
        return np.full_like(keys, -1)
    at = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[at] == keys, at, -1)


def _count(words: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For n = 1 to 4: the distinct n-grams' keys, then each entry's sentence, n-gram number and count."""
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    start, number = np.arange(len(words)), np.zeros(len(words), dtype=np.int64)
    room = lengths.cumsum()[sentence] - start
    for n in range(ORDERS):
        fits = room[start] > n
        start = start[fits]
        grams, number = np.unique(number[fits] << WORD_BITS | words[start + n], return_inverse=True)
        entries, count = np.unique(sentence[start] << 32 | number, return_counts=True)
        yield grams, entries >> 32, entries & 0xFFFFFFFF, count
