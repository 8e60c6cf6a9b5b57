"""Which device computes, and at which precision."""

import json
import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch

from bertcap.errors import InputError


@cache
def why_unusable(device: str) -> str | None:
    """PyTorch also lists a GPU that it has no kernels for, so one operation is tried."""
    if not torch.cuda.is_available():
        return "this PyTorch sees no CUDA GPU"
    try:
        torch.ones(2, device=device).add(1).sum().item()
    except RuntimeError as error:
        return f"this PyTorch cannot compute on the {torch.cuda.get_device_name(device)} ({str(error).splitlines()[0]})"
    return None


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is a CUDA GPU where there is one. The runner gives each stage its own."""
    if name == "auto":
        name = os.environ.get("BERTCAP_DEVICE", "auto")
    if name == "auto":
        name = "cpu" if why_unusable("cuda") else "cuda"
    if name.startswith("cuda") and (why := why_unusable(name)):
        raise InputError(f"device {name!r} was asked for, but {why}")
    if name.startswith("cuda"):  # cuDNN's attention plans anew for every shape, and captions come in hundreds
        torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device(name)


def working_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if precision == "fp32":
        return torch.float32
    if device.type != "cuda":
        asked = device.type == "cpu" and os.environ.get("BERTCAP_CPU_PRECISION") == "bf16"
        return torch.bfloat16 if asked else torch.float32
    if precision == "auto":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return torch.bfloat16 if precision == "bf16" else torch.float16


def autocast(device: torch.device, precision: str = "auto") -> AbstractContextManager[Any]:
    dtype = working_dtype(device, precision)
    # No cast cache: self-critical training uses a weight without gradients, then with, in one block.
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype, cache_enabled=False)


if __name__ == "__main__":  # the runner asks in another process, since it must not touch CUDA itself
    numbers = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    print(
        json.dumps([torch.version.cuda, [[torch.cuda.get_device_name(n), why_unusable(f"cuda:{n}")] for n in numbers]])
    )
