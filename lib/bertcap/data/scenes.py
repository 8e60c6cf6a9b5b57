"""Generated pictures of everyday objects, each with five differently worded captions that are true of it."""

import random
import re
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw

from bertcap.config.settings import SPLITS, Data
from bertcap.system.progress import batches_of

# Everyday objects and backdrops, drawn from a few shapes.

Shape = tuple[str, str, tuple[float, ...]]  # kind, colour ("" is the object's own), x y pairs in a 100 × 100 box
DARK, GLASS, WOOD, LEAF, WHITE = "#26262b", "#cfe9f7", "#7a4e2a", "#2c7a35", "#ffffff"


def _wheel(x: float) -> list[Shape]:
    return [("oval", DARK, (x - 11, 78, x + 11, 100)), ("oval", "#b8b8b8", (x - 5, 84, x + 5, 94))]


SHAPES: dict[str, list[Shape]] = {
    "house": [
        ("box", DARK, (68, 10, 78, 36)), ("box", "", (12, 44, 88, 100)), ("polygon", WOOD, (2, 46, 50, 4, 98, 46)),
        ("box", WOOD, (42, 66, 58, 100)), ("box", GLASS, (19, 56, 35, 73)), ("box", GLASS, (65, 56, 81, 73)),
    ],
    "car": [
        ("polygon", "", (0, 90, 0, 68, 18, 63, 30, 42, 66, 42, 80, 63, 100, 70, 100, 90)),
        ("polygon", GLASS, (25, 63, 33, 47, 47, 47, 47, 63)), ("polygon", GLASS, (51, 63, 51, 47, 64, 47, 74, 63)),
        *_wheel(24), *_wheel(77),
    ],
    "truck": [
        ("box", "", (0, 26, 64, 88)), ("polygon", "", (66, 88, 66, 44, 87, 44, 100, 66, 100, 88)),
        ("polygon", GLASS, (72, 65, 72, 50, 84, 50, 93, 65)), *_wheel(14), *_wheel(38), *_wheel(82),
    ],
    "boat": [
        ("line", WOOD, (50, 2, 50, 78)), ("polygon", "", (54, 4, 54, 70, 94, 70)),
        ("polygon", WHITE, (46, 18, 46, 70, 14, 70)), ("polygon", "", (2, 76, 98, 76, 82, 100, 18, 100)),
    ],
    "flower": [
        ("line", LEAF, (50, 40, 50, 100)), ("oval", LEAF, (50, 72, 80, 84)), ("oval", LEAF, (22, 80, 50, 92)),
        *[("oval", "", (x - 14, y - 14, x + 14, y + 14))
          for x, y in [(50, 14), (69, 28), (62, 50), (38, 50), (31, 28)]],
        ("oval", "#f5b81c", (40, 24, 60, 44)),
    ],
    "umbrella": [
        ("line", DARK, (50, 2, 50, 92, 46, 98, 39, 98, 35, 91)), ("dome", "", (2, 8, 98, 96)),
        ("line", DARK, (50, 9, 34, 26, 28, 51)), ("line", DARK, (50, 9, 66, 26, 72, 51)),
    ],
    "cup": [
        ("ring", "", (60, 40, 98, 82)), ("polygon", "", (10, 28, 76, 28, 70, 100, 16, 100)),
        ("oval", WOOD, (10, 20, 76, 36)), ("line", WHITE, (34, 16, 30, 9, 35, 1)),
        ("line", WHITE, (52, 16, 48, 9, 53, 1)),
    ],
    "chair": [
        ("box", "", (22, 2, 30, 100)), ("box", "", (70, 2, 78, 100)), ("box", "", (22, 6, 78, 22)),
        ("box", "", (22, 30, 78, 42)), ("box", "", (12, 64, 20, 100)), ("box", "", (80, 64, 88, 100)),
        ("polygon", "", (22, 54, 78, 54, 90, 70, 10, 70)),
    ],
    "cat": [
        ("line", "", (70, 94, 90, 86, 94, 60)), ("oval", "", (22, 44, 76, 100)),
        ("polygon", "", (25, 26, 26, 0, 44, 14)), ("polygon", "", (71, 26, 70, 0, 52, 14)),
        ("oval", "", (23, 10, 73, 54)),
        ("oval", LEAF, (35, 25, 42, 34)), ("oval", LEAF, (54, 25, 61, 34)), ("polygon", DARK, (44, 38, 52, 38, 48, 43)),
        ("line", DARK, (38, 42, 14, 40)), ("line", DARK, (58, 42, 82, 40)),
    ],
    "bird": [
        ("line", DARK, (42, 78, 42, 99, 50, 99)), ("line", DARK, (56, 78, 56, 99, 64, 99)),
        ("polygon", "", (0, 34, 34, 50, 26, 70)), ("oval", "", (18, 38, 80, 84)), ("oval", "", (54, 14, 88, 50)),
        ("polygon", "#f29b1d", (86, 26, 100, 33, 86, 38)), ("oval", DARK, (72, 25, 78, 31)),
        ("line", DARK, (32, 56, 46, 68, 62, 58)),
    ],
}  # fmt: skip
COLOURS = {
    "red": "#d62f2f",
    "blue": "#2456d6",
    "yellow": "#f7d91e",
    "purple": "#8f3fbf",
    "white": "#fafafa",
    "black": "#3b3b42",
}
BACKDROPS = {  # sky, ground
    "field": ("#a5d8f5", "#69b34c"),
    "beach": ("#bfe6f7", "#ecd9a0"),
    "snow": ("#aebccb", "#e4ebf2"),
    "night": ("#131a3a", "#666978"),
}
CANVAS, PIXELS = 448, 224  # drawn large and shrunk, which smooths the edges


def draw_scene(backdrop: str, objects: list[tuple[str, str, bool]], rng: random.Random) -> Image.Image:
    """`objects` are (kind, colour, is it large?), from left to right."""
    image = Image.new("RGB", (CANVAS, CANVAS), BACKDROPS[backdrop][0])
    pen = ImageDraw.Draw(image)
    _draw_backdrop(pen, backdrop, rng)
    for place, (kind, colour, large) in enumerate(objects):
        size = rng.uniform(195, 215) if large else rng.uniform(130, 145)
        size *= 1.35 if len(objects) == 1 else 1
        left = CANVAS * (place + 0.5) / len(objects) - size / 2 + rng.uniform(-8, 8)
        top, mirrored = rng.uniform(370, 420) - size, rng.random() < 0.5
        for shape, fill, numbers in SHAPES[kind]:
            pairs = zip(numbers[::2], numbers[1::2], strict=True)
            points = [(left + (100 - x if mirrored else x) * size / 100, top + y * size / 100) for x, y in pairs]
            _draw_shape(pen, shape, fill or COLOURS[colour], points, round(size / 36))
    return image.resize((PIXELS, PIXELS), Image.Resampling.LANCZOS)


def _draw_shape(pen: ImageDraw.ImageDraw, shape: str, fill: str, points: list[tuple[float, float]], line: int) -> None:
    xs, ys = zip(*points, strict=True)
    box = (min(xs), min(ys), max(xs), max(ys))
    if shape == "line":
        pen.line(points, fill, line, joint="curve")
    elif shape == "polygon":
        pen.polygon(points, fill, DARK, 2)
    elif shape == "dome":
        pen.chord(box, 180, 360, fill, DARK, 2)
    elif shape == "ring":
        pen.ellipse(box, None, fill, 3 * line)
    else:
        (pen.ellipse if shape == "oval" else pen.rectangle)(box, fill, DARK, 2)


def _draw_backdrop(pen: ImageDraw.ImageDraw, backdrop: str, rng: random.Random) -> None:
    horizon, x, y = rng.randint(250, 300), rng.randint(30, 360), rng.randint(15, 60)
    pen.rectangle((0, horizon, CANVAS, CANVAS), BACKDROPS[backdrop][1])
    if backdrop == "beach":
        pen.rectangle((0, horizon - 55, CANVAS, horizon), "#2f9bc4")
    if backdrop == "field":
        for dx, dy in [(0, 10), (28, 0), (56, 10)]:
            pen.ellipse((x + dx, y + dy, x + dx + 52, y + dy + 34), WHITE)
    elif backdrop != "snow":
        pen.ellipse((x, y, x + 54, y + 54), "#ffe9a0")
    if backdrop in ("snow", "night"):
        radius = 4 if backdrop == "snow" else 1.5
        for _ in range(50):
            pen.circle((rng.uniform(0, CANVAS), rng.uniform(0, horizon)), radius, WHITE)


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
