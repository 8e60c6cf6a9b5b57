"""For each line of input, time ten of a `flickr8k` arm's updates. It runs on every release."""

import inspect
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.data.store import write_store
from bertcap.training import loop
from bertcap.training.batches import CaptionSet
from bertcap.training.examples import Inputs, training_captions
from bertcap.training.losses import cross_entropy
from bertcap.training.models import model_for
from bertcap.training.vocabulary import new_vocabulary

UPDATES = 10


def main(captions_file: str, name: str, folder: Path) -> None:
    arms = import_module("bertcap.study.files").load_study(Path(__file__).parents[1] / "params/flickr8k.yml")[1]
    arm, rng = next(arm for arm in arms if arm.name == name), np.random.default_rng(0)
    corpus, settings = pd.read_csv(captions_file, dtype=str), arm.train
    about = {"modality": "image", "source": "regions", "settings": {}}
    store = write_store(
        folder, list(corpus["id"].unique()), lambda ids: ((i, rng.normal(size=(10, 768))) for i in ids), about
    )
    table = training_captions(corpus, None, settings, 0)
    vocabulary = new_vocabulary(arm.size, table["caption"], settings)
    captions = CaptionSet(table, vocabulary, Inputs(store, corpus, settings, 0), settings)
    update = getattr(loop, "update", None) or vars(loop)["_update"]  # its name in the first release
    hashes = [""] * (len(inspect.signature(loop.Run).parameters) - 3)
    run = loop.Run(model_for(arm.size, vocabulary, store, settings, 0).train(), settings, folder, *hashes)
    for _ in sys.stdin:
        plans, start = captions.epoch(settings.batch_items, rng)[:UPDATES], time.perf_counter()
        for batch in captions.batches(plans, run.device):
            update(run, cross_entropy, batch, 1e-3, settings)
        print(1000 * (time.perf_counter() - start) / UPDATES, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))
