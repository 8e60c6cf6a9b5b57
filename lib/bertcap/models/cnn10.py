"""CNN10 (Kong et al. 2020), without its heads. Names follow the official checkpoint."""

import pickle
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bertcap.errors import InputError, listing
from bertcap.system.cpu_kernels import dropout

# The log-mel front end of PANNs (Kong et al. 2020), and SpecAugment (Park et al. 2019).

RATE, WINDOW, BANDS = 32_000, 1024, 64
SHRINK = 16  # frames per vector of CNN10's output
TIME_STRIPE, BAND_STRIPE, STRIPES = 64, 8, 2


@cache
def mel_spectrogram(hop: int) -> nn.Module:
    import torchaudio

    return torchaudio.transforms.MelSpectrogram(
        RATE, n_fft=WINDOW, hop_length=hop, f_min=50, f_max=14_000, n_mels=BANDS, norm="slaney", mel_scale="slaney"
    )


def log_mel(waveform: Tensor, hop: int = 512) -> Tensor:
    """A 32 kHz waveform → (frames, 64) decibels. A clip too short for one output vector is padded with silence."""
    least = max((SHRINK - 1) * hop, WINDOW)
    waveform = nn.functional.pad(waveform, (0, max(0, least - len(waveform))))
    return 10 * mel_spectrogram(hop)(waveform).clamp(min=1e-10).log10().T


def spec_augment(x: Tensor, lengths: Tensor) -> Tensor:
    """Zero two stretches of time and two of bands in each (T, 64) clip, within its real length."""
    in_time = _stripes(lengths, TIME_STRIPE, x.shape[1])
    in_bands = _stripes(torch.full_like(lengths, BANDS), BAND_STRIPE, BANDS)
    return x.masked_fill(in_time[:, :, None] | in_bands[:, None], 0)


def _stripes(sizes: Tensor, limit: int, total: int) -> Tensor:
    chances = torch.rand(2, len(sizes), STRIPES, 1, device=sizes.device)
    sizes = sizes[:, None, None]
    widths = (chances[0] * (sizes // 2).clamp(max=limit)).long()  # a stripe leaves half of a short clip
    starts = (chances[1] * (sizes - widths)).long()
    places = torch.arange(total, device=sizes.device)
    return ((places >= starts) & (places < starts + widths)).any(1)


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        nn.init.xavier_uniform_(self.conv1.weight)
        nn.init.xavier_uniform_(self.conv2.weight)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        for conv, norm in ((self.conv1, self.bn1), (self.conv2, self.bn2)):
            # With zeros after its end, a clip meets the same border as it would alone.
            x = norm(conv(x if real is None else x * real[:, None, :, None])).relu_()
        return dropout(F.avg_pool2d(x, 2), 0.2, self.training)


class CNN10(nn.Module):
    def __init__(self, channels: int = 64) -> None:
        super().__init__()
        self.width = 8 * channels
        self.bn0 = nn.BatchNorm1d(BANDS)
        self.conv_block1, self.conv_block2 = ConvBlock(1, channels), ConvBlock(channels, 2 * channels)
        self.conv_block3, self.conv_block4 = ConvBlock(2 * channels, 4 * channels), ConvBlock(4 * channels, self.width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalised(self, log_mels: Tensor, mask: Tensor) -> Tensor:
        """Each band scaled by statistics of the real frames; masked by SpecAugment while training."""
        x = torch.zeros_like(log_mels).masked_scatter(mask[..., None], self.bn0(log_mels[mask]))
        return spec_augment(x, mask.sum(1)) if self.training else x

    def forward(self, log_mels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, 64) → (B, T // 16, width) vectors and their mask."""
        x, padded = self.normalised(log_mels, mask)[:, None], not mask.all()
        for block in (self.conv_block1, self.conv_block2, self.conv_block3, self.conv_block4):
            x = block(x, mask if padded else None)
            mask = mask[:, 1::2]
        return x.mean(3).transpose(1, 2), mask


def load_panns(trunk: CNN10, path: Path) -> None:
    """Load the trunk from `Cnn10_mAP=0.380.pth`, running none of the file's code."""
    # Beside the weights, the trainer saved its sampler's state, which holds plain NumPy arrays.
    builders = [np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]]
    arrays: list[Any] = [np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}, *builders]
    arrays += [(builder, f"numpy.core.multiarray.{getattr(builder, '__name__', '')}") for builder in builders]
    try:
        with torch.serialization.safe_globals(arrays):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise InputError(f"the PANNs weights {path} do not exist") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, IndexError, KeyError):
        raise InputError(f"{path} is damaged, or holds more than weights and arrays; it was not loaded") from None
    weights = saved.get("model", saved) if isinstance(saved, dict) else {}
    wanted = trunk.state_dict()
    wrong = [name for name, tensor in wanted.items() if getattr(weights.get(name), "shape", None) != tensor.shape]
    if wrong:
        raise InputError(f"{path} is not a CNN10 checkpoint: it lacks, or has another shape for, {listing(wrong, 3)}")
    trunk.load_state_dict({name: weights[name] for name in wanted})
