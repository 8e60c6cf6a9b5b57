"""How much of a recorded study's CIDEr hangs on the endings of words: "a man speaks" against "a man speaking".

PYTHONPATH=lib python scripts/word_endings.py results/audiocaps_labels DIR ARM ...    # docs/studies.md lists the arms

Three seeds of each arm are scored again with every word cut to its stem, in their captions and in the references.
The study's word_endings.json is replaced.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean

import snowballstemmer

from bertcap.analysis.results import scores_hash
from bertcap.metrics.catalogue import PRIMARY
from bertcap.metrics.scores import Scorer
from bertcap.metrics.tokenizer import tokenize
from bertcap.study.front_page import WORD_ENDINGS
from bertcap.system.storage import write_json
from recorded_captions import Draws, from_command_line, scored_again

stem = cache(snowballstemmer.stemmer("english").stemWord)


def in_stems(caption: str) -> str:
    return " ".join(map(stem, tokenize(caption)))


def with_ing(captions: Iterable[str]) -> float:
    """The percentage of them in which a word ends in -ing."""
    return 100 * fmean(any(word.endswith("ing") for word in tokenize(caption)) for caption in captions)


class CiderOfStems:
    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        self.scorer = Scorer({item: list(map(in_stems, texts)) for item, texts in references.items()}, metrics=PRIMARY)

    def __call__(self, draws: Draws) -> float:
        stems = [{item: in_stems(text) for item, text in draw.items()} for draw in draws]
        (scores,) = self.scorer.score_draws([stems])
        return scores.corpus[PRIMARY]


def main() -> None:
    recorded = from_command_line(__doc__)
    of_words, of_stems = recorded.scorer([PRIMARY], tokenizer="bertcap"), CiderOfStems(recorded.references)
    runs = []
    for arm in recorded.arms:
        draws = recorded.draws(arm)
        for seed, scores in scored_again(arm, draws, of_words).items():
            runs.append(
                {
                    "arm": arm.name,
                    "seed": seed,
                    "scores_hash": scores_hash(arm.runs[seed]),
                    PRIMARY: scores.corpus[PRIMARY],
                    "of_stems": of_stems(draws[seed]),
                    "with_ing": with_ing(caption for draw in draws[seed] for caption in draw.values()),
                }
            )
    people = {split: with_ing(captions) for split, captions in recorded.corpus.groupby("split")["caption"]}
    write_json(recorded.study.folder / WORD_ENDINGS, "word_endings", {"people_with_ing": people, "runs": runs})


if __name__ == "__main__":
    main()
