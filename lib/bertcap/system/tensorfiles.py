"""Weights and checkpoints as safetensors files, which hold no code, written whole or not at all."""

import errno
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from bertcap.errors import InputError
from bertcap.system.formats import FORMATS, check_format
from bertcap.system.storage import Damaged, replacing

Tensors = dict[str, Tensor]


def save_tensors(path: Path, groups: dict[str, Tensors], notes: dict[str, Any] | None = None) -> None:
    flat = {  # copies, since safetensors refuses weights that are tied
        f"{group}/{name}": x.detach().to("cpu", copy=True).contiguous()
        for group, xs in groups.items()
        for name, x in xs.items()
    }
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode  # as the umask has it; safetensors would let only the owner read the file
        try:
            save_file(flat, temporary, {"bertcap": json.dumps({"format": FORMATS["checkpoint"], "notes": notes})})
        except SafetensorError as error:
            code = errno.ENOSPC if "space" in str(error) else errno.EIO
            raise OSError(code, f"{path} could not be written ({error})") from None
        temporary.chmod(mode)


def load_tensors(path: Path) -> tuple[dict[str, Tensors], dict[str, Any]]:
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["bertcap"])
            check_format(header["format"], "checkpoint", path)
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (SafetensorError, KeyError, TypeError) as error:
        raise Damaged(f"{path} is damaged ({error}); run the study again to rebuild it") from None
    return groups, header["notes"] or {}


def save_weights(model: nn.Module, path: Path) -> None:
    save_tensors(path, {"model": model.state_dict()})


def load_weights(model: nn.Module, path: Path) -> None:
    """Strictly: every tensor must be there, and fit."""
    try:
        model.load_state_dict(load_tensors(path)[0]["model"])
    except RuntimeError as error:
        raise InputError(f"{path} holds the weights of another model: {str(error)[:300]}") from None


def load_checkpoint(path: Path, identity: str) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
    """What an interrupted run saved, or None if it must start from the beginning."""
    if not path.exists():
        return None
    try:
        groups, notes = load_tensors(path)
    except Damaged:
        print(f"{path.name} is damaged, so training starts again.")
        return None
    if notes.get("identity") != identity:
        raise InputError(f"{path} is from a run with another model, data or settings; use another folder")
    return groups, notes


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> Tensors:
    return {f"{n}.{name}": x for n, state in optimiser.state_dict()["state"].items() for name, x in state.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Tensors) -> None:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    state: dict[int, Tensors] = {}
    for key, tensor in tensors.items():
        number, name = key.split(".")
        # The fused update pairs elements by their place in memory, so moments need their parameter's layout.
        laid_out = torch.empty_like(parameters[int(number)]).copy_(tensor) if tensor.dim() else tensor
        state.setdefault(int(number), {})[name] = laid_out
    optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})
