"""d copies of each caption, by any method."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Protocol, assert_never

import numpy as np

from bertcap.augmentation.edits import (
    Candidates,
    Copy,
    Edit,
    Pick,
    Word,
    draw_position,
    draws_for,
    edit_for,
    select,
    splice,
    words_of,
)
from bertcap.augmentation.synonyms import Synonyms
from bertcap.config.settings import Augment, checked
from bertcap.errors import InputError
from bertcap.system.limits import check_caption
from bertcap.system.progress import Progress

# Replacing a word by one drawn by its frequency in the captions: as much change as BERT makes, with no sense.


class RandomWords:
    def __init__(self, settings: Augment, captions: list[str]) -> None:
        counts = Counter(word.text.lower() for text in captions for word in words_of(text)[0])
        self.spellings = sorted(counts)
        self.every = (
            np.arange(len(counts)),
            np.array([counts[word] for word in self.spellings]) / max(counts.total(), 1),
        )
        self.totals = self.every[1].cumsum()
        self.barred = {word: n for n, word in enumerate(self.spellings)} if settings.draw == "top_k" else {}

    def can_replace(self, word: Word) -> bool:
        return True

    def candidates(self, words: list[Word]) -> Iterator[Candidates]:
        return (Candidates(*self.every, self.barred.get(word.text.lower(), -1)) for word in words)

    def replace(self, picks: list[Pick]) -> list[Edit | None]:
        return list(map(self._draw, picks))

    def _draw(self, pick: Pick) -> Edit | None:
        drawn = draw_position(self.totals, self.barred.get(pick.word.text.lower(), -1), pick.chance)
        return edit_for(pick.word, self.spellings[drawn[0]], drawn[1]) if drawn else None


CHUNK = 1_000  # captions at a time: bounds memory, and is what an interruption can lose


class Replacer(Protocol):
    spellings: list[str]

    def can_replace(self, word: Word) -> bool: ...

    def candidates(self, words: list[Word]) -> Iterator[Candidates]: ...

    def replace(self, picks: list[Pick]) -> list[Edit | None]: ...


def augment(
    captions: Iterable[str],
    method: str = "bert",
    *,
    p: float = 0.1,
    d: int = 2,
    seed: int = 0,
    model: str | os.PathLike[str] = "bert-base-uncased",
    q: float = 0.5,
    selection: str = "count",
    draw: str = "top_k",
    top_k: int = 100,
    thesaurus: str | os.PathLike[str] | None = None,
    engine: str = "bertcap",
    keep_original: bool = True,
    int8: bool = False,
    batch_size: int = 64,
    device: str = "auto",
) -> list[list[str]]:
    """Return d captions for each caption, the original first.

    The defaults are a study's, and the rule of the library that Atliha and Šešok ran: the share `p` of the words,
    and one at least, is replaced by one of the model's `top_k` other words (`bert`), by its r-th synonym with a weight
    of q(1 − q)^(r − 1) (`synonym`), or by a word drawn by its frequency in `captions` (`random`).
    `selection="independent", draw="full"` is the rule that they wrote down, under which a copy may stay unchanged.
    """
    settings = checked(
        Augment,
        method=method,
        p=p,
        d=d,
        q=q,
        selection=selection,
        draw=draw,
        top_k=top_k,
        model=os.fspath(model),
        thesaurus=thesaurus and os.fspath(thesaurus),
        engine=engine,
        keep_original=keep_original,
        int8=int8,
    )
    copies = make_copies(captions, settings, seed, batch_size=batch_size, device=device)
    return [[copy.text for copy in group] for group in copies]


def make_copies(
    captions: Iterable[str],
    settings: Augment,
    seed: int,
    *,
    cache: Path | None = None,
    batch_size: int = 64,
    device: str = "auto",
) -> Iterator[list[Copy]]:
    """As `augment`, with each copy's edits. `cache` is a folder that keeps the model's predictions."""
    if isinstance(captions, str) or not isinstance(captions, Iterable):
        raise InputError("captions must be a list of texts; put a single caption in brackets")
    if isinstance(captions, Mapping) or hasattr(captions, "columns"):  # going through those would give their keys
        raise InputError("captions must be a list of texts; of a table, give its caption column")
    if batch_size < 1:
        raise InputError("batch_size must be at least 1")
    if settings.method in ("file", "function"):
        raise InputError(f"the method {settings.method} gives copies of a study's items, not of single captions")
    texts = [check_caption(text, f"caption {n}") for n, text in enumerate(captions)]
    first = int(settings.keep_original)
    if settings.method in ("none", "repeat") or settings.p == 0 or settings.d == first or not texts:
        yield from ([Copy(text)] * (1 if settings.method == "none" else settings.d) for text in texts)
        return
    if settings.engine == "nlpaug":
        from bertcap.augmentation.nlpaug_engine import library_copies

        made = library_copies(texts, settings, seed, batch_size, device)
    else:
        made = _own_copies(texts, settings, seed, replacer_for(texts, settings, cache, batch_size, device))
    with Progress("augmenting") as progress:
        for number, (text, copies) in enumerate(zip(texts, made, strict=True), 1):
            yield [Copy(text)] * first + copies
            progress.show(f"{number:,} of {len(texts):,} captions", last=number == len(texts))


def replacer_for(
    texts: list[str],
    settings: Augment,
    cache: Path | None,
    batch_size: int = 64,
    device: str = "auto",
    exact: bool = False,
) -> Replacer:
    """With `exact`, a model computes in fp32 whatever the study's precision."""
    match settings.method:
        case "bert":
            from bertcap.augmentation.masked_lm import Contextual  # the others need no torch

            return Contextual(settings, cache, batch_size, device, exact)
        case "synonym":
            return Synonyms(settings)
        case "random":
            return RandomWords(settings, texts)
        case "none" | "repeat" | "file" | "function":
            raise InputError(f"the method {settings.method} replaces no words")
        case unknown:
            assert_never(unknown)


def _own_copies(texts: list[str], settings: Augment, seed: int, replacer: Replacer) -> Iterator[list[Copy]]:
    seen: Counter[str] = Counter()
    numbers = range(int(settings.keep_original), settings.d)
    for start in range(0, len(texts), CHUNK):
        plans = []
        for text in texts[start : start + CHUNK]:
            words, tokens = words_of(text)
            words = list(filter(replacer.can_replace, words))
            plans.append(
                (text, [select(words, tokens, settings, draws_for(seed, text, seen[text], n)) for n in numbers])
            )
            seen[text] += 1
        edits = iter(replacer.replace([pick for _, copies in plans for picks in copies for pick in picks]))
        for text, copies in plans:
            made = [tuple(filter(None, islice(edits, len(picks)))) for picks in copies]
            yield [Copy(splice(text, changes), changes) for changes in made]
