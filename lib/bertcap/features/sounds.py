"""Sounds to what a captioner reads: log-mel frames if it fine-tunes CNN10, or a frozen encoder's outputs."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bertcap.config.settings import AudioFeatures
from bertcap.data.media import SAMPLE_RATE, read_sound
from bertcap.data.seen import refuse_seen
from bertcap.data.store import FeatureStore, pad_features, write_store
from bertcap.errors import InputError
from bertcap.features.backbones import about_backbone
from bertcap.features.panns import panns_file
from bertcap.features.sound_backbone import SoundBackbone
from bertcap.features.tagging import clip_tags, pretrain_on_tags
from bertcap.models.cnn10 import CNN10, load_panns
from bertcap.models.logmel import log_mel
from bertcap.system.devices import autocast, choose_device
from bertcap.system.progress import batches_of
from bertcap.system.storage import CNN10_SOURCES, TRUNK
from bertcap.system.tensorfiles import load_tensors, load_weights, save_weights

BATCHED_FRAMES = 2_000  # about 30 seconds; longer clips are encoded one by one, to bound the memory


def clip_log_mel(path: Path, settings: AudioFeatures) -> np.ndarray:
    waveform = read_sound(path, settings.seconds)
    if settings.pad and settings.seconds:
        waveform = np.pad(waveform, (0, max(0, round(settings.seconds * SAMPLE_RATE) - len(waveform))))
    return log_mel(torch.from_numpy(waveform), settings.hop).numpy()


def cnn10_role(about: dict[str, Any]) -> str | None:
    """For a store's `about`: `frozen`, `fine-tuned`, or None if the features do not come through CNN10."""
    if about["source"] not in CNN10_SOURCES:
        return None
    return "frozen" if about["settings"]["frozen"] else "fine-tuned"


def load_trunk(folder: Path, settings: AudioFeatures) -> CNN10:
    trunk = CNN10(settings.channels)
    theirs = next(x for x in load_tensors(folder / TRUNK)[0]["model"].values() if x.dim() == 4)
    if len(theirs) != settings.channels:
        raise InputError(f"the CNN10 in {folder} needs features.channels: {len(theirs)}")
    load_weights(trunk, folder / TRUNK)
    return trunk


class SoundEncoder:
    def __init__(self, settings: AudioFeatures, frozen: CNN10 | None, device: str = "auto") -> None:
        self.settings, self.device = settings, choose_device(device)
        self.frozen = frozen and frozen.to(self.device).eval()

    def __call__(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        for batch in batches_of(paths, 8, "features"):
            log_mels = [clip_log_mel(path, self.settings) for path in batch]
            if not self.frozen:
                yield from log_mels
            elif max(map(len, log_mels)) <= BATCHED_FRAMES:
                yield from self._vectors(self.frozen, log_mels)
            else:
                for clip in log_mels:
                    yield from self._vectors(self.frozen, [clip])

    @torch.no_grad()
    def _vectors(self, trunk: CNN10, log_mels: list[np.ndarray]) -> list[np.ndarray]:
        with autocast(self.device):
            vectors, mask = trunk(*(torch.from_numpy(x).to(self.device) for x in pad_features(log_mels)))
        return [clip[real].float().cpu().numpy() for clip, real in zip(vectors, mask, strict=True)]


def sound_features(files: dict[str, Path], corpus: pd.DataFrame, settings: AudioFeatures, folder: Path) -> FeatureStore:
    """Write the features into `folder`, and with them the pre-trained CNN10, unless a backbone takes its place."""

    def store(ids: list[str], into: Path, frozen: CNN10 | None) -> FeatureStore:
        encoder = SoundBackbone(settings) if settings.backbone else SoundEncoder(settings, frozen)
        about = {"modality": "audio", "settings": settings.model_dump()}
        if isinstance(encoder, SoundBackbone):
            about |= about_backbone(str(settings.backbone), encoder.folder, into)
        else:
            about |= {"source": "panns" if settings.weights else "tagging"}
        return write_store(into, ids, lambda todo: zip(todo, encoder([files[i] for i in todo]), strict=True), about)

    if settings.backbone:
        return store(list(files), folder, None)
    if settings.trunk:
        refuse_seen(corpus, Path(settings.trunk), "features.trunk")
        save_weights(load_trunk(Path(settings.trunk), settings), folder / TRUNK)
    elif not (folder / TRUNK).exists():
        torch.manual_seed(0)
        trunk = CNN10(settings.channels)
        if settings.weights:
            load_panns(trunk, panns_file(settings.weights))
        else:
            tags = clip_tags(corpus)
            pretrain_on_tags(
                trunk, store(list(tags.index), folder / "tagging", None), tags, settings.tagging_epochs, folder
            )
        save_weights(trunk, folder / TRUNK)
    shutil.rmtree(folder / "tagging", ignore_errors=True)
    return store(list(files), folder, load_trunk(folder, settings) if settings.frozen else None)
