"""How many stages run at once, and the threads, precision and GPU that each one gets."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from bertcap.config.locations import PACKAGE
from bertcap.errors import InputError

CPU_INFO = Path("/proc/cpuinfo")
GIGABYTES_PER_JOB = 4
# Keep freed memory for the next batch. Otherwise glibc returns each large tensor to the system, and a
# fifth of the time goes to page faults.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
_busy: Counter[str] = Counter()
_lock = threading.Lock()


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def has_driver() -> bool:
    return bool(shutil.which("nvidia-smi"))


@cache
def _torch_sees() -> tuple[str | None, list[tuple[str, str | None]]]:
    """PyTorch's CUDA version, and for each GPU its name and why it cannot be used."""
    if not has_driver():
        return None, []
    command = [sys.executable, "-m", "bertcap.system.devices"]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE.parent)
    if ended.returncode:
        raise InputError(f"PyTorch does not start: {ended.stderr.strip()[-300:]}")
    version, found = json.loads(ended.stdout.splitlines()[-1])
    return version, found


def gpus() -> dict[str, str]:
    """The names of those that PyTorch can use, by what CUDA_VISIBLE_DEVICES calls them."""
    found, visible = _torch_sees()[1], os.environ.get("CUDA_VISIBLE_DEVICES")
    numbers = visible.split(",") if visible else map(str, range(len(found)))
    return {number: name for number, (name, problem) in zip(numbers, found, strict=False) if not problem}


def why_no_gpu() -> str | None:
    version, found = _torch_sees()
    if gpus():
        return None
    if found:
        return f"{found[0][1]}; install a build of PyTorch that supports it"
    if not has_driver():
        return "this machine has no NVIDIA driver"
    if version is None:
        return "this PyTorch was built without CUDA (--rebuild installs it again; see docs/running.md)"
    return f"this PyTorch, built for CUDA {version}, sees no GPU; check the driver and CUDA_VISIBLE_DEVICES"


def device_name(device: str, gpu: str | None = None) -> str:
    """Of one GPU, or else of all that the study would use."""
    names = gpus() if device != "cpu" else {}
    return names.get(gpu or "") or ", ".join(names.values()) or "CPU"


def default_jobs(threads: int | None, device: str) -> int:
    """One stage per GPU; on a CPU, as many as the study's `threads` and the memory allow."""
    if device != "cpu" and gpus():
        return len(gpus())
    room = psutil.virtual_memory().total // (GIGABYTES_PER_JOB << 30)
    return max(1, min(cores() // threads, room)) if threads else 1


def cpu_precision(asked: str) -> str:
    """bf16 only where the processor has instructions for it. Elsewhere it is emulated, and far slower than fp32."""
    flags = CPU_INFO.read_text().split() if CPU_INFO.exists() else []
    return asked if {"avx512_bf16", "amx_bf16"}.intersection(flags) else "fp32"


@contextmanager
def share_of_machine(threads: int, jobs: int, device: str, precision: str) -> Iterator[dict[str, str]]:
    """The environment of one stage's kernel. It holds the least busy GPU meanwhile."""
    variables = ALLOCATOR | {"BERTCAP_DEVICE": device, "BERTCAP_CPU_PRECISION": precision}
    variables["TOKENIZERS_PARALLELISM"] = "false"
    variables |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    if threads * jobs > cores():  # idle threads must sleep, not spin, or they starve the other stages
        variables |= {"OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}
    with _lock:
        gpu = min(gpus() if device != "cpu" else [], key=_busy.__getitem__, default="")
        _busy[gpu] += 1
    try:
        yield variables | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    finally:
        with _lock:
            _busy[gpu] -= 1
