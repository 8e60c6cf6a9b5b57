"""ROUGE-L (Lin 2004) as the COCO scorer has it: the best precision and the best recall over the references."""

from collections.abc import Sequence

from bertcap.metrics.ngrams import Tokens

BETA = 1.2


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    # The longest common subsequence, bit-parallel (Hyyrö 2004): one bit per word of the candidate.
    places: dict[str, int] = {}
    for place, word in enumerate(candidate):
        places[word] = places.get(word, 0) | 1 << place
    ones, longest, recall = (1 << len(candidate)) - 1, 0, 0.0
    for reference in references:
        row = ones
        for bits in filter(None, map(places.get, reference)):
            matched = row & bits
            row = (row + matched) | (row - matched)
        common = len(candidate) - (row & ones).bit_count()
        longest, recall = max(longest, common), max(recall, common / len(reference))
    if not longest:
        return 0.0
    precision = longest / len(candidate)
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)
