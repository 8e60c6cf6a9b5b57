"""Text to token ids and back: whole words for the image models, a checkpoint's own pieces for BERT."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from tokenizers import Tokenizer
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

from bertcap.augmentation.offered import offered_words
from bertcap.config.models import BertSize, OwnSize, Size, admits_copies, check_same_sizes
from bertcap.config.settings import Augment, Train
from bertcap.errors import InputError
from bertcap.metrics.tokenizer import BRACKETS, PLAIN_MARKS, tokenize
from bertcap.models.interface import Special
from bertcap.models.own import own_tokenizer
from bertcap.system.hub import model_folder
from bertcap.system.storage import read_json

UNKNOWN = "<UNK>"
NOT_WORDS = frozenset(BRACKETS.values())


class Words:
    """Words seen at least `min_count` times, by falling frequency and then by alphabet."""

    unknown = 0

    def __init__(self, words: Sequence[str]) -> None:
        self.tokens = [UNKNOWN, "<pad>", "<start>", "<end>", *words]
        self.ids = {word: n for n, word in enumerate(words, 4)}
        self.special = Special(start=2, end=3, pad=1, banned=(1, 2))

    @classmethod
    def counted(cls, captions: Iterable[str], min_count: int) -> "Words":
        counts = Counter(word for text in captions for word in tokenize(text) if word not in NOT_WORDS)
        kept = sorted((word for word, count in counts.items() if count >= min_count), key=lambda w: (-counts[w], w))
        if not kept:
            raise InputError(f"no word occurs {min_count} times in the training captions; lower train.min_count")
        return cls(kept)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def names(self) -> Sequence[str]:
        """For each token, what it is in any vocabulary of this kind."""
        return self.tokens

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, self.unknown) for word in tokenize(text) if word not in NOT_WORDS]

    def words(self, ids: Iterable[int]) -> list[str]:
        """The scorer's tokens."""
        return [self.tokens[n] for n in ids if not 1 <= n <= 3]

    def decode(self, ids: Iterable[int]) -> str:
        return re.sub(r" (n't|'(?:s|m|d|re|ve|ll))\b", r"\1", " ".join(self.words(ids)))

    def piece(self, token: int) -> str:
        return self.tokens[token]

    def stored(self) -> dict[str, Any]:
        return {"words": self.tokens[4:]}


class Pieces:
    """A pre-trained model's tokenizer. Its own start and separator tokens open and close a caption.

    With `kept`, token n is the tokenizer's `kept[n]`, and every other piece is unknown.
    """

    def __init__(self, tokenizer: Tokenizer, kept: Sequence[int] | None = None) -> None:
        self.tokenizer, self.kept = tokenizer, kept
        self.ours = {token: n for n, token in enumerate(kept or range(tokenizer.get_vocab_size()))}
        self._spelt = cache(self._spell)  # no piece spans two words
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a caption is text
        names = _special_names(tokenizer)
        ids = [token for token in map(tokenizer.token_to_id, names) if token is not None]
        if len(ids) < len(names):
            raise InputError(f"a decoder's tokenizer needs the tokens {', '.join(names)}")
        start, end, pad, self.unknown, mask = (self.ours[token] for token in ids)
        self.special = Special(start, end, pad, banned=(start, pad, mask))

    @classmethod
    def from_folder(cls, folder: Path) -> "Pieces":
        if (folder / "tokenizer.json").exists():
            return cls(Tokenizer.from_file(str(folder / "tokenizer.json")))
        if (folder / "vocab.txt").exists():
            return cls(Tokenizer.from_str(BertWordPieceTokenizer(str(folder / "vocab.txt")).to_str()))
        if (folder / "merges.txt").exists():
            pairs = ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
            return cls(Tokenizer.from_str(pairs.to_str()))
        raise InputError(f"{folder} holds no tokenizer.json, vocab.txt or merges.txt")

    @classmethod
    def borrowed(cls, theirs: Any) -> "Pieces":
        """From any of Hugging Face's tokenizers. The special tokens that it lacks are added after its own."""
        tokenizer = Tokenizer.from_str(theirs.backend_tokenizer.to_str())
        tokenizer.add_special_tokens(_special_names(tokenizer))
        return cls(tokenizer)

    def trimmed(self, captions: Iterable[str], min_count: int = 1, words: Iterable[str] = ()) -> "Pieces":
        """The special tokens, the pieces that `captions` use so often, and those that spell `words`."""
        counts = Counter(token for text in captions for token in self.encode(text))
        used = {token for token, count in counts.items() if count >= min_count}
        used.update(*(self.encode(f"a {word}") for word in words))  # RoBERTa spells a first word otherwise
        return Pieces(
            self.tokenizer, sorted(map(self._theirs, used | {self.unknown, self.special.end, *self.special.banned}))
        )

    def __len__(self) -> int:
        return len(self.ours)

    @property
    def names(self) -> Sequence[int]:
        return list(self.ours)

    def _theirs(self, token: int) -> int:
        return self.kept[token] if self.kept else token

    def encode(self, text: str) -> list[int]:
        """Lower case and without punctuation, as the authors clean it; apostrophes and hyphens stay."""
        words = re.sub(r'[(),.!?;:|*"]', " ", text.lower().translate(PLAIN_MARKS)).split()
        return [token for n, word in enumerate(words) for token in self._spelt(f" {word}" if n else word)]

    def _spell(self, word: str) -> list[int]:
        return [self.ours.get(n, self.unknown) for n in self.tokenizer.encode(word, add_special_tokens=False).ids]

    def words(self, ids: Iterable[int]) -> list[str]:
        return tokenize(self.decode(ids))

    def decode(self, ids: Iterable[int]) -> str:
        silent = self.special[:3]
        pieces = [self._theirs(n) for n in ids if n not in silent]
        text = self.tokenizer.decode(pieces, skip_special_tokens=False)
        return rejoin(" ".join(text.replace("[UNK]", UNKNOWN).removeprefix("##").split()))

    def piece(self, token: int) -> str:
        return self.tokenizer.decode([self._theirs(token)], skip_special_tokens=False).strip()

    def stored(self) -> dict[str, Any]:
        return {"tokenizer": json.loads(self.tokenizer.to_str()), "kept": self.kept}


def _special_names(tokenizer: Tokenizer) -> list[str]:
    """Of the start, end, padding, unknown and mask tokens."""
    if tokenizer.token_to_id("[CLS]") is None:
        return ["<s>", "</s>", "<pad>", "<unk>", "<mask>"]
    return ["[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"]


def rejoin(text: str) -> str:
    """WordPiece writes `man ' s t - shirt`, which would be scored as four wrong words."""
    return re.sub(r"(?<=\w) ([-/]) (?=\w)", r"\1", re.sub(r" ?' (s|t|m|d|re|ve|ll|clock)\b", r"'\1", text))


Vocabulary = Words | Pieces


def counted_captions(corpus: pd.DataFrame, table: pd.DataFrame, settings: Train) -> list[str]:
    """Those whose words count: the whole training split's, the run's own human ones, or all in its `table`."""
    if settings.vocabulary == "shared":
        return corpus.loc[corpus["split"] == "train", "caption"].tolist()
    if settings.vocabulary == "human":
        return table.loc[table["copy"] == 0, "original"].tolist()
    return table["caption"].tolist()


def vocabulary_for(
    size: Size,
    corpus: pd.DataFrame,
    table: pd.DataFrame,
    settings: Train,
    augmenters: Iterable[dict[str, Any]] = (),
    cache: Path | None = None,
) -> Vocabulary:
    """A run's vocabulary. A shared one also admits the words of the study's `augmenters`."""
    captions, offered = counted_captions(corpus, table, settings), []
    if admits_copies(size, settings):
        offered = offered_words(captions, [Augment(**values) for values in augmenters], cache)
    return new_vocabulary(size, captions, settings, offered)


def new_vocabulary(size: Size, captions: Iterable[str], settings: Train, offered: Sequence[str] = ()) -> Vocabulary:
    """The words of `captions`, and the `offered` ones. A run that starts from another has that one's words as well."""
    start = None
    if settings.init:
        described = read_json(Path(settings.init, "captioner.json"), "captioner")
        check_same_sizes(described["size"], size)
        start = stored_vocabulary(described["vocabulary"])
    if pieces := _all_pieces(size):
        if not settings.trim_pieces:
            return pieces
        own = pieces.trimmed(captions, settings.min_count if settings.vocabulary == "shared" else 1, offered)
        return Pieces(pieces.tokenizer, sorted({*own.names, *start.names})) if isinstance(start, Pieces) else own
    known = start.tokens[4:] if isinstance(start, Words) else []
    new = [token for word in offered for token in tokenize(word)]
    return Words(list(dict.fromkeys([*known, *Words.counted(captions, settings.min_count).tokens[4:], *new])))


def _all_pieces(size: Size) -> Pieces | None:
    """None for a model that writes whole words."""
    if isinstance(size, BertSize):
        return Pieces.from_folder(model_folder(size.source, weights=False, reads="text"))
    if isinstance(size, OwnSize) and (tokenizer := own_tokenizer(size)):
        return Pieces.borrowed(tokenizer)
    return None


def unknown_share(table: pd.DataFrame, vocabulary: Vocabulary) -> float | None:
    """Of the words that the copies in a run's `table` bring into their captions. None if they bring none."""
    changed = table[table["caption"] != table["original"]]
    new: Counter[str] = Counter()
    for copy, original in zip(changed["caption"], changed["original"], strict=True):
        new.update(Counter(tokenize(copy)) - Counter(tokenize(original)))
    unknown = sum(count for word, count in new.items() if vocabulary.unknown in vocabulary.encode(f"a {word}")[1:])
    return unknown / new.total() if new else None


def stored_vocabulary(stored: dict[str, Any]) -> Vocabulary:
    if "words" in stored:
        return Words(stored["words"])
    return Pieces(Tokenizer.from_str(json.dumps(stored["tokenizer"])), stored.get("kept"))
