"""Running one stage, if it needs to run. This is the function that Dask schedules."""

import errno
import json
import shutil
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Literal

from filelock import FileLock

from bertcap.errors import InputError
from bertcap.study import stage_records
from bertcap.study.code_hashes import forget_code
from bertcap.study.machine import cores, cpu_precision, device_name, share_of_machine
from bertcap.study.stage import Stage
from bertcap.study.staleness import Stale, compare, why_rerun
from bertcap.system.hub import REVISIONS
from bertcap.system.progress import PROGRESS_FILE
from bertcap.system.reads import READS_FILE
from bertcap.system.storage import read_json, write_json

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
            if not redo and (record := stage_records.load_record(stage)):
                return Outcome("kept", record["output"])
            record = _execute(stage, options, inputs)
        return Outcome("done", record["output"], seconds=record["seconds"])
    except (NotebookFailed, OSError, InputError) as error:
        message = f"{stage.notebook.name}, {error}"
        if getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error):
            message += "\nThe disk is full. Free some space and run the same command: it goes on from here."
        places = f"notebook: {stage.partial / stage_records.NOTEBOOK}\nlog:      {stage.partial / stage_records.LOG}"
        return Outcome("failed", message=f"{message}\n{places}")
    finally:
        (stage.partial / stage_records.PROGRESS).unlink(missing_ok=True)


def _execute(stage: Stage, options: Options, inputs: dict[str, str]) -> stage_records.Record:
    from bertcap.study.forks import worth_preloading
    from bertcap.study.kernels import execute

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
        environment[PROGRESS_FILE] = str((partial / stage_records.PROGRESS).absolute())
        environment[READS_FILE] = str((partial / stage_records.READS).absolute())
        environment[REVISIONS] = json.dumps(stage.revisions)
        parameters = stage.located | places | {"output": str(partial)}
        # Forking a process that has touched CUDA fails, so a GPU's kernel imports PyTorch itself.
        preload = [] if "CUDA_VISIBLE_DEVICES" in environment else worth_preloading(started["code"])
        saved, log = partial / stage_records.NOTEBOOK, partial / stage_records.LOG
        execute(stage.notebook, saved, log, parameters, environment, kernel_lock, preload, stage.teaching)
    for leftover in [*partial.glob(".????????.*"), partial / stage_records.PROGRESS]:  # half-written by an earlier try
        leftover.unlink(missing_ok=True)
    record = stage_records.write_record(stage, started, time.monotonic() - began, threads, precision, device)
    previous = stage.work / f"{stage.key}.previous"
    shutil.rmtree(previous, ignore_errors=True)
    with suppress(FileNotFoundError):
        stage.folder.rename(previous)
    partial.rename(stage.folder)
    shutil.rmtree(previous, ignore_errors=True)
    (stage.folder / stage_records.STARTED).unlink()
    return record


def _start(stage: Stage, options: Options, inputs: dict[str, str]) -> stage_records.Record:
    """Make the partial folder. What an interrupted try left there stays only if it began from the same things."""
    record, resumed = stage_records.made_from(stage, inputs), False
    if stage.kind not in (*options.forced, "report"):
        with suppress(InputError):
            before = read_json(stage.partial / stage_records.STARTED, "record")
            found = compare(before, stage, inputs, accept_code=options.accept_code)
            if not isinstance(found, Stale):
                record["accepted_code_changes"], resumed = (before | found)["accepted_code_changes"], True
    if not resumed:
        shutil.rmtree(stage.partial, ignore_errors=True)
    write_json(stage.partial / stage_records.STARTED, "record", record)
    for path in stage.given:
        shutil.copyfile(path, stage.partial / path.name)
    (stage.partial / stage_records.PROGRESS).write_text("starting")
    return record
