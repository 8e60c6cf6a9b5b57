"""The captions that the benchmarks work on, and how they are timed."""

import platform
import random
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bertcap import read_captions
from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.data.scenes import PLACES, WORDS, describe_scene
from bertcap.data.store import FeatureStore, write_store
from bertcap.system.cpu_kernels import linear
from bertcap.training.batches import CaptionSet
from bertcap.training.examples import Inputs, training_captions
from bertcap.training.vocabulary import Vocabulary, Words


class Workload:
    def __init__(self, file: Path | None, repeats: int, match: str = "") -> None:
        self.file, self.repeats, self.match = file, repeats, match
        if file:
            self.items = [texts[:5] for texts in captions_by_item(read_captions(file)).values() if len(texts) >= 5]
        else:
            rng = random.Random(0)
            scenes = (
                [(kind, rng.choice(WORDS[kind][2]), True) for kind in rng.sample(list(WORDS), 2)] for _ in range(5000)
            )
            self.items = [describe_scene(rng.choice(list(PLACES)), things, rng) for things in scenes]

    def references(self, count: int) -> list[list[str]]:
        """Five captions for each of `count` items. Past the file's own, halves of captions are spliced."""
        rng, words = random.Random(0), [text.split() for texts in self.items for text in texts]

        def spliced() -> str:
            first, second = rng.choice(words), rng.choice(words)
            return " ".join(first[: len(first) // 2] + second[len(second) // 2 :])

        return self.items[:count] + [[spliced() for _ in range(5)] for _ in range(count - len(self.items))]

    def words(self, size: int) -> Words:
        """The captions' vocabulary, filled up to a model's size."""
        own = Words.counted((text for texts in self.items for text in texts), 1).tokens[4:]
        return Words([*own, *(f"filler{n}" for n in range(size))][: size - 4])

    def caption_set(
        self,
        count: int,
        shape: tuple[int, int],
        vocabulary: Vocabulary,
        settings: Train,
        folder: Path,
        half: bool = False,
    ) -> CaptionSet:
        """`count` items with random features of `shape`, stored as in a study."""
        rows = [
            (str(n), "train", t)
            for n, texts in enumerate(self.references(count))
            for t in texts[: settings.captions_per_item]
        ]
        corpus = pd.DataFrame(rows, columns=["id", "split", "caption"])
        values = np.random.default_rng(0).random((count + shape[0], shape[1]), dtype=np.float32)
        ids = list(corpus["id"].unique())
        store: FeatureStore = write_store(
            folder,
            ids,
            lambda ids: ((i, values[int(i) : int(i) + shape[0]]) for i in ids),
            {"settings": {"half": half}},
        )
        return CaptionSet(
            training_captions(corpus, None, settings, 0), vocabulary, Inputs(store, corpus, settings, 0), settings
        )

    def seconds(self, *sides: Callable[[], object]) -> list[list[float]]:
        """Each side's times. The sides take turns, after one untimed round."""
        times: list[list[float]] = [[] for _ in sides]
        for _ in range(self.repeats + 1):
            for side, own in zip(sides, times, strict=True):
                start = time.perf_counter()
                side()
                own.append(time.perf_counter() - start)
        return [own[1:] for own in times]

    def median(self, call: Callable[[], object]) -> float:
        return statistics.median(self.seconds(call)[0])

    @cached_property
    def gflops(self) -> tuple[float, float]:
        """The rate of a 2048 × 2048 fp32 product: PyTorch's own, and that of the kernel which our layers use."""
        x = torch.randn(2048, 2048)
        times = self.seconds(lambda: [x @ x for _ in range(4)], lambda: [linear(x, x) for _ in range(4)])
        plain, ours = (8 * 2048**3 / 1e9 / statistics.median(side) for side in times)
        return plain, ours

    def describe(self) -> str:
        info = Path("/proc/cpuinfo")
        name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        return (
            f"{name[1] if name else platform.processor()}, {torch.get_num_threads()} threads, "
            f"PyTorch {torch.__version__}. A 2048 × 2048 product runs at {self.gflops[0]:.0f} GFLOP/s in PyTorch, "
            f"{self.gflops[1]:.0f} in our layers. Captions: {self.file.name if self.file else 'generated'}. "
            f"Medians of {self.repeats} runs."
        )


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(head)} |\n|:--|{'--:|' * (len(head) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
