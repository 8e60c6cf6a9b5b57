"""Build the package's synonym table from Princeton WordNet 3.0.

    python scripts/build_thesaurus.py /usr/share/wordnet      # Debian's wordnet-base

A word's synonyms are the one-word lemmas of its synsets. Those of its most frequent sense come first. Within
that group and the rest, the order is the Wu-Palmer similarity between the synonym's own most frequent sense
and the word's. Synsets that WordNet marks as slurs, obscenities or disparagement are left out.
"""

import argparse
import gzip
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
SENSE_KEY_PARTS = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}
OFFENSIVE = {"ethnic_slur", "obscenity", "disparagement"}
MOST_SYNONYMS = 10  # at q = 0.5 an eleventh would be drawn once in 2,048 times
TABLE = Path(__file__).parents[1] / "lib/bertcap/augmentation/wordnet.tsv.gz"


@dataclass(frozen=True)
class Synset:
    words: list[str]
    parents: list[str]
    usages: list[str]


def entries(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if not line.startswith(" ")]


def read_synsets(path: Path) -> dict[str, Synset]:
    synsets = {}
    for fields in entries(path):
        end = 4 + 2 * int(fields[3], 16)
        words = [re.sub(r"\(.*", "", word) for word in fields[4:end:2]]
        pointers = [fields[n : n + 2] for n in range(end + 1, end + 1 + 4 * int(fields[end]), 4)]
        parents = [target for symbol, target in pointers if symbol in ("@", "@i")]
        synsets[fields[0]] = Synset(words, parents, [target for symbol, target in pointers if symbol == ";u"])
    return synsets


def is_plain(word: str) -> bool:
    return word.isalpha() and word.islower() and len(word) > 2


def table_rows(folder: Path, part: str, counts: Counter[tuple[str, str]], offensive: set[str]) -> list[str]:
    synsets = read_synsets(folder / f"data.{PARTS[part]}")
    senses = {fields[0]: fields[-int(fields[2]) :] for fields in entries(folder / f"index.{PARTS[part]}")}
    irregular: dict[str, list[str]] = {}
    for form, *lemmas in entries(folder / f"{PARTS[part]}.exc"):
        for lemma in lemmas if form.isalpha() else []:
            irregular.setdefault(lemma, []).append(form)

    def ancestors(sense: str) -> dict[str, int]:
        distances, level = {sense: 0}, [sense]
        while level := [parent for child in level for parent in synsets[child].parents if parent not in distances]:
            distances |= dict.fromkeys(level, max(distances.values()) + 1)
        return distances

    lineage = cache(ancestors)

    def similarity(one: str, other: str) -> float:
        ours, theirs = lineage(one), lineage(other)
        depths = {shared: 1 + max(lineage(shared).values()) for shared in ours.keys() & theirs.keys()}
        return max((2 * depth / (2 * depth + ours[s] + theirs[s]) for s, depth in depths.items()), default=0.0)

    rows = []
    for lemma in filter(is_plain, senses):
        ranks: dict[str, tuple[bool, float, int, int]] = {}
        for number, sense in enumerate(senses[lemma]):
            if offensive.isdisjoint(synsets[sense].usages) and lemma in synsets[sense].words:
                for word in filter(is_plain, synsets[sense].words):
                    if word != lemma and offensive.isdisjoint(synsets[senses[word][0]].usages):
                        closeness = similarity(senses[lemma][0], senses[word][0])
                        ranks.setdefault(word, (number > 0, -closeness, number, -counts[part, word]))
        ranked = sorted(ranks, key=ranks.__getitem__)[:MOST_SYNONYMS]
        if ranked or counts[part, lemma] or lemma in irregular:
            rows.append(
                f"{part}\t{lemma}\t{counts[part, lemma]}\t{' '.join(ranked)}\t{' '.join(irregular.get(lemma, []))}"
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wordnet", type=Path, help="the folder that holds data.noun")
    folder = parser.parse_args().wordnet
    counts: Counter[tuple[str, str]] = Counter()
    for key, _, count in entries(folder / "cntlist.rev"):
        lemma, rest = key.split("%")
        counts[SENSE_KEY_PARTS[rest[0]], lemma] += int(count)
    offensive = {sense for sense, synset in read_synsets(folder / "data.noun").items() if OFFENSIVE & set(synset.words)}
    notice = [line[4:].strip() for line in (folder / "data.noun").read_text().splitlines() if line.startswith("  ")]
    lines = [f"# {line}" for line in [*notice, "part of speech, lemma, count, ranked synonyms, irregular forms"]]
    lines += [row for part in PARTS for row in table_rows(folder, part, counts, offensive)]
    TABLE.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    TABLE.with_name("WORDNET_LICENSE").write_text("\n".join(notice) + "\n")
    print(f"{len(lines):,} lines, {TABLE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
