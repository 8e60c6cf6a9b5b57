"""Copies that are drawn anew at every showing, from each word's candidates, which are stored once."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from bertcap.augmentation.copies import CHUNK, replacer_for
from bertcap.augmentation.edits import Candidates, Word, draw_position, draws_for, edit_for, select, splice, words_of
from bertcap.config.settings import Augment
from bertcap.system.arrayfiles import load_arrays, save_arrays
from bertcap.system.progress import batches_of

CANDIDATES = "candidates.safetensors"


class Fresh(Protocol):
    rule: Augment
    first_copy: int  # a caption's copies from this number on are drawn

    def __call__(self, source: int, original: str, showing: int, /) -> str:
        """A copy of the caption in the corpus row `source`."""


def save_candidates(train: pd.DataFrame, settings: Augment, cache: Path | None, folder: Path) -> None:
    """For the corpus rows `train`. Each place of a word names a list of candidates, which places may share."""
    replacer = replacer_for(train["caption"].tolist(), settings, cache)
    places: list[tuple[int, ...]] = []  # corpus row, its tokens, the word's start and end, list, barred position
    lists: dict[int, int] = {}  # by the identity of their weights, which `kept` holds alive
    kept: list[Candidates] = []
    for chunk in batches_of(list(train["caption"].items()), CHUNK, "finding every word's candidates"):
        found = ((source, *words_of(text)) for source, text in chunk)
        slots = [
            (source, tokens, word) for source, words, tokens in found for word in words if replacer.can_replace(word)
        ]
        for (source, tokens, word), among in zip(slots, replacer.candidates([slot[2] for slot in slots]), strict=True):
            if lists.setdefault(id(among.weights), len(kept)) == len(kept):
                kept.append(among._replace(numbers=among.numbers.copy()))
            places.append((source, tokens, word.start, word.end, lists[id(among.weights)], among.barred))
    number_type = np.min_scalar_type(len(replacer.spellings))
    arrays = {
        "places": np.array(places, dtype=np.int32).reshape(-1, 6),
        "bounds": np.cumsum([0, *(len(among.numbers) for among in kept)]),
        "numbers": np.concatenate([[], *(among.numbers for among in kept)], dtype=number_type, casting="unsafe"),
        # Half precision halves the file. It is kept from underflow by making each list's largest weight 1.
        "weights": np.concatenate([[], *(a.weights / (a.weights.max(initial=0) or 1) for a in kept)], dtype="f2"),
    }
    rule = settings.model_dump(include={"p", "selection", "keep_original"})
    save_arrays(folder / CANDIDATES, "candidates", arrays, rule=rule, spellings=replacer.spellings)


class FreshCopies:
    """A copy depends only on the seed, the caption and the showing, so a resumed run draws the same ones."""

    def __init__(self, folder: Path, seed: int) -> None:
        arrays, notes = load_arrays(folder / CANDIDATES, "candidates")
        self.rule, self.spellings, self.seed = Augment(**notes["rule"]), notes["spellings"], seed
        self.places, self.bounds, self.numbers, self.weights = map(
            arrays.__getitem__, ("places", "bounds", "numbers", "weights")
        )
        self.sources = self.places[:, 0].astype(np.int64)
        self.first_copy = int(self.rule.keep_original)  # the copies from this number on are drawn
        self._totals = lru_cache(maxsize=1024)(self._running_totals)

    def _running_totals(self, number: int) -> np.ndarray:
        return self.weights[self.bounds[number] : self.bounds[number + 1]].cumsum(dtype=np.float64)

    def __call__(self, source: int, original: str, showing: int) -> str:
        """A copy of the caption in the corpus row `source`."""
        rows = self.places[slice(*self.sources.searchsorted([source, source + 1]))].tolist()
        if not rows:
            return original
        places = {Word(original, start, end): (number, barred) for _, _, start, end, number, barred in rows}
        edits = []
        for word, chance in select(
            list(places), rows[0][1], self.rule, draws_for(self.seed, original, source, showing)
        ):
            number, barred = places[word]
            if drawn := draw_position(self._totals(number), barred, chance):
                edits.append(edit_for(word, self.spellings[self.numbers[self.bounds[number] + drawn[0]]], drawn[1]))
        return splice(original, list(filter(None, edits)))


def fresh_copies(augmented: Path | None, seed: int) -> FreshCopies | None:
    """None unless notebook 02 stored candidates in the folder `augmented`."""
    return FreshCopies(augmented, seed) if augmented and (augmented / CANDIDATES).exists() else None
