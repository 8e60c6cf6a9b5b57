"""The page over all the studies in a results folder: the answers, what to do about them, and the papers' claims."""

from collections.abc import Iterator
from urllib.parse import quote

from bertcap.analysis.claims import faint_input
from bertcap.analysis.questions import Evidence, Question, evidence_in
from bertcap.analysis.results import Results
from bertcap.report import overview, style
from bertcap.report.gains import gains
from bertcap.report.markup import markdown_text
from bertcap.report.wording import counted, estimate, says, signed

QUESTIONS: dict[Question, tuple[str, str]] = {
    "augmentation": (
        "Does it help to let BERT rewrite the training captions?",
        "Atliha and Šešok (2020) replace a few words in a copy of each caption, and report a gain on COCO.",
    ),
    "words": (
        "If it helps, is it because of BERT?",
        "Synonyms, random words and unchanged copies cost far less. BERT deserves the credit only if it beats them.",
    ),
    "cheaper copies": (
        "Do copies that need no BERT help?",
        "Here the words are replaced by synonyms or at random, and the result is compared with no augmentation.",
    ),
    "pre-training": (
        "Does it help to start the decoder from pre-trained BERT?",
        "Liu et al. (2022) let BERT write the captions of sounds, and report that it beats a random start.",
    ),
}
ADVICE: dict[Question, dict[str, str]] = {
    "augmentation": {
        "gain": "Rewriting captions with BERT is worth trying.",
        "none": "Do not expect a gain from rewriting captions with BERT.",
        "open": "Do not count on a gain from rewriting captions with BERT: none has been shown.",
    },
    "words": {
        "gain": "If you rewrite captions, BERT's words are worth their cost.",
        "none": "If you rewrite captions, you do not need BERT for it.",
        "open": "If you rewrite captions, try a cheaper way too: BERT's has not been shown to be better.",
    },
    "cheaper copies": {
        "gain": "Copies with synonyms or random words are worth trying.",
        "none": "Do not expect a gain from copies with synonyms or random words.",
        "open": "A gain from copies with synonyms or random words has not been shown.",
    },
    "pre-training": {
        "gain": "Start a BERT decoder from its pre-trained weights.",
        "none": "A BERT decoder does as well from a random start.",
        "open": "Pre-trained weights for the decoder cost nothing, but a gain from them has not been shown.",
    },
}


def _where(one: Evidence) -> str:
    data = one.study.data_name(one.finding.modality)
    return f"{data}, {one.captions:,} {'human' if one.human else 'template'} captions"


def _advice(question: Question, tests: list[Evidence]) -> str:
    """A gain counts only where each variant had its own search."""
    gain = [one for one in tests if one.finding.outcome == "supported" and one.tuned]
    none = [one for one in tests if one.finding.outcome in ("no effect", "contradicted", "no difference")]
    parts = [f"**{ADVICE[question]['gain' if gain else 'none' if none else 'open']}**"]
    for words, group in (("It gained", gain), ("It gained nothing that matters", none)):
        if group:
            cases = (f"{_where(one)}, {one.finding.arms[0].model_name}: {estimate(one.finding)}" for one in group)
            parts.append(markdown_text(f"{words} on {'; and on '.join(cases)}."))
    for one in none:
        if (worth := faint_input(one.study, one.finding)) is not None:
            where = markdown_text(one.study.data_name(one.finding.modality))
            parts.append(f"That is a weak test, since on {where} the input itself was worth only {signed(worth)}.")
    if left := len(tests) - len(gain) - len(none):
        parts.append(f"{left} {'other ' * bool(gain or none)}test{'s' * (left > 1)} left it open.")
    if below := sum(one.finding.published_effect == "ruled out" for one in tests):
        parts.append(f"The paper's difference was ruled out in {counted(below, 'test')}.")
    return " ".join(parts)


def _link(study: Results) -> str:
    return f"[{markdown_text(study.folder.name)}]({quote(study.folder.name)}/README.md)"


def _table(rows: list[Evidence]) -> str:
    lines = [
        "| Claim | Difference (95% interval) | Verdict | The paper's | Data | Study |",
        "|:--|--:|:--|:--|:--|:--|",
    ]
    for one in rows:
        found, paper = one.finding, one.finding.claim.paper
        theirs = "" if paper is None else f"{signed(paper)}, {found.published_effect}{' †' * found.came_late('paper')}"
        cells = [says(found), estimate(found), found.verdict + " †" * found.came_late(), theirs, _where(one)]
        lines.append(f"| {' | '.join(map(markdown_text, cells))} | {_link(one.study)} |")
    return "\n".join(lines)


def _sections(studies: list[Results], evidence: list[Evidence], picture: str | None) -> Iterator[str]:
    yield "# When does BERT help captioning?"
    yield (
        "This page is computed from the studies in this folder. Differences are in points of CIDEr, which measures how "
        "well a caption agrees with the reference captions, and brackets hold their 95% intervals."
    )
    asked = {question: own for question in QUESTIONS if (own := [one for one in evidence if one.question == question])}
    tests = {q: [one for one in own if one.human and one.finding.claim.primary] for q, own in asked.items()}
    if advice := [f"- {_advice(question, own)}" for question, own in tests.items() if own]:
        yield from ("## What to do", "\n".join(advice))
    else:
        yield "No study here has yet tested a claim on human captions with three seeds or more, so there is no advice."
    if picture:
        yield f"![The gains from augmentation and from pre-training, against the amount of data]({picture})"
    for question, own in asked.items():
        yield from (f"## {QUESTIONS[question][0]}", QUESTIONS[question][1], _table(own))
    if rest := [one for one in evidence if not one.question and one.finding.claim.paper is not None]:
        yield from ("## The papers' other claims", _table(rest))
    if evidence:
        yield (
            "*Inconclusive* means that the study could not tell, and not that there is no effect. A paper's difference "
            "is *ruled out* for that study's data and models, which says nothing of the paper's own. "
            "† marks a claim or a test that was added after the runs."
        )
    yield "## The studies"
    lines = []
    for study in studies:
        state = overview.progress(study) or f"It has {counted(sum(len(arm.runs) for arm in study.all_arms), 'run')}."
        lines.append(
            f"- {_link(study)}: {markdown_text(study.title.rstrip('.'))}{'.' * (study.title[-1] != '?')} {state}"
        )
    yield "\n".join(lines)


def front_page(studies: list[Results], picture: str) -> tuple[str, bytes | None]:
    """Markdown, and the figure that it links to as `picture`."""
    evidence = evidence_in(studies)
    figure = gains(evidence)
    text = "\n\n".join(_sections(studies, evidence, picture if figure else None)) + "\n"
    return text, style.png(figure) if figure else None
