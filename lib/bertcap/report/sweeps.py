"""Each claim's difference along a sweep, such as against the amount of training data."""

import textwrap
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bertcap.analysis.arms import AMOUNTS
from bertcap.analysis.claims import Finding
from bertcap.analysis.results import Results
from bertcap.report import style

COLOURS = [style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.VERMILION, style.SKY, *style.FURTHER]


def _point(finding: Finding) -> str:
    return str(finding.arms[-1].point)


def _places(axes: Axes, results: Results, findings: list[Finding]) -> dict[str, float]:
    """Where each point lies: by the logarithm of its human captions, or evenly if something else is swept."""
    arms = {_point(finding): min(finding.arms, key=lambda arm: arm.amount) for finding in findings}
    places = {point: float(np.log(results.training_size(arm)[1])) for point, arm in arms.items()}
    by_amount = all(key.removeprefix("train.") in AMOUNTS for key in findings[0].arms[0].point)
    if not by_amount or len(set(places.values())) < len(places):
        places, by_amount = {point: number for number, point in enumerate(arms)}, False
    axes.set_xticks(list(places.values()), [arm.qualifier.replace(", ", "\n") for arm in arms.values()])
    axes.set_xlabel("training data, on a logarithmic scale of human captions" if by_amount else "point of the sweep")
    return places


def differences(results: Results, findings: list[Finding], modality: str) -> Figure | None:
    swept = [found for found in findings if found.modality == modality and found.claim.at and len(found.by_seed)]
    if len(set(map(_point, swept))) < 2:
        return None
    series: dict[str, list[Finding]] = {}
    for finding in swept:
        series.setdefault(finding.name.rpartition("@")[0], []).append(finding)
    figure = style.new_figure(10.5, 4.2 + 0.12 * len(series))
    axes, keys = figure.subplots(), dict[str, Artist]()
    places = _places(axes, results, swept)
    span = float(np.ptp(list(places.values())))
    axes.axhline(0, color=style.BLACK, linewidth=0.8)
    for number, ((name, own), colour) in enumerate(zip(series.items(), cycle(COLOURS), strict=False)):
        own.sort(key=lambda finding: places[_point(finding)])
        xs = [places[_point(finding)] + 0.02 * span * (number - (len(series) - 1) / 2) for finding in own]
        (line,) = axes.plot(xs, [finding.by_seed.mean() for finding in own], color=colour, linewidth=1.4)
        keys[textwrap.shorten(f"{name}. {own[0].claim.says}", 75)] = line
        for x, finding in zip(xs, own, strict=True):
            if finding.difference:
                axes.plot([x, x], finding.difference.interval, color=colour, linewidth=2, solid_capstyle="butt")
            face = colour if finding.claim.primary and not finding.why_not else "white"
            axes.plot(x, finding.by_seed.mean(), "o", color=colour, markerfacecolor=face, zorder=3)
    if len(margins := {finding.claim.margin for finding in swept} - {None}) == 1 and (margin := margins.pop()):
        keys[f"within the margin of ±{margin:g}"] = axes.axhspan(
            -margin, margin, color="black", alpha=0.06, linewidth=0
        )
    if not all(finding.claim.primary and not finding.why_not for finding in swept):
        keys["an estimate, not a test"] = Line2D([], [], marker="o", linestyle="none", color=style.BLACK, mfc="white")
    axes.set_ylabel("difference in CIDEr")
    axes.margins(x=0.12)
    style.legend(figure, keys.values(), keys)
    bars = "; bars are 95% intervals" if any(finding.difference for finding in swept) else ""
    return style.entitle(figure, f"The differences along the sweep: {results.stamp(modality)}{bars}")
