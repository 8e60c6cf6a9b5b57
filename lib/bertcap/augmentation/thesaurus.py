"""Ranked synonyms: the WordNet table that ships with the package, or a user's file."""

import gzip
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bertcap.augmentation.inflection import Inflector
from bertcap.errors import InputError
from bertcap.system.textfiles import read_text

TABLE = Path(__file__).with_name("wordnet.tsv.gz")  # built by scripts/build_thesaurus.py


@dataclass(frozen=True)
class WordNet:
    counts: dict[tuple[str, str], int]  # by (part of speech, lemma): occurrences in the sense-tagged corpus
    synonyms: dict[tuple[str, str], list[str]]
    inflector: Inflector


@cache
def wordnet() -> WordNet:
    counts, synonyms, irregular = {}, {}, {}
    for line in gzip.decompress(TABLE.read_bytes()).decode().splitlines():
        if not line.startswith("#"):
            part, lemma, count, ranked, forms = line.split("\t")
            counts[part, lemma], synonyms[part, lemma] = int(count), ranked.split()
            if forms:
                irregular[part, lemma] = forms.split()
    return WordNet(counts, synonyms, Inflector(irregular))


def read_thesaurus(path: Path) -> dict[str, list[str]]:
    """Lines of `word: best, second, ...` (tabs, commas or semicolons also separate), or JSON `{word: [...]}`."""
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            entries = json.loads(text)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        lists = isinstance(entries, dict) and all(isinstance(words, list) for words in entries.values())
        if not lists or not all(isinstance(word, str) for words in entries.values() for word in words):
            raise InputError(f'{path} must look like {{"car": ["auto", "automobile"]}}')
        return {word.lower(): words for word, words in entries.items()}
    thesaurus: dict[str, list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell for part in re.split(r"[:,;\t]", line.partition("#")[0]) if (cell := part.strip(' "'))]
        if len(cells) == 1:
            raise InputError(f"{path}, line {number}: expected a word and its synonyms, as in 'car: auto, automobile'")
        if cells:
            thesaurus.setdefault(cells[0].lower(), []).extend(cells[1:])
    if not thesaurus:
        raise InputError(f"{path} holds no synonyms")
    return thesaurus
