"""How the report writes a claim, a difference, and where its numbers come from."""

from bertcap.analysis.claims import Finding
from bertcap.analysis.results import Results


def signed(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}".replace("-", "−")


def _at(finding: Finding) -> str:
    point = min(finding.arms, key=lambda arm: arm.amount).qualifier if finding.claim.at and finding.arms else ""
    return f" ({point})" * bool(point)


def _number(finding: Finding) -> str:
    return finding.name.rpartition("@")[0] if finding.claim.at and finding.arms else finding.name


def says(finding: Finding) -> str:
    """The claim in words; in a sweep, with its point."""
    return finding.claim.says + _at(finding)


def claim_label(finding: Finding) -> str:
    return f"{_number(finding)}. {says(finding)}"


def row_name(finding: Finding) -> str:
    """How a note under a table points to the row with that `claim_label`."""
    return _number(finding) + _at(finding)


def estimate(finding: Finding) -> str:
    interval = " to ".join(map(signed, finding.difference.interval)) if finding.difference else ""
    return signed(finding.by_seed.mean()) + (f" ({interval})" if interval else "") if len(finding.by_seed) else ""


def in_words(finding: Finding) -> str:
    """Such as "2.5 points lower (95% interval: 0.5 to 4.5 lower)"."""

    def side(value: float, unit: str = "") -> str:
        return f"{abs(value):.1f}{unit} {'lower' if value < 0 else 'higher'}"

    mean = side(finding.by_seed.mean(), " points")
    if not finding.difference:
        return mean
    low, high = finding.difference.interval
    near, far = sorted((low, high), key=abs)
    ends = f"{side(low)} to {side(high)}" if low < 0 < high else f"{abs(near):.1f} to {side(far)}"
    return f"{mean} (95% interval: {ends})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sources(results: Results) -> str:
    return "; ".join(results.source(modality) for modality in results.parts if results.claims[modality])
