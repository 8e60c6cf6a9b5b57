"""The loss and the scores on the validation split, after every epoch."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.errors import Unavailable
from bertcap.metrics.scores import WITHOUT_JAVA, Scorer
from bertcap.models.interface import Captioner
from bertcap.system.devices import autocast
from bertcap.training.batches import CaptionSet
from bertcap.training.decoding import caption_text, decode_tokens
from bertcap.training.examples import Inputs, split_captions
from bertcap.training.losses import cross_entropy
from bertcap.training.vocabulary import Vocabulary


class Validation:
    def __init__(
        self, corpus: pd.DataFrame, vocabulary: Vocabulary, inputs: Inputs, settings: Train, cache: Path | None = None
    ) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        self.captions = CaptionSet(split_captions(corpus, "val"), vocabulary, inputs, settings)
        self.scorer = Scorer(captions_by_item(corpus, "val"), metrics=[*WITHOUT_JAVA, settings.select_on], cache=cache)
        if reason := self.scorer.unavailable.get(settings.select_on):
            raise Unavailable(f"this run selects on {settings.select_on}, which cannot be computed: {reason}")

    @torch.no_grad()
    def __call__(self, model: Captioner) -> tuple[dict[str, float], list[float]]:
        """The loss per token and the scores, then each item's CIDEr, at the beam width that does best."""
        settings, ids, device = self.settings, self.captions.ids, next(model.parameters()).device
        model.eval()
        plans = self.captions.epoch(settings.batch_items, np.random.default_rng(0))
        with autocast(device, settings.precision):
            totals = torch.stack([cross_entropy(model, batch)[1] for batch in self.captions.batches(plans, device)])
        surprise, count = totals.double().sum(0).tolist()
        found = decode_tokens(model, self.vocabulary, self.captions.inputs.arrays(ids), settings, settings.beams)
        systems = [
            {item: caption_text(tokens, self.vocabulary, settings) for item, tokens in zip(ids, captions, strict=True)}
            for captions in found.values()
        ]
        scored = zip(found, self.scorer.score(systems), strict=True)
        beam, scores = max(scored, key=lambda pair: pair[1].corpus[settings.select_on])
        bad_endings = scores.style["bad endings %"]
        row = {"val_loss": surprise / count, "beam": beam, **scores.corpus, "bad endings %": bad_endings}
        return row, scores.items["CIDEr"].round(1).tolist()
