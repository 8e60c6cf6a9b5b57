"""Every claim's difference and interval in one figure."""

import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bertcap.analysis.claims import Finding, Outcome
from bertcap.analysis.results import Results
from bertcap.report import style
from bertcap.report.wording import says

COLOURS: dict[Outcome, str] = {
    "supported": style.BLUE,
    "contradicted": style.VERMILION,
    "no effect": style.GREEN,
    "no difference": style.GREEN,
    "inconclusive": style.BLACK,
    "estimate": style.GREY,
    "no verdict": style.GREY,
}
SEED: dict[str, Any] = {"marker": "|", "markersize": 5, "linestyle": "none", "alpha": 0.6}
MARGIN: dict[str, Any] = {"color": style.GREEN, "alpha": 0.13, "linewidth": 0}
PAPER: dict[str, Any] = {"marker": "D", "markersize": 5.5, "linestyle": "none", "color": style.ORANGE}


def _draw(axes: Axes, row: float, finding: Finding) -> None:
    colour, claim = COLOURS[finding.outcome], finding.claim
    axes.plot(finding.by_seed, [row + 0.55] * len(finding.by_seed), color=colour, **SEED)
    if finding.difference:
        axes.plot(finding.difference.interval, [row, row], color=colour, linewidth=2, solid_capstyle="butt")
    face = "white" if finding.why_not or not claim.primary else colour
    axes.plot(finding.by_seed.mean(), row, "o", color=colour, markerfacecolor=face, markersize=6.5, zorder=3)
    if claim.paper is not None:
        axes.plot(claim.paper, row, zorder=4, **PAPER)
    height = [row - 0.5, row + 0.9]
    axes.plot([0, 0], height, color=style.BLACK, linewidth=0.8)
    if claim.less_than is not None:
        axes.plot([claim.less_than] * 2, height, color=style.BLACK, linestyle=":", linewidth=1)
    if claim.margin:
        axes.fill_betweenx(height, -claim.margin, claim.margin, **MARGIN)


def _label(finding: Finding) -> list[str]:
    verdict = finding.verdict + " after correction" * finding.lost_to_correction
    return textwrap.wrap(
        f"{textwrap.shorten(says(finding), 140)}: {verdict}{' (added later)' * finding.came_late()}", 66
    )


def forest(results: Results, findings: list[Finding]) -> Figure | None:
    """Each claim stands above its own line, so that the figure is narrow enough for a phone."""
    if not (findings := [finding for finding in findings if len(finding.by_seed)]):
        return None
    labels = list(map(_label, findings))
    figure = style.new_figure(5.2, 1.5 + 0.165 * sum(len(lines) + 2 for lines in labels))
    axes, top = figure.subplots(), 0
    for number, (finding, lines) in enumerate(zip(findings, labels, strict=True)):
        bottom = top + len(lines) + 2
        axes.axhspan(top, bottom, color="black", alpha=0.04 * (number % 2 == 0), linewidth=0)
        colour = style.BLACK if (own := COLOURS[finding.outcome]) == style.GREY else own
        axes.text(
            0.01,
            top + 0.2,
            "\n".join(lines),
            color=colour,
            va="top",
            transform=axes.get_yaxis_transform(),
            in_layout=False,
        )
        _draw(axes, bottom - 1.1, finding)
        top = bottom
    axes.set(ylim=(top, 0), yticks=[], xlabel="difference in CIDEr")
    axes.spines["left"].set_visible(False)
    intervals = any(finding.difference for finding in findings)
    mean = Line2D([], [], marker="o", color=style.BLACK)
    if not intervals:
        mean.set(linestyle="none", markerfacecolor="white")
    keys: dict[str, Any] = {"mean, with its 95% interval" if intervals else "mean (too few seeds for more)": mean}
    keys["one seed"] = Line2D([], [], color=style.BLACK, **SEED)
    if any(finding.claim.less_than is not None for finding in findings):
        keys["the claim's bound"] = Line2D([], [], color=style.BLACK, linestyle=":", linewidth=1)
    if any(finding.claim.margin for finding in findings):
        keys["the claim's margin"] = Patch(**MARGIN)
    if any(finding.claim.paper is not None for finding in findings):
        keys["the paper, in its own setting"] = Line2D([], [], **PAPER)
    style.legend(figure, keys.values(), keys)
    return style.entitle(figure, f"The claims: {max(map(results.stamp, results.parts), key=len)}")
