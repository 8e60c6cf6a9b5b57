"""Photos and sounds, read into one form whatever way they were saved."""

import math
import warnings
from pathlib import Path

import numpy as np
import soundfile
from PIL import ExifTags, Image

from bertcap.data.files import UNREAD
from bertcap.errors import InputError
from bertcap.system import limits

SAMPLE_RATE = 32_000
UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's, for a FLAC file that was written to a pipe
SHORTEST_SECONDS = 0.1
SILENCE = 2e-3  # from the lowest sample to the highest: no peak is within 60 dB of full scale
WHITES = (1, 2**8, 2**10, 2**12, 2**14, 2**16)
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Of a picture's size, which has a limit of our own, or of damaged EXIF data. `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin)")


def _check_format(path: Path) -> None:
    if path.suffix.lower() in UNREAD:
        raise InputError(f"{path} cannot be read: this format is not read; convert it to {UNREAD[path.suffix.lower()]}")


def read_image(path: Path) -> Image.Image:
    """The upright RGB picture. Transparent parts are white."""
    _check_format(path)
    try:
        with Image.open(path) as file:
            if file.width * file.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            image = file.copy()
            # Not `exif_transpose`, which writes the other tags anew, and fails on those of some phones.
            turn = TURNS.get(file.getexif().get(ExifTags.Base.Orientation, 1))
        image = _in_bytes(image if turn is None else image.transpose(turn))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except Image.DecompressionBombError:
        raise InputError(f"{path} is past the limit of {limits.IMAGE_PIXELS:,} pixels") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = getattr(error, "strerror", None) or "damaged, or not a picture"
        raise InputError(f"{path} cannot be read: {cause}") from None


def _in_bytes(image: Image.Image) -> Image.Image:
    """Deep grey pictures, which `convert` would clip. They do not say their range, so it is the least that fits."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float64)).clip(min=0)
    highest = values.max()
    white = next((white for white in WHITES if white >= highest), highest)
    return Image.fromarray((values * 256 / white).clip(max=255).astype(np.uint8))


def read_samples(path: Path, seconds: float | None = None) -> tuple[np.ndarray, int]:
    """The first `seconds` of a sound, mixed down to mono, and its sample rate."""
    _check_format(path)
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            rate = file.samplerate
            if file.frames == UNKNOWN_LENGTH:
                raise InputError(f"{path} cannot be read: its header gives no length; encode it again, into a file")
            if file.frames > limits.CLIP_SECONDS * rate:
                raise InputError(f"{path} is past the limit of {limits.CLIP_SECONDS} seconds")
            samples = file.read(-1 if seconds is None else round(seconds * rate), dtype="float32", always_2d=True)
    except (OSError, soundfile.SoundFileError) as error:
        cause = getattr(error, "strerror", None) or "damaged, or not WAV, FLAC, Ogg or MP3"
        raise InputError(f"{path} cannot be read: {cause}") from None
    if not len(samples) or not np.isfinite(samples).all():
        raise InputError(f"{path} cannot be read: it holds no samples, or some that are not numbers")
    return samples.mean(axis=1), rate


def check_audible(path: Path, seconds: float | None) -> None:
    """A captioner would write something for these too, and it would mean nothing."""
    samples, rate = read_samples(path, seconds)
    if len(samples) < SHORTEST_SECONDS * rate:
        raise InputError(f"{path} is too short to caption: it lasts {len(samples) / rate:.2g} seconds")
    if np.ptp(samples) < SILENCE:
        raise InputError(f"{path} is silent" + (f" in the {seconds:g} seconds that this run hears" if seconds else ""))


def read_sound(path: Path, seconds: float | None = None, wanted: int = SAMPLE_RATE) -> np.ndarray:
    """A mono waveform, by default at 32 kHz, the rate that CNN10 was pre-trained at."""
    samples, rate = read_samples(path, seconds)
    if rate == wanted:
        return samples
    if rate * wanted > 10**6 * math.gcd(rate, wanted) ** 2:  # torchaudio's table of filters would have as many entries
        from scipy.signal import resample_poly

        return resample_poly(samples, wanted, rate).astype(np.float32)
    import torch
    import torchaudio

    return torchaudio.functional.resample(torch.from_numpy(samples), rate, wanted).numpy()
