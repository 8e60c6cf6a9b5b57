"""BERTScore (Zhang et al. 2020): each token is matched with its nearest in the other text, by BERT's vectors."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bertcap.metrics.sbert import TextEncoder
from bertcap.system.hub import model_folder

ITEMS = 256  # whose vectors are in memory at a time


@cache
def _encoder(folder: Path, layers: int) -> TextEncoder:
    return TextEncoder(folder, most_tokens=512, num_hidden_layers=layers)


def bert_score(
    model: str, layers: int, systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> list[np.ndarray]:
    """For each system, each item's F1 with its best reference, without idf weights and without rescaling."""
    encoder, scores = _encoder(model_folder(model, reads="text"), layers), np.zeros((len(systems), len(references)))
    for start in range(0, len(references), ITEMS):
        items = range(start, min(start + ITEMS, len(references)))
        texts = [text for item in items for text in (*references[item], *(system[item] for system in systems))]
        vectors: dict[str, Any] = {}
        for batch, states in encoder(texts):
            vectors.update(zip(batch, torch.nn.functional.normalize(states, dim=-1).cpu(), strict=True))
        for number, system in enumerate(systems):
            for item in items:
                scores[number, item] = max(_f1(vectors[system[item]], vectors[text]) for text in references[item])
    return list(scores)


def _f1(candidate: Tensor, reference: Tensor) -> float:
    """The start and end tokens can be matched with, and are not themselves scored."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0
    cosines = candidate @ reference.T
    precision, recall = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
    return float(2 * precision * recall / (precision + recall))
