"""Make a recorded study small enough to keep in git. Its tables and figures stay the same.

PYTHONPATH=lib python scripts/thin_study.py results/flickr8k_fair

What goes is lost, unless the study's work/ is at hand: there, the next report publishes its runs whole again.
docs/development.md lists it.
"""

import argparse
from pathlib import Path
from typing import Any

from bertcap.analysis.results import Results
from bertcap.config.schema import Claim
from bertcap.study.recorded import published_records
from bertcap.study.records import Record, in_one_hash
from bertcap.study.written import put
from bertcap.system.limits import FEWEST_SEEDS
from bertcap.system.storage import RUN_SCORES, as_gzip, as_json, digest, ids_file

Evaluation = dict[str, Any]


def without_captions(run: Evaluation) -> Evaluation:
    gone: Evaluation = {"captions": None, "further_draws": []}
    return run | {"phases": {name: phase | gone for name, phase in run["phases"].items()}}


def with_shared_ids(run: Evaluation, study: Path) -> Evaluation:
    """The ids of its test items go to a file of the study, which all runs with the same items name."""
    name = digest(run["ids"])
    put(ids_file(study, name), as_gzip("ids", {"ids": run["ids"]}))
    return run | {"ids": name}


def for_claims(run: Evaluation, claims: list[Claim]) -> Evaluation:
    """Without the items' scores that none of these claims reads, apart from those of the test itself."""
    metrics, run = {claim.metric for claim in claims}, dict(run)
    for view in ("validation", "other_decoding"):
        if view in run:
            parts = run[view].keys() & {"items", "shares"}
            run[view] = run[view] | {part: _only(metrics, run[view][part]) for part in parts}
    if all(claim.measure == "test" for claim in claims):
        run["validation_items"] = []
    return run


def _only(metrics: set[str], scores: dict[str, list[float]]) -> dict[str, list[float]]:
    return {metric: items for metric, items in scores.items() if metric in metrics}


def thin_record(record: Record, with_claims: bool) -> Record:
    stages = {kind: stage | {"code": in_one_hash(stage["code"])} for kind, stage in record["stages"].items()}
    return record | {"stages": stages, "claims": record.get("claims") if with_claims else None}


def thin(study: Results, with_captions: int = FEWEST_SEEDS) -> None:
    """So many of each arm's first seeds keep their captions. The copies of another study's runs stay as they are."""
    same_claims = set()  # the runs that were scored under the same claims as their arm's first
    for arm in (arm for arm in study.all_arms if not arm.baseline):
        claims = list(study.claims[arm.modality].values())
        for place, seed in enumerate(seed for seed in arm.seeds if seed in arm.runs):
            run, folder = for_claims(arm.runs[seed], claims), study.run_folder(arm, seed)
            run = with_shared_ids(run if place < with_captions else without_captions(run), study.folder)
            put(folder / RUN_SCORES, as_gzip("evaluation", run))
            if place and not arm.partly_planned:
                same_claims.add(folder)
    for path, record in published_records(study.folder).items():
        put(path, as_json("record", thin_record(record, path.parent not in same_claims)).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", type=Path, help="its results folder")
    parser.add_argument("--captions", type=int, default=FEWEST_SEEDS, metavar="N", help="the seeds that keep theirs")
    given = parser.parse_args()
    if given.captions < 1:
        parser.error("--captions must be 1 or more, since the report shows the first seed's")
    thin(Results(given.study), given.captions)


if __name__ == "__main__":
    main()
