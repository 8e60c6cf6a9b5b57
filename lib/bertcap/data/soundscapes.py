"""Clips of one to three sound events, in sequence or overlapping, with captions composed to be true of them."""

import csv
import io
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from bertcap.config.settings import SPLITS, Data
from bertcap.data.files import Finder
from bertcap.data.media import SAMPLE_RATE, read_sound
from bertcap.data.sources import MARKERS, find_in
from bertcap.errors import InputError
from bertcap.system.progress import batches_of
from bertcap.system.storage import read_text

# Eight everyday sounds, synthesised, so that the audio study can run without any recording.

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


PHRASES = {  # subject/what it does/what it is doing, the usual wording first
    "bell": ["a bell/rings/ringing", "a bell/chimes/chiming", "a church bell/tolls/tolling"],
    "siren": ["a siren/wails/wailing", "a siren/blares/blaring", "an alarm/sounds/sounding"],
    "bird": ["a bird/chirps/chirping", "a bird/sings/singing", "a small bird/tweets/tweeting"],
    "engine": ["an engine/hums/humming", "a motor/runs/running", "an engine/idles/idling"],
    "phone": ["a phone/beeps/beeping", "a telephone/rings/ringing", "a device/beeps/beeping"],
    "drum": ["a drum/beats/beating", "a drum/thumps/thumping", "someone/plays a drum/drumming"],
    "rain": ["rain/falls/falling", "rain/pours down/pouring down", "raindrops/patter/pattering"],
    "clock_tick": ["a clock/ticks/ticking", "a clock/ticks steadily/ticking away", "a watch/ticks/ticking"],
    "dog": ["a dog/barks/barking", "a dog/woofs/woofing", "an animal/barks/barking"],
    "rooster": ["a rooster/crows/crowing", "a cockerel/crows/crowing", "a rooster/calls/calling"],
    "sea_waves": ["waves/crash/crashing", "ocean waves/roll in/rolling in", "the sea/surges/surging"],
    "crackling_fire": ["a fire/crackles/crackling", "a fire/burns/burning", "burning wood/pops/popping"],
    "crying_baby": ["a baby/cries/crying", "an infant/wails/wailing", "a child/cries/crying"],
    "sneezing": ["a person/sneezes/sneezing", "someone/sneezes/sneezing", "somebody/lets out a sneeze/sneezing"],
    "helicopter": ["a helicopter/flies/flying", "a helicopter/hovers/hovering", "rotor blades/whir/whirring"],
    "chainsaw": ["a chainsaw/runs/running", "a chainsaw/revs/revving", "a power saw/buzzes/buzzing"],
}
# ESC-10's own names for the classes that ESC-50 calls otherwise.
ESC10_NAMES = {
    "dog_bark": "dog",
    "baby_cry": "crying_baby",
    "fire_crackling": "crackling_fire",
    "person_sneeze": "sneezing",
}
FOLDS = {"1": "train", "2": "train", "3": "train", "4": "val", "5": "test"}
LINKS = {  # (do the events overlap?, is the caption in -ing form?)
    (False, False): [", then ", " and then ", " before ", ", and after that "],
    (False, True): [" followed by ", ", then "],
    (True, False): [" while ", " as ", " and "],
    (True, True): [" with ", " and ", " along with "],
}
Source = Callable[[str, str, float, np.random.Generator], tuple[np.ndarray, str]]  # split, kind, seconds


def compose_soundscapes(data: Data, recordings: Path | None, folder: Path) -> pd.DataFrame:
    """Write the clips into `folder` and return their corpus table, with each clip's `tags` and `sources`.

    As in AudioCaps, a training clip has one caption and the others five.
    """
    assert data.items is not None
    folder.mkdir(parents=True, exist_ok=True)
    kinds, source = _recorded(recordings) if recordings else (SYNTHESISED, _synthesised)
    items = [(f"{split}_{n:04d}", split) for split, count in zip(SPLITS, data.items, strict=True) for n in range(count)]
    rows = []
    for batch in batches_of(items, 20, "composing clips"):
        for item, split in batch:
            rng = random.Random(f"{data.seed}:{item}")
            events = rng.sample(kinds, rng.choice([1, 2, 2, 2, 3]))
            overlaps = [rng.random() < 0.35 for _ in events[1:]]
            clip, heard = _mix(
                events, overlaps, data.seconds, split, source, np.random.default_rng(rng.getrandbits(64))
            )
            soundfile.write(folder / f"{item}.wav", clip, SAMPLE_RATE, subtype="PCM_16")
            for caption in describe_clip(events, overlaps, 1 if split == "train" else 5, rng):
                rows.append((item, f"{item}.wav", split, caption, " ".join(events), " ".join(heard)))
    return pd.DataFrame(rows, columns=["id", "file", "split", "caption", "tags", "sources"])


def describe_clip(events: list[str], overlaps: list[bool], count: int, rng: random.Random) -> list[str]:
    """`count` different captions. `overlaps[i]` says whether event i + 1 sounds together with event i."""
    captions: dict[str, None] = {}
    while len(captions) < count:
        ongoing = rng.random() < 0.35
        text = "the sound of " if ongoing and rng.random() < 0.2 else ""
        for n, event in enumerate(events):
            subject, does, doing = rng.choices(PHRASES[event], weights=[3, 1, 1])[0].split("/")
            text += rng.choice(LINKS[overlaps[n - 1], ongoing]) if n else ""
            text += f"{subject} {doing if ongoing else does}"
        captions[text.capitalize()] = None
    return list(captions)


def _mix(
    events: list[str], overlaps: list[bool], seconds: float, split: str, source: Source, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    slots = np.cumsum([0, *(not overlap for overlap in overlaps)])  # overlapping events share a slot
    clip = 0.001 * rng.standard_normal(round(seconds * SAMPLE_RATE), dtype=np.float32)
    room = len(clip) // (slots[-1] + 1)
    heard = []
    for event, slot in zip(events, slots, strict=True):
        sound, name = source(split, event, rng.uniform(0.8, 0.95) * room / SAMPLE_RATE, rng)
        fade = np.minimum(1, np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1]) / 320)  # no clicks
        loudness = max(np.sqrt(np.mean(sound**2)), np.abs(sound).max() / 8, 1e-6)  # a lone tick is not blown up
        # Centred, roughly, so that events in one slot always overlap.
        start = slot * room + round((room - len(sound)) * rng.uniform(0.4, 0.6))
        clip[start : start + len(sound)] += sound * fade * rng.uniform(0.04, 0.08) / loudness
        heard.append(name)
    return clip / max(1, np.abs(clip).max()), heard


def _synthesised(split: str, kind: str, seconds: float, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    return synthesise(kind, seconds, rng), "synthesised"


def _recorded(folder: Path) -> tuple[list[str], Source]:
    """ESC-10, from its own table or from ESC-50's. The folds decide which split may hear a recording."""
    table = find_in(folder, *MARKERS["soundscapes"])
    assert table is not None
    finder = Finder(folder, "audio")
    files: dict[tuple[str, str], list[str]] = {}
    for line, row in enumerate(csv.DictReader(io.StringIO(read_text(table))), 2):
        if row.get("esc10", "True") != "True":
            continue
        kind = row.get("category", "").lower().replace(" ", "_")
        kind, name = ESC10_NAMES.get(kind, kind), row.get("file") or row.get("filename", "")
        if kind not in PHRASES or row.get("fold") not in FOLDS or not (found := finder.find(name)):
            raise InputError(
                f"{table}, line {line}: expected an existing file, a fold from 1 to 5 and an ESC-10 category"
            )
        files.setdefault((FOLDS[row["fold"]], kind), []).append(found[0])
    kinds = sorted({kind for _, kind in files})
    if len(kinds) < 3 or len(files) < len(kinds) * len(SPLITS):
        raise InputError(f"{table} needs at least three categories, each in folds 1-3, in fold 4 and in fold 5")
    read = cache(lambda name: read_sound(folder / name))

    def source(split: str, kind: str, seconds: float, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        name = files[split, kind][rng.integers(len(files[split, kind]))]
        return _loud_part(read(name), round(seconds * SAMPLE_RATE), rng), Path(name).stem

    return kinds, source


def _loud_part(sound: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """A stretch that holds the event: many recordings are one bark and four seconds of silence."""
    sound = np.trim_zeros(sound) if sound.any() else sound
    if len(sound) <= length:
        return sound
    energy = np.cumsum(sound**2, dtype=np.float64)
    within = energy[length:] - energy[:-length]
    start = rng.choice(np.flatnonzero(within >= 0.7 * within.max()))
    return sound[start : start + length]
