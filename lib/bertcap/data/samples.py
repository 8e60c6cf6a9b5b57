"""A few real photos and recordings for the tour. Their owners' terms keep them out of bertcap, so they are fetched."""

from pathlib import Path

import numpy as np
import soundfile

from bertcap.data.media import SAMPLE_RATE
from bertcap.system.download import fetch
from bertcap.system.storage import cache_folder, replacing

COCO = "http://images.cocodataset.org/val2014/COCO_val2014_{:012}.jpg"
ESC50 = "https://raw.githubusercontent.com/karolpiczak/ESC-50/master/audio/{}.wav"
SAMPLES = {  # none was in a shipped captioner's training split
    "image": {f"COCO photo {number}": COCO.format(number) for number in (6460, 3553, 1490, 42)},
    "audio": {
        "a dog, from ESC-10": ESC50.format("5-203128-A-0"),
        "a rooster, from ESC-10": ESC50.format("5-194930-A-1"),
        "a baby, from ESC-10": ESC50.format("5-151085-A-20"),
        "a chainsaw, from ESC-10": ESC50.format("5-170338-A-41"),
    },
}


def samples(modality: str) -> dict[str, Path | str]:
    """By name: a file, or the address of one. The first needs no network."""
    if modality == "image":
        import matplotlib  # which brings a photo that is in the public domain

        portrait = Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg")
        return {"Grace Hopper (US Navy)": portrait, **SAMPLES[modality]}
    made = cache_folder() / "samples/ticking.wav"
    if not made.exists():
        with replacing(made) as temporary:
            soundfile.write(temporary, _ticking(), SAMPLE_RATE)
    return {"a synthesised clock": made, **SAMPLES[modality]}


def _ticking() -> np.ndarray:
    """Two short, ringing clicks a second, over a faint hiss."""
    time, rng = np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE, np.random.default_rng(0)
    click = np.exp(-120 * (time % 0.5)) * (np.sin(2 * np.pi * 3000 * time) + rng.normal(0, 0.5, len(time)))
    return 0.3 * click + rng.normal(0, 0.002, len(time))


def sample_file(source: Path | str) -> Path:
    return source if isinstance(source, Path) else fetch(source, cache_folder() / "samples" / source.rpartition("/")[2])
