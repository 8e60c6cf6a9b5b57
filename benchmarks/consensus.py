"""Consensus decoding beside a plain beam search, with a small M2 that has learnt enough to end its captions."""

import os
import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch

from bertcap.config.locations import study_files
from bertcap.config.reader import load_study
from bertcap.study.machine import cpu_precision
from bertcap.training.decoding import decode_tokens, gram_weights
from bertcap.training.losses import cross_entropy
from bertcap.training.models import new_captioner
from bertcap.training.run import Run
from workload import Workload, print_table

UPDATES, ITEMS = 600, 1000


def report(work: Workload) -> None:
    arm, vocabulary, threads = load_study(study_files()["flickr8k"])[1][0], work.words(2542), torch.get_num_threads()
    precision = cpu_precision("bf16")
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, BERTCAP_CPU_PRECISION=precision):
        captions = work.caption_set(6000, (10, 768), vocabulary, arm.train, Path(folder))
        torch.manual_seed(0)
        run = Run(new_captioner(arm.size, vocabulary.names, 768), captions, arm.train, Path(folder))
        for batch in captions.batches(captions.updates(0, UPDATES, 10, 0), run.device):
            run.step(*cross_entropy(run.model, batch), lr=1e-3)
        items, weights = captions.inputs.arrays(captions.ids[:ITEMS]), gram_weights(captions.table)
        draws = captions.inputs.draws(captions.ids[:ITEMS])
        consensus = arm.train.model_copy(update={"decode": "consensus"})
        torch.set_num_threads(1)
        times = work.seconds(
            lambda: decode_tokens(run.model, vocabulary, items, arm.train, [3]),
            lambda: decode_tokens(run.model, vocabulary, items, consensus, [3], weights, draws),
        )
        torch.set_num_threads(threads)
    cells = [f"{statistics.median(side):.1f} s" for side in times]
    row = [f"{ITEMS:,} items, `flickr8k`'s M2, one core, {precision}", *cells]
    print_table(["Decoding", "A beam of 3", "Consensus of 32 samples"], [row])
