"""The page over all the studies in a results folder: their claims by question, and what each study says of itself."""

from collections.abc import Iterator
from urllib.parse import quote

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
    "more human captions": (
        "What is a caption that a person wrote worth?",
        "Here the same items get more human captions, and no copies. That is the yardstick for any generated copy.",
    ),
    "pre-training": (
        "Does it help to start the decoder from pre-trained BERT?",
        "Liu et al. (2022) let BERT write the captions of sounds, and report that it beats a random start.",
    ),
}


def _link(study: Results) -> str:
    return f"[{markdown_text(study.folder.name)}]({quote(study.folder.name)}/README.md)"


def _table(rows: list[Evidence]) -> str:
    lines = [
        "| Claim | Difference (95% interval) | Verdict | The paper's | Data | Study |",
        "|:--|--:|:--|:--|:--|:--|",
    ]
    for one in rows:
        found, paper = one.finding, one.finding.claim.paper
        theirs = "" if paper is None else signed(paper)
        cells = [says(found), estimate(found), found.verdict + " †" * found.came_late(), theirs, one.where]
        lines.append(f"| {' | '.join(map(markdown_text, cells))} | {_link(one.study)} |")
    return "\n".join(lines)


def _sections(studies: list[Results], evidence: list[Evidence], picture: str | None) -> Iterator[str]:
    yield "# When does BERT help captioning?"
    yield (
        "This page is computed from the studies in this folder. Differences are in points of CIDEr, which measures how "
        "well a caption agrees with the reference captions, and brackets hold their 95% intervals."
    )
    asked = {question: own for question in QUESTIONS if (own := [one for one in evidence if one.question == question])}
    if evidence:
        yield "A verdict holds only for its study's data and settings. Read it with [that study's note](#the-studies)."
    else:
        yield "No study here has yet tested a claim with three seeds or more."
    if picture:
        yield f"![The gains from augmentation and from pre-training, against the amount of data]({picture})"
    for question, own in asked.items():
        yield from (f"## {QUESTIONS[question][0]}", QUESTIONS[question][1], _table(own))
    if rest := [one for one in evidence if not one.question and one.finding.claim.paper is not None]:
        yield from ("## The papers' other claims", _table(rest))
    if evidence:
        yield (
            "*Inconclusive* means that the study could not tell, and not that there is no effect. A paper's difference "
            "is on its own data and scale, so it is no bound for ours. "
            "† marks a claim that was added after the runs."
        )
    yield "## The studies"
    lines = []
    for study in studies:
        state = overview.progress(study) or f"It has {counted(sum(len(arm.runs) for arm in study.all_arms), 'run')}."
        lines.append(
            f"- {_link(study)}: {markdown_text(study.title.rstrip('.'))}{'.' * (study.title[-1] != '?')} {state}"
            + (f" {markdown_text(study.note)}" if study.note else "")
        )
    yield "\n".join(lines)


def front_page(studies: list[Results], picture: str) -> tuple[str, bytes | None]:
    """Markdown, and the figure that it links to as `picture`."""
    evidence = evidence_in(studies)
    figure = gains(evidence)
    text = "\n\n".join(_sections(studies, evidence, picture if figure else None)) + "\n"
    return text, style.png(figure) if figure else None
