"""CIDEr-D (Vedantam et al. 2015), which the COCO scorer and both papers call CIDEr."""

import numpy as np

from bertcap.metrics.ngrams import ORDERS, Overlap, References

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
