"""BLEU-1 to 4 (Papineni et al. 2002), with the COCO scorer's smoothing and closest reference length."""

import numpy as np

from bertcap.metrics.ngrams import ORDERS, Overlap, References, ranges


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
