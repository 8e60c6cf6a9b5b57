"""A recorded study as DataFrames. It needs neither data nor weights."""

import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from bertcap.analysis.claims import Finding, View, compare, judge, on_validation, withdrawn
from bertcap.analysis.planning import outlooks
from bertcap.analysis.results import (
    Results,
    amounts,
    colours,
    labels,
    method_of,
    model_label,
    scores_hash,
    starts_at_random,
)
from bertcap.analysis.worth import Worth, worth
from bertcap.config.arms import Arm, final_phase
from bertcap.config.models import BertSize, NeighboursSize
from bertcap.config.schema import at_point
from bertcap.config.settings import SPLITS, AudioFeatures, ImageFeatures
from bertcap.metrics.catalogue import METRICS, OF_THE_PAPERS, PRIMARY
from bertcap.metrics.scores import STYLE_MEASURES

RUN = ["study", "modality", "arm", "model", "seed"]
CLAIM = ["study", "modality", "claim"]
VERDICT = """says arm over measure less_than verdict why_not difference low high p holm_p detectable seeds paper
published_effect paper_p paper_holm_p margin within_holm_p primary added_later paper_added_later corrected_for amount
train_captions metric gain gain_low gain_high validation validation_low validation_high paper_baseline paper_error
paper_here surely_differs""".split()
SOURCES = {
    "regions": "bottom-up region features",
    "labels": "AudioSet's labels in place of audio, one vector each",
    "vggish": "AudioSet's VGGish features",
    "vectors": "ready vectors",
    "backbone": "a frozen pre-trained encoder",
    "panns": "CNN10 with the PANNs weights",
    "tagging": "CNN10 pre-trained on tagging the training sounds, without the PANNs weights",
}


def load_study(folder: str | os.PathLike[str]) -> "StudyTables":
    """The results in a study's folder, such as `results/flickr8k`."""
    return StudyTables(Results(Path(folder)))


class StudyTables:
    """The tables join on `modality` and `arm`, or on `modality` and `claim`."""

    def __init__(self, results: Results) -> None:
        self.results, self.name, self.title, self.note = results, results.name, results.title, results.note

    def __repr__(self) -> str:
        return f"<study {self.name}, with arms, data, scores, phases, curves, items, tuning, verdicts and more>"

    # What was run

    @cached_property
    def data(self) -> pd.DataFrame:
        """A row for each modality: its data set and its features."""
        rows = {}
        for modality, part in self.results.parts.items():
            counts, features = part["audit"]["counts"], part["features"]
            rows[modality] = {
                "name": self.results.data_name(modality),
                "layout": part["data"]["layout"],
                "note": part["data"]["note"],
                **{split: counts[split]["found"] for split in SPLITS},
                "left_out": sum(sum(row.values()) - row["found"] for row in counts.values()),
                "in_two_splits": part["audit"].get("duplicates_across_splits", 0),  # only audit format 1 kept those
                "hash": part["audit"]["hash"],
                "features": SOURCES[features["source"]],
                "feature_settings": _feature_settings(features),
                "extractions": part["extractions"],
                "bf16_runs": part.get("bf16_runs", 0),
            }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("modality")

    @cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each arm: its label and colour, its main settings, and the size of its model."""
        rows = []
        for modality in self.results.parts:
            arms = self.results.arms(modality)
            label, colour = labels(arms, self._amounts), colours(arms)
            for arm in arms:
                look = {"label": label[arm], "amount": self._amounts[arm], "colour": colour[arm]}
                items, captions = self.results.training_size(arm)
                sizes = {"train_items": items, "train_captions": captions}
                rows.append({"modality": modality, "arm": arm.name} | look | sizes | _settings(arm) | _model(arm))
        return pd.DataFrame(rows)

    @cached_property
    def _amounts(self) -> dict[Arm, str]:
        each = (amounts(self.results, self.results.arms(modality)) for modality in self.results.parts)
        return {arm: amount for own in each for arm, amount in own.items()}

    # What it scored

    @cached_property
    def phases(self) -> pd.DataFrame:
        """A row for each run and phase of training: its best model's test scores, and what its captions are like."""
        rows = []
        for arm, seed, run in self._runs():
            for phase, found in run["phases"].items():
                row = dict(zip(RUN, (self.name, arm.modality, arm.name, arm.model, seed), strict=True))
                row |= {"phase": phase, **{key: found["chosen"][key] for key in ("epoch", "updates", "beam")}}
                row |= {name: math.nan if score is None else score for name, score in found["corpus"].items()}
                row["loss"] = np.mean(found["loss"]) if found.get("loss") else math.nan
                row["unknown %"] = 100 * _or_nan(run["model"].get("unknown_share"))
                row["neighbours"] = found["chosen"].get("neighbours", math.nan)
                row["unavailable"] = "; ".join(dict.fromkeys(found["unavailable"].values()))
                rows.append(row | found["style"] | {"signature": found["signature"]})
        metrics = [name for name in METRICS if name == PRIMARY or any(name in row for row in rows)]
        more = [*STYLE_MEASURES, "signature", "loss", "unavailable", "recited %", "unknown %", "neighbours"]
        return pd.DataFrame(rows, columns=[*RUN, "phase", "epoch", "updates", "beam", *metrics, *more])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each run: its final model's test scores."""
        finals = self.phases.drop_duplicates(RUN, keep="last").reset_index(drop=True)
        return finals[[name for name in finals if name in RUN or name in METRICS]]

    @cached_property
    def other_decoding(self) -> pd.DataFrame:
        """Like `scores`, for each run that was also tested by the decoding that it does not use."""
        found = ((_named(arm, seed), run.get("other_decoding")) for arm, seed, run in self._runs())
        rows = [named | scores["corpus"] for named, scores in found if scores]
        return pd.DataFrame(rows, columns=None if rows else ["modality", "arm", "seed"]).fillna(math.nan)

    @cached_property
    def paper_metrics(self) -> pd.DataFrame:
        """A row for each run whose recorded captions were scored again later, in all the papers' metrics."""
        later = self.results.paper_metrics
        found = ((_named(arm, seed), later.get(scores_hash(run))) for arm, seed, run in self._runs() if later)
        rows = [named | scores["corpus"] for named, scores in found if scores]
        return pd.DataFrame(rows, columns=["modality", "arm", "seed", *OF_THE_PAPERS])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each run and validation: its losses and validation scores."""
        rows = [_named(arm, seed) | row for arm, seed, run in self._runs() for row in run["history"]]
        return pd.DataFrame(rows, columns=None if rows else ["modality", "arm", "seed", "phase"])

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row for each run and test item: the final model's caption, its scores, and its loss where recorded."""
        parts = []
        for arm, seed, run in self._runs():
            final = final_phase(run)
            own = {"id": run["ids"], "caption": final["captions"], **final["items"]}
            parts.append(pd.DataFrame(_named(arm, seed) | own | {"loss": final.get("loss") or math.nan}))
        if not parts:
            return pd.DataFrame(columns=["modality", "arm", "seed", "id", "caption", PRIMARY])
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """A row for each run of a search: its settings and its validation score."""
        rows = [
            _named(arm, seed)
            | candidate.tuned
            | {"score": trial["score"], "chosen": candidate is arm.chosen}
            | {"at_cap": _length(arm, trial["history"])["at_cap"]}
            for arm in self.results.all_arms
            for candidate in arm.candidates
            for seed, trial in candidate.runs.items()
        ]
        return pd.DataFrame(rows, columns=None if rows else ["modality", "arm", "seed", "score", "chosen", "at_cap"])

    @cached_property
    def lengths(self) -> pd.DataFrame:
        """A row for each averaged run: the update of its best validation and of its last; whether its cap ended it."""
        averaged = (found for found in self._runs() if found[0].train.schedule == "averaged")
        rows = [_named(arm, seed) | _length(arm, run["history"]) for arm, seed, run in averaged]
        return pd.DataFrame(rows, columns=["modality", "arm", "seed", "best", "last", "at_cap"])

    @cached_property
    def human(self) -> pd.DataFrame:
        """A row for each modality whose test items have several references: how one scores against the others."""
        found = {arm.modality: run["human"] for arm, _, run in self._runs() if run.get("human")}
        rows = [{"modality": modality, **own, **own["corpus"]} for modality, own in found.items()]
        metrics = [name for name in METRICS if any(name in row for row in rows)]
        return pd.DataFrame(rows, columns=["modality", "items", "references", *metrics])

    def _runs(self) -> Iterator[tuple[Arm, int, dict[str, Any]]]:
        return ((arm, seed, run) for arm in self.results.all_arms for seed, run in arm.runs.items())

    # What that means for its claims

    @cached_property
    def _findings(self) -> list[Finding]:
        return judge(self.results)

    def _seen(self, found: Finding, view: View, metric: str | None = None) -> Finding:
        claim = found.claim.model_copy(update={"metric": metric or found.claim.metric})
        return compare(found.name, found.modality, claim, self.results.arms(found.modality), view)

    def _claim(self, found: Finding) -> dict[str, Any]:
        return {"study": self.name, "modality": found.modality, "claim": found.name}

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each claim."""
        rows = []
        for found in self._findings:
            claim = found.claim
            row = self._claim(found) | claim.model_dump() | _estimate(found)
            row |= {"arm": " ".join(claim.arm), "over": " ".join(claim.over), "seeds": len(found.by_seed)}
            row |= {"verdict": found.verdict, "why_not": found.why_not, "detectable": found.detectable}
            row |= {"p": found.p, "holm_p": found.adjusted_p, "within_holm_p": found.adjusted_within_p}
            row["surely_differs"] = found.surely_differs
            row |= dict(zip(("gain", "gain_low", "gain_high"), np.multiply(100, found.gain), strict=True))
            if claim.measure == "test":
                seen = _estimate(self._seen(found, on_validation)).values()
                row |= dict(zip(("validation", "validation_low", "validation_high"), seen, strict=True))
            if paper := claim.paper:
                row |= {"paper": paper.difference, "paper_baseline": paper.baseline, "paper_error": paper.error}
            row |= {"paper_here": found.paper_here, "paper_p": found.paper_p, "paper_holm_p": found.adjusted_paper_p}
            row |= {"published_effect": found.published_effect, "corrected_for": found.family}
            row |= {"added_later": found.came_late(), "paper_added_later": found.came_late("paper"), "amount": ""}
            if found.arms:
                least = min(found.arms, key=lambda arm: self.results.training_size(arm)[1])
                row["amount"] = self._amounts[least] if claim.at else ""
                row["train_captions"] = self.results.training_size(least)[1]
            rows.append(row)
        return pd.DataFrame(rows, columns=CLAIM + VERDICT)

    @cached_property
    def by_seed(self) -> pd.DataFrame:
        """A row for each claim and each seed that all its arms have: that seed's difference."""
        rows = [self._claim(found) | {"difference": value} for found in self._findings for value in found.by_seed]
        return pd.DataFrame(rows, columns=[*CLAIM, "difference"])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each claim on test scores and each `view` of its runs. Only the `final` view has a verdict.

        `xe` is before self-critical training, and `other decoding` is the final model by the decoding it does not use.
        A view that has a metric's name is the final model in that metric.
        """
        rows = []
        for found in self._findings:
            if found.claim.measure != "test" or not len(found.by_seed):
                continue
            views = {"final": found, "other decoding": self._seen(found, lambda run: run.get("other_decoding"))}
            if any("scst" in run["phases"] for arm in found.arms for run in arm.runs.values()):
                views["xe"] = self._seen(found, lambda run: run["phases"]["xe"])
            for name, metric in METRICS.items():
                if metric.is_mean and name != found.claim.metric:
                    views[name] = self._seen(found, final_phase, name)
            rows += [self._claim(found) | {"view": name} | _estimate(v) for name, v in views.items() if len(v.by_seed)]
        return pd.DataFrame(rows, columns=[*CLAIM, "view", "difference", "low", "high"])

    @cached_property
    def worth(self) -> pd.DataFrame:
        """A row for each claim whose baseline ran at several amounts of data: its difference, in human captions."""
        each = ((found, worth(self.results, found)) for found in self._findings)
        rows = [self._claim(found) | own._asdict() for found, own in each if own]
        return pd.DataFrame(rows, columns=[*CLAIM, *Worth._fields])

    @cached_property
    def seeds_needed(self) -> pd.DataFrame:
        """A row for each primary claim that is still open (docs/statistics.md)."""
        columns = ["target", "aim", "basis", "seeds_seen", "seeds", "floor", "limit"]
        found = outlooks(self.results, self._findings)
        rows = [self._claim(one.finding) | {name: getattr(one, name) for name in columns} for one in found]
        return pd.DataFrame(rows, columns=CLAIM + columns)

    @cached_property
    def withdrawn(self) -> list[str]:
        """The primary claims that stood before the runs, and have been changed or removed since."""
        return withdrawn(self.results)


def _named(arm: Arm, seed: int) -> dict[str, Any]:
    return {"modality": arm.modality, "arm": arm.name, "seed": seed}


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _length(arm: Arm, history: list[dict[str, Any]]) -> dict[str, Any]:
    """An averaged run whose last validation has its best score or its lowest loss was still improving."""
    rows = [row for row in history if row["phase"] == "xe"]
    best = max(rows, key=lambda row: row[arm.train.select_on])
    at_cap = arm.train.schedule == "averaged" and rows[-1] in (best, min(rows, key=lambda row: row["val_loss"]))
    return {"best": best["updates"], "last": rows[-1]["updates"], "at_cap": at_cap}


def _estimate(found: Finding) -> dict[str, float]:
    low, high = found.difference.interval if found.difference else (math.nan, math.nan)
    return {"difference": found.by_seed.mean() if len(found.by_seed) else math.nan, "low": low, "high": high}


def _feature_settings(about: dict[str, Any]) -> str:
    """Those that are not at their defaults, and always the encoder's name."""
    kind = ImageFeatures if about["modality"] == "image" else AudioFeatures
    given = {key: value for key, value in about["settings"].items() if value != kind.model_fields[key].default}
    if about["source"] == "backbone":
        given = {"backbone": about["settings"]["backbone"]} | given
    if about["settings"].get("vectors"):  # no clip is read, so none is cut
        given.pop("seconds", None)
    return ", ".join(f"{key}: {value}" for key, value in given.items())


def _settings(arm: Arm) -> dict[str, Any]:
    train = arm.train
    length = f"{train.updates:,} updates" if train.updates else f"{train.epochs} epochs"
    if train.schedule == "averaged":
        length = f"averaged, at most {length}"
    if isinstance(arm.size, NeighboursSize):
        length = "none"
    return {
        "model": arm.model,
        "model_label": model_label(arm),
        "is_bert": isinstance(arm.size, BertSize),
        "is_lookup": isinstance(arm.size, NeighboursSize),
        "random_start": starts_at_random(arm),
        "part_pretrained": getattr(arm.size, "pretrained", None) in ("embeddings", "layers"),
        "method": method_of(arm),
        "d": arm.augment.d,
        "p": arm.augment.p,
        "augmenter": PurePath(arm.augment.model).name if arm.augment.method == "bert" else None,
        "edit_rate": arm.edits["edit_rate"] if arm.edits else None,
        "own_loss": bool(train.loss),
        "shuffled": train.shuffle_inputs,
        "has_epochs": not train.updates,
        "training": f"{length} + {train.scst_epochs} self-critical" if train.scst_epochs else length,
        "decode": train.decode,
        "select_on": train.select_on,
        "tuned_as": at_point(arm.base, arm.tuned_at) if arm.tuned_at else arm.name,
        "planned_seeds": len(arm.seeds),
        "done_seeds": len(arm.runs),
        "not_run": arm.not_run,
        "baseline": arm.baseline,
    }


def _model(arm: Arm) -> dict[str, Any]:
    """As read from its first trained model. Only a BERT decoder records its shape."""
    model = next(iter(arm.runs.values()))["model"] if arm.runs else {}
    sizes = {name: model.get(name) for name in ("vocab_size", "parameters", "decoder_parameters")}
    return sizes | {name: model.get("shape", {}).get(name) for name in ("layers", "heads", "width")}
