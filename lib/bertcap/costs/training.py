"""The cost of training and testing, from a few updates of each model on real captions."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bertcap.config.models import BertSize, Size, size_from
from bertcap.config.settings import Evaluate, Train
from bertcap.costs.measuring import NOTEBOOK_SECONDS, Cost, gpu_peak, timed, typical_seconds
from bertcap.costs.preparing import Sample
from bertcap.data.store import write_store
from bertcap.data.subsets import Subset
from bertcap.metrics.catalogue import METRICS
from bertcap.models.bert_weights import bert_shape
from bertcap.models.build import new_captioner
from bertcap.models.cnn10 import CNN10
from bertcap.models.interface import Captioner
from bertcap.system.devices import autocast, choose_device
from bertcap.training.batches import Batch, CaptionSet
from bertcap.training.decoding import decode_tokens, gram_weights
from bertcap.training.examples import Inputs, split_captions, with_lengths
from bertcap.training.losses import Reward, cross_entropy, self_critical
from bertcap.training.run import Run
from bertcap.training.validation import item_losses
from bertcap.training.vocabulary import Vocabulary, new_vocabulary

ITEMS, BATCHES = 256, 40
# They leave the cost of one update, and of one caption, as it is.
FREE = {"lr", "scst_lr", "epochs", "updates", "validations", "scst_epochs", "patience", "shuffle_inputs"}


@dataclass(frozen=True)
class Rates:
    """In seconds."""

    start: float  # to build the vocabulary and the model
    update: float
    scst_update: float
    save: float
    loss: float  # for one reference caption
    decode: dict[str, float]  # for one item, by decoding, at every beam width
    weights: int  # bytes
    gpu: int


class Training:
    def __init__(self, sample: Sample, scratch: Path) -> None:
        self.sample, self.scratch = sample, scratch
        self.known: dict[str, Rates] = {}
        by_split = sample.corpus.groupby("split")["id"]
        self.items, self.captions = by_split.nunique().to_dict(), by_split.size().to_dict()

    def train(self, given: dict[str, Any], copies: int) -> Cost:
        """With `patience` this is the most that it can cost."""
        settings, rates = Train(**given["settings"]), self._rates(given)
        per_item = Subset.of(settings, 0).rows(self.sample.corpus)["id"].value_counts()
        groups = np.ceil(per_item / settings.captions_per_item).sum()
        updates = settings.updates or settings.epochs * copies * math.ceil(groups / settings.batch_items)
        rounds = (settings.validations if settings.updates else settings.epochs) + settings.scst_epochs
        learning = updates * rates.update
        learning += settings.scst_epochs * math.ceil(len(per_item) / settings.scst_batch_items) * rates.scst_update
        validating = rates.loss * self.captions["val"] + rates.decode[settings.decode] * self.items["val"]
        scoring = rounds * _java([settings.select_on], self.items["val"] * len(settings.beams))
        learning = learning + scoring if settings.patience else max(learning, scoring)  # they overlap
        seconds = NOTEBOOK_SECONDS + rates.start + learning + rounds * (validating + rates.save)
        return Cost(seconds, rates.weights * (1 + bool(settings.scst_epochs)), rates.gpu)

    def evaluate(self, given: dict[str, Any], trained: dict[str, Any]) -> Cost:
        asked, settings, rates = Evaluate(**given["settings"]), Train(**trained["settings"]), self._rates(trained)
        phases, items = 1 + bool(settings.scst_epochs), self.items["test"]
        other = sum(rates.decode.values()) - rates.decode[settings.decode]
        decoding = (phases * rates.decode[settings.decode] + asked.both_decodings * other) / len(settings.beams)
        seconds = decoding * items + phases * (rates.loss * self.captions["test"] + rates.save)
        return Cost(NOTEBOOK_SECONDS + seconds + _java(list(asked.metrics), items * (phases + asked.both_decodings)))

    def _rates(self, given: dict[str, Any]) -> Rates:
        size, settings = size_from(given["size"]), Train(**given["settings"] | {"init": None})
        shape = size.model_dump(include={"checkpoint"}) if isinstance(size, BertSize) else size.model_dump()
        key = str([shape, settings.model_dump(exclude=FREE), bool(settings.scst_epochs)])
        if key not in self.known:
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                self.known[key] = _tried(size, settings, self.sample, Path(folder))
        return self.known[key]


def _java(metrics: list[str], captions: int) -> float:
    """These programs are not tried."""
    programs = {METRICS[name].program for name in metrics}
    return sum(program.start_seconds + program.caption_seconds * captions for program in programs if program)


def _untrained(size: Size, vocabulary: Vocabulary, sample: Sample, settings: Train) -> Captioner:
    shape = replace(bert_shape(size), vocab_size=len(vocabulary)) if isinstance(size, BertSize) else None
    trunk = CNN10(sample.channels) if sample.channels else None
    length, width = settings.positions, sample.arrays[0].shape[1]
    return new_captioner(size, len(vocabulary), width, max_length=length, trunk=trunk, shape=shape).to(choose_device())


def _tried(size: Size, settings: Train, sample: Sample, folder: Path) -> Rates:
    kept = Subset.of(settings, 0).rows(sample.corpus)
    counting, vocabulary = timed(lambda: new_vocabulary(size, kept["caption"], settings))
    settings = with_lengths(settings, sample.corpus, kept, vocabulary)
    building, model = timed(lambda: _untrained(size, vocabulary, sample, settings))
    few = kept[kept["id"].isin(kept["id"].unique()[:ITEMS])]
    store = write_store(folder, list(few["id"].unique()), lambda ids: zip(ids, cycle(sample.arrays)), {})
    inputs = Inputs(store, few, settings.model_copy(update={"shuffle_inputs": False}), 0)
    encoding, captions = timed(lambda: CaptionSet(split_captions(few, "train"), vocabulary, inputs, settings))
    # An untrained model never stops writing, so it is cut where most human captions have ended.
    length = np.percentile((captions.tokens != vocabulary.special.pad).sum(1), 70)
    settings = settings.model_copy(update={"max_length": max(2, min(round(length), settings.steps))})
    run = Run(model.train(), captions, settings, folder)

    def updating(objective: Callable[[Batch], tuple[Tensor, Tensor]], batch_items: int) -> float:
        def update(batch: Batch) -> None:
            with autocast(run.device, settings.precision):
                run.step(*objective(batch), lr=0.0)

        plans = captions.updates(0, BATCHES, batch_items, 0)
        batches = (captions.batch(plan).to(run.device) for plan in plans if len(plan) == len(plans[0]))
        return typical_seconds(partial(update, batch) for batch in batches)

    each = updating(partial(cross_entropy, model, smoothing=settings.label_smoothing), settings.batch_items)
    scst = 0.0
    if settings.scst_epochs:
        objective = partial(self_critical, model, reward=Reward(captions, settings), settings=settings)
        scst = updating(objective, settings.scst_batch_items)
    some = few[few["id"].isin(captions.ids[: 64 if each < 0.5 else 16])]
    held_out, weights = CaptionSet(split_captions(some, "train"), vocabulary, inputs, settings), gram_weights(some)
    items = inputs.arrays(held_out.ids)

    def decoding(decode: str) -> float:
        chosen = settings.model_copy(update={"decode": decode})
        return timed(lambda: decode_tokens(model, vocabulary, items, chosen, settings.beams, weights))[0] / len(items)

    with torch.no_grad():
        loss = timed(lambda: item_losses(model, held_out, settings))[0] / len(some)
    decode = {name: decoding(name) for name in ("beam", "consensus")}
    start = counting + building + encoding * len(kept) / len(few)
    size_on_disk = sum(x.nbytes for x in model.state_dict().values())
    return Rates(start, each, scst, timed(run.save)[0], loss, decode, size_on_disk, gpu_peak())
