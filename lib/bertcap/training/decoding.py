"""From a model and features to caption text, with the run's decoding settings."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch

from bertcap.config.settings import Train
from bertcap.data.store import pad_features
from bertcap.models.interface import Captioner
from bertcap.models.search import beam_search
from bertcap.system.devices import autocast
from bertcap.training.vocabulary import Vocabulary

BATCH_FRAMES = 20_500  # input rows per batch, of at most 64 items: 32 ten-second clips of log-mel frames


@torch.no_grad()
def decode_tokens(
    model: Captioner, vocabulary: Vocabulary, items: Sequence[np.ndarray], settings: Train, beams: Sequence[int]
) -> dict[int, list[list[int]]]:
    """For each beam width, every item's best caption as token ids. An item is encoded once for all widths."""
    model.eval()
    device, special = next(model.parameters()).device, vocabulary.special
    if settings.forbid_unknown:
        special = special._replace(banned=(*special.banned, vocabulary.unknown))
    captions: dict[int, list[list[int]]] = {width: [] for width in beams}
    size = min(64, max(1, BATCH_FRAMES // max(map(len, items), default=1)))
    for batch in (items[start : start + size] for start in range(0, len(items), size)):
        with autocast(device, settings.precision):
            memory = model.encode(*(torch.from_numpy(x).to(device) for x in pad_features(batch)))
            for width, found in captions.items():
                found += beam_search(model, memory, special, width, settings.max_length, settings.beam_style)[
                    :, 0
                ].tolist()
    return captions


def caption_text(tokens: list[int], vocabulary: Vocabulary, settings: Train) -> str:
    text = vocabulary.decode(tokens)
    return " ".join(word for word, _ in groupby(text.split())) if settings.collapse_repeats else text
