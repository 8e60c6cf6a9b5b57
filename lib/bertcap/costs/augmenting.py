"""The cost of notebook 02, from a few of the captions."""

from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.config.settings import Augment
from bertcap.costs.measuring import NOTEBOOK_SECONDS, Cost, gpu_peak, stand_in, timed
from bertcap.data.subsets import Subset

CAPTIONS = 128
TEXT_SECONDS, TEXT_BYTES = 1.5e-4, 130  # for a copy: to splice, count and store it
WORD_BYTES = 700  # for a word's stored predictions


class Augmenting:
    """Stages share the model's predictions, so each is charged only for the words that no earlier one covered."""

    def __init__(self, corpus: pd.DataFrame, scratch: Path) -> None:
        self.corpus, self.scratch = corpus, scratch
        train = corpus.loc[corpus["split"] == "train", "caption"]
        self.captions, self.texts = len(train), train.iloc[:: max(1, len(train) // CAPTIONS)][:CAPTIONS].tolist()
        self.words = sum(len(words_of(text)[0]) for text in self.texts) / len(self.texts)  # in a caption
        self.covered: dict[tuple[str, bool], float] = {}
        self.word_seconds: dict[tuple[str, bool, str], float] = {}

    def __call__(self, given: dict[str, Any]) -> Cost:
        settings = Augment(**given["settings"])
        captions = len(Subset(**given.get("subset", {})).rows(self.corpus))
        seconds, disk = captions * settings.d * TEXT_SECONDS, captions * settings.d * TEXT_BYTES
        if settings.method == "bert":
            picks = max(settings.p, 1 / self.words) * (settings.d - settings.keep_original)
            share = captions / self.captions * (1 if settings.fresh else picks)  # of all training words
            if settings.draw == "top_k" and settings.engine == "bertcap":
                before = self.covered.get((settings.model, settings.int8), 0)
                share = min(share, 1) * (1 - before)
                self.covered[settings.model, settings.int8] = before + share
            words = round(share * self.captions * self.words)
            seconds, disk = seconds + words * self._word_seconds(settings), disk + words * WORD_BYTES
        return Cost(NOTEBOOK_SECONDS + seconds, disk, gpu_peak())

    def _word_seconds(self, settings: Augment) -> float:
        if (key := (settings.model, settings.int8, settings.engine)) not in self.word_seconds:
            model = stand_in(settings.model, "AutoModelForMaskedLM", self.scratch)
            one_word = Augment(method="bert", model=model, int8=settings.int8, engine=settings.engine, p=1e-6)
            list(make_copies(self.texts[:4], one_word, 1))
            self.word_seconds[key] = timed(lambda: list(make_copies(self.texts, one_word, 0)))[0] / len(self.texts)
        return self.word_seconds[key]
