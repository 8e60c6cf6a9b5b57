"""A study's runs, from the git-ignored work folder to the files that are kept and shared."""

import ast
import gzip
import json
import re
from collections.abc import Container
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from bertcap.config.arms import Arm
from bertcap.config.baselines import inherited
from bertcap.config.keys import without_paths
from bertcap.config.locations import examples_file, find_notebook
from bertcap.config.schema import Claim
from bertcap.data.files import files_under
from bertcap.errors import InputError
from bertcap.study.plan import Plan, PlannedRun, Trial
from bertcap.study.recorded import run_record, trial_scores
from bertcap.study.records import NOTEBOOK, RECORD, Record
from bertcap.study.stage import Stage
from bertcap.study.written import publish_files, put
from bertcap.system.formats import migrated
from bertcap.system.storage import (
    RUN_SCORES,
    SHARED_IDS,
    TRIAL_SCORES,
    TRUNK,
    as_gzip,
    as_json,
    read_json,
    read_json_if_whole,
    write_json,
)

BASELINES = "baselines"  # the folder of the runs that were recorded by another study

# Notebooks and scores made fit to share: without this machine's paths, and if need be without the data set.

WITHHELD = "Left out, because this study's data may not be redistributed. The copy under work/ has this output."
PLACE = r"^(?:data_folder|regions|vectors|prepared|augmented|trained|code|results|cache|output) = "
PATHS = re.compile(rf'({PLACE}|(?<=: )(?="(?:/|[A-Z]:\\)))("(?:[^"\\]|\\.)*")', re.M)  # places, and absolute settings


def _shortened(found: re.Match[str]) -> str:
    return found[1] + json.dumps(".../" + PurePath(ast.literal_eval(found[2])).name.removesuffix(".partial"))


def shareable(notebook: Path, withhold_as_in: Path | None = None) -> bytes:
    """Given the notebook's source, the outputs of cells tagged `shows-data` are replaced by a note.

    The source's tags count too, since adding a tag does not execute a notebook again.
    """
    content, withheld = json.loads(notebook.read_text(encoding="utf-8")), set()
    if withhold_as_in:
        cells = content["cells"] + json.loads(withhold_as_in.read_text(encoding="utf-8"))["cells"]
        withheld = {cell.get("id") for cell in cells if "shows-data" in cell["metadata"].get("tags", [])}
    content["metadata"].pop("papermill", None)  # paths and times
    for number, cell in enumerate(content["cells"]):
        tags = cell["metadata"].get("tags", [])
        cell["metadata"] = {key: cell["metadata"][key] for key in cell["metadata"].keys() - {"papermill", "execution"}}
        if "injected-parameters" in tags:
            cell["source"] = PATHS.sub(_shortened, "".join(cell["source"])).splitlines(keepends=True)
            cell["id"] = f"injected-{number}"  # papermill's is random
        if cell.get("id") in withheld:
            cell["outputs"] = [{"output_type": "display_data", "data": {"text/plain": WITHHELD}, "metadata": {}}]
    return (json.dumps(content, indent=1, ensure_ascii=False, sort_keys=True) + "\n").encode()


def without_human_captions(scores: bytes, plan: Plan, modality: str) -> bytes:
    """A run's gzipped evaluation. A model can recite a human caption, which then is as much the data as any other."""
    data, folder = plan.study.parts[modality].data, plan.prepared[modality].places["data_folder"]
    if data.redistribute or not folder or data.layout == "soundscapes":  # whose captions are our own templates
        return scores
    from bertcap.data.export import withhold

    stored = json.loads(gzip.decompress(scores))
    evaluation = migrated(stored, stored.pop("kind"), stored.pop("format"), Path(RUN_SCORES))
    shared = withhold(evaluation, _human_markers(plan, modality))
    return scores if shared == evaluation else as_gzip("evaluation", shared)


@cache
def _human_markers(plan: Plan, modality: str) -> set[str]:
    """Of the whole data set, whatever part of it the study uses."""
    from bertcap.data.export import human_markers
    from bertcap.data.layouts import layout_captions  # which brings pandas

    data, folder = plan.study.parts[modality].data, plan.prepared[modality].places["data_folder"]
    return human_markers(layout_captions(data, Path(folder)))


# study.json: what the report knows of a study besides its runs' scores.

Done = dict[PlannedRun, Record]


def describe(plan: Plan, name: str, overrides: list[str], done: Done, out: Path) -> dict[str, Any]:
    parts = {}
    for modality, part in plan.study.parts.items():
        made = {run: record for run, record in done.items() if record["modality"] == modality}
        if made:
            tested, first = [made[run] for run in plan.runs if run in made], next(iter(made.values()))
            parts[modality] = {
                "data": part.data.model_dump(),
                "features": first["features"],
                "audit": first["audit"],
                "extractions": len({record["stages"]["prepare"]["output"] for record in made.values()}),
                "bf16_runs": sum(record["stages"]["train"].get("cpu_precision") == "bf16" for record in tested),
            }
    arms = [*_baseline_arms(plan), *(_arm(plan, arm, done, out) for arm in plan.arms)]
    study = {"name": name, "overrides": overrides, **_wording(plan), "parts": parts, "arms": arms}
    baselines = {"baselines": plan.baselines.name} if plan.baselines else {}
    return without_paths(study | baselines | {"file": inherited(plan.study)})


def _baseline_arms(plan: Plan) -> list[dict[str, Any]]:
    """The claims that their own study planned are none of this one's."""
    entries = plan.baselines.beside(plan.arms) if plan.baselines else []
    return [entry | {"folder": BASELINES, "planned": [], "partly_planned": []} for entry in entries]


@cache
def _baseline_files(plan: Plan) -> dict[str, bytes]:
    """Copies of their runs and trials, so that these results still open when that study has moved or changed."""
    if not plan.baselines:
        return {}
    names = [f"{SHARED_IDS}/{name}" for name in files_under(plan.baselines.folder / SHARED_IDS)]
    for entry in _baseline_arms(plan):
        candidates = entry["search"]["candidates"] if entry["search"] else []
        names += [f"runs/{name}/{file}" for name in entry["runs"] for file in (RUN_SCORES, RECORD)]
        names += [f"tuning/{name}/{TRIAL_SCORES}" for candidate in candidates for name in candidate["trials"]]
    return {f"{BASELINES}/{name}": (plan.baselines.folder / name).read_bytes() for name in names}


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
    before = [[Claim(**claim).model_dump(mode="json") for claim in own] for own in before]  # with any later keys
    return {
        **{key: getattr(arm, key) for key in ("modality", "name", "base", "point", "label", "model", "seeds")},
        **{key: getattr(arm, key).model_dump() for key in ("size", "augment", "train")},
        "tuned_at": arm.tuned_at,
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
    """For a record that has none, since it is of format 1 or was thinned."""
    arms = (read_json_if_whole(out / "study.json", "study") or {}).get("arms", [])
    same = (entry for entry in arms if (entry["modality"], entry["name"]) == (arm.modality, arm.name))
    return next((entry["planned"] for entry in same), plan.claims_beside(arm))


def restate(plan: Plan, out: Path) -> None:
    """Bring the recorded study's claims and wording up to the study file, where its runs are not at hand."""
    path = out / "study.json"
    study, labels = read_json(path, "study") | _wording(plan), {(a.modality, a.name): a.label for a in plan.arms}
    study.setdefault("file", inherited(plan.study))  # study format 2 or earlier has none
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


def _run_files(plan: Plan, run: PlannedRun, out: Path) -> dict[str, bytes]:
    """Its scores and, for an arm's first seed, its executed notebooks."""
    if run.recorded:
        scores = (out / run.scores.parents[1] / run.recorded_as / run.scores.name).read_bytes()
    elif isinstance(run, Trial):
        scores = as_gzip("trial", trial_scores(run, out))
    else:
        scores = as_gzip("evaluation", read_json(run.last.folder / "evaluation.json", "evaluation"))
    if not isinstance(run, Trial):
        scores = without_human_captions(scores, plan, run.arm.modality)
    files, with_data = {run.scores.as_posix(): scores}, plan.study.parts[run.arm.modality].data.redistribute
    for stage in run.stages if run.seed == run.arm.seeds[0] else []:
        name = f"notebooks/{stage.notebook.stem}-{run.arm.modality if stage.kind == 'prepare' else run.name}.ipynb"
        executed = out / name.replace(run.name, run.recorded_as) if run.recorded else stage.folder / NOTEBOOK
        if executed.exists():
            files[name] = shareable(executed, None if with_data else stage.notebook)
    return files


def withhold_recorded(plan: Plan, out: Path) -> None:
    """For runs that are not published again, and that a release before evaluation format 3 may have left whole."""
    for modality, part in plan.study.parts.items():
        if part.data.redistribute or modality not in plan.prepared:
            continue
        for path in out.glob(f"runs/{modality}-*/{RUN_SCORES}"):
            put(path, without_human_captions(path.read_bytes(), plan, modality))
        for path in out.glob(f"notebooks/0[1-59]_*-{modality}*.ipynb"):
            put(path, shareable(path, find_notebook(path.name[:2], plan.file)))


def publish_runs(plan: Plan, name: str, overrides: list[str], out: Path, waiting: Container[Stage] = ()) -> None:
    """Write study.json, runs/, tuning/ and notebooks/, for the runs that are not `waiting`."""
    done = {run: run.recorded or run_record(run, out) for run in plan.done(waiting)}
    files = dict(_baseline_files(plan))
    for run, record in done.items():
        run.files = run.files or _run_files(plan, run, out)
        files |= run.files | {run.scores.with_name(RECORD).as_posix(): as_json("record", record).encode()}
        trunk = (out if run.recorded else run.train.inputs["prepared"].folder) / TRUNK
        own = record["features"]["source"] == "tagging" and not record["features"]["settings"].get("trunk")
        if own and TRUNK not in files and trunk.exists():
            files[TRUNK] = trunk.read_bytes()
    files["study.json"] = as_json("study", describe(plan, name, overrides, done, out)).encode()
    settled = not any(run.pending and not run.not_run for run in plan.runs)  # a wider search may choose as before
    publish_files(files, out, "runs", tidy=settled)
    put(examples_file(out), json.dumps(_examples([run for run in plan.runs if run in done])).encode())


def _examples(runs: list[PlannedRun]) -> dict[str, Any]:
    places: dict[str, Any] = {}
    for run in runs:
        prepared = run.train.inputs["prepared"]
        generated = prepared.folder / "media"
        media = generated if generated.is_dir() else Path(prepared.places["data_folder"] or generated)
        found = {"prepared": str(prepared.folder.resolve()), "media": str(media.resolve()), "augmented": {}}
        copies = places.setdefault(run.arm.modality, found)["augmented"]
        augmented = run.train.inputs.get("augmented")
        if augmented and augmented.folder.is_dir():
            copies.setdefault(run.arm.name, str(augmented.folder.resolve()))
    return places
