"""Which of an item's captions agrees most with the samples among them, by CIDEr-D: minimum Bayes risk."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy import sparse

from bertcap.metrics.ngrams import ORDERS, SIGMA, Tokens
from bertcap.system.arrayfiles import load_arrays, save_arrays

C = TypeVar("C", bound=Hashable)
GRAMS = "grams.safetensors"  # beside the weights of a model that decodes by consensus
ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes a hash


@lru_cache(maxsize=200_000)
def _word_hash(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest())


def _grams(sentences: Sequence[Tokens]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For n = 1 to 4: the sentence and the 64-bit hash of every n-gram."""
    words = np.array([_word_hash(word) for tokens in sentences for word in tokens], dtype=np.uint64)
    lengths = np.array(list(map(len, sentences)), dtype=np.int64)
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    start, hashes = np.arange(len(words)), np.zeros_like(words)
    room = lengths.cumsum()[sentence] - start
    for n in range(ORDERS):
        fits = room[start] > n
        start = start[fits]
        hashes = hashes[fits] * ODD + words[start + n]
        yield sentence[start], hashes


def _within(groups: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """A hash of an n-gram and of the sentence or item that it stands in."""
    return hashes * ODD + groups.astype(np.uint64)


@dataclass(frozen=True)
class GramWeights:
    """CIDEr's document frequencies over the training items. N-grams are kept as hashes, so this holds no text."""

    hashes: np.ndarray  # sorted; only the n-grams of two items or more, since all others weigh the same
    documents: np.ndarray
    items: int

    @classmethod
    def counted(cls, references: Sequence[Sequence[Tokens]]) -> "GramWeights":
        item = np.repeat(np.arange(len(references)), list(map(len, references)))
        once_an_item = [
            hashes[np.unique(_within(item[sentence], hashes), return_index=True)[1]]
            for sentence, hashes in _grams([tokens for group in references for tokens in group])
        ]
        hashes, documents = np.unique(np.concatenate(once_an_item), return_counts=True)
        return cls(hashes[documents > 1], documents[documents > 1].astype(np.int32), len(references))

    @classmethod
    def load(cls, folder: Path) -> "GramWeights":
        arrays, notes = load_arrays(folder / GRAMS, "grams")
        return cls(arrays["hashes"], arrays["documents"], notes["items"])

    def save(self, folder: Path) -> None:
        save_arrays(folder / GRAMS, "grams", {"hashes": self.hashes, "documents": self.documents}, items=self.items)

    def __call__(self, hashes: np.ndarray) -> np.ndarray:
        documents = np.ones(len(hashes))
        if len(self.hashes):
            at = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
            documents = np.where(self.hashes[at] == hashes, self.documents[at], documents)
        return math.log(self.items) - np.log(documents)


def agreement(captions: Sequence[Tokens], item: np.ndarray, drawn: np.ndarray, weights: GramWeights) -> np.ndarray:
    """Each caption's mean CIDEr-D against its `item`'s samples, of which caption j is `drawn[j]`.

    A caption that is itself a sample is not compared with that one.
    """
    lengths = np.array(list(map(len, captions)))
    # Only the penalty on length looks at a pair, so an item's samples of one length are summed into one reference.
    kinds, kind = np.unique(item * (lengths.max() + 1) + lengths, return_inverse=True)
    pairs, own = sparse.csr_array((len(captions), len(kinds))), np.zeros(len(captions))
    for sentence, hashes in _grams(captions):
        # CIDEr's clipped product min(c, r)·r is a sum over an n-gram's first, second, ... occurrence. With a column
        # for each of those in each item, one sparse product compares all pairs.
        key = _within(sentence, hashes)
        order = np.argsort(key)
        _, first, counts = np.unique(key[order], return_index=True, return_counts=True)
        sentence, hashes, count = sentence[order], hashes[order], np.repeat(counts, counts)
        occurrence, weight = np.arange(len(order)) - np.repeat(first, counts), weights(hashes)
        distinct, column = np.unique(_within(occurrence, _within(item[sentence], hashes)), return_inverse=True)
        norms = np.sqrt(np.bincount(sentence, count * weight**2, minlength=len(captions)))
        unit = weight / np.where(norms > 0, norms, 1)[sentence]
        candidates = sparse.csr_array((unit, (sentence, column)), (len(captions), len(distinct)))
        summed = unit * count * drawn[sentence]
        pairs += candidates @ sparse.csr_array((summed, (column, kind[sentence])), (len(distinct), len(kinds)))
        own += (norms > 0) & (drawn > 0)  # a caption's similarity with itself is 1
    found = pairs.tocoo()
    candidate, reference = found.coords
    penalty = np.exp(-((lengths[candidate] - kinds[reference] % (lengths.max() + 1)) ** 2) / (2 * SIGMA**2))
    total = np.bincount(candidate, found.data * penalty, minlength=len(captions)) - own
    return 10 * total / ORDERS / np.maximum(np.bincount(item, drawn)[item] - (drawn > 0), 1)


def most_agreed(tallies: Sequence[Counter[C]], words: Callable[[C], Tokens], weights: GramWeights) -> list[C]:
    """For each item's tally of how often each caption was drawn: the one with the best `agreement`, first of equals."""
    sizes, distinct = list(map(len, tallies)), [caption for tally in tallies for caption in tally]
    drawn = np.array([count for tally in tallies for count in tally.values()])
    scores = agreement(list(map(cache(words), distinct)), np.repeat(np.arange(len(sizes)), sizes), drawn, weights)
    ends = np.cumsum(sizes)
    return [distinct[a + scores[a:b].round(9).argmax()] for a, b in zip(ends - sizes, ends, strict=True)]
