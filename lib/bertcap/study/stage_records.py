"""What a finished stage was made from, and so whether it must run again."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import bertcap
from bertcap.config.locations import HOME
from bertcap.data.files import files_under
from bertcap.errors import InputError
from bertcap.study.code_hashes import code_used
from bertcap.study.plan import Stage
from bertcap.system.storage import NewerFormat, digest, file_digest, read_json, write_json

RECORD, NOTEBOOK, LOG, PROGRESS, STARTED = "record.json", "notebook.ipynb", "log.txt", "progress.txt", "started.json"
PACKAGES = ("torch", "torchaudio", "transformers", "tokenizers", "numpy", "pandas", "pillow", "nlpaug", "pycocoevalcap")
NOT_DATA = (".zip", ".yml", ".yaml", ".md", ".ipynb", ".log", ".py")  # in a data folder, these change nothing
Record = dict[str, Any]


def load_record(stage: Stage) -> Record | None:
    try:
        return read_json(stage.folder / RECORD, "record")
    except NewerFormat:
        raise
    except InputError:
        return None


def _source_files(stage: Stage) -> Iterator[tuple[str, str]]:
    for source in stage.sources:
        if source.is_dir():
            yield from (
                (name, os.path.join(source, name)) for name in files_under(source) if not name.endswith(NOT_DATA)
            )
        else:
            yield source.name, str(source)


def sources_stamp(stage: Stage) -> str:
    """From names, sizes and times: quick, but it also changes when files are merely copied."""
    stats = ((name, os.stat(path)) for name, path in _source_files(stage) if os.path.exists(path))
    return digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])


def sources_hash(stage: Stage) -> str:
    files = ((name, path) for name, path in _source_files(stage) if os.access(path, os.R_OK))
    return digest([(name, file_digest(Path(path))) for name, path in files])


def stage_code(stage: Stage) -> dict[str, str]:
    return code_used(stage.notebook, displays=stage.kind == "report")


def code_change(before: dict[str, str], stage: Stage) -> Record | None:
    code = stage_code(stage)
    changed = sorted(name for name in code.keys() | before.keys() if code.get(name) != before.get(name))
    return {"changed": changed, "commit": commit(), "date": _today()} if changed else None


def why_rerun(stage: Stage, inputs: dict[str, str], *, accept_code: bool = False, dry: bool = False) -> str | None:
    """Why the stage must run, or None. `inputs` are the earlier stages' output hashes.

    Unless `dry`, the record is brought up to date where files were only touched or a code change is accepted.
    """
    if not (record := load_record(stage)):
        return "interrupted earlier" if stage.partial.exists() else "new"
    for name, size in record["files"].items():
        if not (stage.folder / name).is_file() or (stage.folder / name).stat().st_size != size:
            return f"{name} is missing or damaged"
    if record["inputs"] != inputs:
        return "its input changed"
    if record["facts"] != stage.facts:
        return "what it can use has changed"
    updates: Record = {}
    if (stamp := sources_stamp(stage)) != record["sources"]["stamp"]:
        if dry or sources_hash(stage) != record["sources"]["hash"]:
            return "its files were touched" if dry else "its files changed"
        updates["sources"] = record["sources"] | {"stamp": stamp}
    if change := code_change(record["code"], stage):
        if not accept_code or stage.kind == "report":
            return f"code changed in {', '.join(change['changed'][:3])}" + (
                " and more" if change["changed"][3:] else ""
            )
        updates |= {"code": stage_code(stage), "accepted_code_changes": [*record["accepted_code_changes"], change]}
    if updates and not dry:
        write_json(stage.folder / RECORD, "record", record | updates)
    return None


def write_record(stage: Stage, started: Record, seconds: float, threads: int, cpu_precision: str) -> Record:
    """Describe the outputs in the stage's partial folder. `started` holds what it began from."""
    names = [name for name in files_under(stage.partial) if name not in (RECORD, LOG, PROGRESS, STARTED)]
    record = {
        "stage": stage.kind,
        "parameters": stage.parameters,
        **started,
        "files": {name: (stage.partial / name).stat().st_size for name in names},
        "output": digest([(name, file_digest(stage.partial / name)) for name in names if name != NOTEBOOK]),
        "versions": versions(),
        "commit": commit(),
        "date": _today(),
        "seconds": round(seconds, 1),
        "threads": threads,
        "cpu_precision": cpu_precision,
    }
    write_json(stage.partial / RECORD, "record", record)
    return record


def _today() -> str:
    return datetime.now(UTC).date().isoformat()


@cache
def versions() -> dict[str, str]:
    found = {"bertcap": bertcap.__version__, "python": platform.python_version(), "platform": sys.platform}
    for name in PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


@cache
def commit() -> str | None:
    """The clone's commit, marked if the code has uncommitted changes. None for an installed package."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=HOME, capture_output=True, text=True, check=True).stdout.strip()

    try:
        if not (HOME / ".git").exists():
            return None
        return git("rev-parse", "HEAD") + (
            "+changes" if git("status", "--porcelain", "lib", "notebooks", "params") else ""
        )
    except (OSError, subprocess.CalledProcessError):
        return None
