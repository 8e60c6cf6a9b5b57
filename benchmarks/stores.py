"""An epoch over a feature store that is in memory, and over one that must be read from disk. Linux only."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import torch

from bertcap import build_model
from bertcap.config.settings import Train
from bertcap.data.store import FeatureStore
from bertcap.training.batches import CaptionSet
from bertcap.training.losses import cross_entropy
from workload import Workload, print_table

STORES = [(3_000, False), (30_000, False), (30_000, True)]  # photos, and whether they are in half precision
STATES = [("on disk, without reading ahead", True, False), ("on disk", True, True), ("in memory", False, True)]


def epoch_of(captions: CaptionSet, words: int) -> Callable[[], None]:
    model = build_model("m2", vocab_size=words, width=32, heads=2, encoder_layers=1, decoder_layers=1)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def epoch() -> None:
        for batch in captions.batches(captions.epoch(10, np.random.default_rng(0)), torch.device("cpu")):
            optimiser.zero_grad()
            cross_entropy(model, batch)[0].backward()
            optimiser.step()

    return epoch


def evict(store: FeatureStore) -> None:
    """The system keeps the pages of a file that is mapped, so the mapping is made anew."""
    shape, kind = store.values.shape, store.values.dtype
    del store.values
    with store.path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    store.values = np.memmap(store.path, dtype=kind, mode="r", shape=shape)


def rows(work: Workload, count: int, half: bool) -> Iterator[list[str]]:
    vocabulary, process = work.words(500), psutil.Process()
    with tempfile.TemporaryDirectory() as folder:
        captions = work.caption_set(count, (50, 2048), vocabulary, Train(), Path(folder), half)
        store, epoch = captions.inputs.store, epoch_of(captions, len(vocabulary))
        name = f"{count:,} photos, {store.path.stat().st_size / 1e9:.1f} GB{', half precision' if half else ''}"
        for state, cold, ahead in STATES:
            if cold:
                evict(store)
            with nullcontext() if ahead else patch.object(store, "read_ahead"):
                before, start = process.io_counters().read_bytes, time.perf_counter()
                epoch()
                seconds, read = time.perf_counter() - start, process.io_counters().read_bytes - before
            yield [f"{name}, {state}", f"{seconds:.1f} s", f"{1000 * seconds / count:.2f} ms", f"{read / 1e9:.1f} GB"]


def report(work: Workload) -> None:
    head = ["Store (single runs)", "An epoch", "For each photo", "Read from disk"]
    print_table(head, (row for count, half in STORES for row in rows(work, count, half)))
