"""Photos and sounds, read into one form whatever way they were saved."""

import warnings
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageOps

from bertcap.config import limits
from bertcap.errors import InputError

SAMPLE_RATE = 32_000


def read_image(path: Path) -> Image.Image:
    """The upright RGB picture. Transparent parts are white."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            if file.width * file.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise InputError(f"{path} is past the limit of {limits.IMAGE_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "damaged, or not a picture"
        raise InputError(f"{path} cannot be read: {cause}") from None
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_samples(path: Path, seconds: float | None = None) -> tuple[np.ndarray, int]:
    """The first `seconds` of a sound, mixed down to mono, and its sample rate."""
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            rate = file.samplerate
            if file.frames > limits.CLIP_SECONDS * rate:
                raise InputError(f"{path} is past the limit of {limits.CLIP_SECONDS} seconds")
            samples = file.read(-1 if seconds is None else round(seconds * rate), dtype="float32", always_2d=True)
    except (OSError, soundfile.SoundFileError) as error:
        cause = getattr(error, "strerror", None) or "damaged, or not WAV, FLAC, Ogg or MP3"
        raise InputError(f"{path} cannot be read: {cause}") from None
    if not len(samples) or not np.isfinite(samples).all():
        raise InputError(f"{path} cannot be read: it holds no samples, or some that are not numbers")
    return samples.mean(axis=1), rate


def read_sound(path: Path, seconds: float | None = None, wanted: int = SAMPLE_RATE) -> np.ndarray:
    """A mono waveform, by default at 32 kHz, the rate that CNN10 was pre-trained at."""
    samples, rate = read_samples(path, seconds)
    if rate == wanted:
        return samples
    import torch
    import torchaudio

    return torchaudio.functional.resample(torch.from_numpy(samples), rate, wanted).numpy()
