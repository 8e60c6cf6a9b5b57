"""Eight everyday sounds, synthesised, so that the audio study can run without any recording."""

import numpy as np

from bertcap.data.media import SAMPLE_RATE

SYNTHESISED = ["bell", "siren", "bird", "rain", "clock_tick", "engine", "phone", "drum"]


def synthesise(kind: str, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """A waveform that differs in pitch and pace from call to call."""
    t = np.arange(round(seconds * SAMPLE_RATE), dtype=np.float32) / SAMPLE_RATE
    pitch, pace = rng.uniform(0.8, 1.25, size=2).tolist()
    noise = rng.standard_normal(len(t), dtype=np.float32)

    def tone(hertz: float | np.ndarray) -> np.ndarray:
        cycles = np.cumsum(hertz / SAMPLE_RATE, dtype=np.float64) if isinstance(hertz, np.ndarray) else hertz * t
        return np.sin(2 * np.pi * (pitch * cycles % 1).astype(np.float32))

    def since(period: float) -> np.ndarray:
        """Seconds since the last beat."""
        return t % (period * pace)

    match kind:
        case "bell":
            partials = tone(620) + 0.6 * tone(1250) + 0.4 * tone(1710) + 0.25 * tone(3350)
            return partials * np.exp(-3.5 * since(0.9))
        case "siren":
            sweep = 900 + 350 * np.sin(2 * np.pi * t / (1.1 * pace))
            return tone(sweep) + 0.3 * tone(2 * sweep)
        case "bird":
            return tone(3200 + 16_000 * since(0.22)) * np.sin(np.pi * np.minimum(since(0.22) / 0.1, 1)) ** 2
        case "rain":
            return np.diff(noise, prepend=0) * (0.3 + 3 * (rng.random(len(t)) < 0.002))
        case "clock_tick":
            return (0.5 * noise + tone(2400)) * np.exp(-180 * since(0.4))
        case "engine":
            return np.sum([tone(55 * n) / n for n in range(1, 9)], axis=0) * (1 + 0.4 * tone(14)) + 0.03 * noise
        case "phone":
            return (tone(1350) + tone(1650)) * (since(0.3) < 0.16)
        case "drum":
            return (tone(70 + 110 * np.exp(-25 * since(0.45))) + 0.1 * noise) * np.exp(-12 * since(0.45))
    raise ValueError(f"no such sound: {kind}")


def example_clip() -> np.ndarray:
    """A bell, a siren and a bird, two seconds each, over faint noise."""
    rng = np.random.default_rng(0)
    sounds = [synthesise(kind, 2, rng) for kind in ("bell", "siren", "bird")]
    clip = np.concatenate([0.5 * sound / np.abs(sound).max() for sound in sounds])
    return (clip + 0.002 * rng.standard_normal(len(clip))).astype(np.float32)
