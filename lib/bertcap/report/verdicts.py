"""The verdicts as a reader meets them: a few sentences, and tables."""

from typing import Any

import pandas as pd

from bertcap.analysis.claims import Finding, withdrawn
from bertcap.analysis.intervals import ALPHA
from bertcap.analysis.results import Results
from bertcap.analysis.second_looks import before_self_critical, by_other_decoding
from bertcap.analysis.study_tables import numbers, verdict_rows
from bertcap.report.answer import verdict_blocks
from bertcap.report.forest import forest as forest
from bertcap.report.formats import Table, without_empty_columns
from bertcap.report.wording import claim_label, estimate, row_name, signed, sources

MEASURES = {
    "validation_by_epoch": "the mean validation CIDEr over the cross-entropy epochs",
    "validation_by_updates": "the mean validation CIDEr over equal numbers of cross-entropy updates",
}


def _rounded(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows).map(lambda value: float(f"{value:.6g}") if isinstance(value, float) else value)


def summary(findings: list[Finding]) -> list[str]:
    return [block.plain for block in verdict_blocks(findings)]


def _edit_rates(finding: Finding) -> str:
    rates = [arm.edits["edit_rate"] if arm.edits else 0 for arm in finding.arms]
    shown = len(rates) == 2 and len(finding.by_seed) and None not in rates and any(rates)
    return " vs ".join(f"{100 * rate:.0f}" for rate in rates) if shown else ""


def _holm_p(finding: Finding) -> str:
    """Of the test that gave the verdict."""
    p = finding.adjusted_within_p if finding.outcome == "no effect" else finding.adjusted_p
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def table(results: Results, findings: list[Finding]) -> Table | None:
    if not findings:
        return None
    cells = []
    for found in findings:
        claim = found.claim
        cells.append(
            {
                "claim": claim_label(found),
                "difference (95% interval)": estimate(found),
                "verdict": found.verdict + " (added later)" * found.came_late(),
                "Holm p": _holm_p(found),
                "detectable": f"{found.detectable:.1f}" if found.detectable else "",
                "seeds": len(found.by_seed),
                "words changed %": _edit_rates(found),
                "paper": ""
                if claim.paper is None
                else ", ".join(filter(None, [signed(claim.paper), found.published_effect])),
            }
        )
    shown = pd.DataFrame(cells)
    shown = without_empty_columns(shown)
    return Table(
        "verdicts",
        f"The verdicts: {sources(results)}",
        shown,
        _notes(results, findings),
        1,
        _rounded(verdict_rows(results, findings)),
    )


def by_phase(results: Results, findings: list[Finding]) -> Table | None:
    """Whether a difference was already there after cross-entropy training."""
    pairs = [(early, final) for final in findings if (early := before_self_critical(results, final))]
    columns = {"xe": "after cross-entropy", "scst": "after self-critical"}
    note = "The claims are about the final models. The differences after cross-entropy training"
    return _side_by_side(results, "phase", "after each phase", pairs, columns, note)


def by_decoding(results: Results, findings: list[Finding]) -> Table | None:
    """Whether a difference holds with the other decoding."""
    pairs = [(final, other) for final in findings if (other := by_other_decoding(results, final))]
    used = {arm.train["decode"] for finding, _ in pairs for arm in finding.arms}
    names = sorted(("beam", "consensus"), key=lambda name: name not in used) if len(used) == 1 else ["own", "other"]
    note = f"The claims are about the {names[0]} decoding. The differences with the other one"
    return _side_by_side(results, "decoding", "with each decoding", pairs, {n: f"{n} decoding" for n in names}, note)


def _side_by_side(
    results: Results, kind: str, title: str, pairs: list[tuple[Finding, Finding]], columns: dict[str, str], note: str
) -> Table | None:
    if not pairs:
        return None
    cells = [
        {"claim": claim_label(pair[0])} | dict(zip(columns.values(), map(estimate, pair), strict=True))
        for pair in pairs
    ]
    values = [
        {"study": results.name, "modality": found.modality, "claim": found.name, kind: name} | numbers(found)
        for pair in pairs
        for name, found in zip(columns, pair, strict=True)
    ]
    notes = [f"{note} have no verdict, and their 95% intervals are not corrected for being many."]
    title = f"The differences {title}: {sources(results)}"
    return Table(f"differences_by_{kind}", title, pd.DataFrame(cells), notes, 1, _rounded(values))


def _notes(results: Results, findings: list[Finding]) -> list[str]:
    def grouped(texts: list[str | None]) -> dict[str, str]:
        pairs = list(zip(findings, texts, strict=True))
        return {text: ", ".join(row_name(f) for f, own in pairs if own == text) for text in filter(None, texts)}

    measures = grouped([MEASURES.get(finding.claim.measure) for finding in findings])
    notes = ["Differences are in test CIDEr × 100" + "".join(f"; for {n}, in {m}" for m, n in measures.items()) + "."]
    if any(finding.p for finding in findings):
        tests = max(finding.family for finding in findings)
        corrected = (
            f" after Holm's correction over {tests} claims, so a claim can be inconclusive although its "
            "own interval excludes zero"
        )
        notes.append(
            f"Intervals are paired, and allow for other seeds and other items. A verdict needs p ≤ {ALPHA}"
            f"{corrected * (tests > 1)}. Detectable: the true difference "
            "(beyond the claim's bound, if it has one) that would have had a verdict four times in five. Inconclusive "
            "does not mean that there is no effect."
        )
    if partial := [row_name(f) for f in findings if any(len(arm.runs) > len(f.by_seed) > 0 for arm in f.arms)]:
        notes.append(
            f"For {', '.join(partial)}, only the seeds that all the claim's variants have are used, so the difference "
            "is not that between their means in the tables of scores."
        )
    if any(finding.outcome == "no effect" for finding in findings):
        notes.append("No effect: the interval lies within the claim's margin, also after that correction.")
    if any(finding.outcome == "estimate" for finding in findings):
        notes.append("Estimate: not a primary claim. It has an interval, but no test and no part in the correction.")
    if any(finding.claim.paper is not None for finding in findings):
        notes.append("Paper: the published difference, on the paper's own data and models.")
    if tested := [finding for finding in findings if finding.published_effect]:
        notes[-1] += " Whether it is ruled out in this setting is a test of its own, corrected over such tests."
        if late := [row_name(finding) for finding in tested if finding.came_late("paper")]:
            notes[-1] += f" It was added after the runs{'' if len(late) == len(tested) else ' for ' + ', '.join(late)}."
    if any(finding.came_late() for finding in findings):
        notes.append(
            "Added later: written or changed after its arms had scores, so it may have been suggested by them."
        )
    if gone := withdrawn(results):
        notes.append(f"Planned before the runs, and since changed or removed: {'; '.join(gone)}.")
        notes[-1] += " A removed claim still counts in the correction."
    return notes + [f"No verdict on {n}: {why}." for why, n in grouped([f.why_not for f in findings]).items()]
