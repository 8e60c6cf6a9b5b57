"""How much of a recorded study's CIDEr hangs on the endings of words: "a man speaks" against "a man speaking".

PYTHONPATH=lib python scripts/word_endings.py results/audiocaps_labels DIR ARM ...    # docs/studies.md lists the arms

Three seeds of each arm are scored again with every word cut to its stem, in their captions and in the references.
The study's word_endings.csv is replaced. It has a row for each of these runs, and one for the people of each split.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import pandas as pd
import snowballstemmer

from bertcap.data.export import spreadsheet_csv
from bertcap.metrics.catalogue import PRIMARY
from bertcap.metrics.scores import Scorer
from bertcap.metrics.tokenizer import tokenize
from bertcap.study.front_page import WORD_ENDINGS
from bertcap.system.storage import write_text
from paper_metrics import RecordedCaptions, chosen_arms

stem = cache(snowballstemmer.stemmer("english").stemWord)


def in_stems(caption: str) -> str:
    return " ".join(map(stem, tokenize(caption)))


def with_ing(captions: Iterable[str]) -> float:
    """The percentage of them in which a word ends in -ing."""
    return 100 * fmean(any(word.endswith("ing") for word in tokenize(caption)) for caption in captions)


def cider_of_stems(draws: Sequence[Mapping[str, str]], references: Mapping[str, Sequence[str]]) -> float:
    scorer = Scorer({item: list(map(in_stems, texts)) for item, texts in references.items()}, metrics=PRIMARY)
    (scores,) = scorer.score_draws([[{item: in_stems(text) for item, text in draw.items()} for draw in draws]])
    return scores.corpus[PRIMARY]


def main() -> None:
    study, arms, root = chosen_arms(__doc__)
    rows: list[dict[str, Any]] = []
    for arm in arms:
        recorded = RecordedCaptions(study, arm, root)
        for seed, scores in recorded.scored([PRIMARY], tokenizer="bertcap").items():
            draws = recorded.draws[seed]
            rows.append(
                {
                    "split": "test",
                    "arm": arm.name,
                    "seed": str(seed),  # people have none, and a column of numbers with gaps would be written as 0.00
                    PRIMARY: scores.corpus[PRIMARY],
                    "of_stems": cider_of_stems(draws, recorded.references),
                    "with_ing": with_ing(caption for draw in draws for caption in draw.values()),
                }
            )
    for split, captions in recorded.corpus.groupby("split")["caption"]:
        rows.append({"split": split, "arm": "people", "with_ing": with_ing(captions)})
    write_text(study.folder / WORD_ENDINGS, spreadsheet_csv(pd.DataFrame(rows), decimals=2))


if __name__ == "__main__":
    main()
