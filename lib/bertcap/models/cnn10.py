"""CNN10 (Kong et al. 2020), without its heads. Names follow the official checkpoint."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bertcap.errors import InputError, listing
from bertcap.models.cpu_kernels import dropout
from bertcap.models.logmel import BANDS, spec_augment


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
    if wrong := [name for name, tensor in wanted.items() if getattr(weights.get(name), "shape", None) != tensor.shape]:
        raise InputError(f"{path} is not a CNN10 checkpoint: it lacks, or has another shape for, {listing(wrong, 3)}")
    trunk.load_state_dict({name: weights[name] for name in wanted})
