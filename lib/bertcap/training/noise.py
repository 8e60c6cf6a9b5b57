"""Noise on what a captioner reads while it learns, so that it cannot lean on any one word or channel."""

from dataclasses import replace

import torch

from bertcap.config.settings import Train
from bertcap.training.batches import Batch


def noisy(batch: Batch, settings: Train, unknown: int) -> Batch:
    """Hidden words become the unknown token in the input alone; they are still to be predicted."""
    if settings.feature_noise:
        batch = replace(
            batch, features=torch.randn_like(batch.features).mul_(settings.feature_noise).add_(batch.features)
        )
    if settings.hide_words:
        tokens = batch.captions.tokens
        hidden = torch.rand(tokens.shape, device=tokens.device) < settings.hide_words
        hidden[..., 0] = False  # the start token
        batch = replace(batch, captions=replace(batch.captions, tokens=tokens.masked_fill(hidden, unknown)))
    return batch
