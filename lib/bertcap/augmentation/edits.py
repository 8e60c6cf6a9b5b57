"""Which words of a caption a copy changes, and how the changes are spliced in."""

import hashlib
import math
import random
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bertcap.config.settings import Augment

# A marker such as <start> or [SEP], an abbreviation such as U.S., a word, or any other character.
TOKEN = re.compile(r"</?\w+>|\[[A-Z]+\]|(?:[A-Za-z]\.){2,}|[\w\u0300-\u036f]+(?:['’-][\w\u0300-\u036f]+)*|\S")
MOST_CHANGES = 10  # nlpaug's cap


class Word(NamedTuple):
    caption: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.caption[self.start : self.end]


class Pick(NamedTuple):
    """A selected word, and the uniform number that decides what replaces it."""

    word: Word
    chance: float


class Edit(NamedTuple):
    """`start` and `end` are positions in the original caption."""

    start: int
    end: int
    old: str
    new: str
    probability: float | None  # of drawing `new`, once the word was selected; nlpaug does not tell


class Copy(NamedTuple):
    text: str
    edits: Sequence[Edit] = ()


class Candidates(NamedTuple):
    """What may stand in a word's place. Words that have the same candidates share the two arrays."""

    numbers: np.ndarray  # in the replacer's `spellings`
    weights: np.ndarray  # need not add up to 1
    barred: int = -1  # a position here that is never drawn: the word itself


def draw_position(totals: np.ndarray, barred: int, chance: float) -> tuple[int, float] | None:
    """From running totals of weights: the position that a uniform number draws, and its probability."""
    before = totals[barred - 1] if barred > 0 else 0.0
    gap = totals[barred] - before if barred >= 0 else 0.0
    if not len(totals) or (mass := totals[-1] - gap) <= 0:
        return None
    aim = chance * mass
    position = min(int(totals.searchsorted(aim + gap if aim >= before else aim, side="right")), len(totals) - 1)
    return position, float((totals[position] - (totals[position - 1] if position else 0)) / mass)


def is_word(text: str) -> bool:
    """Letters of an alphabet that has case, and nothing else: not `।`, `汉` or `3rd`."""
    return text.isalpha() and (text.isascii() or all(letter.lower() != letter.upper() for letter in text))


def words_of(caption: str) -> tuple[list[Word], int]:
    """The words that may be replaced (`T-shirt` is one), and the number of tokens, punctuation included."""
    tokens = list(TOKEN.finditer(caption))
    words = [Word(caption, *t.span()) for t in tokens if is_word(t[0]) or is_word(re.sub(r"['’-]", "", t[0]))]
    return words, len(tokens)


def draws_for(seed: int, caption: str, occurrence: int, copy: int) -> random.Random:
    """Keyed on the caption itself, so that order, batching and resuming change nothing."""
    key = f"{seed}|{occurrence}|{copy}|{caption}".encode(errors="surrogatepass")
    return random.Random(int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()))


def select(words: list[Word], tokens: int, settings: Augment, draws: random.Random) -> list[Pick]:
    """The same draws serve every p, so a larger p selects a superset of the words."""
    lots = [(draws.random(), Pick(word, draws.random())) for word in words]
    if settings.selection == "independent":
        return [pick for lot, pick in lots if lot < settings.p]
    count = min(max(math.floor(settings.p * tokens + 1e-9), 1), MOST_CHANGES) if settings.p else 0
    return sorted(pick for _, pick in sorted(lots)[:count])


def edit_for(word: Word, new: str, probability: float) -> Edit | None:
    """The edit, in the old word's case. None if the draw gave the word back."""
    old = word.text
    if new.casefold() == old.casefold():
        return None
    if old.isupper() and (len(old) > 1 or word.caption.isupper()):
        new = new.upper()
    elif old[0].isupper():
        new = new[0].upper() + new[1:]
    return Edit(word.start, word.end, old, new, float(f"{probability:.4g}"))


def splice(caption: str, edits: Sequence[Edit]) -> str:
    for edit in reversed(edits):
        caption = caption[: edit.start] + edit.new + caption[edit.end :]
    return caption
