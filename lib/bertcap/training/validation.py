"""The loss and the scores on the validation split, after every epoch."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.data.subsets import Subset
from bertcap.errors import Unavailable
from bertcap.metrics.catalogue import PRIMARY, WITHOUT_JAVA
from bertcap.metrics.scores import Scorer
from bertcap.models.interface import Captioner
from bertcap.system.devices import autocast
from bertcap.training.batches import IGNORED, CaptionSet
from bertcap.training.decoding import caption_text, decode_tokens, gram_weights
from bertcap.training.examples import Inputs, split_captions
from bertcap.training.losses import token_losses
from bertcap.training.vocabulary import Vocabulary


class Scored(NamedTuple):
    row: dict[str, float]  # of the history
    items: list[float]  # each item's score


@dataclass(frozen=True)
class Validated:
    """The model's part of a validation. Scoring it does not use the model or its device."""

    model: Captioner
    loss: float  # per token
    captions: dict[int, dict[str, str]]  # by beam width and item
    scorer: Scorer
    select_on: str

    def scored(self) -> Scored:
        """At the beam width that does best."""
        each = zip(self.captions, self.scorer.score(list(self.captions.values())), strict=True)
        beam, scores = max(each, key=lambda pair: pair[1].corpus[self.select_on])
        row = {"val_loss": self.loss, "beam": beam, **scores.corpus, "bad endings %": scores.style["bad endings %"]}
        return Scored(row, scores.items[PRIMARY].round(1).tolist())


@torch.no_grad()
def item_losses(model: Captioner, captions: CaptionSet, settings: Train) -> tuple[np.ndarray, np.ndarray]:
    """For each of `captions.ids`: the summed negative log-likelihood of its captions, and their number of tokens."""
    device, totals = next(model.eval().parameters()).device, np.zeros((len(captions.ids), 2))
    for batch in captions.batches(captions.epoch(settings.batch_items, np.random.default_rng(0)), device):
        text = batch.captions
        with autocast(device, settings.precision):
            logits = model.read(model.encode(batch.features, batch.mask), text.tokens, text.slots)
        per_slot = torch.stack([token_losses(logits, text.targets)[1], text.targets != IGNORED], 1)
        np.add.at(totals, batch.items, text.slots.spread(per_slot).sum((1, 2)).cpu().numpy())
    return totals[:, 0], totals[:, 1]


def validation_scorer(corpus: pd.DataFrame, settings: Train, cache: Path | None) -> Scorer:
    scorer = Scorer(captions_by_item(corpus, "val"), metrics=[*WITHOUT_JAVA, settings.select_on], cache=cache)
    if reason := scorer.unavailable.get(settings.select_on):
        raise Unavailable(f"this run selects on {settings.select_on}, which cannot be computed: {reason}")
    return scorer


class Validation:
    def __init__(
        self, corpus: pd.DataFrame, vocabulary: Vocabulary, inputs: Inputs, settings: Train, cache: Path | None = None
    ) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        self.captions = CaptionSet(split_captions(corpus, "val"), vocabulary, inputs, settings)
        self.written: list[dict[str, str]] = []  # at each validation, the first few items' captions
        consensus = settings.decode == "consensus"
        self.weights = gram_weights(Subset.of(settings, inputs.seed).rows(corpus)) if consensus else None
        self.draws = inputs.draws(self.captions.ids)  # one, and the same each time, so that validations compare closely
        self.scorer = validation_scorer(corpus, settings, cache)

    @torch.no_grad()
    def __call__(self, model: Captioner) -> Validated:
        settings, ids = self.settings, self.captions.ids
        surprise, count = item_losses(model, self.captions, settings)
        items = self.captions.inputs.arrays(ids)
        found = decode_tokens(model, self.vocabulary, items, settings, settings.beams, self.weights, self.draws)
        systems = {
            beam: {item: caption_text(x, self.vocabulary, settings) for item, x in zip(ids, captions, strict=True)}
            for beam, (captions,) in found.items()
        }
        self.written.append(dict(islice(systems[settings.beams[0]].items(), 3)))
        return Validated(model, float(surprise.sum() / count.sum()), systems, self.scorer, settings.select_on)
