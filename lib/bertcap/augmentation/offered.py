"""The words that an augmenter is likely to bring into a corpus, which a shared vocabulary admits for every arm."""

import random
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.augmentation.copies import RandomWords, replacer_for
from bertcap.augmentation.edits import words_of
from bertcap.config.settings import Augment
from bertcap.system.hub import folder_identity, model_folder
from bertcap.system.progress import batches_of
from bertcap.system.storage import digest, file_digest, read_json_if_whole, write_json

COVERED = 0.97  # of its replacements in a sample. With the human captions' words, under 5% of the others stay unknown
PLACES = {"bert": 4_000, "synonym": 200_000}  # the words of the captions that it is asked about


def offered_words(captions: list[str], augmenters: Iterable[Augment], cache: Path | None = None) -> list[str]:
    """They depend on no seed, and on no arm's amount of data: `captions` are all those of the training split."""
    return sorted({word for augmenter in augmenters for word in _remembered(captions, augmenter, cache)})


def _remembered(captions: list[str], augmenter: Augment, cache: Path | None) -> list[str]:
    if cache is None:
        return _likeliest(captions, augmenter)
    model = augmenter.method == "bert" and folder_identity(model_folder(augmenter.model, reads="text"))
    thesaurus = augmenter.thesaurus and file_digest(Path(augmenter.thesaurus))
    rule = augmenter.model_dump(exclude={"model", "thesaurus"})
    path = cache / f"offered-{digest([captions, rule, model, thesaurus, COVERED, PLACES])}.json"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # a second run waits, and then finds what this one wrote
        stored = read_json_if_whole(path, "offered")
        if not stored:
            stored = {"words": _likeliest(captions, augmenter)}
            write_json(path, "offered", stored, indent=None)
    return stored["words"]


def _likeliest(captions: list[str], augmenter: Augment) -> list[str]:
    """The fewest words that make up the share COVERED of its replacements."""
    ranked = sorted(_chances(captions, augmenter).items(), key=lambda pair: (-pair[1], pair[0]))
    totals = np.cumsum([chance for _, chance in ranked])
    needed = int(totals.searchsorted(COVERED * totals[-1])) + 1 if ranked else 0
    return [word for word, _ in ranked[:needed]]


def _chances(captions: list[str], augmenter: Augment) -> dict[str, float]:
    if augmenter.method == "random":  # its words do not depend on their place
        words = RandomWords(augmenter, captions)
        return dict(zip(words.spellings, words.every[1].tolist(), strict=True))
    replacer = replacer_for(captions, augmenter, None, exact=True)  # so that every machine finds the same words
    wanted, draws = PLACES[augmenter.method], random.Random(0)
    some = draws.sample(sorted(captions), min(wanted // 4, len(captions)))
    places = [word for text in some for word in words_of(text)[0] if replacer.can_replace(word)]
    chances: Counter[str] = Counter()
    for batch in batches_of(draws.sample(places, min(wanted, len(places))), 1_000, "finding the copies' words"):
        for among in replacer.candidates(list(batch)):
            shares = among.weights / (among.weights.sum() or 1)
            for number, share in zip(among.numbers.tolist(), shares.tolist(), strict=True):
                chances[replacer.spellings[number].lower()] += share
    return dict(+chances)
