"""The log-mel front end of PANNs (Kong et al. 2020), and SpecAugment (Park et al. 2019)."""

from functools import cache

import torch
from torch import Tensor, nn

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
