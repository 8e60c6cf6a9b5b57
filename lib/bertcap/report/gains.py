"""One figure over all studies: what augmentation and pre-training gain, against the amount of data."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bertcap.analysis.questions import Evidence
from bertcap.report import style

PANELS = {"augmentation": "Gain from captions rewritten by BERT", "pre-training": "Gain from a pre-trained decoder"}
COLOURS = {"image": style.BLUE, "audio": style.VERMILION}
NOUNS = {"image": "Photos", "audio": "Sounds"}
NEAR = 2  # amounts of data within this factor leave no room for two level labels


def _data(one: Evidence) -> str:
    return f"{NOUNS[one.finding.modality]}: {one.study.data_name(one.finding.modality)}"


def _name(one: Evidence, points: list[Evidence]) -> str:
    """The model, and the study too where another has the same model on as much of the same data."""
    model, level = one.finding.arms[0].model_name, [p for p in points if p.captions == one.captions]
    studies = {p.study.name for p in level if (_data(p), p.finding.arms[0].model_name) == (_data(one), model)}
    return f"{model} ({one.study.name})" if len(studies) > 1 else model


def _label(axes: Axes, text: str, x: float, low: float, high: float, colour: str, upright: bool) -> None:
    """At the end of the interval that is further from zero, so that the zero line does not cross it."""
    y, shift, side = (high, 4, "bottom") if high > -low else (low, -4, "top")
    text = text if upright else text.replace(" (", "\n(")
    place: dict[str, Any] = {"xytext": (0, shift), "textcoords": "offset points", "ha": "center", "va": side}
    axes.annotate(text, (x, y), fontsize=8, color=colour, rotation=90 * upright, **place)


def _panel(axes: Axes, points: list[Evidence], markers: dict[str, str]) -> None:
    axes.axhline(0, color=style.BLACK, linewidth=0.8)
    lines: dict[tuple[str, str, str], list[tuple[float, float]]] = {}
    for one in points:
        together, arm = [other for other in points if other.captions == one.captions], one.finding.arms[0]
        x, y = one.captions * 1.22 ** (together.index(one) - (len(together) - 1) / 2), one.finding.by_seed.mean()
        colour = COLOURS[arm.modality]
        assert one.finding.difference
        low, high = one.finding.difference.interval
        axes.plot([x, x], [low, high], color=colour, linewidth=1.6)
        axes.plot(x, y, markers[_data(one)], color=colour, mfc=colour if one.tuned else "white", zorder=3)
        line = lines.setdefault((one.study.name, arm.model, colour), [])
        if not line:
            crowded = sum(1 / NEAR < other.captions / one.captions < NEAR for other in points) > 1
            _label(axes, _name(one, points), x, low, high, colour, upright=crowded)
        line.append((x, y))
    for (*_, colour), line in lines.items():
        axes.plot(*np.transpose(sorted(line)), color=colour, linewidth=0.8, alpha=0.6)
    axes.margins(x=0.15, y=0.6)


def _ticks(points: list[Evidence]) -> list[int]:
    """Only amounts that were used, since points with the same amount are spread sideways."""
    ticks: list[int] = []
    for captions in sorted(one.captions for one in points):
        if not ticks or captions >= NEAR * ticks[-1]:
            ticks.append(captions)
    return ticks


def gains(evidence: list[Evidence]) -> Figure | None:
    """Of the studies on human captions."""
    if not (points := [one for one in evidence if one.human and one.question in PANELS]):
        return None
    markers = dict(zip(dict.fromkeys(map(_data, points)), cycle("osD^v"), strict=False))
    figure, ticks = style.new_figure(9, 4.8), _ticks(points)
    for axes, (question, title) in zip(figure.subplots(1, 2, sharex=True, sharey=True), PANELS.items(), strict=True):
        axes.set(xscale="log", title=title, xlabel="human training captions")
        _panel(axes, [one for one in points if one.question == question], markers)
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
    figure.axes[0].set_ylabel("difference in test CIDEr, with its 95% interval")
    colours = {_data(one): COLOURS[one.finding.modality] for one in points}
    keys = {name: Line2D([], [], marker=markers[name], color=colour, ls="none") for name, colour in colours.items()}
    if not all(one.tuned for one in points):
        keys["hollow: the variants shared one schedule"] = Line2D([], [], marker="o", color=style.BLACK, mfc="w", ls="")
    style.legend(figure, keys.values(), keys)
    return figure
