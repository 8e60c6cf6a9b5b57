"""Linear maps, dropout, top-k and sampling, with the same results as PyTorch's and less of a CPU's time."""

import math
import os
import platform
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

M = TypeVar("M", bound=nn.Module)
SMALL_PRODUCT = 3_000_000  # multiplications; below this, oneDNN's call costs more than it saves


@cache
def onednn_from() -> float:
    """The number of weights from which a layer is faster in oneDNN than in MKL, PyTorch's default.

    On AMD processors MKL leaves AVX-512 unused, and where there is none it is still the slower on BERT-sized layers.
    """
    if chosen := os.environ.get("BERTCAP_ONEDNN"):
        return 0 if chosen == "1" else math.inf
    info = Path("/proc/cpuinfo")
    amd = "AuthenticAMD" in (info.read_text() if info.exists() else platform.processor())
    if not (amd and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return math.inf
    return 0 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 500_000


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_x, for_weight, for_bias = context.needs_input_grad
        gradient = gradient.contiguous()
        of_x, of_weight = (
            _product(gradient, weight.t()) if for_x else None,
            _of_weight(gradient, x) if for_weight else None,
        )
        return of_x, of_weight, gradient.sum(0) if for_bias else None


def _of_weight(gradient: Tensor, x: Tensor) -> Tensor:
    """The left operand is copied when transposed, and so is a transposed result: copy the less."""
    if gradient.numel() <= x.numel() + gradient.shape[1] * x.shape[1]:
        return _product(gradient.t(), x.t())
    return _product(x.t(), gradient.t()).t()


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    small = x.numel() * len(weight) < SMALL_PRODUCT or weight.numel() < onednn_from()
    return not small and x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _suits_onednn(x, weight):
        return F.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    product = _OneDnnLinear.apply if torch.is_grad_enabled() else _product
    result = product(rows, weight, bias)
    return result if x.dim() == 2 else result.view(*x.shape[:-1], -1)


def linear_gradients(gradient: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Of the (n, inputs) `x` and of the weight, from that of their product."""
    if _suits_onednn(x, weight):
        return _product(gradient, weight.t()), _of_weight(gradient, x)
    return gradient @ weight, gradient.T @ x


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def together(x: Tensor, *layers: nn.Linear) -> Tensor:
    """The layers' outputs side by side. For many rows one product is faster; for few, joining the weights is not."""
    if x.numel() < x.shape[-1] ** 2:
        return torch.cat([layer(x) for layer in layers], -1)
    return linear(x, torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers]))


def use_fast_linear(model: M) -> M:
    """Give someone else's model our Linear. Its weights and their names stay as they are."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
    return model


def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """On a CPU, PyTorch spends a 64-bit draw on each element. Here one serves four, with p rounded to 1/65,536."""
    if not training or not p or not x.is_cpu:
        return F.dropout(x, p, training)
    dropped = round(p * 65_536)
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    keep = torch.ge(draws[: x.numel()], dropped - 32_768, out=torch.empty(x.numel(), dtype=torch.int16))
    scale = keep.to(x.dtype).mul_(65_536 / (65_536 - dropped))
    if x.dim() == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last):
        return x * scale.as_strided(x.shape, x.stride())
    return x * scale.view(x.shape)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


def largest(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`values.topk(k)` for long rows: the k best lie in the k groups with the best maxima, or in the remainder.

    A group's values lie at equal steps along the row, so that the maxima of all groups are taken side by side.
    """
    size = values.shape[-1]
    if not values.is_cpu or size < 32 * k:
        best = values.topk(k)
        return best.values, best.indices
    members = math.isqrt(size // k)
    groups, values = size // members, values.float()
    leading = values[..., : members * groups].unflatten(-1, (members, groups)).amax(-2).topk(k, sorted=False).indices
    inside = (leading[..., None] + groups * torch.arange(members)).flatten(-2)
    places = torch.cat([inside, torch.arange(members * groups, size).expand(*values.shape[:-1], -1)], dim=-1)
    best = values.gather(-1, places).topk(k)
    return best.values, places.gather(-1, best.indices)


def draw_tokens(logits: Tensor) -> Tensor:
    """One draw per row. Unlike `multinomial`, it needs one random number per row, not one per word."""
    totals = logits.float().softmax(-1).cumsum(-1)
    chance = torch.rand_like(totals[..., -1:]) * totals[..., -1:]
    return torch.searchsorted(totals, chance, right=True)[..., 0].clamp_(max=logits.shape[-1] - 1)
