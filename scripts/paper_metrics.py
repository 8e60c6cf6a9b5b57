"""Score three seeds of a recorded study's arms in all the papers' metrics, from their recorded captions.

PYTHONPATH=lib python scripts/paper_metrics.py results/flickr8k DIR none bert ...

METEOR and SPICE would take longer than the training of a small run, so the studies leave them out of most runs.
The scores go to paper_metrics.json in the study's folder, arm by arm, and the next report shows them.
"""

from bertcap.analysis.results import PAPER_METRICS, scores_hash
from bertcap.metrics.catalogue import OF_THE_PAPERS
from bertcap.system.storage import write_json
from recorded_captions import from_command_line, scored_again


def main() -> None:
    recorded = from_command_line(__doc__)
    study, scorer = recorded.study, recorded.scorer(OF_THE_PAPERS, tokenizer="ptb")
    for arm in recorded.arms:
        for seed, scores in scored_again(arm, recorded.draws(arm), scorer).items():
            study.paper_metrics[scores_hash(arm.runs[seed])] = {"corpus": scores.corpus, "signature": scores.signature}
        write_json(study.folder / PAPER_METRICS, "paper_metrics", {"runs": study.paper_metrics})
        print(f"Scored {arm.name}.", flush=True)


if __name__ == "__main__":
    main()
