"""Replacing a word by a draw from a masked language model, given the rest of the original caption."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from bertcap.augmentation.edits import Candidates, Edit, Pick, Word, draw_position, edit_for
from bertcap.augmentation.masked_lm import masked_lm
from bertcap.augmentation.predictions import PredictionCache, row_type
from bertcap.config.settings import Augment
from bertcap.models.cpu_kernels import largest
from bertcap.system.devices import working_dtype
from bertcap.system.hub import folder_identity


class Contextual:
    def __init__(self, settings: Augment, cache: Path | None, batch_size: int, device: str) -> None:
        self.settings, self.batch_size = settings, batch_size
        self.lm = masked_lm(settings.model, device, settings.int8)
        self.spellings = self.lm.words
        self.top_k = min(settings.top_k, len(self.lm.words))
        rounded = "" if working_dtype(self.lm.device, self.lm.precision) == torch.float32 else "-bf16"
        rounded = "-int8" if self.lm.int8 else rounded
        self.cache = PredictionCache(cache and cache / f"{folder_identity(self.lm.folder)}{rounded}", self.top_k)
        self.numbers: dict[str, int] = {}  # one number for all the tokens that spell a word
        self.spelling = np.array(
            [self.numbers.setdefault(word.casefold(), len(self.numbers)) for word in self.lm.words]
        )

    def can_replace(self, word: Word) -> bool:
        return True

    def candidates(self, words: list[Word]) -> Iterator[Candidates]:
        """The top_k predictions, less the word itself."""
        rows = self.cache.rows(words, self._top_predictions)
        for word, tokens, probabilities in zip(words, rows["tokens"], rows["probabilities"], strict=True):
            differs = self.spelling[tokens] != self.numbers.get(word.text.casefold(), -1)
            yield self._whole_words(word, tokens, probabilities * differs)

    def replace(self, picks: list[Pick]) -> list[Edit | None]:
        words = [pick.word for pick in picks]
        if self.settings.draw == "top_k":
            return list(map(self._draw, picks, self.candidates(words)))
        edits: list[Edit | None] = [None] * len(picks)
        vocabulary = np.arange(len(self.lm.words))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            for n, probabilities in zip(batch, distributions.cpu().numpy(), strict=True):
                edits[n] = self._draw(picks[n], self._whole_words(words[n], vocabulary, probabilities))
        return edits

    def _top_predictions(self, words: list[Word]) -> np.ndarray:
        rows = np.zeros(len(words), row_type(self.top_k))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            probabilities, tokens = largest(distributions, self.top_k)
            tokens, order = tokens.sort(-1)  # by token, so that rounding cannot reorder near ties
            rows["tokens"][batch] = tokens.cpu().numpy()
            rows["probabilities"][batch] = probabilities.gather(-1, order).cpu().numpy()
        return rows

    def _whole_words(self, word: Word, tokens: np.ndarray, probabilities: np.ndarray) -> Candidates:
        return Candidates(tokens, probabilities * self.lm.whole[word.caption[: word.start][-1:].isspace()][tokens])

    def _draw(self, pick: Pick, among: Candidates) -> Edit | None:
        """With no candidate, the word stays."""
        drawn = draw_position(among.weights.cumsum(dtype=np.float64), among.barred, pick.chance)
        return edit_for(pick.word, self.spellings[among.numbers[drawn[0]]], drawn[1]) if drawn else None
