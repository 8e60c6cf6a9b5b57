"""A report's first screen: what was compared, which way it went, by how much, how surely, and the main caveat."""

from bertcap.analysis.arms import Arm
from bertcap.analysis.claims import Finding
from bertcap.analysis.results import Results
from bertcap.analysis.second_looks import before_self_critical, by_other_decoding, faint_input, over_better_baseline
from bertcap.report import overview, tuning
from bertcap.report.markup import Block, Prose
from bertcap.report.wording import counted, in_words, says, signed

ITEMS = {"image": "photos", "audio": "clips"}
GENERATED = ("scenes", "soundscapes")
COPIES = {
    "none": "without augmentation",
    "repeat": "with its captions repeated unchanged",
    "bert": "with extra captions rewritten by BERT",
    "synonym": "with extra captions that have synonyms",
    "random": "with extra captions that have random words",
}
LEADS = {
    "supported": "Supported:",
    "contradicted": "Contradicted:",
    "no effect": "No effect that matters:",
    "no difference": "No difference:",
    "inconclusive": "Still open:",
    "no verdict": "No verdict:",
    "estimate": "Not tested:",
}
MOST_OPEN = 3  # more open claims than this are only counted


def opening(results: Results, findings: list[Finding]) -> Prose:
    blocks = [Block("title", results.title), Block("paragraph", _scope(results))]
    if len(results.all_arms) > 1:
        blocks += verdict_blocks(findings) + _decoding(results, findings)
    if under_way := overview.progress(results):
        blocks.insert(1, Block("paragraph", under_way))
    return Prose([*blocks, Block("paragraph", caveat(results, findings), "The main caveat.")])


def _scope(results: Results) -> str:
    sentences = []
    for modality in results.parts:
        arms, noun = results.arms(modality), ITEMS[modality]
        means = [arm.mean() for arm in arms if arm.runs]
        several = len(arms) > 1
        text = f"compares {len(arms)} variants of a captioner" if several else "trains one captioner"
        sizes = sorted({results.training_size(arm)[0] for arm in arms})
        text += f" on {results.data_name(modality)}, "
        if sizes[0] < results.item_count(modality, "train"):
            text += f"trained on {' or '.join(f'{size:,}' for size in sizes)} {noun} and "
        text += f"tested on {results.item_count(modality, 'test'):,} {noun}"
        score = "they score" if several else "it scores"
        if len(means) < len(arms):
            score = f"the {len(means)} that have run score" if len(means) > 1 else "the one that has run scores"
        levels = " to ".join(dict.fromkeys(f"{pick(means):.0f}" for pick in (min, max) if means))
        sentences.append(text + f", where {score} {levels}" * bool(levels))
    text = f"This study {'. It also '.join(sentences)}. Scores are in points of CIDEr, which measures how well a "
    text += "caption agrees with the reference captions."
    return text + f" It was run with {', '.join(results.overrides)}." * bool(results.overrides)


def verdict_blocks(findings: list[Finding]) -> list[Block]:
    """The first claim in full, and then the others that are tested, the decided ones first."""
    if not findings:
        return [Block("paragraph", "It states no claims, so it tests nothing. Add claims: to its study file.")]
    scored = [finding for finding in findings if len(finding.by_seed)]
    if not (tested := [finding for finding in scored if finding.claim.primary] or scored[:1]):
        return [Block("paragraph", "No claim has a verdict yet.")]
    main, *others = tested
    blocks = [Block("paragraph", _in_full(main), f"{says(main)}? {_answer(main)}")]
    undecided = [finding for finding in others if finding.outcome in ("inconclusive", "no verdict")]
    listed = [f for f in others if f not in undecided] + undecided * (len(undecided) <= MOST_OPEN)
    blocks += [Block("point", _in_brief(finding), LEADS[finding.outcome]) for finding in listed]
    if len(undecided) > MOST_OPEN:
        agree = sum(map(_leans_as_claimed, undecided))
        text = f"{len(undecided)} more claims, which the figure shows. {agree} of them lean the claimed way"
        lead = LEADS["inconclusive" if any(f.outcome == "inconclusive" for f in undecided) else "no verdict"]
        blocks.append(Block("point", f"{text}, and {len(undecided) - agree} the other way.", lead))
    return blocks


def _leans_as_claimed(finding: Finding) -> bool:
    return bool(finding.by_seed.mean() > finding.null) == (finding.claim.less_than is None)


def _answer(finding: Finding) -> str:
    if finding.outcome == "no effect":
        return f"Not by more than {finding.claim.margin:g} points."
    if finding.outcome == "inconclusive":
        against = finding.lost_to_correction and not _leans_as_claimed(finding)
        return "This study points the other way." if against else "This study does not show it."
    answers = {"supported": "Yes.", "contradicted": "No, the opposite.", "no difference": "No."}
    return answers.get(finding.outcome, "This study cannot say.")


def _named(arm: Arm, rival: Arm) -> str:
    """In words that tell it from its `rival`."""
    plain = not (arm.label or arm.train["shuffle_inputs"]) and arm.method in COPIES
    alike = (arm.amount, arm.train["init"]) == (rival.amount, rival.train["init"])
    if not (plain and alike) or (arm.method, arm.model_name) == (rival.method, rival.model_name):
        return f"“{arm.title()}”"
    model = arm.model_name.replace(", random", " from a random start")
    if arm.is_bert and arm.size["pretrained"] and not rival.size.get("pretrained"):
        model = f"pre-trained {model}"
    return model if arm.method == rival.method else f"{model} {COPIES[arm.method]}"


def _in_full(finding: Finding) -> str:
    cut = len(finding.claim.arm)
    ours, theirs = (
        ("the mean of " * (len(side) > 1)) + " and ".join(_named(arm, other[0]) for arm in side)
        for side, other in [(finding.arms[:cut], finding.arms[cut:]), (finding.arms[cut:], finding.arms[:cut])]
    )
    during = "" if finding.claim.measure == "test" else " during training"
    text = f"Compared with {theirs}, {ours} scored {in_words(finding)}{during}, "
    text += f"over {counted(len(finding.by_seed), 'seed')}."
    if finding.lost_to_correction:
        text += f" That is not certain, since among {finding.family} claims one such result can be chance."
    elif finding.outcome == "inconclusive":
        text += " The true difference could lie on either side."
    elif finding.why_not:
        text += f" There is no verdict: {finding.why_not}."
    return text + _remarks(finding)


def _in_brief(finding: Finding) -> str:
    text = f"“{says(finding)}”. The score is {in_words(finding)}."
    if (
        finding.claim.measure == "validation_by_epoch"
        and len({arm.recipe[1] * (arm.method != "none") for arm in finding.arms}) > 1
    ):
        text += " An epoch with copies holds more updates, so this does not mean less work."
    if finding.why_not and any(len(arm.runs) < len(arm.seeds) for arm in finding.arms):
        text += f" So far, {finding.why_not}."
    return text + _remarks(finding)


def _remarks(finding: Finding) -> str:
    return " This claim was added after its runs." if finding.came_late() else ""


def _differ(other: Finding, tested: Finding) -> bool:
    """Whether the same difference, measured another way, lies outside the interval of the tested one."""
    if not tested.difference:
        return False
    low, high = tested.difference.interval
    return not low <= other.by_seed.mean() <= high


def _side(finding: Finding) -> int:
    """1 if the whole interval is above zero, −1 if it is below, and 0 otherwise."""
    low, high = finding.difference.interval if finding.difference else (0, 0)
    return int(low > 0) - int(high < 0)


def _decoding(results: Results, findings: list[Finding]) -> list[Block]:
    """A point for each primary claim that the other decoding would answer differently."""
    blocks = []
    for finding in findings:
        if finding.claim.primary and (other := by_other_decoding(results, finding)) and _differ(other, finding):
            way = "beam search" if finding.arms[0].train["decode"] == "consensus" else "consensus decoding"
            text = f"“{says(finding)}”. When the same models write by {way}, the score is {in_words(other)}."
            what = "Its size" if _side(other) == _side(finding) != 0 else "It"
            blocks.append(Block("point", text, f"{what} depends on how captions are decoded:"))
    return blocks


def caveat(results: Results, findings: list[Finding]) -> str:
    """Of those that apply, the one that would most change how the answer is read."""
    parts = results.parts.values()
    if any(part["features"]["source"] == "labels" for part in parts):
        return (
            "The models hear no audio. They read AudioSet's labels, so their scores cannot be set beside the paper's."
        )
    if any(part["data"]["layout"] in GENERATED for part in parts):
        return "The captions come from templates and not from people, so this says little about real captions."
    primary = [finding for finding in findings if finding.claim.primary]
    if primary and (gain := faint_input(results, primary[0])) is not None:
        return (
            "The scores depend little on the input. Beside a control that gets another item's input, the right one "
            f"changes the score by just {signed(gain)}, which is less than the margin of {primary[0].claim.margin:g}. "
            "So a difference as large as the margin was hardly to be expected."
        )
    if primary and (early := before_self_critical(results, primary[0])) and _differ(early, primary[0]):
        return (
            "The first difference depends on the last phase of training, the self-critical one, which optimises CIDEr "
            f"directly. Before that phase, the score was {in_words(early)}."
        )
    if smaller := [new for old in primary if (new := over_better_baseline(results, old)) and _differ(new, old)]:
        smallest = min(smaller, key=lambda finding: finding.by_seed.mean())
        ours, rival = smallest.arms
        return (
            f"“{says(smallest)}” has a weak baseline. {rival.model_name} is not pre-trained either, and does better "
            f"than the random start. Compared with it, pre-trained {ours.model_name} scored {in_words(smallest)}."
        )
    if doubts := tuning.doubts(results):
        return doubts[0]
    if not any(arm.runs for arm in results.all_arms):
        return "The scores below are from the validation items. They choose the settings, and test no claim."
    if primary and all(not finding.counts for finding in primary):
        return "A verdict takes three seeds or more, because another seed alone can move a score by several points."
    if all(f.outcome == "inconclusive" for f in primary) and (least := [f.detectable for f in primary if f.detectable]):
        return f"These seeds and test items could only have shown a difference of {min(least):.0f} points or more."
    if len(results.all_arms) > 1 and not any(arm.search for arm in results.all_arms):
        return (
            "The variants did not each get their own best training length, so the shared one may favour some of them."
        )
    return "The result holds for this data and these models. Larger ones may behave differently."
