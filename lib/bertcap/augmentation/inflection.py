"""English inflection: from a word to its possible lemmas, and from a lemma to a form."""

import re
from collections.abc import Iterator, Mapping, Sequence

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
