"""Generated pictures of everyday objects, each with five differently worded captions that are true of it."""

import random
import re
from pathlib import Path

import pandas as pd

from bertcap.config.settings import SPLITS, Data
from bertcap.data.drawings import BACKDROPS, SHAPES, draw_scene
from bertcap.system.progress import batches_of

Thing = tuple[str, str, bool]  # kind, colour, is it large?
WORDS = {  # kind: its names (the usual one most often), what it does, and the colours that it comes in
    "house": (["house"] * 4 + ["cottage", "home"], ["stands", "sits"], ["red", "white"]),
    "car": (["car"] * 4 + ["automobile"], ["is parked", "waits"], ["red", "blue", "yellow"]),
    "truck": (["truck"] * 4 + ["lorry"], ["is parked", "waits"], ["blue", "white"]),
    "boat": (["boat"] * 3 + ["sailboat"], ["rests", "sits"], ["red", "white"]),
    "flower": (["flower"] * 4 + ["blossom"], ["grows", "blooms"], ["purple", "yellow"]),
    "umbrella": (["umbrella"] * 4 + ["parasol"], ["stands", "is open"], ["purple", "yellow"]),
    "cup": (["cup"] * 3 + ["mug"], ["sits", "is steaming"], ["blue", "white"]),
    "chair": (["chair"] * 4 + ["seat"], ["stands", "is placed"], ["red", "yellow"]),
    "cat": (["cat"] * 4 + ["kitten"], ["sits", "is resting"], ["black", "white"]),
    "bird": (["bird"], ["stands", "is standing"], ["blue", "yellow"]),
}
SIZES = {True: ["big", "large", "huge"], False: ["small", "little", "tiny"]}
PLACES = {
    "field": ["on the grass", "in a green field", "in a meadow", "on the lawn"],
    "beach": ["on the beach", "on the sand", "by the sea", "near the ocean"],
    "snow": ["in the snow", "on a snowy day", "on the snowy ground", "in winter"],
    "night": ["at night", "under the stars", "in the dark", "under the moon"],
}
ONE = [
    "{a} {does} {place}", "{a} {place}", "there is {a} {place}", "a picture of {a} {place}",
    "{a} {does} alone {place}", "a drawing shows {a} {place}",
]  # fmt: skip
TWO = [
    "{a} and {b} {place}", "{a} {does} next to {b} {place}", "{a} beside {b} {place}", "{a} {does} near {b}",
    "there is {a} and {b} {place}", "{a} to the left of {b}", "a picture of {a} with {b}", "{b} to the right of {a}",
]  # fmt: skip


def generate_scenes(data: Data, folder: Path) -> pd.DataFrame:
    """Draw the pictures into `folder` and return their corpus table."""
    assert data.items is not None
    folder.mkdir(parents=True, exist_ok=True)
    items = [(f"{split}_{n:04d}", split) for split, count in zip(SPLITS, data.items, strict=True) for n in range(count)]
    rows = []
    for batch in batches_of(items, 20, "drawing scenes"):
        for item, split in batch:
            rng = random.Random(f"{data.seed}:{item}")
            backdrop = rng.choice(list(BACKDROPS))
            kinds = rng.sample(list(SHAPES), rng.choice([1, 2]))
            things = [(kind, rng.choice(WORDS[kind][2]), rng.random() < 0.5) for kind in kinds]
            draw_scene(backdrop, things, rng).save(folder / f"{item}.png", compress_level=1)
            rows += [(item, f"{item}.png", split, caption) for caption in describe_scene(backdrop, things, rng)]
    return pd.DataFrame(rows, columns=["id", "file", "split", "caption"])


def describe_scene(backdrop: str, things: list[Thing], rng: random.Random) -> list[str]:
    captions = []
    for template in rng.sample(ONE if len(things) == 1 else TWO, 5):
        text = template.format(
            a=_noun_phrase(things[0], rng),
            b=_noun_phrase(things[-1], rng),
            does=rng.choice(WORDS[things[0][0]][1]),
            place=rng.choice(PLACES[backdrop]),
        )
        captions.append(re.sub(r"\ba (?=[aeiou])", "an ", text).capitalize() + ".")
    return captions


def _noun_phrase(thing: Thing, rng: random.Random) -> str:
    kind, colour, large = thing
    size = [rng.choice(SIZES[large])] if rng.random() < 0.3 else []
    return " ".join(["a", *size, *([colour] if rng.random() < 0.85 else []), rng.choice(WORDS[kind][0])])
