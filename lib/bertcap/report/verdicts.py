"""The verdicts as a reader meets them: a few sentences, a forest plot and a table."""

import textwrap
from collections import Counter
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bertcap.analysis.claims import Finding, before_self_critical
from bertcap.analysis.intervals import ALPHA
from bertcap.analysis.results import Results
from bertcap.report import style
from bertcap.report.formats import Table

COLOURS = {
    "supported": style.BLUE,
    "contradicted": style.VERMILION,
    "inconclusive": style.BLACK,
    "no verdict": style.GREY,
}
MEASURES = {
    "validation_by_epoch": "the mean validation CIDEr over the cross-entropy epochs",
    "validation_by_updates": "the mean validation CIDEr over equal numbers of cross-entropy updates",
}
SEED: dict[str, Any] = {"marker": "|", "markersize": 5, "linestyle": "none", "alpha": 0.6}
PAPER: dict[str, Any] = {"marker": "D", "markersize": 5.5, "linestyle": "none", "color": style.ORANGE}


def signed(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}".replace("-", "−")


def _label(finding: Finding) -> str:
    return f"{finding.name}. {finding.claim.says}"


def _estimate(finding: Finding) -> str:
    interval = " to ".join(map(signed, finding.difference.interval)) if finding.difference else ""
    return signed(finding.by_seed.mean()) + (f" ({interval})" if interval else "") if len(finding.by_seed) else ""


def _numbers(finding: Finding) -> dict[str, float | None]:
    low, high = finding.difference.interval if finding.difference else (None, None)
    return {"difference": finding.by_seed.mean() if len(finding.by_seed) else None, "low": low, "high": high}


def _rounded(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows).map(lambda value: float(f"{value:.6g}") if isinstance(value, float) else value)


def summary(findings: list[Finding]) -> list[str]:
    if not findings:
        return ["It states no claims, so it tests nothing; claims: in the study file would have it compare its arms."]
    counts = Counter(finding.verdict for finding in findings)
    if counts["no verdict"] == len(findings):
        few = all(not finding.counts for finding in findings)
        return ["No claim has a verdict" + (": that takes three seeds or more of each arm." if few else " yet.")]
    tally = ", ".join(f"{counts[v]} {v.replace('no verdict', 'without a verdict')}" for v in COLOURS if counts[v])
    opening = f"Its claims: {tally}."
    if lost := [finding.name for finding in findings if finding.lost_to_correction]:
        tests = sum(finding.counts for finding in findings)
        opening += f" Significant alone, but not after the correction for {tests} claims: {', '.join(lost)}."
    return [opening] + [
        f"{verdict.capitalize()}: {finding.claim.says}, with a difference of {_estimate(finding)}."
        for verdict in ("supported", "contradicted")
        for finding in findings
        if finding.verdict == verdict
    ]


def _sources(results: Results) -> str:
    return "; ".join(results.source(modality) for modality in results.parts if results.claims[modality])


def _edit_rates(finding: Finding) -> str:
    rates = [f"{100 * arm.edits['edit_rate']:.0f}" if arm.edits else "0" for arm in finding.arms]
    return " vs ".join(rates) if len(rates) == 2 and len(finding.by_seed) and set(rates) != {"0"} else ""


def table(results: Results, findings: list[Finding]) -> Table | None:
    if not findings:
        return None
    cells, values = [], []
    for found in findings:
        claim = found.claim
        cells.append(
            {
                "claim": _label(found),
                "verdict": found.verdict,
                "difference (95% interval)": _estimate(found),
                "Holm p": "" if (p := found.adjusted_p) is None else "< 0.001" if p < 0.001 else f"{p:.3f}",
                "detectable": f"{found.detectable:.1f}" if found.detectable else "",
                "seeds": len(found.by_seed),
                "words changed %": _edit_rates(found),
                "paper": "" if claim.paper is None else signed(claim.paper),
            }
        )
        values.append(
            {"study": results.name, "modality": found.modality, "claim": found.name, "says": claim.says}
            | {"arm": " ".join(claim.arm), "over": " ".join(claim.over), "measure": claim.measure}
            | {"less_than": claim.less_than, "verdict": found.verdict, "why_not": found.why_not}
            | _numbers(found)
            | {"p": found.p, "holm_p": found.adjusted_p, "detectable": found.detectable, "seeds": len(found.by_seed)}
            | {"paper": claim.paper}
        )
    shown = pd.DataFrame(cells)
    shown = shown.loc[:, (shown != "").any()]
    return Table("verdicts", f"The verdicts: {_sources(results)}", shown, _notes(findings), 2, _rounded(values))


def by_phase(results: Results, findings: list[Finding]) -> Table | None:
    """Whether a difference was already there after cross-entropy training."""
    pairs = [(early, final) for final in findings if (early := before_self_critical(results, final))]
    if not pairs:
        return None
    cells = [
        {"claim": _label(final), "after cross-entropy": _estimate(early), "after self-critical": _estimate(final)}
        for early, final in pairs
    ]
    values = [
        {"study": results.name, "modality": found.modality, "claim": found.name, "phase": phase} | _numbers(found)
        for pair in pairs
        for phase, found in zip(("xe", "scst"), pair, strict=True)
    ]
    note = (
        "The claims are about the final models. The differences after cross-entropy training have no verdict, and "
        "their 95% intervals are not corrected for being many."
    )
    title = f"The differences after each phase: {_sources(results)}"
    return Table("differences_by_phase", title, pd.DataFrame(cells), [note], 1, _rounded(values))


def _notes(findings: list[Finding]) -> list[str]:
    def grouped(texts: list[str | None]) -> dict[str, str]:
        pairs = list(zip(findings, texts, strict=True))
        return {text: ", ".join(f.name for f, own in pairs if own == text) for text in filter(None, texts)}

    measures = grouped([MEASURES.get(finding.claim.measure) for finding in findings])
    notes = ["Differences are in test CIDEr × 100" + "".join(f"; for {n}, in {m}" for m, n in measures.items()) + "."]
    if any(finding.difference for finding in findings):
        notes.append(
            "Intervals are paired, and allow for other seeds and other items. A verdict needs p ≤ "
            f"{ALPHA} after Holm's correction over {sum(finding.counts for finding in findings)} claims, so a claim "
            "can be inconclusive although its own interval excludes zero. Detectable: the true difference (beyond "
            "the claim's bound, if it has one) that would have had a verdict four times in five. Inconclusive does "
            "not mean that there is no effect."
        )
    if any(finding.claim.paper is not None for finding in findings):
        notes.append("Paper: the published difference, on the paper's own data and models.")
    return notes + [f"No verdict on {n}: {why}." for why, n in grouped([f.why_not for f in findings]).items()]


def _draw(axes: Axes, row: int, finding: Finding) -> None:
    colour, claim = COLOURS[finding.verdict], finding.claim
    axes.plot(finding.by_seed, [row + 0.24] * len(finding.by_seed), color=colour, **SEED)
    if finding.difference:
        axes.plot(finding.difference.interval, [row, row], color=colour, linewidth=2, solid_capstyle="butt")
    face = "white" if finding.why_not else colour
    axes.plot(finding.by_seed.mean(), row, "o", color=colour, markerfacecolor=face, markersize=6.5, zorder=3)
    if claim.paper is not None:
        axes.plot(claim.paper, row - 0.24, **PAPER)
    if claim.less_than is not None:
        axes.plot([claim.less_than] * 2, [row - 0.45, row + 0.45], color=style.BLACK, linestyle=":", linewidth=1)
    weight = "bold" if finding.verdict in ("supported", "contradicted") else "normal"
    verdict = finding.verdict + "\nafter correction" * finding.lost_to_correction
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
    labels = [textwrap.fill(_label(finding), 58, max_lines=2, placeholder="…") for finding in findings]
    axes.set_yticks(range(len(findings)), labels)
    axes.set(ylim=(len(findings) - 0.5, -0.5), xlabel="difference in CIDEr")
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    intervals = any(finding.difference for finding in findings)
    mean = Line2D([], [], marker="o", color=style.BLACK)
    if not intervals:
        mean.set(linestyle="none", markerfacecolor="white")
    keys = {"mean, with its 95% interval" if intervals else "mean (too few seeds for an interval)": mean}
    keys["one seed"] = Line2D([], [], color=style.BLACK, **SEED)
    if any(finding.claim.less_than is not None for finding in findings):
        keys["the claim's bound"] = Line2D([], [], color=style.BLACK, linestyle=":", linewidth=1)
    if any(finding.claim.paper is not None for finding in findings):
        keys["the paper, in its own setting"] = Line2D([], [], **PAPER)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4)
    return style.entitle(figure, f"The claims: {_sources(results)}")
