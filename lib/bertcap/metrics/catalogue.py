"""Every metric, declared once. A new one is a function of a `Scoring`, and a line in `METRICS`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bertcap.metrics.java import why_no_java
from bertcap.metrics.meteor import meteor
from bertcap.metrics.ngrams import Cider, Overlap, Tokens, bleu, bleu_statistics, rouge_l
from bertcap.metrics.spice import spice, why_no_spice

PRIMARY = "CIDEr"  # what claims, searches and figures are about, unless they name another
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOKEN_MODEL, TOKEN_LAYERS = "google-bert/bert-base-uncased", 9  # of BERTScore; its authors chose that layer for it


class Result(NamedTuple):
    """One system's scores, from 0 to 1."""

    corpus: float
    items: np.ndarray
    without: np.ndarray | None = None  # the corpus's score without each item, where it is not the items' mean

    @property
    def shares(self) -> np.ndarray | None:
        """The jackknife's pseudo-values. Their mean is the corpus's score, and varies with the items as that does."""
        if self.without is None:
            return None
        return self.corpus + (len(self.items) - 1) * (self.without.mean() - self.without)


@dataclass
class Scoring:
    """Several systems' tokenised captions for the same items. What metrics share is worked out once."""

    systems: Sequence[Sequence[Tokens]]
    references: Sequence[Sequence[Tokens]]
    cider: Cider
    texts: Sequence[Sequence[str]]  # the systems and the references as they were written
    reference_texts: Sequence[Sequence[str]]
    cache: Path | None = None
    results: dict[str, list[Result]] = field(default_factory=dict)

    def __getitem__(self, metric: str) -> list[Result]:
        if metric not in self.results:
            self.results[metric] = METRICS[metric].compute(self)
        return self.results[metric]

    @cached_property
    def items(self) -> np.ndarray:
        return np.arange(len(self.references))

    @cached_property
    def matches(self) -> list[tuple[list[Overlap], np.ndarray]]:
        """For each system: its n-grams that the references share, and its captions' lengths."""
        index = self.cider.references
        return [(index.overlaps(system, self.items), np.array(list(map(len, system)))) for system in self.systems]

    @cached_property
    def bleu_statistics(self) -> list[np.ndarray]:
        return [bleu_statistics(self.cider.references, *found) for found in self.matches]


def _means(systems: Iterable[np.ndarray]) -> list[Result]:
    return [Result(items.mean(), items) for items in systems]


def _bleu(scoring: Scoring, order: int) -> list[Result]:
    results = []
    for rows in scoring.bleu_statistics:
        total = rows.sum(axis=0)
        results.append(Result(bleu(total)[order - 1], bleu(rows)[:, order - 1], bleu(total - rows)[:, order - 1]))
    return results


def _rouge(scoring: Scoring) -> list[Result]:
    return _means(rouge_l(scoring.cider.references, system) for system in scoring.systems)


def _cider(scoring: Scoring) -> list[Result]:
    return _means(scoring.cider(overlaps, lengths, scoring.items) for overlaps, lengths in scoring.matches)


def _meteor(scoring: Scoring) -> list[Result]:
    return [Result(*found) for found in meteor(scoring.systems, scoring.references, scoring.cache)]


def _spice(scoring: Scoring) -> list[Result]:
    return _means(spice(scoring.systems, scoring.references, scoring.cache))


def _spider(scoring: Scoring) -> list[Result]:
    return _means((a.items + b.items) / 2 for a, b in zip(scoring["SPICE"], scoring["CIDEr"], strict=True))


def _sbert(scoring: Scoring) -> list[Result]:
    from bertcap.metrics.sbert import sbert  # which brings torch

    return _where_written(scoring, sbert(SENTENCE_MODEL, scoring.texts, scoring.reference_texts, scoring.cache))


def _bert_score(scoring: Scoring) -> list[Result]:
    from bertcap.metrics.bertscore import bert_score

    return _where_written(scoring, bert_score(TOKEN_MODEL, TOKEN_LAYERS, scoring.texts, scoring.reference_texts))


def _where_written(scoring: Scoring, systems: list[np.ndarray]) -> list[Result]:
    """A caption without a word scores 0."""
    written = ([bool(tokens) for tokens in system] for system in scoring.systems)
    return _means(np.where(has_words, own, 0.0) for has_words, own in zip(written, systems, strict=True))


@dataclass(frozen=True)
class Program:
    """A Java program that a metric runs."""

    why_not: Callable[[bool], str | None]  # it may download what it needs, if it is given true
    start_seconds: float  # these two are for a dry run's estimate
    caption_seconds: float


@dataclass(frozen=True)
class Metric:
    compute: Callable[[Scoring], list[Result]]
    is_mean: bool  # whether the corpus's score is the mean of its items'
    program: Program | None = None
    model: str | None = None  # on Hugging Face


METEOR = Program(lambda _fetch: why_no_java(), 4, 0.002)
SPICE = Program(why_no_spice, 12, 0.04)
METRICS = {
    **{f"BLEU-{order}": Metric(partial(_bleu, order=order), is_mean=False) for order in (1, 2, 3, 4)},
    "METEOR": Metric(_meteor, is_mean=False, program=METEOR),
    "ROUGE-L": Metric(_rouge, is_mean=True),
    "CIDEr": Metric(_cider, is_mean=True),
    "SPICE": Metric(_spice, is_mean=True, program=SPICE),
    "SPIDEr": Metric(_spider, is_mean=True, program=SPICE),
    "SBERT": Metric(_sbert, is_mean=True, model=SENTENCE_MODEL),
    "BERTScore": Metric(_bert_score, is_mean=True, model=TOKEN_MODEL),
}
# A study's default. It stays as it is when a metric is added, since it is part of every stored evaluation's key.
OF_THE_PAPERS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "SPICE", "SPIDEr")
WITHOUT_JAVA = tuple(name for name in OF_THE_PAPERS if not METRICS[name].program)


def unavailable_metrics(metrics: Iterable[str], *, fetch: bool = True) -> dict[str, str]:
    """{metric: why it cannot be computed}. With `fetch`, CoreNLP is downloaded if SPICE needs it."""
    programs = {name: METRICS[name].program for name in metrics}
    reasons = {program: program.why_not(fetch) for program in set(programs.values()) if program}
    return {name: reason for name, program in programs.items() if program and (reason := reasons[program])}
