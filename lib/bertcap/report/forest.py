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
from bertcap.report.wording import claim_label, sources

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


def _draw(axes: Axes, row: int, finding: Finding) -> None:
    colour, claim = COLOURS[finding.outcome], finding.claim
    axes.plot(finding.by_seed, [row + 0.24] * len(finding.by_seed), color=colour, **SEED)
    if finding.difference:
        axes.plot(finding.difference.interval, [row, row], color=colour, linewidth=2, solid_capstyle="butt")
    face = "white" if finding.why_not or not claim.primary else colour
    axes.plot(finding.by_seed.mean(), row, "o", color=colour, markerfacecolor=face, markersize=6.5, zorder=3)
    if claim.paper is not None:
        axes.plot(claim.paper, row - 0.24, **PAPER)
    if claim.less_than is not None:
        axes.plot([claim.less_than] * 2, [row - 0.45, row + 0.45], color=style.BLACK, linestyle=":", linewidth=1)
    if claim.margin:
        axes.fill_betweenx([row - 0.42, row + 0.42], -claim.margin, claim.margin, **MARGIN)
    weight = "normal" if colour in (style.BLACK, style.GREY) else "bold"
    verdict = (
        finding.verdict + " after correction" * finding.lost_to_correction + " (added later)" * finding.came_late()
    )
    if finding.published_effect in ("ruled out", "exceeded"):
        verdict += f"\nthe paper's is {finding.published_effect}"
    axes.text(1.02, row, verdict, color=colour, weight=weight, va="center", transform=axes.get_yaxis_transform())


def forest(results: Results, findings: list[Finding]) -> Figure | None:
    if not (findings := [finding for finding in findings if len(finding.by_seed)]):
        return None
    figure = style.new_figure(10.5, 1.5 + 0.4 * len(findings))
    axes = figure.subplots()
    axes.axvline(0, color=style.BLACK, linewidth=0.8)
    for row, finding in enumerate(findings):
        axes.axhspan(row - 0.5, row + 0.5, color="black", alpha=0.04 * (row % 2 == 0), linewidth=0)
        _draw(axes, row, finding)
    labels = [textwrap.fill(claim_label(finding), 58, max_lines=2, placeholder="…") for finding in findings]
    axes.set_yticks(range(len(findings)), labels)
    axes.set(ylim=(len(findings) - 0.5, -0.5), xlabel="difference in CIDEr")
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    intervals = any(finding.difference for finding in findings)
    mean = Line2D([], [], marker="o", color=style.BLACK)
    if not intervals:
        mean.set(linestyle="none", markerfacecolor="white")
    keys: dict[str, Any] = {
        "mean, with its 95% interval" if intervals else "mean (too few seeds for an interval)": mean
    }
    keys["one seed"] = Line2D([], [], color=style.BLACK, **SEED)
    if any(finding.claim.less_than is not None for finding in findings):
        keys["the claim's bound"] = Line2D([], [], color=style.BLACK, linestyle=":", linewidth=1)
    if any(finding.claim.margin for finding in findings):
        keys["the claim's margin"] = Patch(**MARGIN)
    if any(finding.claim.paper is not None for finding in findings):
        keys["the paper, in its own setting"] = Line2D([], [], **PAPER)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4)
    return style.entitle(figure, f"The claims: {sources(results)}")
