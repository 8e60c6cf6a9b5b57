"""study.json: what the report knows of a study besides its runs' scores."""

from pathlib import Path
from typing import Any

from bertcap.config.arms import Arm
from bertcap.config.keys import without_paths
from bertcap.errors import InputError
from bertcap.study.plan import Plan, PlannedRun
from bertcap.study.stage_records import Record
from bertcap.system.storage import read_json, read_json_if_whole, write_json

Done = dict[PlannedRun, Record]


def describe(plan: Plan, name: str, overrides: list[str], done: Done, out: Path) -> dict[str, Any]:
    parts = {}
    for modality, part in plan.study.parts.items():
        if made := {run: record for run, record in done.items() if record["modality"] == modality}:
            tested, first = [made[run] for run in plan.runs if run in made], next(iter(made.values()))
            parts[modality] = {
                "data": part.data.model_dump(),
                "features": first["features"],
                "audit": first["audit"],
                "extractions": len({record["stages"]["prepare"]["output"] for record in made.values()}),
                "bf16_runs": sum(record["stages"]["train"].get("cpu_precision") == "bf16" for record in tested),
            }
    arms = [_arm(plan, arm, done, out) for arm in plan.arms]
    return without_paths({"name": name, "overrides": overrides, **_wording(plan), "parts": parts, "arms": arms})


def _wording(plan: Plan) -> dict[str, Any]:
    claims = {m: {name: c.model_dump(mode="json") for name, c in own.items()} for m, own in plan.claims.items()}
    return {"title": plan.study.title, "note": plan.study.note, "claims": claims}


def _arm(plan: Plan, arm: Arm, done: Done, out: Path) -> dict[str, Any]:
    planned = [run for run in plan.runs if run.arm is arm]
    runs = [run for run in planned if run in done]
    candidates = [
        {
            "values": c.tuned,
            "trials": {t.name: t.seed for t in plan.trials_of(arm, c) if t in done},
            "chosen": c is arm.chosen,
        }
        for c in arm.candidates
    ]
    # The claims that stood before every one of its runs was scored.
    before = [_recorded_claims(plan, arm, out) if (own := done[run].get("claims")) is None else own for run in runs]
    return {
        **{key: getattr(arm, key) for key in ("modality", "name", "base", "point", "label", "model", "seeds")},
        **{key: getattr(arm, key).model_dump() for key in ("size", "augment", "train")},
        "runs": {run.name: run.seed for run in runs},
        "not_run": None if runs else planned[0].not_run,
        "edits": done[runs[0]]["edits"] if runs else None,
        "search": {"seeds": plan.study.tune_seeds, "candidates": candidates} if candidates else None,
        "planned": [claim for claim in before[0] if all(claim in own for own in before)]
        if runs
        else plan.claims_beside(arm),
        "partly_planned": list({str(c): c for own in before for c in own if any(c not in o for o in before)}.values()),
    }


def _recorded_claims(plan: Plan, arm: Arm, out: Path) -> list[dict[str, Any]]:
    """A record of format 1 has no claims. They were kept in study.json alone."""
    arms = (read_json_if_whole(out / "study.json", "study") or {}).get("arms", [])
    same = (entry for entry in arms if (entry["modality"], entry["name"]) == (arm.modality, arm.name))
    return next((entry["planned"] for entry in same), plan.claims_beside(arm))


def restate(plan: Plan, out: Path) -> None:
    """Bring the recorded study's claims and wording up to the study file, where its runs are not at hand."""
    path = out / "study.json"
    study, labels = read_json(path, "study") | _wording(plan), {(a.modality, a.name): a.label for a in plan.arms}
    for modality, recorded in study["parts"].items():
        study["claims"].setdefault(modality, {})
        if part := plan.study.parts.get(modality):
            if recorded["data"]["redistribute"] and not part.data.redistribute:
                raise InputError(f"{out} still shows its data; to take that out, run the study without --only")
            recorded["data"] |= part.data.model_dump(include={"name", "note"})
    for arm in study["arms"]:
        arm["label"] = labels.get((arm["modality"], arm["name"]), arm["label"])
    if study != read_json(path, "study"):
        write_json(path, "study", study)
