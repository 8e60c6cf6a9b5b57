"""What a practitioner should do, worked out from the studies on human captions."""

from collections.abc import Iterator

from bertcap.analysis.questions import Evidence, Question
from bertcap.analysis.second_looks import faint_input, over_better_baseline
from bertcap.report.markup import markdown_text
from bertcap.report.wording import counted, estimate, signed

HEADINGS: dict[Question, dict[str, str]] = {
    "augmentation": {
        "gain": "Rewriting captions with BERT is worth trying.",
        "mixed": "Rewriting captions with BERT helps only in some settings, so test it on your own data.",
        "none": "Do not expect a gain from rewriting captions with BERT.",
        "open": "Do not count on a gain from rewriting captions with BERT: none has been shown.",
    },
    "words": {
        "gain": "If you rewrite captions, BERT's words are worth their cost.",
        "mixed": "If you rewrite captions, try a cheaper way too: BERT's is better only in some settings.",
        "none": "If you rewrite captions, you do not need BERT for it.",
        "open": "If you rewrite captions, try a cheaper way too: BERT's has not been shown to be better.",
    },
    "cheaper copies": {
        "gain": "Copies with synonyms or random words are worth trying.",
        "mixed": "Copies with synonyms or random words help only in some settings.",
        "none": "Do not expect a gain from copies with synonyms or random words.",
        "open": "A gain from copies with synonyms or random words has not been shown.",
    },
    "pre-training": {
        "gain": "Start a BERT decoder from its pre-trained weights.",
        "mixed": "Pre-trained weights help a BERT decoder only in some settings, so try a random start too.",
        "none": "Do not expect a gain from pre-trained weights for a BERT decoder.",
        "open": "Pre-trained weights for the decoder cost nothing, but a gain from them has not been shown.",
    },
}
LEADS = {
    "gain": "It gained on",
    "loss": "It lost on",
    "nothing": "It gained nothing that matters on",
    "against": "It pointed the other way, though not for certain, on",
}
RIVALS = {"random": "random words", "synonym": "synonyms", "repeat": "repeated captions"}


def _kind(one: Evidence) -> str | None:
    """A gain, or a lean the other way, counts only where each variant had its own search."""
    found = one.finding
    if found.outcome in ("no effect", "no difference"):
        return "nothing"
    if found.outcome == "contradicted":
        return "loss"
    if one.tuned and found.outcome == "supported":
        return "gain"
    return "against" if one.tuned and found.lost_to_correction and found.by_seed.mean() < 0 else None


def _heading(tests: list[Evidence]) -> str:
    """A study whose input is worth less than its margin has no say."""
    kinds = {_kind(one) for one in tests if faint_input(one.study, one.finding) is None} - {None}
    if "gain" in kinds:
        return "mixed" if len(kinds) > 1 else "gain"
    return "none" if kinds - {"against"} else "open"


def _case(one: Evidence) -> str:
    ours, theirs = one.finding.arms
    text = f"{one.where}, {ours.model_name}" + (f", against {RIVALS[theirs.method]}" if one.question == "words" else "")
    text += f": {estimate(one.finding)}"
    if other := over_better_baseline(one.study, one.finding):
        text += f", or {estimate(other)} over {other.arms[1].model_name}, which is not pre-trained"
    return text


def _reasons(tests: list[Evidence]) -> Iterator[str]:
    for kind, lead in LEADS.items():
        if group := [one for one in tests if _kind(one) == kind]:
            yield f"{lead} {'; and on '.join(map(_case, group))}."
        for one in group:
            if (worth := faint_input(one.study, one.finding)) is not None:
                data = one.study.data_name(one.finding.modality)
                yield f"That is a weak test, since on {data} the input itself was worth only {signed(worth)}."
    if left := sum(not _kind(one) for one in tests):
        yield f"{counted(left, 'other test' if left < len(tests) else 'test')} left it open."
    if below := sum(one.finding.published_effect == "ruled out" for one in tests):
        yield f"The paper's difference was ruled out in {counted(below, 'test')}."


def _yardsticks(evidence: list[Evidence]) -> Iterator[tuple[str, str]]:
    """More human captions beside BERT's copies, where both were measured against the same variant."""
    copies = {one.finding.arms[1]: one.finding for one in evidence if one.question == "augmentation"}
    for one in evidence:
        if one.question == "more human captions" and (copied := copies.get(one.finding.arms[1])):
            assert one.finding.difference
            assert copied.difference
            ahead = one.finding.difference.interval[0] > max(0, copied.difference.interval[1])
            written = one.study.training_size(one.finding.arms[0])[1] - one.captions
            yield (
                f"A caption that a person wrote {'is' if ahead else 'was not clearly'} worth more than BERT's copy.",
                f"On {one.where}, {written:,} further human captions of the same items changed the score by "
                f"{estimate(one.finding)}, and BERT's copies by {estimate(copied)}.",
            )


def advice(evidence: list[Evidence]) -> list[str]:
    """Points of Markdown, each a heading with its reasons."""
    tested = [
        one for one in evidence if one.human and one.finding.claim.primary and one.finding.claim.less_than is None
    ]
    points = [
        (headings[_heading(tests)], " ".join(_reasons(tests)))
        for question, headings in HEADINGS.items()
        if (tests := [one for one in tested if one.question == question])
    ]
    return [f"**{heading}** {markdown_text(reasons)}" for heading, reasons in [*points, *_yardsticks(evidence)]]
