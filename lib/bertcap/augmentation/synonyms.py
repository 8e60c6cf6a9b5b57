"""Replacing a word by one of its ranked synonyms, in the same inflection."""

import gzip
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bertcap.augmentation.edits import Candidates, Edit, Pick, Word, edit_for, is_word
from bertcap.config.settings import Augment
from bertcap.errors import InputError
from bertcap.metrics.tokenizer import DETERMINERS, FUNCTION_WORDS
from bertcap.system.storage import read_text

# English inflection: from a word to its possible lemmas, and from a lemma to a form.

FORMS = {"n": ["plural"], "v": ["third", "ing", "participle", "past"], "a": ["er", "est"], "r": []}
SAME_PLURAL = frozenset(
    "aircraft bison craft deer fish moose offspring people series sheep species salmon trout".split()
)
SAME_PAST = frozenset(
    "beat bet bid burst cast cost cut hit hurt let put quit read rid set shed shut slit split spread thrust".split()
)
SAME_PARTICIPLE = SAME_PAST - {"beat"} | {"become", "come", "overcome", "run"}
ENDINGS = {"s": ["", "y"], "es": [""], "ies": ["y"], "men": ["man"], "ing": ["", "e"], "ed": ["", "e"], "ied": ["y"]}
ENDINGS |= {"er": ["", "e"], "est": ["", "e"]}


class Inflector:
    """`irregular` maps (part of speech, lemma) to the forms that WordNet lists as exceptions."""

    def __init__(self, irregular: Mapping[tuple[str, str], Sequence[str]]) -> None:
        self.irregular = irregular
        self.lemmas: dict[str, list[str]] = {}
        for (_, lemma), forms in irregular.items():
            for form in forms:
                self.lemmas.setdefault(form, []).append(lemma)

    def readings(self, word: str) -> Iterator[tuple[str, str, str]]:
        """Every (lemma, part of speech, form) that would be spelt `word`, whether or not the lemma exists."""
        yield from ((word, part, "base") for part in FORMS)
        stems = [word.removesuffix(end) + add for end, adds in ENDINGS.items() if word.endswith(end) for add in adds]
        for lemma in dict.fromkeys(self.lemmas.get(word, []) + stems):
            for part, forms in FORMS.items():
                yield from ((lemma, part, form) for form in forms if self.inflect(lemma, part, form) == word)

    def inflect(self, lemma: str, part: str, form: str) -> str | None:
        """None where English has no one-word form: `beautiful` has no -er."""
        listed = [word for word in self.irregular.get((part, lemma), ()) if word != lemma]
        stem = re.sub(r"(?<=[^eoy])e$", "", lemma)
        match form:
            case "plural":
                if lemma in SAME_PLURAL:
                    return lemma
                if lemma.endswith("man") and lemma not in ("human", "shaman", "talisman"):
                    return lemma[:-3] + "men"
                return listed[0] if listed else _with_s(lemma)
            case "third":
                regular = lemma + "es" if re.search("[^aeiou]o$", lemma) else _with_s(lemma)
                return {"be": "is", "have": "has"}.get(lemma, regular)
            case "ing":
                return next((word for word in listed if word.endswith("ing")), stem + "ing")
            case "past" | "participle":
                if lemma in (SAME_PAST if form == "past" else SAME_PARTICIPLE):
                    return lemma
                # Of sang and sung, or took and taken, the second is the participle.
                past = sorted(
                    (w for w in listed if not w.endswith(("ing", "s"))),
                    key=lambda w: (w.endswith(("n", "ne")), "u" in w),
                )
                regular = re.sub(r"(?<=[^aeiou])y$", "i", lemma).removesuffix("e") + "ed"
                return past[0 if form == "past" else -1] if past else regular
            case "er" | "est":
                short = len(re.findall("[aeiouy]+", stem)) == 1
                return next((w for w in listed if w.endswith(form)), lemma.removesuffix("e") + form if short else None)
        return lemma


def _with_s(lemma: str) -> str:
    if re.search("[^aeiou]y$", lemma):
        return lemma[:-1] + "ies"
    return lemma + ("es" if lemma.endswith(("s", "x", "z", "ch", "sh")) else "s")


# Words that WordNet's thesaurus never offers, in any sense: a caption gives no way to tell which one is meant.
#
# WordNet marks some of them as slurs or obscenities in one of their senses. The others are known slurs and insults that
# it leaves unmarked, or offers for people. A user's own thesaurus is not filtered.

OFFENSIVE = frozenset(
    """
    aborigine arse arsehole ass asshole bastard bimbo bitch blackamoor blacky bozo bugger bullshit bunghole butch
    chink cock coolie cooly coon crap cretin cripple crippled cunt dago darkey darkie darky dick dike dyke eskimo fag
    faggot fagot fairy fatso fuck fucker fucking gipsy gook gyp gypsy harlot hillbilly homo homophile honky hussy
    idiot imbecile injun jap jigaboo kaffir kike mammy midget mongol mongoloid moron mulatto nanus negress negro
    negroid nigga nigger nigrify nip pansy papism papist piccaninny pickaninny pigmy piss pom pommy popery prick puss
    pussy pygmy queer redneck redskin retard retarded sambo sheeny shit shite sissy slattern slut sodding spastic spic
    spick squaw strumpet tit titty tranny trollop twat wanker wench wetback whore whoreson wog wop yid
    """.split()
)
# Of these, WordNet's other senses are insults, and a caption means the colour or the people.
LEFT_ALONE = frozenset(["black", "dark", "white", "yellow", "gay", "native"])


# Ranked synonyms: the WordNet table that ships with the package, or a user's file.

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


class Synonyms:
    def __init__(self, settings: Augment) -> None:
        self.settings, self.wordnet = settings, wordnet()
        self.own = read_thesaurus(Path(settings.thesaurus)) if settings.thesaurus else None
        self._ranked = cache(self._rank)
        self._reading = cache(self._read)
        self.spellings: list[str] = []
        self._candidates = cache(self._weighted)

    def ranked(self, word: Word) -> list[str]:
        """The word's synonyms as they would stand in the caption, the closest first."""
        before = word.caption[: word.start].lower().split()[-4:]
        return self._ranked(word.text.lower(), self._expected(before, word.text))

    def _expected(self, before: list[str], text: str) -> str:
        """The parts of speech that the words before make likely. There is no tagger, only these two rules."""
        for earlier in reversed(before):  # after "a", "a tall" or "of", `building` is no form of `build`
            if earlier in DETERMINERS or earlier == "of":
                return "na"
            if self._reading(earlier, "na")[1] != "a":
                break
        follows_noun = (
            before and before[-1] not in FUNCTION_WORDS and self._reading(before[-1], "na")[1:] == ("n", "base")
        )
        singular = {"a", "an"}.intersection(before[-3:])  # in "a boy balances", no plural can follow
        return "v" if follows_noun and singular and text.endswith("s") else "nvar"

    def _read(self, text: str, expected: str) -> tuple[str, str, str]:
        """The most frequent (lemma, part of speech, form) that fits."""
        counts = self.wordnet.counts

        def likelihood(reading: tuple[str, str, str]) -> tuple[bool, float]:
            lemma, part, form = reading
            # A lemma's count is shared among its forms.
            return part in expected, (counts[part, lemma] + 0.5) / (1 if form == "base" else 3)

        readings = [reading for reading in self.wordnet.inflector.readings(text) if reading[1::-1] in counts]
        return max(readings, key=likelihood, default=(text, "n", "base"))

    def _rank(self, text: str, expected: str) -> list[str]:
        if text in FUNCTION_WORDS:
            return []
        lemma, part, form = self._reading(text, expected)
        if self.own is None:
            offered = [] if lemma in LEFT_ALONE else self.wordnet.synonyms.get((part, lemma), [])
            lemmas = [word for word in offered if word not in FUNCTION_WORDS and word not in OFFENSIVE]
        elif text in self.own:
            lemmas, form = self.own[text], "base"
        else:
            lemmas = self.own.get(lemma, [])
        forms = (self.wordnet.inflector.inflect(synonym, part, form) for synonym in lemmas)
        return list(dict.fromkeys(word for word in forms if word and word.lower() != text and is_word(word)))

    def can_replace(self, word: Word) -> bool:
        return bool(self.ranked(word))

    def candidates(self, words: list[Word]) -> Iterator[Candidates]:
        return (self._candidates(word.text.lower(), *self.ranked(word)) for word in words)

    def _weighted(self, text: str, *synonyms: str) -> Candidates:
        """The distribution that `_draw` draws from."""
        q, excluded = self.settings.q, self.settings.draw == "top_k"
        words = synonyms[: self.settings.top_k] if excluded else (*synonyms, text)
        weights = q * (1 - q) ** np.arange(len(words))
        if not excluded:
            weights[-1] /= q
        self.spellings += words
        return Candidates(np.arange(len(self.spellings) - len(words), len(self.spellings)), weights)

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
