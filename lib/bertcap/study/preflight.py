"""Finding everything that is missing (data, weights, Java, a GPU) before any kernel starts."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bertcap.augmentation.synonyms import read_thesaurus
from bertcap.config.models import BertSize, check_same_sizes, size_from
from bertcap.errors import InputError, Unreachable, listing
from bertcap.metrics.catalogue import METRICS, PRIMARY, SPICE, unavailable_metrics
from bertcap.metrics.java import why_no_java
from bertcap.metrics.spice import local_jars
from bertcap.study.estimate import media_files
from bertcap.study.machine import has_driver, why_no_gpu
from bertcap.study.plan import Plan
from bertcap.study.stage import Model, Stage, models_needed
from bertcap.system.hub import (
    NAME,
    check_masked_lm,
    check_reachable,
    decoder_config,
    folder_identity,
    model_folder,
    panns_file,
)
from bertcap.system.limits import FEWEST_SEEDS
from bertcap.system.storage import read_json

PAPERS = 2.7  # the larger of the two papers' gains in CIDEr, for a claim that names no size of its own


def check_scoring(plan: Plan, *, fetch: bool) -> list[str]:
    """Tell each evaluation which metrics it will lack, and return notes on them. Needed ones are problems."""
    stages = [run.last for run in plan.runs if not (run.not_run or run.recorded)]
    asked = {name for stage in stages for name in stage.parameters["settings"]["metrics"]}
    absent = unavailable_metrics(sorted(asked | {arm.train.select_on for arm in plan.arms}), fetch=fetch)
    for stage in stages:
        settings = stage.parameters["settings"]
        no_java = why_no_java() if settings["tokenizer"] != "bertcap" else None
        stage.facts = {"unavailable": sorted(absent.keys() & settings["metrics"]), "own_tokenizer": bool(no_java)}
        if no_java and settings["tokenizer"] == "ptb":
            plan.problems.append(f"evaluate.tokenizer is ptb, but {no_java}")
    for metric in absent.keys() & {arm.train.select_on for arm in plan.arms}:
        plan.problems.append(f"the study selects on {metric}, but {absent[metric]}; or use --set train.select_on=CIDEr")
    notes = []
    for reason in dict.fromkeys(absent.values()):
        metrics = [metric for metric in absent if metric in asked and absent[metric] == reason]
        if metrics:
            notes.append(f"{', '.join(metrics)} will be n/a: {reason}")
    if any(METRICS[name].program is SPICE for name in asked - absent.keys()) and not local_jars():
        notes.append("SPICE needs Stanford CoreNLP 3.6.0 (385 MB), which will be downloaded")
    return notes


def check_seeds(plan: Plan) -> list[str]:
    """Notes on the claims that this study cannot decide, whatever its scores."""
    seeds = {(arm.modality, arm.name): set(arm.seeds) for arm in plan.compared}
    few = [
        name
        for modality, claims in plan.claims.items()
        for name, claim in claims.items()
        if all((modality, arm) in seeds for arm in claim.arm + claim.over)
        and len(set.intersection(*(seeds[modality, arm] for arm in claim.arm + claim.over))) < FEWEST_SEEDS
    ]
    return (
        [f"no verdict is possible on the claims {listing(few)}: their arms share fewer than {FEWEST_SEEDS} seeds"]
        if few
        else []
    )


def check_device(plan: Plan) -> list[str]:
    """A study that asks for a GPU is refused without one. One that could have used the machine's gets a note."""
    if plan.study.device == "cpu" or not (why := why_no_gpu()):
        return []
    if plan.study.device == "cuda":
        plan.problems.append(f"the study needs a GPU, but {why}. --set device=cpu runs it without one, slowly")
    return [f"this will run on the CPU, because {why}"] if plan.study.device == "auto" and has_driver() else []


def check_test_items(plan: Plan, modality: str, items: int) -> list[str]:
    """A note, if so few test items would leave a claim open even with every planned seed."""
    from bertcap.analysis.planning import usual_resolution  # which brings pandas

    seeds = {arm.name: len(arm.seeds) for arm in plan.compared if arm.modality == modality}
    claims = {n: c for n, c in plan.claims[modality].items() if c.primary and seeds.keys() >= {*c.arm, *c.over}}
    draws = {arm.name: arm.train.draws for arm in plan.compared if arm.modality == modality}
    short: dict[str, tuple[float, float]] = {}
    for name, claim in claims.items():
        count, aim = (
            min(seeds[arm] for arm in claim.arm + claim.over),
            claim.margin or (claim.paper and abs(claim.paper.difference)) or PAPERS,
        )
        if count >= FEWEST_SEEDS and claim.metric == PRIMARY:
            least = usual_resolution(items, count, len(claims), min(draws[arm] for arm in claim.arm + claim.over))
            if least > aim:
                short[name] = least, aim
    if not short:
        return []
    least, aim = min(short.values())
    return [
        f"the claims {listing(short)} will probably stay open: with their seeds and {items:,} test items, it usually "
        f"takes a difference of {least:.1f} CIDEr or more to get a verdict, and the aim is to find {aim:g}. "
        "More test items or more seeds would help (docs/statistics.md)"
    ]


def check_needs(plan: Plan, todo: list[Stage], *, fetch: bool) -> list[str]:
    """Add to `plan.problems`, mark the optional runs that cannot be had, and return notes. `fetch` downloads."""
    notes = []

    def why_missing(model: Model) -> str | None:
        wanted: dict[str, Any] = {
            "weights": model.weights,
            "reads": model.reads,
            "revision": plan.revisions.get(model.name),
        }
        try:
            if not fetch:
                check_reachable(model.name, **wanted)
            elif not Path(model.name).is_dir():
                plan.revisions[model.name] = folder_identity(model_folder(model.name, **wanted))
        except Unreachable as error:
            plan.problems.append(str(error))
        except InputError as error:
            return str(error)
        return None

    models = list(dict.fromkeys(model for stage in todo for model in models_needed(stage)))
    with ThreadPoolExecutor(1 if fetch else 8) as pool:
        missing = dict(zip(models, pool.map(why_missing, models), strict=True))
    for run in [*plan.trials, *plan.runs]:
        own = [stage for stage in (run.train, run.train.inputs.get("augmented")) if stage]
        if (
            run.arm.optional
            and not run.recorded
            and (reasons := [r for s in own for m in models_needed(s) if (r := missing.get(m))])
        ):
            run.not_run = reasons[0]
        if run.not_run:
            notes.append(f"the optional arm {run.arm.name} will not run: {run.not_run}")
    todo = [stage for stage in plan.stages() if stage in todo]
    for stage in todo:
        lacking = [reason for model in models_needed(stage) if (reason := missing[model])]
        if lacking:
            plan.problems += lacking
            continue
        try:
            notes += _check_files(stage, fetch and not plan.problems)
        except InputError as error:
            plan.problems.append(str(error))
    return list(dict.fromkeys(notes))


def _check_files(stage: Stage, fetch: bool) -> list[str]:
    given = stage.located
    if stage.kind == "augment":
        if given["settings"]["thesaurus"]:
            read_thesaurus(Path(given["settings"]["thesaurus"]))
        if copies := stage.local.get("settings", {}).get("file"):
            from bertcap.data.captions import read_captions  # which brings pandas

            read_captions(copies)
        if given["settings"]["method"] == "bert":
            check_masked_lm(given["settings"]["model"])
        if given["settings"]["engine"] == "nlpaug" and not importlib.util.find_spec("nlpaug"):
            raise InputError("engine nlpaug needs that package: pip install nlpaug")
    if stage.kind == "train" and given["size"]["architecture"] == "bert":
        decoder = BertSize(**given["size"])
        decoder_config(decoder.source, decoder.demanded)
    start = stage.local.get("settings", {}).get("init")
    if start and Path(start, "captioner.json").exists():
        size = size_from(given["size"])
        check_same_sizes(read_json(Path(start, "captioner.json"), "captioner")["size"], size)
    if stage.kind != "prepare":
        return []
    notes = []
    if given["features"].get("regions") and not stage.places["regions"]:
        notes.append(f"no bottom-up region features were found, so they come from {given['features']['backbone']}")
    weights = given["features"].get("weights")
    if weights and not panns_file(weights, download=fetch).exists():
        notes.append(f"{NAME} will be downloaded from Zenodo")
    folder = stage.places["data_folder"]
    if folder and not (stage.places["regions"] or given["features"]["vectors"]):
        count = media_files(stage)
        if not count:
            raise InputError(f"{folder} holds no {given['modality']} files (docs/data.md)")
        notes.append(f"{folder} holds {count:,} {given['modality']} files")
    return notes
