"""The learning rate and the scheduled-sampling probability, as functions of where the run stands."""

import math

from bertcap.config.settings import Train


def learning_rate(settings: Train, epoch: int, update: int, per_epoch: float) -> float:
    """For cross-entropy. Epochs count from 0 and updates from 1; `settings.lr` is each schedule's peak."""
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
