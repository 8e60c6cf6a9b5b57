"""From a model and features to caption text, with the run's decoding settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.data.store import pad_features
from bertcap.errors import InputError
from bertcap.metrics.consensus import GramWeights, most_agreed
from bertcap.metrics.tokenizer import tokenize
from bertcap.models.interface import Captioner, Memory, Special
from bertcap.models.search import beam_search, sample_likeliest
from bertcap.system.devices import autocast
from bertcap.system.storage import digest
from bertcap.training.vocabulary import Vocabulary

BATCH_FRAMES = 20_500  # input rows per batch, of at most 64 items: 32 ten-second clips of log-mel frames
BATCH_SAMPLES = 2_048
Caption = list[int]


@dataclass(frozen=True)
class Draws:
    """The random numbers for decoding some items. Those of one item and one draw depend on no other."""

    seed: int | None  # the run's. Up to captioner format 3 a run has none, and one table serves all its items
    keys: Sequence[str]  # one for each item: a hash of its content, or else its id
    numbers: Sequence[int] = (0,)  # which draws to make

    def generator(self, item: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed or 0, int(digest(self.keys[item]), 16), number])

    def chances(self, items: range, steps: int, samples: int) -> np.ndarray:
        """(items, steps, draws × samples) uniform numbers. At each step a draw has one in each of equal stretches."""
        if self.seed is None:
            table = torch.rand(steps, 2, samples, generator=torch.Generator().manual_seed(0)).numpy()
            lots = np.tile(table, (len(items), len(self.numbers), 1, 1, 1))
        else:
            lots = np.array([[self.generator(i, n).random((steps, 2, samples)) for n in self.numbers] for i in items])
        spread = (lots[..., 0, :].argsort(-1) + lots[..., 1, :]) / samples  # (items, draws, steps, samples)
        return spread.transpose(0, 2, 1, 3).reshape(len(items), steps, -1).astype(np.float32)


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
    draws: Draws | None = None,
) -> dict[int, list[list[Caption]]]:
    """By beam width, draw and item: a caption's token ids. A beam search alone has one draw.

    An item is encoded and sampled once for all widths, and searched once for all draws.
    """
    model.eval()
    device, special, steps = next(model.parameters()).device, vocabulary.special, settings.steps
    consensus = settings.decode == "consensus"
    if settings.forbid_unknown or consensus:  # samples would agree on it, as on a very rare word
        special = special._replace(banned=(*special.banned, vocabulary.unknown))
    if consensus and (weights is None or draws is None):
        raise InputError("consensus decoding needs the word weights of the training captions, and its draws")
    count, samples = (len(draws.numbers), settings.consensus_samples) if consensus and draws else (1, 1)
    captions: dict[int, list[list[Caption]]] = {width: [[] for _ in range(count)] for width in beams}
    size = max(1, min(64, BATCH_FRAMES // max(map(len, items), default=1), BATCH_SAMPLES // (count * samples)))
    for start in range(0, len(items), size):
        batch = items[start : start + size]
        with autocast(device, settings.precision):
            memory = model.encode(*(torch.from_numpy(x).to(device) for x in pad_features(batch)))
            searched = {width: _searched(model, memory, special, width, settings) for width in beams}
            if not (consensus and weights and draws):
                for width, found in searched.items():
                    captions[width][0] += [own[0] for own in found]
                continue
            chances = torch.from_numpy(draws.chances(range(start, start + len(batch)), steps, samples)).to(device)
            drawn = sample_likeliest(
                model, memory, special, chances, settings.consensus_top_k, settings.consensus_temperature
            )
        for width, found in searched.items():
            chosen = by_consensus(found * count, torch.cat(drawn.split(samples, 1)).tolist(), vocabulary, weights)
            for number, so_far in enumerate(captions[width]):
                so_far += chosen[number * len(batch) : (number + 1) * len(batch)]
    return captions


def _searched(model: Captioner, memory: Memory, special: Special, width: int, settings: Train) -> list[list[Caption]]:
    """Each item's captions from the beam search, the best first."""
    consensus = settings.decode == "consensus"
    if consensus and not settings.consensus_beams:
        return [[] for _ in memory[0]]
    every = consensus and settings.beam_style == "frozen"  # the other styles keep only their best
    return beam_search(model, memory, special, width, settings.steps, settings.beam_style, all_beams=every).tolist()


def by_consensus(
    beams: list[list[Caption]], samples: list[list[Caption]], vocabulary: Vocabulary, weights: GramWeights
) -> list[Caption]:
    """For each item, the beam or sample that agrees most with its other samples. The best beam wins a tie."""
    tallies = [Counter(dict.fromkeys(map(tuple, own), 0)) for own in beams]
    for tally, own in zip(tallies, samples, strict=True):
        tally.update(map(tuple, own))
    return [list(tokens) for tokens in most_agreed(tallies, vocabulary.words, weights)]


def caption_text(tokens: Caption, vocabulary: Vocabulary, settings: Train) -> str:
    text = vocabulary.decode(tokens)
    return " ".join(word for word, _ in groupby(text.split())) if settings.collapse_repeats else text
