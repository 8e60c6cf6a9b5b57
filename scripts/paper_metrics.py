"""Score three seeds of a recorded study's arms in all the papers' metrics, from their recorded captions.

PYTHONPATH=lib python scripts/paper_metrics.py results/flickr8k DIR none bert ...

METEOR and SPICE would take longer than the training of a small run, so the studies leave them out of most runs.
The scores go to paper_metrics.json in the study's folder, arm by arm, and the next report shows them.
"""

import argparse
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
from bertcap.metrics.scores import Scorer
from bertcap.system.storage import write_json
from bertcap.training.finished import run_draws

SEEDS = 3


def scored(study: Results, arm: Arm, root: Path) -> dict[str, dict]:
    """By the hash of each run's recorded scores."""
    data, seeds = Data(**study.parts[arm.modality]["data"]), sorted(arm.runs)[:SEEDS]
    folder, cache = data_folder(data, root), study.folder / "work/cache"
    if folder is None or data.layout == "soundscapes":
        raise InputError("this study's data is generated; run it with all the metrics instead")
    references = captions_by_item(make_corpus(data, arm.modality, folder, cache)[0], "test")
    references, human = {item: references[item] for item in arm.runs[seeds[0]]["ids"]}, layout_captions(data, folder)
    systems = [
        [restored(draw.set_index("id")["caption"].to_dict(), human) for draw in run_draws(study.run_folder(arm, seed))]
        for seed in seeds
    ]
    cache.mkdir(parents=True, exist_ok=True)
    scorer = Scorer(references, metrics=OF_THE_PAPERS, tokenizer="ptb", cache=cache)
    for reason in scorer.unavailable.values():
        raise InputError(reason)
    found = {}
    for seed, scores in zip(seeds, scorer.score_draws(systems), strict=True):
        now, then = scores.corpus[PRIMARY], final_phase(arm.runs[seed])["corpus"][PRIMARY]
        if abs(now - then) > 0.05:
            raise InputError(f"{arm.name}, seed {seed}, scores {now:.2f} on this data, and {then:.2f} is recorded")
        found[scores_hash(arm.runs[seed])] = {"corpus": scores.corpus, "signature": scores.signature}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", type=Path, help="its results folder")
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("arms", nargs="+")
    given = parser.parse_args()
    study = Results(given.study)
    ran = [arm for arm in study.all_arms if arm.runs]
    if unknown := set(given.arms) - {arm.name for arm in ran}:
        parser.error(f"there are no runs of {min(unknown)}; the arms are {', '.join(arm.name for arm in ran)}")
    for arm in (arm for arm in ran if arm.name in given.arms):
        study.paper_metrics |= scored(study, arm, given.data)
        write_json(study.folder / PAPER_METRICS, "paper_metrics", {"runs": study.paper_metrics})
        print(f"Scored {arm.name}.", flush=True)


if __name__ == "__main__":
    main()
