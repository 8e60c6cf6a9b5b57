"""Sounds to vectors by a frozen Hugging Face encoder, such as Whisper's or wav2vec 2.0, pooled over time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bertcap.config.settings import AudioFeatures
from bertcap.data.media import read_sound
from bertcap.errors import InputError
from bertcap.features.backbones import from_pretrained, load_encoder
from bertcap.models.cpu_kernels import use_fast_linear
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import model_folder
from bertcap.system.progress import batches_of

SHORTEST = 0.1  # seconds; less would not fill an encoder's first window
LONGEST = 30  # seconds at a time, for an encoder without a window of its own; attention grows with the square
AST_FRAME = 0.01  # seconds


class SoundBackbone:
    def __init__(self, settings: AudioFeatures, device: str = "auto", revision: str | None = None) -> None:
        from transformers import AutoFeatureExtractor

        name = str(settings.backbone)
        self.settings, self.device = settings, choose_device(device)
        self.folder = model_folder(name, reads="media", revision=revision)
        model = load_encoder(name, self.folder, "audio_model")
        if model.main_input_name not in ("input_features", "input_values"):
            raise InputError(f"the backbone {name} is not an audio model")
        self.kind, self.model = model.config.model_type, use_fast_linear(model.to(self.device))
        self.extractor = from_pretrained(AutoFeatureExtractor, name, self.folder)
        self.rate: int = self.extractor.sampling_rate
        # Some encoders always read this many seconds, and fill a shorter sound up.
        self.window: float | None = (
            self.extractor.max_length * AST_FRAME
            if self.kind == "audio-spectrogram-transformer"
            else getattr(self.extractor, "chunk_length", None) or getattr(self.extractor, "max_length_s", None)
        )

    def __call__(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        """(seconds × vectors_per_second, width) for each sound. They go one by one, so none is padded to another."""
        for (path,) in batches_of(paths, 1, "features"):
            waveform = read_sound(path, self.settings.seconds, self.rate)
            size = round((self.window or LONGEST) * self.rate)
            frames = torch.cat([self._frames(waveform[at : at + size]) for at in range(0, len(waveform), size)])
            count = min(len(frames), math.ceil(len(waveform) / self.rate * self.settings.vectors_per_second))
            yield F.adaptive_avg_pool1d(frames.T, count).T.cpu().numpy()

    @torch.no_grad()
    def _frames(self, waveform: np.ndarray) -> Tensor:
        """(time, width), without the frames that stand for filling."""
        waveform = np.pad(waveform, (0, max(0, round(SHORTEST * self.rate) - len(waveform))))
        inputs = self.extractor(waveform, sampling_rate=self.rate, return_tensors="pt").to(self.device)
        with autocast(self.device):
            hidden = self.model(**inputs).last_hidden_state[0].float()
        if hidden.dim() == 3:  # CLAP: (width, band, time)
            hidden = hidden.mean(1).T
        elif self.kind == "audio-spectrogram-transformer":  # two class tokens, then the patches band by band
            bands, _ = self.model.embeddings.get_shape(self.model.config)
            hidden = hidden[2:].unflatten(0, (bands, -1)).mean(0)
        return hidden[: math.ceil(len(hidden) * len(waveform) / self.rate / self.window)] if self.window else hidden
