"""Cross-entropy over a large vocabulary, where most of a small model's time goes, in few passes over the logits."""

import math
from typing import Any

import torch
from torch import Tensor

from bertcap.models.cpu_kernels import linear, linear_gradients
from bertcap.training.batches import IGNORED


class _TokenLosses(torch.autograd.Function):
    """Cross-entropy whose backward pass reuses the one (n, V) array, where PyTorch's makes two more."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        log_p = logits.log_softmax(-1)
        real, targets = targets != IGNORED, targets.clamp(min=0)[:, None]
        surprise = -log_p.gather(1, targets)[:, 0] * real
        each_other = smoothing / (log_p.shape[1] - 1)
        losses = surprise.clone()
        if smoothing:
            entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(each_other)
            losses = ((1 - smoothing - each_other) * surprise - each_other * log_p.sum(-1) - entropy) * real
        context.kept = log_p, real, targets, each_other, smoothing
        context.mark_non_differentiable(surprise)
        return losses, surprise

    @staticmethod
    def backward(context: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        log_p, real, targets, each_other, smoothing = context.kept
        del context.kept
        difference = log_p.exp_().sub_(each_other) if smoothing else log_p.exp_()  # prediction − target
        difference.scatter_add_(1, targets, difference.new_full(targets.shape, smoothing + each_other - 1))
        return difference.mul_((gradient * real)[:, None]), None, None


def token_losses(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
    """Per slot: the loss, and the plain negative log-likelihood. Both are 0 where the target is IGNORED.

    With `smoothing` the loss is the KL divergence from a target that spreads that much over the other words.
    """
    return _TokenLosses.apply(logits.float(), targets, smoothing)


class _Surprise(torch.autograd.Function):
    """The word layer and its softmax as one step: the probabilities, less 1 at the target, are the gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        ignored, places = (targets == IGNORED).nonzero()[:, 0], (torch.arange(len(x)), targets.clamp(min=0))
        difference = linear(x, weight, bias).softmax(-1)
        chance = difference[places].float().index_fill_(0, ignored, 1)
        difference[places] = (chance - 1).to(difference.dtype)  # `scatter_` would copy a bf16 array twice
        difference.index_fill_(0, ignored, 0)
        context.save_for_backward(x, weight, difference)
        return -chance.clamp(min=1e-37).log().sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, difference = context.saved_tensors
        of_x, of_weight = linear_gradients(difference, x, weight)  # these are scaled, since they are the smaller
        return of_x * scale, of_weight * scale, difference.sum(0) * scale if context.needs_input_grad[2] else None, None


def total_surprise(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """The summed negative log-likelihood of the targets, from the (n, width) input of the word layer."""
    if not x.is_cpu:
        return token_losses(linear(x, weight, bias), targets)[0].sum()
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    with torch.autocast("cpu", enabled=False):
        return _Surprise.apply(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), targets)
