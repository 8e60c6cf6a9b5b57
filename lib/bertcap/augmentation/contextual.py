"""Replacing a word by a draw from a masked language model, given the rest of the original caption."""

from pathlib import Path

import numpy as np
import torch

from bertcap.augmentation.edits import Edit, Pick, Word, edit_for
from bertcap.augmentation.masked_lm import masked_lm
from bertcap.augmentation.predictions import PredictionCache, row_type
from bertcap.config.settings import Augment
from bertcap.models.cpu_kernels import largest
from bertcap.system.devices import working_dtype
from bertcap.system.hub import folder_identity


class Contextual:
    def __init__(self, settings: Augment, cache: Path | None, batch_size: int, device: str) -> None:
        self.settings, self.batch_size = settings, batch_size
        self.lm = masked_lm(settings.model, device)
        self.top_k = min(settings.top_k, len(self.lm.words))
        rounded = "" if working_dtype(self.lm.device, self.lm.precision) == torch.float32 else "-bf16"
        self.cache = PredictionCache(cache and cache / f"{folder_identity(self.lm.folder)}{rounded}", self.top_k)
        self.numbers: dict[str, int] = {}  # one number for all the tokens that spell a word
        self.spelling = np.array(
            [self.numbers.setdefault(word.casefold(), len(self.numbers)) for word in self.lm.words]
        )

    def can_replace(self, word: Word) -> bool:
        return True

    def replace(self, picks: list[Pick]) -> list[Edit | None]:
        words = [pick.word for pick in picks]
        if self.settings.draw == "top_k":
            rows = self.cache.rows(words, self._top_predictions)
            return list(map(self._draw_other, picks, rows["tokens"], rows["probabilities"]))
        edits: list[Edit | None] = [None] * len(picks)
        vocabulary = np.arange(len(self.lm.words))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            for n, probabilities in zip(batch, distributions.cpu().numpy(), strict=True):
                edits[n] = self._draw(picks[n], vocabulary, probabilities)
        return edits

    def _top_predictions(self, words: list[Word]) -> np.ndarray:
        rows = np.zeros(len(words), row_type(self.top_k))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            probabilities, tokens = largest(distributions, self.top_k)
            tokens, order = tokens.sort(-1)  # by token, so that rounding cannot reorder near ties
            rows["tokens"][batch] = tokens.cpu().numpy()
            rows["probabilities"][batch] = probabilities.gather(-1, order).cpu().numpy()
        return rows

    def _draw_other(self, pick: Pick, tokens: np.ndarray, probabilities: np.ndarray) -> Edit | None:
        differs = self.spelling[tokens] != self.numbers.get(pick.word.text.casefold(), -1)
        return self._draw(pick, tokens, probabilities * differs)

    def _draw(self, pick: Pick, tokens: np.ndarray, probabilities: np.ndarray) -> Edit | None:
        word = pick.word
        weights = probabilities * self.lm.whole[word.caption[: word.start][-1:].isspace()][tokens]
        totals = weights.cumsum(dtype=np.float64)
        if totals[-1] <= 0:  # no candidate: the word stays
            return None
        chosen = totals.searchsorted(pick.chance * totals[-1], side="right")
        return edit_for(word, self.lm.words[tokens[chosen]], weights[chosen] / totals[-1])
