"""Replacing a word by one drawn by its frequency in the captions: as much change as BERT makes, with no sense."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bertcap.augmentation.edits import Candidates, Edit, Pick, Word, draw_position, edit_for, words_of
from bertcap.config.settings import Augment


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
