"""What a finished stage was made from."""

import fnmatch
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import bertcap
from bertcap.config.locations import HOME
from bertcap.data.files import files_under
from bertcap.errors import InputError
from bertcap.study.code_hashes import code_used
from bertcap.study.stage import Stage
from bertcap.system.formats import NewerFormat
from bertcap.system.storage import digest, file_digest, read_json, write_json

RECORD, NOTEBOOK, LOG, PROGRESS, STARTED = "record.json", "notebook.ipynb", "log.txt", "progress.txt", "started.json"
PACKAGES = ("torch", "torchaudio", "transformers", "tokenizers", "numpy", "pandas", "pillow", "nlpaug", "pycocoevalcap")
READS = "reads.json"
NOT_DATA = (".zip", ".yml", ".yaml", ".md", ".ipynb", ".log", ".py")  # in a folder that is read as a whole
Record = dict[str, Any]


def load_record(stage: Stage) -> Record | None:
    try:
        return read_json(stage.folder / RECORD, "record")
    except NewerFormat:
        raise
    except InputError:
        return None


def _source_files(stage: Stage, every_file: bool) -> Iterator[tuple[str, str]]:
    """With `every_file`, as record format 1 chose them."""
    for source in stage.sources:
        if not source.is_dir():
            yield source.name, str(source)
            continue
        patterns = ["*"] if every_file else stage.reads.get(source, ["*"])
        named, whole = (_matcher([p for p in patterns if p.endswith("*") == wild]) for wild in (False, True))
        for name in files_under(source):
            if named(name) or (whole(name) and not name.endswith(NOT_DATA)):
                yield name, os.path.join(source, name)


def _matcher(patterns: list[str]) -> Callable[[str], object]:
    """It takes a file at any depth."""
    choices = [fnmatch.translate(within + pattern) for pattern in patterns for within in ("", "*/")]
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE).match


def script_data(stage: Stage, names: Iterable[str]) -> dict[str, str | None]:
    """Hashes of the files that the user's function reads, by their paths from its own folder."""
    paths = {name: stage.scripts[0].parent / name for name in names}
    return {name: file_digest(path)[:16] if path.is_file() else None for name, path in paths.items()}


def sources_stamp(stage: Stage, every_file: bool = False) -> str:
    """From names, sizes and times: quick, but it also changes when files are merely copied."""
    stats = ((name, os.stat(path)) for name, path in _source_files(stage, every_file) if os.path.exists(path))
    return digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])


@lru_cache(maxsize=64)
def sources_hash(stage: Stage, stamp: str, every_file: bool = False) -> str:
    """From the files' contents, which are read once for each `stamp`."""
    files = ((name, path) for name, path in _source_files(stage, every_file) if os.access(path, os.R_OK))
    return digest([(name, file_digest(Path(path))) for name, path in files])


def stage_code(stage: Stage) -> dict[str, str]:
    return code_used(stage.notebook, displays=stage.kind == "report", scripts=tuple(stage.scripts))


def made_from(stage: Stage, inputs: dict[str, str]) -> Record:
    """What the stage would start from now. `inputs` are the earlier stages' output hashes."""
    sources = {"stamp": (stamp := sources_stamp(stage)), "hash": sources_hash(stage, stamp)}
    start = {"parameters": stage.parameters, "inputs": inputs, "facts": stage.facts, "sources": sources}
    return start | {"revisions": stage.revisions, "code": stage_code(stage), "accepted_code_changes": []}


def write_record(
    stage: Stage, started: Record, seconds: float, threads: int, cpu_precision: str, device: str
) -> Record:
    """Describe the outputs in the stage's partial folder. `started` holds what it began from."""
    reads = stage.partial / READS
    read = script_data(stage, json.loads(reads.read_text(encoding="utf-8"))) if reads.exists() else {}
    reads.unlink(missing_ok=True)
    names = [name for name in files_under(stage.partial) if name not in (RECORD, LOG, PROGRESS, STARTED)]
    record = {
        "stage": stage.kind,
        **started,
        "script_data": read,
        "claims": stage.claims,
        "files": {name: (stage.partial / name).stat().st_size for name in names},
        "output": digest([(name, file_digest(stage.partial / name)) for name in names if name != NOTEBOOK]),
        "versions": versions(),
        "commit": commit(),
        "date": today(),
        "seconds": round(seconds, 1),
        "threads": threads,
        "cpu_precision": cpu_precision,
        "device": device,
    }
    write_json(stage.partial / RECORD, "record", record)
    return record


def today() -> str:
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
