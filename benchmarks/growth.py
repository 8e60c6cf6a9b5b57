"""Time and peak memory at the usual size and at ten times it, each in a process of its own."""

import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import psutil

from bertcap import score
from bertcap.augmentation.table import augment_corpus
from bertcap.config.settings import Augment, Train
from bertcap.training.losses import Reward
from workload import Workload, print_table

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
Job = Callable[[Workload, int, Path], Callable[[], object]]  # sets the work up, and returns the part to time


def augmenting(work: Workload, count: int, folder: Path) -> Callable[[], object]:
    rows = [(str(n), "train", text) for n, texts in enumerate(work.references(count // 5)) for text in texts]
    corpus = pd.DataFrame(rows, columns=["id", "split", "caption"])
    return lambda: augment_corpus(corpus, Augment(method="bert", model=TINY_BERT), 0, folder)


def rewarding(work: Workload, count: int, folder: Path) -> Callable[[], object]:
    vocabulary = work.words(10_201)
    captions = work.caption_set(count // 5, (1, 1), vocabulary, Train(), folder)
    return lambda: Reward(captions, Train())


def scoring(work: Workload, count: int, folder: Path) -> Callable[[], object]:
    references = dict(enumerate(work.references(count)))
    return lambda: score({n: references[(n + n % 2) % count][0] for n in references}, references)


JOBS: list[tuple[str, Job, int]] = [
    ("Augmenting with BERT_tiny, captions", augmenting, 56_700),
    ("Building the reward, captions", rewarding, 56_700),
    ("Scoring, items", scoring, 5_000),
]


def measure(job: Job, count: int, file: Path | None) -> tuple[float, float]:
    """Seconds, and the most gigabytes that were resident and not a mapped file."""
    peak, done, process = 0, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        timed = job(Workload(file, 1), count, Path(folder))
        start = time.perf_counter()
        timed()
        seconds = time.perf_counter() - start
    done.set()
    return seconds, peak / 1e9


def report(work: Workload) -> None:
    def rows() -> Iterator[list[str]]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for name, job, usual in (entry for entry in JOBS if work.match in entry[1].__name__):
                small, large = (pool.submit(measure, job, count, work.file).result() for count in (usual, 10 * usual))
                cells = [f"{seconds:.1f} s, {gigabytes:.1f} GB" for seconds, gigabytes in (small, large)]
                yield [name, f"{usual:,}", *cells, f"{large[0] / small[0]:.1f} ×"]

    print_table(["Work (single runs)", "Usual size", "Time, memory", "At ten times", "Time grows"], rows())
