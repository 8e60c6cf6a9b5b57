"""Sounds to what a captioner reads: log-mel frames if it fine-tunes CNN10, or a frozen encoder's outputs."""

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from bertcap.config.settings import AudioFeatures
from bertcap.data.media import SAMPLE_RATE, read_sound
from bertcap.data.store import FeatureStore, pad_features, write_store
from bertcap.data.subsets import refuse_seen
from bertcap.errors import InputError
from bertcap.features.backbones import SoundBackbone, about_backbone
from bertcap.metrics.tokenizer import FUNCTION_WORDS, tokenize
from bertcap.models.cnn10 import CNN10, load_panns, log_mel
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import panns_file
from bertcap.system.progress import Progress, batches_of
from bertcap.system.storage import CNN10_SOURCES, TRUNK, digest
from bertcap.system.tensorfiles import (
    load_checkpoint,
    load_tensors,
    load_weights,
    optimiser_tensors,
    restore_optimiser,
    save_tensors,
    save_weights,
)

# Pre-training CNN10 where no PANNs weights are named: on tagging the study's own training sounds.

MOST_TAGS, BATCH, PEAK_LR = 300, 16, 3e-3


def clip_tags(corpus: pd.DataFrame) -> pd.DataFrame:
    """Training clips × tags: the composer's events, or else the most frequent content words of the captions."""
    train = corpus[corpus["split"] == "train"]
    words: dict[str, set[str]] = {}
    for item, text in zip(train["id"], train["tags" if "tags" in train else "caption"], strict=True):
        words.setdefault(item, set()).update(set(tokenize(text)) - FUNCTION_WORDS)
    counts = Counter(word for clip in words.values() for word in sorted(clip))
    tags = [word for word, _ in counts.most_common(MOST_TAGS)]
    return pd.DataFrame([[tag in clip for tag in tags] for clip in words.values()], list(words), tags)


def pretrain_on_tags(trunk: CNN10, log_mels: FeatureStore, tags: pd.DataFrame, epochs: int, folder: Path) -> None:
    """Train `trunk` under the PANNs tagging head, and write each epoch's loss to tagging.csv."""
    device, checkpoint = choose_device(), folder / "tagging/checkpoint.safetensors"
    head = nn.Sequential(
        nn.Dropout(0.2), nn.Linear(trunk.width, trunk.width), nn.ReLU(), nn.Linear(trunk.width, tags.shape[1])
    )
    model = nn.ModuleList([trunk, head]).to(device).train()
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    ids, targets = list(tags.index), torch.tensor(tags.to_numpy(), dtype=torch.float32, device=device)
    identity, losses = digest([ids, list(tags), epochs]), []
    if saved := load_checkpoint(checkpoint, identity):
        model.load_state_dict(saved[0]["model"])
        restore_optimiser(optimiser, saved[0]["optimiser"])
        losses = saved[1]["losses"]
    with Progress("pre-training CNN10") as progress:
        for epoch in range(len(losses), epochs):
            torch.manual_seed(epoch)
            batches, total = torch.randperm(len(ids)).split(BATCH), 0.0
            for number, batch in enumerate(batches):
                elapsed = (epoch + (number + 0.5) / len(batches)) / epochs
                optimiser.param_groups[0]["lr"] = PEAK_LR * min(10 * elapsed, math.cos(math.pi / 2 * elapsed) ** 2)
                clips = pad_features([log_mels[ids[n]] for n in batch.tolist()])
                vectors, mask = trunk(*(torch.from_numpy(x).to(device) for x in clips))
                vectors = vectors * mask[..., None]  # never negative, so the maximum is unharmed
                pooled = vectors.amax(1) + vectors.sum(1) / mask.sum(1, keepdim=True)
                loss = nn.functional.binary_cross_entropy_with_logits(head(pooled), targets[batch])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += loss.item()
                progress.show(f"epoch {epoch + 1} of {epochs}, loss {total / (number + 1):.3f}")
            losses.append(total / len(batches))
            groups = {"model": model.state_dict(), "optimiser": optimiser_tensors(optimiser)}
            save_tensors(checkpoint, groups, {"identity": identity, "losses": losses})
    pd.DataFrame({"epoch": range(1, epochs + 1), "loss": losses}).to_csv(folder / "tagging.csv", index=False)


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
