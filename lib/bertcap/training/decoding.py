"""From a model and features to caption text, with the run's decoding settings."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.data.store import pad_features
from bertcap.errors import InputError
from bertcap.metrics.consensus import GramWeights, agreement
from bertcap.metrics.tokenizer import tokenize
from bertcap.models.interface import Captioner
from bertcap.models.search import beam_search, sample_likeliest
from bertcap.system.devices import autocast
from bertcap.training.vocabulary import Vocabulary

BATCH_FRAMES = 20_500  # input rows per batch, of at most 64 items: 32 ten-second clips of log-mel frames
BATCH_SAMPLES = 2_048


def gram_weights(train: pd.DataFrame) -> GramWeights:
    """For consensus decoding, from a run's human training captions."""
    return GramWeights.counted([list(map(tokenize, texts)) for texts in captions_by_item(train).values()])


@torch.no_grad()
def decode_tokens(
    model: Captioner,
    vocabulary: Vocabulary,
    items: Sequence[np.ndarray],
    settings: Train,
    beams: Sequence[int],
    weights: GramWeights | None = None,
) -> dict[int, list[list[int]]]:
    """For each beam width, every item's caption as token ids. An item is encoded and sampled once for all widths."""
    model.eval()
    device, special, steps = next(model.parameters()).device, vocabulary.special, settings.steps
    consensus = settings.decode == "consensus"
    if settings.forbid_unknown or consensus:  # samples would agree on it, as on a very rare word
        special = special._replace(banned=(*special.banned, vocabulary.unknown))
    if consensus and weights is None:
        raise InputError("consensus decoding needs the word weights of the training captions")
    drawing = settings.consensus_samples, steps, settings.consensus_top_k, settings.consensus_temperature
    captions: dict[int, list[list[int]]] = {width: [] for width in beams}
    size = min(64, BATCH_FRAMES // max(map(len, items), default=1), BATCH_SAMPLES // (drawing[0] if consensus else 1))
    for batch in (items[start : start + max(1, size)] for start in range(0, len(items), max(1, size))):
        with autocast(device, settings.precision):
            memory = model.encode(*(torch.from_numpy(x).to(device) for x in pad_features(batch)))
            samples = sample_likeliest(model, memory, special, *drawing).tolist() if consensus else []
            for width, found in captions.items():
                every = consensus and settings.beam_style == "frozen"  # the other styles keep only their best
                best = beam_search(model, memory, special, width, steps, settings.beam_style, all_beams=every).tolist()
                found += (
                    by_consensus(best, samples, vocabulary, weights) if weights and consensus else [b[0] for b in best]
                )
    return captions


def by_consensus(
    beams: list[list[list[int]]], samples: list[list[list[int]]], vocabulary: Vocabulary, weights: GramWeights
) -> list[list[int]]:
    """For each item, the beam or sample that agrees most with its other samples. The best beam wins a tie."""
    tallies = [Counter(dict.fromkeys(map(tuple, own), 0)) for own in beams]
    for tally, own in zip(tallies, samples, strict=True):
        tally.update(map(tuple, own))
    sizes, distinct = list(map(len, tallies)), [tokens for tally in tallies for tokens in tally]
    drawn = np.array([count for tally in tallies for count in tally.values()])
    scores = agreement(list(map(vocabulary.words, distinct)), np.repeat(np.arange(len(sizes)), sizes), drawn, weights)
    ends = np.cumsum(sizes)
    return [list(distinct[a + scores[a:b].round(9).argmax()]) for a, b in zip(ends - sizes, ends, strict=True)]


def caption_text(tokens: list[int], vocabulary: Vocabulary, settings: Train) -> str:
    text = vocabulary.decode(tokens)
    return " ".join(word for word, _ in groupby(text.split())) if settings.collapse_repeats else text
