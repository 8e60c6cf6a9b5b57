"""The learning rate, the places of the validations and the average of the weights, as a run goes on."""

import math
from typing import Any

import torch
from torch import nn

from bertcap.config.settings import Train

AVERAGE_EVERY = 4  # updates


def learning_rate(settings: Train, epoch: int, update: int, per_epoch: float) -> float:
    """For cross-entropy. Epochs count from 0 and updates from 1; `settings.lr` is each schedule's peak."""
    if settings.schedule == "averaged":
        return settings.lr * min(update / settings.warmup_updates, 1)
    if settings.schedule == "noam":
        return settings.lr * min(update / settings.warmup_updates, (settings.warmup_updates / update) ** 0.5)
    if settings.schedule == "one_cycle":  # up for a tenth of the run, then down half a cosine
        elapsed = (update - 0.5) / (settings.epochs * per_epoch)
        return settings.lr * (elapsed / 0.1 if elapsed < 0.1 else math.cos(math.pi / 2 * (elapsed - 0.1) / 0.9) ** 2)
    if epoch < settings.warmup_epochs:
        return settings.lr * (epoch + 1) / settings.warmup_epochs
    since_peak = epoch - max(settings.warmup_epochs - 1, 0)
    return settings.lr * settings.decay ** (since_peak // settings.decay_every)


def position(settings: Train, epoch: int, update: int, batches: int) -> tuple[int, float]:
    """The epoch that the schedules count, and its length. With `updates`, the `epochs` are equal shares of those."""
    if settings.updates:
        return (update - 1) * settings.epochs // settings.updates, settings.updates / settings.epochs
    return epoch, batches


def sampling_probability(settings: Train, epoch: int) -> float:
    steps = max(0, (epoch - settings.sampling_start) // settings.sampling_every)
    return min(settings.sampling_increase * steps, settings.sampling_max)


def updates_before(settings: Train, validation: int) -> int:
    """How many of its `updates` a run has made at this validation, counted from 1.

    An averaged run may be best after few updates or after many, so its validations begin close together.
    """
    updates, count = settings.updates or 0, settings.validations
    if settings.schedule == "averaged" and validation:
        return max(updates * (validation + 2) ** 2 // (count + 2) ** 2, validation)
    return updates * validation // count


@torch.no_grad()
def move_average(average: nn.Module, model: nn.Module, update: int) -> None:
    """Its n-th step goes 5 / (n + 4) of the way to the weights, so it follows about the last sixth of the run."""
    share = 5 / (math.ceil(update / AVERAGE_EVERY) + 4)
    means, values = ([*module.parameters(), *module.buffers()] for module in (average, model))  # a tied weight once
    for mean, value in zip(means, values, strict=True):
        if mean.is_floating_point():
            mean.lerp_(value, share)
        else:
            mean.copy_(value)


def loss_fell(history: list[dict[str, Any]]) -> bool:
    """Whether the last validation has the lowest loss. Early on, that falls while the captions still score nothing."""
    return all(history[-1]["val_loss"] < row["val_loss"] for row in history[:-1])
