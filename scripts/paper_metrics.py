"""Score three seeds of a recorded study's arms in all the papers' metrics, from their recorded captions.

PYTHONPATH=lib python scripts/paper_metrics.py results/flickr8k DIR none bert ...

METEOR and SPICE would take longer than the training of a small run, so the studies leave them out of most runs.
The scores go to paper_metrics.json in the study's folder, arm by arm, and the next report shows them.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from bertcap.analysis.results import PAPER_METRICS, Results, scores_hash
from bertcap.config.arms import Arm, final_phase
from bertcap.config.settings import Data
from bertcap.data.corpus import captions_by_item, make_corpus
from bertcap.data.export import restored
from bertcap.data.layouts import layout_captions
from bertcap.data.sources import data_folder
from bertcap.errors import InputError
from bertcap.metrics.catalogue import OF_THE_PAPERS, PRIMARY
from bertcap.metrics.scores import Scorer, Scores
from bertcap.system.storage import write_json
from bertcap.training.finished import run_draws

SEEDS = 3


class RecordedCaptions:
    """Those of an arm's first seeds, with the withheld ones restored, and the data set's own."""

    def __init__(self, study: Results, arm: Arm, root: Path) -> None:
        data, seeds = Data(**study.parts[arm.modality]["data"]), sorted(arm.runs)[:SEEDS]
        folder = data_folder(data, root)
        if folder is None or data.layout == "soundscapes":
            raise InputError("this study's data is generated; run it with all the metrics instead")
        self.arm, self.cache = arm, study.folder / "work/cache"
        self.corpus = make_corpus(data, arm.modality, folder, self.cache)[0]
        references, human = captions_by_item(self.corpus, "test"), layout_captions(data, folder)
        self.references = {item: references[item] for item in arm.runs[seeds[0]]["ids"]}
        self.draws = {}
        for seed in seeds:
            tables = run_draws(study.run_folder(arm, seed))
            self.draws[seed] = [restored(table.set_index("id")["caption"].to_dict(), human) for table in tables]

    def scored(self, metrics: Sequence[str], tokenizer: str) -> dict[int, Scores]:
        """By seed. Data on which a run's CIDEr is not the recorded one is refused."""
        self.cache.mkdir(parents=True, exist_ok=True)
        scorer = Scorer(self.references, metrics=metrics, tokenizer=tokenizer, cache=self.cache)
        for reason in scorer.unavailable.values():
            raise InputError(reason)
        found = dict(zip(self.draws, scorer.score_draws(list(self.draws.values())), strict=True))
        for seed, scores in found.items():
            now, then = scores.corpus[PRIMARY], final_phase(self.arm.runs[seed])["corpus"][PRIMARY]
            if abs(now - then) > 0.05:
                run = f"{self.arm.name}, seed {seed}"
                raise InputError(f"{run}, scores {now:.2f} on this data, and {then:.2f} is recorded")
        return found


def chosen_arms(about: str) -> tuple[Results, list[Arm], Path]:
    """From the command line: a study, some of its arms, and the folder of the data sets."""
    parser = argparse.ArgumentParser(description=about.partition("\n")[0])
    parser.add_argument("study", type=Path, help="its results folder")
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("arms", nargs="+")
    given = parser.parse_args()
    study = Results(given.study)
    ran = [arm for arm in study.all_arms if arm.runs]
    if unknown := set(given.arms) - {arm.name for arm in ran}:
        parser.error(f"there are no runs of {min(unknown)}; the arms are {', '.join(arm.name for arm in ran)}")
    return study, [arm for arm in ran if arm.name in given.arms], given.data


def main() -> None:
    study, arms, root = chosen_arms(__doc__)
    for arm in arms:
        for seed, scores in RecordedCaptions(study, arm, root).scored(OF_THE_PAPERS, tokenizer="ptb").items():
            study.paper_metrics[scores_hash(arm.runs[seed])] = {"corpus": scores.corpus, "signature": scores.signature}
        write_json(study.folder / PAPER_METRICS, "paper_metrics", {"runs": study.paper_metrics})
        print(f"Scored {arm.name}.", flush=True)


if __name__ == "__main__":
    main()
