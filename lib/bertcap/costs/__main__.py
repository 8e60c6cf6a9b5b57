"""The probe's own process. It reads one modality's stages as JSON, and prints the cost of each."""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from bertcap.costs.augmenting import Augmenting
from bertcap.costs.measuring import Cost
from bertcap.costs.preparing import prepare_cost
from bertcap.costs.training import Training
from bertcap.errors import InputError


def costs(stages: dict[str, dict[str, Any]], threads: int, scratch: Path) -> dict[str, Cost]:
    """`stages`, by key, are in the order of their running, so the first prepares the data. It gets `threads`."""
    (first, preparing), *others = stages.items()
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    cost, sample = prepare_cost(preparing["given"], scratch)
    torch.set_num_threads(usual)
    found, augmenting, training = {first: cost}, Augmenting(sample.corpus, scratch), Training(sample, scratch)
    for key, stage in others:
        given, inputs = stage["given"], stage["inputs"]
        if stage["kind"] == "augment":
            found[key] = augmenting(given)
        elif stage["kind"] == "train":
            found[key] = training.train(given, inputs["augmented"]["settings"]["d"] if "augmented" in inputs else 1)
        else:
            found[key] = training.evaluate(given, inputs["trained"])
    return found


if __name__ == "__main__":
    answer: dict[str, Any]
    try:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            measured = costs(**json.load(sys.stdin), scratch=Path(folder))
        answer = {"costs": {key: asdict(cost) for key, cost in measured.items()}}
    except torch.OutOfMemoryError:
        answer = {"problem": "this GPU has too little memory for the study; lower train.batch_items"}
    except InputError as error:
        answer = {"problem": str(error)}
    print(json.dumps(answer))
