"""What a study would cost on this device, from a short trial of each kind of its work.

This is a process of its own, and the only part of `study` that imports torch. It reads one modality's stages as JSON,
and prints the cost of each.
"""

import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.config.models import BertSize, Size, size_from
from bertcap.config.settings import SPLITS, AudioFeatures, Augment, Data, Evaluate, ImageFeatures, Train
from bertcap.data.audit import audit_files
from bertcap.data.corpus import item_files, make_corpus
from bertcap.data.files import files_under
from bertcap.data.store import write_store
from bertcap.data.subsets import Subset
from bertcap.errors import InputError
from bertcap.features.backbones import ImageEncoder, SoundBackbone
from bertcap.features.ready import ready_features
from bertcap.features.sounds import SoundEncoder, clip_log_mel, clip_tags, pretrain_on_tags
from bertcap.metrics.catalogue import METRICS
from bertcap.models.bert_decoder import bert_shape
from bertcap.models.cnn10 import CNN10
from bertcap.models.interface import Captioner
from bertcap.models.own import OwnCaptioner
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import local_folder, model_folder
from bertcap.system.own_code import OwnCode
from bertcap.training.batches import Batch, CaptionSet
from bertcap.training.decoding import decode_tokens, gram_weights
from bertcap.training.examples import Inputs, split_captions, with_lengths
from bertcap.training.losses import Reward, cross_entropy, self_critical
from bertcap.training.models import new_captioner
from bertcap.training.run import Run
from bertcap.training.validation import item_losses
from bertcap.training.vocabulary import Vocabulary, vocabulary_for

# What a stage costs, and how a piece of its work is timed.

T = TypeVar("T")
NOTEBOOK_SECONDS = 3  # for a stage's kernel, its imports and its figures
TRIAL_SECONDS = 2.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    disk: float = 0  # bytes
    gpu: float = 0  # bytes, at the peak


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def typical_seconds(steps: Iterable[Callable[[], object]]) -> float:
    """The median over a few seconds of steps. The first does not count, since it builds kernels and caches."""
    seconds: list[float] = []
    for step in steps:
        seconds.append(timed(step)[0])
        if sum(seconds[1:]) > TRIAL_SECONDS:
            break
    return statistics.median(seconds[1:] or seconds)


def gpu_peak() -> int:
    """Since the last call."""
    if not torch.cuda.is_initialized():
        return 0
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def stand_in(name: str, loader: str, scratch: Path) -> str:
    """The model if it is on this machine, or else one of its shape with random weights, which is just as fast."""
    import transformers

    if local_folder(name):
        return name
    described, folder = model_folder(name, weights=False), scratch / "models" / name
    if not folder.exists():
        config = transformers.AutoConfig.from_pretrained(described)
        getattr(transformers, loader).from_config(config).save_pretrained(folder)
        for path in described.iterdir():
            (folder / path.name).write_bytes(path.read_bytes())
    return str(folder)


# The cost of notebook 01, from a few of the items. Their features then serve the other trials.

ENCODED_ITEMS = 32
REGIONS = (40, 2048)  # the published ones, on average; finding a few in their files can take minutes
COPYING = 150e6  # bytes a second


@dataclass(frozen=True)
class Sample:
    corpus: pd.DataFrame  # whole, except that a generated item stands for many
    arrays: list[np.ndarray]  # the features of a few items
    channels: int | None  # of CNN10, if the captioner fine-tunes it


def prepare_cost(given: dict[str, Any], scratch: Path) -> tuple[Cost, Sample]:
    data, modality = Data(**given["data"]), given["modality"]
    settings = (ImageFeatures if modality == "image" else AudioFeatures)(**given["features"])
    generated, ready = data.layout in ("scenes", "soundscapes"), given["regions"] or given["vectors"]
    fewer = data.model_copy(update={"items": (ENCODED_ITEMS, 2, 2)}) if generated else data
    folder = given["data_folder"] and Path(given["data_folder"])
    seconds, (corpus, media) = timed(lambda: make_corpus(fewer, modality, folder, scratch))
    disk = 0.0
    if generated and data.items:
        growth = sum(data.items) / (ENCODED_ITEMS + 4)
        seconds, disk = seconds * growth, sum(path.stat().st_size for path in media.iterdir()) * growth
        corpus = _enlarged(corpus, data.items)
    elif not ready:
        corpus = corpus[corpus["file"].isin(set(files_under(media)))]
    count, few = corpus["id"].nunique(), corpus[corpus["id"].isin(corpus["id"].unique()[:ENCODED_ITEMS])]
    if given["regions"]:
        arrays = [np.zeros(REGIONS, np.float32)]
    elif given["vectors"]:
        reading, store = timed(lambda: ready_features(Path(ready), few, modality, data.layout, settings, scratch / "v"))
        seconds, arrays = seconds + reading, [np.array(store[item]) for item in store.spans]
    else:
        checking, audit = timed(lambda: audit_files(few, media, modality))
        few = few[~few["file"].isin(audit.problems["file"])]
        each, arrays = _encoding(list(item_files(few, media).values()), settings, scratch)
        seconds += count * (each + checking / len(audit.items))
    if isinstance(settings, AudioFeatures) and not (ready or settings.weights or settings.trunk or settings.backbone):
        clips = corpus.loc[corpus["split"] == "train", "id"].nunique()
        seconds += clips * settings.tagging_epochs * _tagging(few, media, settings, scratch / "tags")
    stored = count * float(np.mean([x.size for x in arrays])) * (2 if settings.half else 4)
    channels = settings.channels if isinstance(settings, AudioFeatures) and settings.fine_tuned else None
    cost = Cost(NOTEBOOK_SECONDS + seconds + stored / COPYING, disk + stored, gpu_peak())
    return cost, Sample(corpus, arrays, channels)


def _enlarged(corpus: pd.DataFrame, counts: Sequence[int]) -> pd.DataFrame:
    parts = []
    for split, count in zip(SPLITS, counts, strict=True):
        rows = corpus[corpus["split"] == split]
        numbers, known = pd.factorize(rows["id"])
        for first in range(0, count, len(known)):
            parts.append(rows.assign(id=rows["id"] + f"-{first}")[first + numbers < count])
    return pd.concat(parts, ignore_index=True)


def _encoding(
    files: list[Path], settings: ImageFeatures | AudioFeatures, scratch: Path
) -> tuple[float, list[np.ndarray]]:
    """Seconds for one file, and the files' features."""
    if settings.backbone:
        settings = settings.model_copy(update={"backbone": stand_in(settings.backbone, "AutoModel", scratch)})
    encode: Callable[[Sequence[Path]], Iterable[np.ndarray]]
    if isinstance(settings, ImageFeatures):
        encode = ImageEncoder(settings)
    elif settings.backbone:
        encode = SoundBackbone(settings)
    else:
        encode = SoundEncoder(settings, CNN10(settings.channels) if settings.frozen else None)
    on_gpu = choose_device().type == "cuda"
    files = files * (4 if on_gpu else 1)
    list(encode(files if on_gpu else files[:2]))
    seconds, arrays = timed(lambda: list(encode(files)))
    return seconds / len(files), arrays


def _tagging(few: pd.DataFrame, media: Path, settings: AudioFeatures, folder: Path) -> float:
    """Seconds for one clip in one epoch."""
    files, tags = item_files(few, media), clip_tags(few.assign(split="train"))
    store = write_store(folder, list(files), lambda ids: ((i, clip_log_mel(files[i], settings)) for i in ids), {})

    def epoch(into: str) -> None:
        (folder / into).mkdir()
        pretrain_on_tags(CNN10(settings.channels), store, tags, 1, folder / into)

    with torch.random.fork_rng(devices=[]):
        epoch("first")
        return timed(lambda: epoch("second"))[0] / len(files)


# The cost of notebook 02, from a few of the captions.

CAPTIONS = 128
TEXT_SECONDS, TEXT_BYTES = 1.5e-4, 130  # for a copy: to splice, count and store it
WORD_BYTES = 700  # for a word's stored predictions


class Augmenting:
    """Stages share the model's predictions, so each is charged only for the words that no earlier one covered."""

    def __init__(self, corpus: pd.DataFrame, scratch: Path) -> None:
        self.corpus, self.scratch = corpus, scratch
        train = corpus.loc[corpus["split"] == "train", "caption"]
        self.captions, self.texts = len(train), train.iloc[:: max(1, len(train) // CAPTIONS)][:CAPTIONS].tolist()
        self.words = sum(len(words_of(text)[0]) for text in self.texts) / len(self.texts)  # in a caption
        self.covered: dict[tuple[str, bool], float] = {}
        self.word_seconds: dict[tuple[str, bool, str], float] = {}

    def __call__(self, given: dict[str, Any]) -> Cost:
        settings = Augment(**given["settings"])
        captions = len(Subset(**given.get("subset", {})).rows(self.corpus))
        seconds, disk = captions * settings.d * TEXT_SECONDS, captions * settings.d * TEXT_BYTES
        if settings.method == "bert":
            picks = max(settings.p, 1 / self.words) * (settings.d - settings.keep_original)
            share = captions / self.captions * (1 if settings.fresh else picks)  # of all training words
            if settings.draw == "top_k" and settings.engine == "bertcap":
                before = self.covered.get((settings.model, settings.int8), 0)
                share = min(share, 1) * (1 - before)
                self.covered[settings.model, settings.int8] = before + share
            words = round(share * self.captions * self.words)
            seconds, disk = seconds + words * self._word_seconds(settings), disk + words * WORD_BYTES
        return Cost(NOTEBOOK_SECONDS + seconds, disk, gpu_peak())

    def _word_seconds(self, settings: Augment) -> float:
        key = (settings.model, settings.int8, settings.engine)
        if key not in self.word_seconds:
            model = stand_in(settings.model, "AutoModelForMaskedLM", self.scratch)
            one_word = Augment(method="bert", model=model, int8=settings.int8, engine=settings.engine, p=1e-6)
            list(make_copies(self.texts[:4], one_word, 1))
            self.word_seconds[key] = timed(lambda: list(make_copies(self.texts, one_word, 0)))[0] / len(self.texts)
        return self.word_seconds[key]


# The cost of training and testing, from a few updates of each model on real captions.

ITEMS, BATCHES = 256, 40
LOOKUP_SECONDS, SENTENCE_SECONDS = 1e-3, 2e-3  # for one caption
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
        if given["size"]["architecture"] == "neighbours":
            return Cost(NOTEBOOK_SECONDS + LOOKUP_SECONDS * self.items["val"] * len(given["size"]["counts"]))
        settings, rates = Train(**given["settings"]), self._rates(given)
        copies = copies if settings.copies_add_updates else 1
        per_item = Subset.of(settings, 0).rows(self.sample.corpus)["id"].value_counts()
        groups = np.ceil(per_item / settings.captions_per_item).sum()
        updates = settings.updates or settings.epochs * copies * math.ceil(groups / settings.batch_items)
        rounds = (settings.validations if settings.updates else settings.epochs) + settings.scst_epochs
        learning = updates * rates.update
        learning += settings.scst_epochs * math.ceil(len(per_item) / settings.scst_batch_items) * rates.scst_update
        validating = rates.loss * self.captions["val"] + rates.decode[settings.decode] * self.items["val"]
        scoring = rounds * _scoring([settings.select_on], self.items["val"] * len(settings.beams))
        learning = learning + scoring if settings.patience else max(learning, scoring)  # they overlap
        seconds = NOTEBOOK_SECONDS + rates.start + learning + rounds * (validating + rates.save)
        return Cost(seconds, rates.weights * (1 + bool(settings.scst_epochs)), rates.gpu)

    def evaluate(self, given: dict[str, Any], trained: dict[str, Any]) -> Cost:
        asked, settings = Evaluate(**given["settings"]), Train(**trained["settings"])
        phases, items = 1 + bool(settings.scst_epochs), self.items["test"]
        rounds = {"beam": int(asked.both_decodings), "consensus": int(asked.both_decodings), settings.decode: phases}
        captions = {"beam": items * rounds["beam"], "consensus": items * rounds["consensus"] * settings.consensus_draws}
        captions[settings.decode] += self.items["val"]
        seconds = NOTEBOOK_SECONDS + _scoring(list(asked.metrics), sum(captions.values()))
        if trained["size"]["architecture"] == "neighbours":
            return Cost(seconds + LOOKUP_SECONDS * captions["consensus"])
        rates = self._rates(trained)
        decoding = sum(rates.decode[name] * count for name, count in captions.items()) / len(settings.beams)
        return Cost(seconds + decoding + phases * (rates.loss * self.captions["test"] + rates.save))

    def _rates(self, given: dict[str, Any]) -> Rates:
        size, settings = size_from(given["size"]), Train(**given["settings"] | {"init": None})
        shape = size.model_dump(include={"checkpoint"}) if isinstance(size, BertSize) else size.model_dump()
        key = str([shape, settings.model_dump(exclude=FREE), bool(settings.scst_epochs)])
        if key not in self.known:
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                self.known[key] = _tried(size, settings, self.sample, Path(folder))
        return self.known[key]


def _scoring(metrics: list[str], captions: int) -> float:
    """The Java programs and the metrics' models are not tried."""
    by_model = SENTENCE_SECONDS * captions * sum(bool(METRICS[name].model) for name in metrics)
    programs = {METRICS[name].program for name in metrics}
    return by_model + sum(program.start_seconds + program.caption_seconds * captions for program in programs if program)


def _untrained(size: Size, vocabulary: Vocabulary, sample: Sample, settings: Train) -> Captioner:
    shape = replace(bert_shape(size), vocab_size=len(vocabulary)) if isinstance(size, BertSize) else None
    trunk = CNN10(sample.channels) if sample.channels else None
    length, width = settings.positions, sample.arrays[0].shape[1]
    model = new_captioner(size, vocabulary.names, width, max_length=length, trunk=trunk, shape=shape)
    if isinstance(model, OwnCaptioner):
        model.check(torch.tensor(sample.arrays[0][: settings.max_regions], dtype=torch.float32))
    return model.to(choose_device())


def _tried(size: Size, settings: Train, sample: Sample, folder: Path) -> Rates:
    kept = Subset.of(settings, 0).rows(sample.corpus)
    table = split_captions(kept, "train")
    counting, vocabulary = timed(lambda: vocabulary_for(size, sample.corpus, table, settings))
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

    own_loss = OwnCode(settings.loss) if settings.loss else None
    learning = partial(cross_entropy, model, smoothing=settings.label_smoothing, instead=own_loss)
    each = updating(learning, settings.batch_items)
    scst = 0.0
    if settings.scst_epochs:
        objective = partial(self_critical, model, reward=Reward(captions, settings), settings=settings)
        scst = updating(objective, settings.scst_batch_items)
    some = few[few["id"].isin(captions.ids[: 64 if each < 0.5 else 16])]
    held_out, weights = CaptionSet(split_captions(some, "train"), vocabulary, inputs, settings), gram_weights(some)
    items, draws = inputs.arrays(held_out.ids), inputs.draws(held_out.ids)

    def decoding(decode: str) -> float:
        chosen = settings.model_copy(update={"decode": decode})
        return timed(lambda: decode_tokens(model, vocabulary, items, chosen, settings.beams, weights, draws))[0] / len(
            items
        )

    with torch.no_grad():
        loss = timed(lambda: item_losses(model, held_out, settings))[0] / len(some)
    decode = {name: decoding(name) for name in ("beam", "consensus")}
    start = counting + building + encoding * len(kept) / len(few)
    size_on_disk = sum(x.nbytes for x in model.state_dict().values())
    return Rates(start, each, scst, timed(run.save)[0], loss, decode, size_on_disk, gpu_peak())


# All of a modality's stages


def costs(stages: dict[str, dict[str, Any]], threads: int, scratch: Path) -> dict[str, Cost]:
    """`stages`, by key, are in the order of their running, so the first prepares the data. It gets `threads`."""
    (first, preparing), *others = stages.items()
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    cost, sample = prepare_cost(preparing["given"], scratch)
    torch.set_num_threads(usual)
    found, augmenting, training = {first: cost}, Augmenting(sample.corpus, scratch), Training(sample, scratch)
    for key, stage in others:
        given, inputs = stage["given"], stage["inputs"]
        if stage["kind"] == "augment":
            found[key] = augmenting(given)
        elif stage["kind"] == "train":
            found[key] = training.train(given, inputs["augmented"]["settings"]["d"] if "augmented" in inputs else 1)
        else:
            found[key] = training.evaluate(given, inputs["trained"])
    return found


if __name__ == "__main__":
    answer: dict[str, Any]
    try:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            measured = costs(**json.load(sys.stdin), scratch=Path(folder))
        answer = {"costs": {key: asdict(cost) for key, cost in measured.items()}}
    except torch.OutOfMemoryError:
        answer = {"problem": "this GPU has too little memory for the study; lower train.batch_items"}
    except InputError as error:
        answer = {"problem": str(error)}
    print(json.dumps(answer))
