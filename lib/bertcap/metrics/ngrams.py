"""BLEU, CIDEr-D and ROUGE-L. Reference n-grams are counted once, and held in sorted arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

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
        sizes: list[int] = []
        lengths: list[int] = []

        def counted(item: Iterable[Tokens]) -> Iterator[str]:
            sentences = list(item)
            sizes.append(len(sentences))
            lengths.extend(map(len, sentences))
            return chain.from_iterable(sentences)

        self.flat = np.fromiter(map(words.__getitem__, chain.from_iterable(map(counted, items))), np.int32)
        self.words = dict(words)
        self.lengths = np.array(lengths, dtype=np.int64)
        self.first = np.cumsum([0, *sizes])  # item i has the sentences first[i] to first[i + 1]
        item_of, most = np.repeat(np.arange(len(self)), sizes), max(sizes, default=1)
        rank = np.arange(len(item_of)) - self.first[item_of]  # of each sentence within its item
        self.orders = []
        for grams, sentence, gram in _numbered(self.flat, self.lengths):
            # One sort counts the entries, and puts them in the order of their keys.
            entries, count = np.unique(
                (item_of[sentence] * len(grams) + gram) * most + rank[sentence], return_counts=True
            )
            key, within = np.divmod(entries, most)
            item, gram = np.divmod(key, max(len(grams), 1))
            documents = np.bincount(gram[np.diff(key, prepend=-1) > 0], minlength=len(grams))
            sentences = (self.first[item] + within).astype(np.int32)
            self.orders.append(Order(grams, documents, key, sentences, count.astype(np.int32)))

    def __len__(self) -> int:
        return len(self.first) - 1

    def overlaps(self, candidates: Sequence[Tokens], items: np.ndarray) -> list[Overlap]:
        """One Overlap per n. `items[i]` is the item that candidate i describes."""
        new: dict[str, int] = {}
        known = self.words
        flat = [known[w] if w in known else new.setdefault(w, len(known) + len(new)) for c in candidates for w in c]
        lengths = np.array([len(tokens) for tokens in candidates], dtype=np.int64)
        overlaps, numbers = [], np.zeros(1, dtype=np.int64)
        numbered = _numbered(np.array(flat, dtype=np.int64), lengths)
        for order, (grams, sentence, number) in zip(self.orders, numbered, strict=True):
            entries, count = np.unique(sentence << 32 | number, return_counts=True)
            candidate, local = entries >> 32, entries & 0xFFFFFFFF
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


def _numbered(words: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For n = 1 to 4: the distinct n-grams' keys, then each occurrence's sentence and n-gram number."""
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    start, number = np.arange(len(words)), np.zeros(len(words), dtype=np.int64)
    room = lengths.cumsum()[sentence] - start
    for n in range(ORDERS):
        fits = room[start] > n
        start = start[fits]
        grams, number = np.unique(number[fits] << WORD_BITS | words[start + n], return_inverse=True)
        yield grams, sentence[start], number


# BLEU-1 to 4 (Papineni et al. 2002), with the COCO scorer's smoothing and closest reference length.


def bleu_statistics(references: References, overlaps: list[Overlap], lengths: np.ndarray) -> np.ndarray:
    """Per item: its length, the closest reference length, 4 clipped matches and 4 n-gram counts."""
    first = references.first[: len(lengths) + 1]
    item, sentence = ranges(first[:-1], first[1:])
    theirs = references.lengths[sentence]
    # The smallest distance wins, and the shorter reference a tie.
    closest = np.minimum.reduceat(np.abs(theirs - lengths[item]) << 32 | theirs, first[:-1]) & 0xFFFFFFFF
    columns = [lengths, closest]
    for order, overlap in zip(references.orders, overlaps, strict=True):
        most = np.zeros(len(overlap.count), dtype=order.count.dtype)
        np.maximum.at(most, overlap.ours, order.count[overlap.theirs])
        columns.append(np.bincount(overlap.candidate, np.minimum(overlap.count, most), minlength=len(lengths)))
    possible = [np.maximum(lengths - n, 0) for n in range(ORDERS)]
    return np.column_stack(columns + possible)


def bleu(statistics: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4 along the last axis, from one row of statistics or from many."""
    length, closest, matches, possible = np.split(statistics, [1, 2, 2 + ORDERS], axis=-1)
    precisions = (matches + 1e-15) / (possible + 1e-9)  # the COCO scorer's constants
    ratio = (length + 1e-15) / (closest + 1e-9)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
    return brevity * precisions.cumprod(axis=-1) ** (1 / np.arange(1, ORDERS + 1))


# CIDEr-D (Vedantam et al. 2015), which the COCO scorer and both papers call CIDEr.

SIGMA = 6.0  # of the length penalty, in words


class Cider:
    """Weights and norms of the references, computed once. Each item's references are one document."""

    def __init__(self, references: References) -> None:
        self.references = references
        self.weights, self.norms = [], []
        for order in references.orders:
            # The extra last weight is that of n-gram −1, which no reference has.
            weight = np.log(len(references)) - np.log(np.append(order.documents, 1))
            values = order.count * weight[order.key % max(len(order.grams), 1)]
            self.weights.append(weight)
            self.norms.append(np.sqrt(np.bincount(order.sentence, values**2, minlength=len(references.lengths))))

    def __call__(self, overlaps: list[Overlap], lengths: np.ndarray, items: np.ndarray) -> np.ndarray:
        total = np.zeros(len(items))
        for order, overlap, weights, norms in zip(
            self.references.orders, overlaps, self.weights, self.norms, strict=True
        ):
            weight = weights[overlap.gram]
            own_norms = np.sqrt(np.bincount(overlap.candidate, (overlap.count * weight) ** 2, minlength=len(items)))
            candidate, sentence = overlap.candidate[overlap.ours], order.sentence[overlap.theirs]
            theirs = order.count[overlap.theirs]
            product = np.minimum(overlap.count[overlap.ours], theirs) * theirs * weight[overlap.ours] ** 2
            scale = own_norms[candidate] * norms[sentence]
            penalty = np.exp(-((lengths[candidate] - self.references.lengths[sentence]) ** 2) / (2 * SIGMA**2))
            total += np.bincount(candidate, penalty * product / np.where(scale > 0, scale, 1), minlength=len(items))
        return 10 * total / ORDERS / (self.references.first[items + 1] - self.references.first[items])


# ROUGE-L (Lin 2004) as the COCO scorer has it: the best precision and the best recall over the references.

BETA = 1.2


def rouge_l(references: References, candidates: Sequence[Tokens]) -> np.ndarray:
    """Of each candidate, against the references of the item of its number."""
    lengths, first = np.array(list(map(len, candidates))), references.first[: len(candidates) + 1]
    common = _common_lengths(references, candidates, lengths, first)
    precision = np.maximum.reduceat(common, first[:-1]) / np.maximum(lengths, 1)
    recall = np.maximum.reduceat(common / references.lengths[: first[-1]], first[:-1])
    return (1 + BETA**2) * precision * recall / np.where(precision > 0, recall + BETA**2 * precision, 1)


def _common_lengths(
    references: References, candidates: Sequence[Tokens], lengths: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Each reference's longest common subsequence with its item's candidate, bit-parallel (Hyyrö 2004).

    A number has one bit for each word of the candidate, so past 62 words it must be a Python integer.
    """
    kind, size = np.int64 if lengths.max() <= 62 else object, len(references.words) + 1
    item, place = ranges(np.zeros_like(lengths), lengths)
    words = np.array([references.words.get(word, size - 1) for tokens in candidates for word in tokens], dtype=np.int64)
    keys, which = np.unique(item * size + words, return_inverse=True)
    places = np.zeros(len(keys) + 1, kind)  # where a candidate has a word; the last is for the words that it lacks
    np.add.at(places, which, 1 << place.astype(kind))
    item_of, theirs = np.repeat(np.arange(len(lengths)), np.diff(first)), references.lengths[: first[-1]]
    bits = places[_find(keys, np.repeat(item_of, theirs) * size + references.flat[: theirs.sum()])]
    ones, starts = (1 << lengths.astype(kind)[item_of]) - 1, theirs.cumsum() - theirs
    rows, going = ones.copy(), np.arange(len(theirs))
    for step in range(theirs.max()):
        going = going[theirs[going] > step]
        row = rows[going]
        matched = row & bits[starts[going] + step]
        rows[going] = ((row + matched) | (row - matched)) & ones[going]
    return lengths[item_of] - np.array(list(map(int.bit_count, rows.tolist())))
