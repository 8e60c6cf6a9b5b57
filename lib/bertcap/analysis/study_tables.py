"""A recorded study as DataFrames. It needs neither data nor weights."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.analysis.arms import Arm
from bertcap.analysis.claims import Finding, judge
from bertcap.analysis.results import Results


def numbers(finding: Finding) -> dict[str, float | None]:
    low, high = finding.difference.interval if finding.difference else (None, None)
    return {"difference": finding.by_seed.mean() if len(finding.by_seed) else None, "low": low, "high": high}


def verdict_rows(results: Results, findings: list[Finding]) -> list[dict[str, Any]]:
    return [
        {"study": results.name, "modality": found.modality, "claim": found.name, "says": (claim := found.claim).says}
        | {"arm": " ".join(claim.arm), "over": " ".join(claim.over), "measure": claim.measure}
        | {"less_than": claim.less_than, "verdict": found.verdict, "why_not": found.why_not}
        | numbers(found)
        | {"p": found.p, "holm_p": found.adjusted_p, "detectable": found.detectable, "seeds": len(found.by_seed)}
        | {"paper": claim.paper, "published_effect": found.published_effect, "paper_p": found.paper_p}
        | {"paper_holm_p": found.adjusted_paper_p, "margin": claim.margin, "within_holm_p": found.adjusted_within_p}
        | {"primary": claim.primary, "added_later": found.came_late()}
        for found in findings
    ]


def load_study(folder: str | os.PathLike[str]) -> "StudyTables":
    """The results in a study's folder, such as `results/flickr8k`."""
    return StudyTables(Results(Path(folder)))


class StudyTables:
    def __init__(self, results: Results) -> None:
        self.results = results

    def __repr__(self) -> str:
        return f"<study {self.results.name}, with scores, curves, items, verdicts and tuning>"

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each run: its final model's test scores."""
        return self.results.score_rows()

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each run and validation: its losses and validation scores."""
        return pd.DataFrame(_named(arm, seed) | row for arm, seed, run in self._runs for row in run["history"])

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row for each run and test item: the final model's caption, its scores, and its loss where recorded."""
        parts = []
        for arm, seed, run in self._runs:
            final = list(run["phases"].values())[-1]
            own = {
                "id": run["ids"],
                "caption": final["captions"],
                **final["items"],
                "loss": final.get("loss") or math.nan,
            }
            parts.append(pd.DataFrame(_named(arm, seed) | own))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each claim."""
        return pd.DataFrame(verdict_rows(self.results, judge(self.results)))

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """A row for each run of a search: its settings and its validation score."""
        return pd.DataFrame(
            _named(arm, seed) | tried.values | {"score": trial["score"], "chosen": tried.chosen}
            for arm in self.results.all_arms
            for tried in arm.search
            for seed, trial in tried.trials.items()
        )

    @property
    def _runs(self) -> list[tuple[Arm, int, dict[str, Any]]]:
        return [(arm, seed, run) for arm in self.results.all_arms for seed, run in arm.runs.items()]


def _named(arm: Arm, seed: int) -> dict[str, Any]:
    return {"modality": arm.modality, "arm": arm.name, "seed": seed}
