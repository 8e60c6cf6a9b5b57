"""How the report writes a claim, a difference, and where its numbers come from."""

from bertcap.analysis.claims import Finding
from bertcap.analysis.results import Results


def signed(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}".replace("-", "−")


def says(finding: Finding) -> str:
    """The claim in words; in a sweep, with its point."""
    if not (finding.claim.at and finding.arms):
        return finding.claim.says
    return f"{finding.claim.says} ({min(finding.arms, key=lambda arm: arm.amount).qualifier})"


def claim_label(finding: Finding) -> str:
    number = finding.name.rpartition("@")[0] if finding.claim.at and finding.arms else finding.name
    return f"{number}. {says(finding)}"


def estimate(finding: Finding) -> str:
    interval = " to ".join(map(signed, finding.difference.interval)) if finding.difference else ""
    return signed(finding.by_seed.mean()) + (f" ({interval})" if interval else "") if len(finding.by_seed) else ""


def sources(results: Results) -> str:
    return "; ".join(results.source(modality) for modality in results.parts if results.claims[modality])
