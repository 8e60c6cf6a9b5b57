"""The searches, the warnings on how the arms were trained, and the seeds that the open claims would take."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from bertcap.analysis.arms import Arm
from bertcap.analysis.claims import Finding
from bertcap.analysis.planning import Outlook, outlooks
from bertcap.analysis.results import Results
from bertcap.analysis.schedules import doubtful_baselines, edges
from bertcap.report.formats import Table, without_empty_columns
from bertcap.report.wording import claim_label, sources

AIMS = {"margin": "the margin", "published": "the paper's", "observed": "as seen here"}
SETTINGS = {
    "train.updates": "number of updates",
    "train.epochs": "number of epochs",
    "train.lr": "learning rate",
    "augment.p": "share of replaced words",
    "augment.d": "number of copies",
    "model.dropout": "dropout",
}
CONSEQUENCES = {
    "under-trained": "it was still improving when it stopped, so a rival can seem better just by training longer",
    "over-trained": "it had begun to memorise its captions, so a rival can seem better just by learning more slowly",
}


def _short(key: str) -> str:
    return key.partition(".")[2]


def _value(value: Any) -> str:
    return f"{value:,}" if type(value) is int else f"{value:g}" if type(value) is float else str(value).lower()


def _unsettled(arm: Arm) -> Arm:
    """As it was before its search, when its title could not give the values that were chosen."""
    return replace(arm, search=[replace(tried, chosen=False) for tried in arm.search])


def search_table(results: Results, modality: str) -> Table | None:
    """The first searched setting runs across the table, and the others down it."""
    arms = [arm for arm in results.arms(modality) if any(tried.trials for tried in arm.search)]
    if not arms:
        return None
    across = arms[0].searched[0]
    rows: dict[tuple[str, str], dict[str, str]] = {}
    columns: dict[str, Any] = {}
    values = []
    for arm in arms:
        for tried in arm.search:
            down = ", ".join(f"{_short(key)} {_value(value)}" for key, value in tried.values.items() if key != across)
            column = f"{_short(across)} {_value(tried.values[across])}" if across in tried.values else "score"
            columns[column] = tried.values.get(across)
            cell = "to come" if math.isnan(tried.score) else "* " * tried.chosen + f"{tried.score:.1f}"
            rows.setdefault((arm.name, down), {"variant": _unsettled(arm).title(), "with": down})[column] = cell
            scores = {"score": tried.score, "seeds": len(tried.trials), "chosen": tried.chosen}
            values.append({"study": results.name, "arm": arm.name} | scores | tried.values)
    order = sorted(columns, key=lambda name: columns[name] if type(columns[name]) in (int, float) else math.inf)
    labels = ["variant", "with"] if any(down for _, down in rows) else ["variant"]
    cells = pd.DataFrame(rows.values(), columns=[*labels, *order]).fillna("")
    seeds = sorted({seed for arm in arms for tried in arm.search for seed in tried.trials})
    metric = " or ".join(sorted({arm.train["select_on"] for arm in arms}))
    notes = [
        f"Validation {metric} × 100, with seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}, which the study's "
        "own runs do not use. A star marks each variant's choice. No test item had a part in it."
    ]
    return Table(
        f"{modality}_tuning", f"The search: {results.source(modality)}", cells, notes, len(labels), pd.DataFrame(values)
    )


def warnings(results: Results) -> list[str]:
    return [f"Warning: {sentence[0].lower()}{sentence[1:]}" for sentence in doubts(results)]


def _names(arms: Iterable[Arm]) -> str:
    return ", ".join(f"“{arm.title()}”" for arm in arms)


def doubts(results: Results) -> list[str]:
    """Where a difference may come from how long or how hard an arm was trained, and not from its method."""
    sentences = []
    for modality in results.parts:
        at_edge: dict[tuple[str, str], list[Arm]] = {}
        for arm in results.arms(modality):
            for edge in edges(arm).items():
                at_edge.setdefault(edge, []).append(arm)
        for (key, side), arms in at_edge.items():
            whose = "every variant" if len(arms) == len(results.arms(modality)) > 1 else _names(arms)
            setting = SETTINGS.get(key, f"value of {key}")
            sentences.append(
                f"For {whose}, the best {setting} was the {side} that was tried, so a wider search might do better."
            )
        doubtful = doubtful_baselines(results, modality)
        for state, consequence in CONSEQUENCES.items():
            if names := _names(arm for arm in doubtful if doubtful[arm] == state):
                sentences.append(f"A baseline looks {state} ({names}): {consequence}.")
    return sentences


def _seeds(outlook: Outlook) -> str:
    if outlook.seeds is None:
        return "no number" if outlook.floor >= outlook.target else "over 500"
    return f"{'at least ' * (outlook.seeds_seen == 1)}{outlook.seeds}"


def planning_table(results: Results, findings: list[Finding]) -> Table | None:
    if not (found := outlooks(results, findings)):
        return None
    cells = [
        {
            "claim": claim_label(one.finding),
            "limited by": "not known" if one.seeds_seen == 1 else "test items" if one.limit == "items" else "seeds",
            "judged from": f"{one.seeds_seen} {'tuning ' * (one.basis == 'tuning')}seed{'s' * (one.seeds_seen > 1)}",
            "difference to decide": f"{one.target:.1f} ({AIMS[one.aim]})",
            "seeds needed": _seeds(one),
            "floor": "" if one.seeds_seen == 1 else f"{one.floor:.1f}",
        }
        for one in found
    ]
    values = [
        {"study": results.name, "modality": one.finding.modality, "claim": one.finding.name}
        | {key: getattr(one, key) for key in ("target", "aim", "basis", "seeds_seen", "seeds", "floor", "limit")}
        for one in found
    ]
    notes = [
        "Seeds needed: how many would decide the claim four times in five, after the correction. Floor: the smallest "
        "difference that these test items could decide with any number of seeds. Both are rough, since they rest on "
        "few runs, and one seed gives only a lower bound. Plan a new study with them: adding seeds until a claim is "
        "decided makes a wrong verdict likelier."
    ]
    if any(one.basis != "tuning" and one.seeds is not None and one.seeds <= one.seeds_seen for one in found):
        notes.append(
            "A claim can stay open although it had the seeds that it needs. That happens one time in five, and more "
            "often when the true difference lies between zero and the difference to decide."
        )
    title = f"What would decide the open claims: {sources(results)}"
    shown = pd.DataFrame(cells)
    return Table("seeds_needed", title, without_empty_columns(shown), notes, 3, pd.DataFrame(values))
