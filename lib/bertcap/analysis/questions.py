"""The same few questions, as each study in a results folder has asked them."""

from dataclasses import dataclass
from typing import Literal

from bertcap.analysis.claims import Finding, judge
from bertcap.analysis.results import Results

Question = Literal["augmentation", "words", "cheaper copies", "more human captions", "pre-training"]
BY_METHODS: dict[tuple[str, str], Question] = {
    ("bert", "none"): "augmentation",
    ("bert", "random"): "words",
    ("bert", "synonym"): "words",
    ("bert", "repeat"): "words",
    ("random", "none"): "cheaper copies",
    ("synonym", "none"): "cheaper copies",
}


@dataclass(frozen=True)
class Evidence:
    study: Results
    finding: Finding

    @property
    def question(self) -> Question | None:
        """Found from the two arms' settings, whatever the claim is called."""
        if len(self.finding.arms) != 2 or self.finding.claim.measure != "test":
            return None
        ours, theirs = self.finding.arms
        if any(arm.train["shuffle_inputs"] for arm in (ours, theirs)):
            return None
        if ours.amount != theirs.amount:
            (items, more), (same, fewer) = map(self.study.training_size, (ours, theirs))
            plain = ours.has_model_of(theirs) and ours.method == theirs.method == "none"
            return "more human captions" if plain and self.human and items == same and more > fewer else None
        if ours.has_model_of(theirs) and (question := BY_METHODS.get((ours.method, theirs.method))):
            return question
        twins = ours.model == theirs.model and ours.method == theirs.method
        return "pre-training" if twins and ours.size.get("pretrained") and not theirs.size["pretrained"] else None

    @property
    def captions(self) -> int:
        """The human training captions of the arm that has fewer."""
        return min(self.study.training_size(arm)[1] for arm in self.finding.arms)

    @property
    def human(self) -> bool:
        return self.study.parts[self.finding.modality]["data"]["layout"] not in ("scenes", "soundscapes")

    @property
    def where(self) -> str:
        data = self.study.data_name(self.finding.modality)
        return f"{data}, {self.captions:,} {'human' if self.human else 'template'} captions"

    @property
    def tuned(self) -> bool:
        return all(arm.search for arm in self.finding.arms)


def evidence_in(studies: list[Results]) -> list[Evidence]:
    """Every claim that has all its seeds, and enough of them for an interval."""
    findings = ((study, finding) for study in studies for finding in judge(study))
    return [Evidence(study, finding) for study, finding in findings if finding.difference and not finding.why_not]
