"""The pictures of the notebooks' worked examples."""

import random
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bertcap.analysis.arms import Arm
from bertcap.data.drawings import draw_scene
from bertcap.report import style

DESIGNS = {  # from the photo to the word; a star marks what the architecture adds
    "M2": [
        "regions",
        "*self-attention over\nregions and memory slots",
        "*every layer's output,\nmixed by gates",
        "Transformer decoder",
        "next word",
    ],
    "AoANet": [
        "regions",
        "*self-attention,\ngated by its query",
        "LSTM",
        "*the same gated attention,\nover the regions",
        "next word",
    ],
    "X-LAN": [
        "regions",
        "*bilinear attention over\nregions and channels",
        "LSTM",
        "*the same bilinear attention,\nover the regions",
        "next word",
    ],
}
DECODER = {
    "BERT": ["words, one hidden", "self-attention,\nin both directions", "", "feed-forward", "the hidden word"],
    "BERT as a decoder": [
        "the words so far",
        "*self-attention,\nbackwards only",
        "*cross-attention\nto the sound",
        "feed-forward",
        "next word",
    ],
}


def diagram(designs: Mapping[str, Sequence[str]]) -> Figure:
    """A column of boxes for each design, read downwards."""
    figure = style.new_figure(2.7 * len(designs), 3.6)
    for axes, (name, steps) in zip(figure.subplots(1, len(designs)), designs.items(), strict=True):
        boxes = []
        for row, step in ((row, step) for row, step in enumerate(steps) if step):
            fill = "#FBE3B8" if step.startswith("*") else "#EEEEEE"
            box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": style.GREY}
            boxes.append(axes.text(0, row, step.lstrip("*"), ha="center", va="center", bbox=box))
        for upper, lower in zip(boxes, boxes[1:], strict=False):
            arrow = {"arrowstyle": "->", "shrinkA": 4, "shrinkB": 4}
            axes.annotate("", (0.5, 1), (0.5, 0), xycoords=lower, textcoords=upper, arrowprops=arrow)
        axes.set(title=name, xlim=(-1, 1), ylim=(len(steps) - 0.5, -0.5))
        axes.axis("off")
    return figure


def heat_maps(maps: Mapping[str, ArrayLike], rows: Sequence[str], columns: Sequence[str]) -> Figure:
    """Attention weights. Each row adds up to 1."""
    figure = style.new_figure(len(maps) * (1.4 + 0.55 * len(columns)), 1.2 + 0.4 * len(rows))
    for axes, (title, given) in zip(figure.subplots(1, len(maps), squeeze=False)[0], maps.items(), strict=True):
        axes.imshow(weights := np.asarray(given), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), weight in np.ndenumerate(weights):
            axes.text(column, row, f"{weight:.2f}", ha="center", va="center", color="w" if weight > 0.6 else "k")
        axes.set_xticks(range(len(columns)), columns, rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), rows)
        axes.set_title(title)
    return figure


def red_car(chances: pd.Series | None = None, drawn: str = "") -> Figure:
    """A generated picture, and beside it the chance of each word that might replace "red"."""
    figure = style.new_figure(2.6 if chances is None else 8, 2.8)
    left, *right = figure.subplots(1, 1 if chances is None else 2, squeeze=False)[0]
    left.imshow(draw_scene("beach", [("car", "red", True)], random.Random(0)))
    left.axis("off")
    if chances is not None:
        colours = [style.VERMILION if word == drawn else style.BLUE for word in chances.index]
        right[0].barh(chances.index, chances, color=colours)
        right[0].set(xlabel="probability (orange: the word that was drawn)", ylim=(len(chances) - 0.5, -0.5))
    return figure


def bars(values: pd.Series, label: str) -> Figure:
    figure = style.new_figure(8, 0.9 + 0.3 * len(values))
    axes = figure.subplots()
    axes.barh(range(len(values)), values, color=[style.BLUE if x > 0 else style.VERMILION for x in values])
    axes.set_yticks(range(len(values)), values.index)
    axes.axvline(0, color=style.BLACK, linewidth=0.8)
    axes.set(xlabel=label, ylim=(len(values) - 0.5, -0.5))
    return figure


def lines(table: pd.DataFrame, label: str, arms: Sequence[Arm] = ()) -> Figure:
    """A line for each column. One that is named after one of the `arms` has that arm's colour."""
    figure = style.new_figure(6.5, 3.2)
    own = {arm.name: arm.colour for arm in arms}
    colours = [own.get(name, usual) for name, usual in zip(table, cycle([style.BLUE, style.ORANGE, style.GREEN]))]
    table.plot(ax=figure.subplots(), color=colours, marker="o", markersize=3, ylabel=label)
    return figure
