"""Replacing a word by one of its ranked synonyms, in the same inflection."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from bertcap.augmentation.edits import Candidates, Edit, Pick, Word, edit_for, is_word
from bertcap.augmentation.offensive import LEFT_ALONE, OFFENSIVE
from bertcap.augmentation.thesaurus import read_thesaurus, wordnet
from bertcap.config.settings import Augment
from bertcap.data.english import DETERMINERS, FUNCTION_WORDS


class Synonyms:
    def __init__(self, settings: Augment) -> None:
        self.settings, self.wordnet = settings, wordnet()
        self.own = read_thesaurus(Path(settings.thesaurus)) if settings.thesaurus else None
        self._ranked = cache(self._rank)
        self._reading = cache(self._read)
        self.spellings: list[str] = []
        self._candidates = cache(self._weighted)

    def ranked(self, word: Word) -> list[str]:
        """The word's synonyms as they would stand in the caption, the closest first."""
        before = word.caption[: word.start].lower().split()[-4:]
        return self._ranked(word.text.lower(), self._expected(before, word.text))

    def _expected(self, before: list[str], text: str) -> str:
        """The parts of speech that the words before make likely. There is no tagger, only these two rules."""
        for earlier in reversed(before):  # after "a", "a tall" or "of", `building` is no form of `build`
            if earlier in DETERMINERS or earlier == "of":
                return "na"
            if self._reading(earlier, "na")[1] != "a":
                break
        follows_noun = (
            before and before[-1] not in FUNCTION_WORDS and self._reading(before[-1], "na")[1:] == ("n", "base")
        )
        singular = {"a", "an"}.intersection(before[-3:])  # in "a boy balances", no plural can follow
        return "v" if follows_noun and singular and text.endswith("s") else "nvar"

    def _read(self, text: str, expected: str) -> tuple[str, str, str]:
        """The most frequent (lemma, part of speech, form) that fits."""
        counts = self.wordnet.counts

        def likelihood(reading: tuple[str, str, str]) -> tuple[bool, float]:
            lemma, part, form = reading
            # A lemma's count is shared among its forms.
            return part in expected, (counts[part, lemma] + 0.5) / (1 if form == "base" else 3)

        readings = [reading for reading in self.wordnet.inflector.readings(text) if reading[1::-1] in counts]
        return max(readings, key=likelihood, default=(text, "n", "base"))

    def _rank(self, text: str, expected: str) -> list[str]:
        if text in FUNCTION_WORDS:
            return []
        lemma, part, form = self._reading(text, expected)
        if self.own is None:
            offered = [] if lemma in LEFT_ALONE else self.wordnet.synonyms.get((part, lemma), [])
            lemmas = [word for word in offered if word not in FUNCTION_WORDS and word not in OFFENSIVE]
        elif text in self.own:
            lemmas, form = self.own[text], "base"
        else:
            lemmas = self.own.get(lemma, [])
        forms = (self.wordnet.inflector.inflect(synonym, part, form) for synonym in lemmas)
        return list(dict.fromkeys(word for word in forms if word and word.lower() != text and is_word(word)))

    def can_replace(self, word: Word) -> bool:
        return bool(self.ranked(word))

    def candidates(self, words: list[Word]) -> Iterator[Candidates]:
        return (self._candidates(word.text.lower(), *self.ranked(word)) for word in words)

    def _weighted(self, text: str, *synonyms: str) -> Candidates:
        """The distribution that `_draw` draws from."""
        q, excluded = self.settings.q, self.settings.draw == "top_k"
        words = synonyms[: self.settings.top_k] if excluded else (*synonyms, text)
        weights = q * (1 - q) ** np.arange(len(words))
        if not excluded:
            weights[-1] /= q
        self.spellings += words
        return Candidates(np.arange(len(self.spellings) - len(words), len(self.spellings)), weights)

    def replace(self, picks: list[Pick]) -> list[Edit | None]:
        return list(map(self._draw, picks))

    def _draw(self, pick: Pick) -> Edit | None:
        """Rank r has probability q(1 − q)^(r − 1). What is left keeps the word, unless the draw excludes it."""
        q, synonyms, mass = self.settings.q, self.ranked(pick.word), 1.0
        if self.settings.draw == "top_k":
            synonyms = synonyms[: self.settings.top_k]
            mass = 1 - (1 - q) ** len(synonyms)
        for rank, synonym in enumerate(synonyms, 1):
            if pick.chance * mass < 1 - (1 - q) ** rank:
                return edit_for(pick.word, synonym, q * (1 - q) ** (rank - 1) / mass)
        return None
