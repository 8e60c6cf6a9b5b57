"""Replacing a word by one of its ranked synonyms, in the same inflection."""

from functools import cache
from pathlib import Path

from bertcap.augmentation.edits import Edit, Pick, Word, edit_for, is_word
from bertcap.augmentation.thesaurus import read_thesaurus, wordnet
from bertcap.english import DETERMINERS, FUNCTION_WORDS
from bertcap.settings import Augment


class Synonyms:
    def __init__(self, settings: Augment) -> None:
        self.settings, self.wordnet = settings, wordnet()
        self.own = read_thesaurus(Path(settings.thesaurus)) if settings.thesaurus else None
        self._ranked = cache(self._rank)
        self._reading = cache(self._read)

    def ranked(self, word: Word) -> list[str]:
        """The word's synonyms as they would stand in the caption, the closest first."""
        in_phrase = False  # after "a" or "a tall", `building` is a noun, not a form of `build`
        for before in reversed(word.caption[: word.start].lower().split()[-4:]):
            in_phrase = before in DETERMINERS
            if in_phrase or self._reading(before, True)[1] != "a":
                break
        return self._ranked(word.text.lower(), in_phrase)

    def _read(self, text: str, in_phrase: bool) -> tuple[str, str, str]:
        """The most frequent (lemma, part of speech, form) that fits."""
        counts = self.wordnet.counts

        def likelihood(reading: tuple[str, str, str]) -> tuple[bool, float]:
            lemma, part, form = reading
            # A lemma's count is shared among its forms.
            return not in_phrase or part in "na", (counts[part, lemma] + 0.5) / (1 if form == "base" else 3)

        readings = [reading for reading in self.wordnet.inflector.readings(text) if reading[1::-1] in counts]
        return max(readings, key=likelihood, default=(text, "n", "base"))

    def _rank(self, text: str, in_phrase: bool) -> list[str]:
        if text in FUNCTION_WORDS:
            return []
        lemma, part, form = self._reading(text, in_phrase)
        if self.own is None:
            lemmas = [word for word in self.wordnet.synonyms.get((part, lemma), []) if word not in FUNCTION_WORDS]
        elif text in self.own:
            lemmas, form = self.own[text], "base"
        else:
            lemmas = self.own.get(lemma, [])
        forms = (self.wordnet.inflector.inflect(synonym, part, form) for synonym in lemmas)
        return list(dict.fromkeys(word for word in forms if word and word.lower() != text and is_word(word)))

    def can_replace(self, word: Word) -> bool:
        return bool(self.ranked(word))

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
