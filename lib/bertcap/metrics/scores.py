"""Scoring raw captions against raw references."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import chain, compress, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import METRICS, WITHOUT_JAVA, Result, Scoring, unavailable_metrics
from bertcap.metrics.java import ptb_tokenize, why_no_java
from bertcap.metrics.ngrams import Cider, References, Tokens
from bertcap.metrics.tokenizer import as_models_write, tokenize
from bertcap.system.limits import check_caption
from bertcap.system.storage import digest

# What the captions are like, apart from how they score.

# A caption that stops on one of these was cut off: "a man standing next to a".
BAD_ENDINGS = frozenset(
    "a an the and or of with in on at to for from by into his her its their is are while as then".split()
)
STYLE_MEASURES = ("length", "distinct captions %", "vocabulary used", "bad endings %")


def describe(captions: Sequence[Tokens]) -> dict[str, float]:
    values = [
        sum(map(len, captions)) / len(captions),
        100 * len(set(map(tuple, captions))) / len(captions),
        len({word for tokens in captions for word in tokens}),
        100 * sum(bool(tokens) and tokens[-1] in BAD_ENDINGS for tokens in captions) / len(captions),
    ]
    return dict(zip(STYLE_MEASURES, values, strict=True))


@dataclass(frozen=True, eq=False)
class Scores:
    """All scores are × 100. A metric that could not be computed is NaN, and `unavailable` says why."""

    corpus: dict[str, float]
    items: pd.DataFrame  # one row per id, one column per metric
    signature: str
    unavailable: dict[str, str]
    style: dict[str, float]  # length, distinct captions, vocabulary used, bad endings
    empty: int  # candidates without a word; each scores 0
    shares: pd.DataFrame  # for a metric that is no mean of its items: values for them of which it is the mean

    def _shown(self) -> dict[str, str]:
        return {name: "n/a" if name in self.unavailable else f"{value:.1f}" for name, value in self.corpus.items()}

    def __repr__(self) -> str:
        return f"Scores({', '.join(f'{name} {value}' for name, value in self._shown().items())}; {self.signature})"

    def _repr_html_(self) -> str:
        notes = [self.signature, *(f"{name}: {reason}" for name, reason in self.unavailable.items())]
        table = pd.DataFrame([self._shown()]).to_html(index=False, border=0)
        return f"{table}<small>{'<br>'.join(map(escape, notes))}</small>"


def mean_scores(draws: Sequence[Scores]) -> Scores:
    """Of several sets of captions for the same items."""
    first, *others = draws
    if not others:
        return first
    empty = sum(scores.empty for scores in draws)
    signature = re.sub(r"\|empty:\d+", f"|empty:{empty}", first.signature)
    return Scores(
        corpus={name: fmean(scores.corpus[name] for scores in draws) for name in first.corpus},
        items=sum((scores.items for scores in others), first.items) / len(draws),
        signature=f"{signature}|draws:{len(draws)}",
        unavailable=first.unavailable,
        style={name: fmean(scores.style[name] for scores in draws) for name in first.style},
        empty=empty,
        shares=sum((scores.shares for scores in others), first.shares) / len(draws),
    )


class Scorer:
    """References, tokenised and counted once, to score many systems or epochs against."""

    def __init__(
        self,
        references: Mapping[Any, Sequence[str]],
        *,
        metrics: Iterable[str] = WITHOUT_JAVA,
        tokenizer: str = "bertcap",
        documents: Iterable[Sequence[str]] | None = None,
        cache: Path | None = None,
    ) -> None:
        self.metrics = [metrics] if isinstance(metrics, str) else list(dict.fromkeys(metrics))
        if unknown := [name for name in self.metrics if name not in METRICS]:
            raise InputError(f"unknown metrics {listing(unknown)}; there are {', '.join(METRICS)}")
        if tokenizer not in ("auto", "ptb", "bertcap"):
            raise InputError(f"the tokenizer {tokenizer!r} is none of auto, ptb and bertcap")
        if not isinstance(references, Mapping) or not references:
            raise InputError("references must be a mapping {id: [text, ...]} with at least one item")
        if tokenizer == "auto":
            tokenizer = "bertcap" if why_no_java() else "ptb"
        self.tokenizer = tokenizer
        self.ids, self.cache = list(references), cache
        further = list(documents.values() if isinstance(documents, Mapping) else documents or [])
        groups = [_texts(texts, item) for item, texts in chain(references.items(), enumerate(further))]
        tokens = iter(self._tokenize([text for texts in groups for text in texts]))
        tokenised = [list(islice(tokens, len(texts))) for texts in groups]
        self.references, self.reference_texts = tokenised[: len(self.ids)], groups[: len(self.ids)]
        empty = [item for item, group in zip(self.ids, self.references, strict=True) if not (group and all(group))]
        if empty:
            raise InputError(f"these items have no reference, or one without a word: {listing(empty)}")
        if len(tokenised) < 2 and {"CIDEr", "SPIDEr"} & set(self.metrics):
            raise InputError(
                "CIDEr weighs words by their document frequencies over the items, so with one item every weight "
                "is 0; score several items together, or supply other items' references as `documents`"
            )
        self.index = References(tokenised)
        self.cider = Cider(self.index)
        self.unavailable = unavailable_metrics(self.metrics)

    @property
    def weightless(self) -> str | None:
        """Says so, if there are too few different items for CIDEr to weigh some item's words at all."""
        norms = np.diff(np.append(0, self.cider.norms[0].cumsum())[self.index.first])[: len(self.ids)]  # per item
        if not {"CIDEr", "SPIDEr"}.intersection(self.metrics) or norms.all():
            return None
        return (
            f"This set is too small for CIDEr: every word of {listing(compress(self.ids, norms == 0))} is in all "
            "items' references, and so weighs nothing. Score more items, or supply others as `documents`."
        )

    def _tokenize(self, texts: list[str]) -> list[Tokens]:
        """As tuples, which Python's collector stops watching. So many lists would cost a third of the time."""
        return list(map(tuple, ptb_tokenize(texts) if self.tokenizer == "ptb" else map(tokenize, texts)))

    def score(self, systems: Sequence[Mapping[Any, str]]) -> list[Scores]:
        """Score several sets of candidates. Each Java program starts once for all of them."""
        texts = list(map(self._in_order, systems))
        tokens = iter(self._tokenize([text for own in texts for text in own]))
        tokenised = [list(islice(tokens, len(self.ids))) for _ in systems]
        scoring = Scoring(tokenised, self.references, self.cider, texts, self.reference_texts, self.cache)
        wanted = [name for name in self.metrics if name not in self.unavailable]
        return [
            self._scores({name: scoring[name][number] for name in wanted}, candidates)
            for number, candidates in enumerate(tokenised)
        ]

    def bleu_statistics(self, candidates: Mapping[Any, str]) -> np.ndarray:
        """A row for each item. BLEU is a function of their sum."""
        texts = self._in_order(candidates)
        scoring = Scoring([self._tokenize(texts)], self.references, self.cider, [texts], self.reference_texts)
        return scoring.bleu_statistics[0]

    def score_draws(self, systems: Sequence[Sequence[Mapping[Any, str]]]) -> list[Scores]:
        """Each system captions every item once for each of its draws, and gets the mean of their scores."""
        scores = iter(self.score([candidates for draws in systems for candidates in draws]))
        return [mean_scores(list(islice(scores, len(draws)))) for draws in systems]

    def _in_order(self, candidates: Mapping[Any, str]) -> list[str]:
        if not isinstance(candidates, Mapping):
            raise InputError("candidates must be a mapping {id: text}")
        known = set(self.ids)
        sides = {
            "candidate": [i for i in self.ids if i not in candidates],
            "references": [i for i in candidates if i not in known],
        }
        problems = [f"no {side} for {listing(ids)}" for side, ids in sides.items() if ids]
        if problems:
            raise InputError(f"the ids differ between the two sides: {'; '.join(problems)}")
        return [check_caption(candidates[item], f"the candidate for {item!r}") for item in self.ids]

    def _scores(self, result: dict[str, Result], candidates: list[Tokens]) -> Scores:
        absent, ids = Result(np.nan, np.full(len(self.ids), np.nan)), pd.Index(pd.Series(self.ids, name="id"))
        chosen = {name: result.get(name, absent) for name in self.metrics}
        empty = sum(not tokens for tokens in candidates)
        signature = (
            f"tok:{self.tokenizer}|items:{len(self.ids)}|refs:{sum(map(len, self.references))}"
            f"|documents:{len(self.index)}|empty:{empty}|ids:{digest(sorted(map(str, self.ids)))[:8]}"
        )
        return Scores(
            corpus={name: 100 * float(found.corpus) for name, found in chosen.items()},
            items=100 * pd.DataFrame({name: found.items for name, found in chosen.items()}, ids),
            signature=signature,
            unavailable=dict(self.unavailable),
            style=describe(candidates),
            empty=empty,
            shares=100
            * pd.DataFrame({name: found.shares for name, found in chosen.items() if found.without is not None}, ids),
        )


def human_scores(references: Mapping[Any, Sequence[str]], metrics: Iterable[str]) -> dict[str, Any] | None:
    """How people score: each of an item's references in turn, up to five, against the item's other references.

    None unless two items or more have several. Items with one are left out, and so are the metrics that need Java.
    """
    several = {item: texts for item, texts in references.items() if len(texts) > 1}
    if len(several) < 2:
        return None
    turns, asked = [], [name for name in metrics if not METRICS[name].program]
    for turn in range(min(5, max(map(len, several.values())))):
        others = {item: list(texts) for item, texts in several.items()}
        held_out = {item: as_models_write(texts.pop(turn % len(texts))) for item, texts in others.items()}
        turns += Scorer(others, metrics=asked).score([held_out])
    left = fmean(map(len, several.values())) - 1
    return {"corpus": mean_scores(turns).corpus, "items": len(several), "references": left}


def _texts(references: Sequence[str], item: object) -> list[str]:
    where = f"the references of {item!r}"
    if isinstance(references, str) or not isinstance(references, Iterable):
        raise InputError(f"{where} must be a list of texts")
    return [check_caption(text, where) for text in references]
