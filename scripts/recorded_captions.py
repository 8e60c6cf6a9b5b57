"""A recorded study's captions beside their references, for the scripts that score them again."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from bertcap.analysis.results import Results
from bertcap.config.arms import Arm, final_phase
from bertcap.config.settings import Data
from bertcap.data.corpus import captions_by_item, make_corpus
from bertcap.data.export import restored
from bertcap.data.layouts import layout_captions
from bertcap.data.sources import data_folder
from bertcap.errors import InputError
from bertcap.metrics.catalogue import PRIMARY
from bertcap.metrics.scores import Scorer, Scores
from bertcap.training.finished import run_draws

SEEDS = 3

Draws = list[dict[str, str]]  # of one run; each has a caption for every test item


class RecordedCaptions:
    """The data set of these arms, which must have one modality, and the captions of each arm's first seeds."""

    def __init__(self, study: Results, arms: list[Arm], root: Path) -> None:
        modality, first_run = arms[0].modality, next(iter(arms[0].runs.values()))
        if any(arm.modality != modality for arm in arms):
            raise InputError("this study has arms of these names for both photos and sounds; only one kind is scored")
        data = Data(**study.parts[modality]["data"])
        folder = data_folder(data, root)
        if folder is None or data.layout == "soundscapes":
            raise InputError("this study's data is generated; run it with all the metrics instead")
        self.study, self.arms, self.cache = study, arms, study.folder / "work/cache"
        self.corpus = make_corpus(data, modality, folder, self.cache)[0]
        self.human = layout_captions(data, folder)
        references = captions_by_item(self.corpus, "test")
        self.references = {item: references[item] for item in first_run["ids"]}

    def draws(self, arm: Arm) -> dict[int, Draws]:
        """By seed, with the withheld captions restored."""
        found = {}
        for seed in sorted(arm.runs)[:SEEDS]:
            tables = run_draws(self.study.run_folder(arm, seed))
            found[seed] = [restored(table.set_index("id")["caption"].to_dict(), self.human) for table in tables]
        return found

    def scorer(self, metrics: Sequence[str], tokenizer: str) -> Scorer:
        self.cache.mkdir(parents=True, exist_ok=True)
        scorer = Scorer(self.references, metrics=metrics, tokenizer=tokenizer, cache=self.cache)
        for reason in scorer.unavailable.values():
            raise InputError(reason)
        return scorer


def scored_again(arm: Arm, draws: dict[int, Draws], scorer: Scorer) -> dict[int, Scores]:
    """By seed. Data on which a run's CIDEr is not the recorded one is refused."""
    found = dict(zip(draws, scorer.score_draws(list(draws.values())), strict=True))
    for seed, scores in found.items():
        now, then = scores.corpus[PRIMARY], final_phase(arm.runs[seed])["corpus"][PRIMARY]
        if abs(now - then) > 0.05:
            raise InputError(f"{arm.name}, seed {seed}, scores {now:.2f} on this data, and {then:.2f} is recorded")
    return found


def from_command_line(about: str) -> RecordedCaptions:
    parser = argparse.ArgumentParser(description=about.partition("\n")[0])
    parser.add_argument("study", type=Path, help="its results folder")
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("arms", nargs="+")
    given = parser.parse_args()
    study = Results(given.study)
    ran = [arm for arm in study.all_arms if arm.runs]
    if unknown := set(given.arms) - {arm.name for arm in ran}:
        parser.error(f"there are no runs of {min(unknown)}; the arms are {', '.join(arm.name for arm in ran)}")
    return RecordedCaptions(study, [arm for arm in ran if arm.name in given.arms], given.data)
