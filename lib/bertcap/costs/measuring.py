"""What a stage costs, and how a piece of its work is timed."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from bertcap.system.hub import local_folder, model_folder

T = TypeVar("T")
NOTEBOOK_SECONDS = 3  # for a stage's kernel, its imports and its figures
TRIAL_SECONDS = 2.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    disk: float = 0  # bytes
    gpu: float = 0  # bytes, at the peak


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def typical_seconds(steps: Iterable[Callable[[], object]]) -> float:
    """The median over a few seconds of steps. The first does not count, since it builds kernels and caches."""
    seconds: list[float] = []
    for step in steps:
        seconds.append(timed(step)[0])
        if sum(seconds[1:]) > TRIAL_SECONDS:
            break
    return statistics.median(seconds[1:] or seconds)


def gpu_peak() -> int:
    """Since the last call."""
    if not torch.cuda.is_initialized():
        return 0
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def stand_in(name: str, loader: str, scratch: Path) -> str:
    """The model if it is on this machine, or else one of its shape with random weights, which is just as fast."""
    import transformers

    if local_folder(name):
        return name
    described, folder = model_folder(name, weights=False), scratch / "models" / name
    if not folder.exists():
        config = transformers.AutoConfig.from_pretrained(described)
        getattr(transformers, loader).from_config(config).save_pretrained(folder)
        for path in described.iterdir():
            (folder / path.name).write_bytes(path.read_bytes())
    return str(folder)
