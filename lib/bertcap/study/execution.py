"""Running the stages that need it, by Dask: on its local scheduler, or on a cluster that shares our file system."""

import errno
import json
import operator
import pickle
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from filelock import FileLock

from bertcap.errors import InputError, Unavailable
from bertcap.study.code_hashes import forget_code
from bertcap.study.machine import cores, cpu_precision, device_name, share_of_machine
from bertcap.study.records import (
    LOG,
    NOTEBOOK,
    PROGRESS,
    READS,
    STARTED,
    Record,
    Stale,
    compare,
    load_record,
    made_from,
    why_rerun,
    write_record,
)
from bertcap.study.stage import Stage, models_needed
from bertcap.system.hub import REVISIONS
from bertcap.system.own_code import READS_FILE
from bertcap.system.progress import PROGRESS_FILE
from bertcap.system.storage import read_json, write_json

# Running one stage, if it needs to run. This is the function that Dask schedules.

_worker = threading.Lock()


@dataclass(frozen=True)
class Options:
    jobs: int = 1
    threads: int | None = None
    device: str = "auto"
    forced: tuple[str, ...] = ()  # the kinds of stage to redo regardless
    accept_code: bool = False
    scheduler: str | None = None
    cpu_precision: str = "fp32"


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "kept", "failed", "skipped"]
    output: str = ""  # a hash of what the stage wrote
    message: str = ""
    seconds: float = 0.0


def run_stage(stage: Stage, options: Options, *earlier: Outcome) -> Outcome:
    """A failure is returned, not raised, so that stages which do not depend on this one go on."""
    if any(outcome.state in ("failed", "skipped") for outcome in earlier):
        return Outcome("skipped")
    from bertcap.study.kernels import NotebookFailed

    if options.scheduler:  # a worker outlives the edits between two studies
        forget_code()
    inputs = {name: outcome.output for name, outcome in zip(stage.inputs, earlier, strict=True)}
    try:
        # A cluster's worker takes one stage at a time, however many threads it has.
        with _worker if options.scheduler else nullcontext(), FileLock(stage.work / f"locks/{stage.key}"):
            redo = stage.kind in options.forced or why_rerun(stage, inputs, accept_code=options.accept_code)
            if not redo and (record := load_record(stage)):
                return Outcome("kept", record["output"])
            record = _execute(stage, options, inputs)
        return Outcome("done", record["output"], seconds=record["seconds"])
    except (NotebookFailed, OSError, InputError) as error:
        message = f"{stage.notebook.name}, {error}"
        if getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error):
            message += "\nThe disk is full. Free some space and run the same command: it goes on from here."
        places = f"notebook: {stage.partial / NOTEBOOK}\nlog:      {stage.partial / LOG}"
        return Outcome("failed", message=f"{message}\n{places}")
    finally:
        (stage.partial / PROGRESS).unlink(missing_ok=True)


def _execute(stage: Stage, options: Options, inputs: dict[str, str]) -> Record:
    from bertcap.study.kernels import execute, worth_preloading

    began, partial = time.monotonic(), stage.partial
    threads = cores() if stage.alone else options.threads or max(1, cores() // options.jobs)
    places = stage.places | {name: str(earlier.folder) for name, earlier in stage.inputs.items()}
    # The kernel holds this lock too. After a SIGKILL it can outlive its runner by a second, and must be waited for.
    kernel_lock = stage.work / f"locks/{stage.key}.kernel"
    with FileLock(kernel_lock):
        started = _start(stage, options, inputs)
    precision = cpu_precision(options.cpu_precision)
    with share_of_machine(threads, 1 if stage.alone else options.jobs, options.device, precision) as environment:
        device = device_name(options.device, environment.get("CUDA_VISIBLE_DEVICES"))
        environment[PROGRESS_FILE] = str((partial / PROGRESS).absolute())
        environment[READS_FILE] = str((partial / READS).absolute())
        environment[REVISIONS] = json.dumps(stage.revisions)
        parameters = stage.located | places | {"output": str(partial)}
        # Forking a process that has touched CUDA fails, so a GPU's kernel imports PyTorch itself.
        preload = (
            []
            if "CUDA_VISIBLE_DEVICES" in environment
            else worth_preloading(stage.kind, stage.kind == "evaluate" and bool(models_needed(stage)))
        )
        saved, log = partial / NOTEBOOK, partial / LOG
        execute(stage.notebook, saved, log, parameters, environment, kernel_lock, preload, stage.teaching)
    for leftover in [*partial.glob(".????????.*"), partial / PROGRESS]:  # half-written by an earlier try
        leftover.unlink(missing_ok=True)
    record = write_record(stage, started, time.monotonic() - began, threads, precision, device)
    previous = stage.work / f"{stage.key}.previous"
    shutil.rmtree(previous, ignore_errors=True)
    with suppress(FileNotFoundError):
        stage.folder.rename(previous)
    partial.rename(stage.folder)
    shutil.rmtree(previous, ignore_errors=True)
    (stage.folder / STARTED).unlink()
    return record


def _start(stage: Stage, options: Options, inputs: dict[str, str]) -> Record:
    """Make the partial folder. What an interrupted try left there stays only if it began from the same things."""
    record, resumed = made_from(stage, inputs), False
    if stage.kind not in (*options.forced, "report"):
        with suppress(InputError):
            before = read_json(stage.partial / STARTED, "record")
            found = compare(before, stage, inputs, accept_code=options.accept_code)
            if not isinstance(found, Stale):
                record["accepted_code_changes"], resumed = (before | found)["accepted_code_changes"], True
    if not resumed:
        shutil.rmtree(stage.partial, ignore_errors=True)
    write_json(stage.partial / STARTED, "record", record)
    for path in stage.given:
        shutil.copyfile(path, stage.partial / path.name)
    (stage.partial / PROGRESS).write_text("starting")
    return record


# Handing the stages to Dask: its local scheduler, or a cluster that shares our file system.

Finished = Callable[[Stage, Outcome], None]


def run_graph(
    todo: list[Stage], kept: dict[Stage, Outcome], options: Options, finished: Finished
) -> dict[Stage, Outcome]:
    """Run `todo`, calling `finished` as each stage ends. `kept` are the outcomes of the stages that need not run."""
    from dask.task_spec import Task, TaskRef

    def given(value: Any) -> Any:
        """A cluster's scheduler unpickles the graph, and need not have bertcap, so our objects pass it as bytes."""
        return Task(None, pickle.loads, pickle.dumps(value)) if options.scheduler else value

    graph = {}
    for stage in todo:
        earlier = [given(kept[before]) if before in kept else TaskRef(before.key) for before in stage.inputs.values()]
        graph[stage.key] = Task(stage.key, operator.call, given(partial(run_stage, stage, options)), *earlier)
    by_key = {stage.key: stage for stage in todo}
    outcomes: dict[Stage, Outcome] = {}

    def report(key: Any, outcome: Outcome) -> None:
        outcomes[by_key[key]] = outcome
        finished(by_key[key], outcome)

    if options.scheduler:
        _on_cluster(graph, options.scheduler, report)
    else:
        _locally(graph, options.jobs, report, {stage.key for stage in todo if stage.shares_predictions})
    return outcomes


def _locally(graph: dict[str, Any], jobs: int, report: Callable[..., None], rivals: set[str]) -> None:
    """In the graph's order, except that while one of the `rivals` runs, the others yield to any other work."""
    import dask.threaded
    from dask.callbacks import Callback

    from bertcap.study import kernels

    turns = {key: -turn for turn, key in enumerate(graph)}

    def in_order(_graph: Any, state: dict[str, Any]) -> None:
        later = set() if rivals.isdisjoint(state["running"]) else rivals
        state["ready"].sort(key=lambda key: (key not in later, turns[key]))  # Dask takes the last

    def after(key: Any, outcome: Outcome, _graph: Any, state: dict[str, Any], _worker: Any) -> None:
        report(key, outcome)
        in_order(_graph, state)

    kernels.stopping.clear()
    ordering = Callback(start_state=in_order, pretask=lambda _key, *rest: in_order(*rest), posttask=after)
    with ThreadPoolExecutor(jobs, initializer=kernels.leave_signals_to_main_thread) as pool, ordering:
        try:
            dask.threaded.get(graph, list(graph), pool=pool)
        except BaseException:
            kernels.stop_kernels()
            raise


def _on_cluster(graph: dict[str, Any], address: str, report: Callable[..., None]) -> None:
    try:
        import distributed
    except ImportError:
        raise Unavailable("--scheduler needs Dask's distributed package: pip install distributed") from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        for future in distributed.as_completed(client.get(graph, list(graph), sync=False)):
            try:
                outcome = future.result()
            except Exception as error:  # whatever went wrong on the worker, the other stages go on
                outcome = Outcome("failed", message=f"on the cluster: {type(error).__name__}: {error}")
            report(future.key, outcome)
