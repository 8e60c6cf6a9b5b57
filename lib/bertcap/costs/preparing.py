"""The cost of notebook 01, from a few of the items. Their features then serve the other trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import SPLITS, AudioFeatures, Data, ImageFeatures
from bertcap.costs.measuring import NOTEBOOK_SECONDS, Cost, gpu_peak, stand_in, timed
from bertcap.data.audit import audit_files
from bertcap.data.corpus import item_files, make_corpus
from bertcap.data.files import files_under
from bertcap.data.store import write_store
from bertcap.features.images import ImageEncoder
from bertcap.features.ready import ready_features
from bertcap.features.sound_backbone import SoundBackbone
from bertcap.features.sounds import SoundEncoder, clip_log_mel
from bertcap.features.tagging import clip_tags, pretrain_on_tags
from bertcap.models.cnn10 import CNN10
from bertcap.system.devices import choose_device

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
