"""The pictures of the notebooks' worked examples."""

import random
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bertcap.analysis.results import BLACK, BLUE, GREEN, GREY, ORANGE, VERMILION
from bertcap.data.scenes import draw_scene
from bertcap.report import style


def diagram(designs: Mapping[str, Sequence[str]]) -> Figure:
    """A column of boxes for each design, read downwards. A step that begins with a star is coloured."""
    figure = style.new_figure(2.7 * len(designs), 3.6)
    for axes, (name, steps) in zip(figure.subplots(1, len(designs)), designs.items(), strict=True):
        boxes = []
        for row, step in ((row, step) for row, step in enumerate(steps) if step):
            fill = "#FBE3B8" if step.startswith("*") else "#EEEEEE"
            box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": GREY}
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
        weights = np.asarray(given)
        axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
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
        colours = [VERMILION if word == drawn else BLUE for word in chances.index]
        right[0].barh(chances.index, chances, color=colours)
        right[0].set(xlabel="probability (orange: the word that was drawn)", ylim=(len(chances) - 0.5, -0.5))
    return figure


def bars(values: pd.Series, label: str) -> Figure:
    figure = style.new_figure(8, 0.9 + 0.3 * len(values))
    axes = figure.subplots()
    axes.barh(range(len(values)), values, color=[BLUE if x > 0 else VERMILION for x in values])
    axes.set_yticks(range(len(values)), values.index)
    axes.axvline(0, color=BLACK, linewidth=0.8)
    axes.set(xlabel=label, ylim=(len(values) - 0.5, -0.5))
    return figure


def lines(table: pd.DataFrame, label: str, colours: Mapping[str, str] | None = None) -> Figure:
    """A line for each column, in its own colour if it has one."""
    figure = style.new_figure(6.5, 3.2)
    chosen = [(colours or {}).get(name, usual) for name, usual in zip(table, cycle([BLUE, ORANGE, GREEN]))]
    table.plot(ax=figure.subplots(), color=chosen, marker="o", markersize=3, ylabel=label)
    return figure


def histogram(values: ArrayLike, label: str, counted: str) -> Figure:
    """With a dashed line at the mean."""
    figure = style.new_figure(6, 2.6)
    axes = figure.subplots()
    axes.hist(values, bins=25, color=BLUE)
    axes.axvline(float(np.mean(np.asarray(values))), color=BLACK, linestyle="--")
    axes.set(xlabel=f"{label} (dashed: the mean)", ylabel=counted)
    return figure


def features_picture(vectors: np.ndarray, modality: str) -> Figure:
    figure = style.new_figure(8, 2.4)
    axes = figure.subplots()
    low, high = np.percentile(vectors, [1, 99])
    figure.colorbar(
        axes.imshow(
            vectors if modality == "image" else vectors.T, aspect="auto", vmin=low, vmax=high, interpolation="nearest"
        )
    )
    across, down = ("channel", "region") if modality == "image" else ("time step", "channel")
    axes.set(xlabel=across, ylabel=down)
    return figure


def sound_views(waveform: np.ndarray, rate: int, spectrograms: Mapping[str, np.ndarray]) -> Figure:
    """A waveform above its (frames, bands) spectrograms."""
    figure, seconds = style.new_figure(9, 1.7 * (1 + len(spectrograms))), len(waveform) / rate
    top, *rest = figure.subplots(1 + len(spectrograms), sharex=True)
    top.plot(np.arange(len(waveform))[::8] / rate, waveform[::8], color=BLUE, linewidth=0.4)
    top.set(title="Waveform", ylabel="amplitude")
    for axes, (title, values) in zip(rest, spectrograms.items(), strict=True):
        extent = (0, seconds, 0, values.shape[1])
        axes.imshow(values.T, origin="lower", aspect="auto", extent=extent, cmap="magma", interpolation="nearest")
        axes.set(title=title, ylabel="mel band")
    rest[-1].set_xlabel("seconds")
    return figure
