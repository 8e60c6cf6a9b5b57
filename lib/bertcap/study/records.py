"""What a stage was made from, and whether that still stands: one rule for finished, interrupted and published ones."""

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
from typing import Any, Literal, NamedTuple

import bertcap
from bertcap.config.keys import without_paths
from bertcap.config.locations import HOME
from bertcap.data.files import files_under
from bertcap.errors import InputError, listing
from bertcap.study.code_hashes import code_used
from bertcap.study.stage import Stage
from bertcap.system.formats import NewerFormat
from bertcap.system.storage import digest, file_digest, read_json, read_json_if_whole, write_json

# What a finished stage was made from.

RECORD, NOTEBOOK, LOG, PROGRESS, STARTED = "record.json", "notebook.ipynb", "log.txt", "progress.txt", "started.json"
PACKAGES = ("torch", "torchaudio", "transformers", "tokenizers", "numpy", "pandas", "pillow", "nlpaug", "pycocoevalcap")
READS = "reads.json"
ALL_CODE = "the notebooks or the library"  # the one name in a thinned record's hashes of the code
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
    """Hashes of the files that the user's code reads, by their paths from its own folder."""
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


def in_one_hash(code: dict[str, str]) -> dict[str, str]:
    """It still shows whether any of the code has changed, but not which."""
    return code if ALL_CODE in code else {ALL_CODE: digest(code)}


def made_from(stage: Stage, inputs: dict[str, str]) -> Record:
    """What the stage would start from now. `inputs` are the earlier stages' output hashes."""
    stamp = sources_stamp(stage)
    sources = {"stamp": stamp, "hash": sources_hash(stage, stamp)}
    start = {"parameters": stage.parameters, "inputs": inputs, "facts": stage.facts, "sources": sources}
    return start | {"revisions": stage.revisions, "code": stage_code(stage), "accepted_code_changes": []}


def write_record(
    stage: Stage, started: Record, seconds: float, threads: int, cpu_precision: str, device: str
) -> Record:
    """Describe the outputs in the stage's partial folder. `started` holds what it began from."""
    reads = stage.partial / READS
    opened = json.loads(reads.read_text(encoding="utf-8")) if reads.exists() else []
    read = script_data(stage, (os.path.relpath(path, stage.scripts[0].parent) for path in opened))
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


# Whether earlier work on a stage still stands. Finished, interrupted and published stages are all judged here.


class Stale(NamedTuple):
    cause: Literal["settings", "inputs", "facts", "files", "code"]
    reason: str
    names: list[str]  # of the code that changed


def compare(
    before: Record, stage: Stage, inputs: dict[str, str] | None, *, accept_code: bool, quick: bool = False
) -> Stale | Record:
    """What has changed since `before`; or else what to update in it, where the change is harmless or accepted.

    `inputs` is None for a published stage, which outlives its inputs and its machine. `quick` reads no data.
    """
    if _defaults_changed(before.get("parameters", {}), stage):
        return Stale("settings", "a default changed", [])
    if inputs is not None and before["inputs"] != inputs:
        return Stale("inputs", "its input changed", [])
    if inputs is not None and before["facts"] != stage.facts:
        return Stale("facts", "what it can use has changed", [])
    if any(stage.revisions.get(name, then) != then for name, then in before.get("revisions", {}).items()):
        return Stale("files", "its model has another revision", [])
    read = before.get("script_data")
    if read and script_data(stage, read) != read:
        return Stale("files", "a file that its code reads has changed", [])
    every_file, stamp, updates = before.get("every_file", False), sources_stamp(stage), dict[str, Any]()
    if before["sources"]["stamp"] not in (stamp, every_file and sources_stamp(stage, every_file=True)):
        if quick:
            return Stale("files", "its files were touched", [])
        if not any(sources_hash(stage, stamp, every) == before["sources"]["hash"] for every in {False, every_file}):
            return Stale("files", "its files changed", [])
    if not quick and (every_file or before["sources"]["stamp"] != stamp):
        updates = {"sources": {"stamp": stamp, "hash": sources_hash(stage, stamp)}, "every_file": False}
    code = in_one_hash(stage_code(stage)) if ALL_CODE in before["code"] else stage_code(stage)
    changed = sorted(name for name in code.keys() | before["code"].keys() if code.get(name) != before["code"].get(name))
    if not changed:
        return updates
    if not accept_code or stage.kind == "report":
        return Stale("code", f"code changed in {listing(changed, 3)}", changed)
    change = {"changed": changed, "commit": commit(), "date": today()}
    return updates | {"code": code, "accepted_code_changes": [*before["accepted_code_changes"], change]}


def _defaults_changed(before: dict, stage: Stage) -> bool:
    """A key leaves out most settings that are at their defaults. One that `before` did not have is no change."""
    then, now = without_paths(before), without_paths(stage.parameters)
    unkeyed = ((name, key) for name, counted in stage.keyed.items() for key in now[name].keys() - counted.keys())
    return any(then.get(name, {}).get(key, now[name][key]) != now[name][key] for name, key in unkeyed)


def why_rerun(stage: Stage, inputs: dict[str, str], *, accept_code: bool = False, dry: bool = False) -> str | None:
    """Why the stage must run, or None. Unless `dry`, the record of one that stands is brought up to date."""
    record = load_record(stage)
    if not record:
        return "interrupted earlier" if stage.partial.exists() else "new"
    for name, size in record["files"].items():
        if not (stage.folder / name).is_file() or (stage.folder / name).stat().st_size != size:
            return f"{name} is missing or damaged"
    found = compare(record, stage, inputs, accept_code=accept_code, quick=dry)
    if isinstance(found, Stale):
        return found.reason
    if found and not dry:
        write_json(stage.folder / RECORD, "record", record | found)
    return None


# One revision of each Hugging Face model for a whole study, whatever the cache takes up in the meantime.


def earlier_revisions(work: Path, kept: Path | None) -> dict[str, str]:
    """Those of the newest stages in `work`; or before those, of the runs in the results folder that are `kept`."""
    revisions: dict[str, str] = {}
    paths = [*work.glob(f"*/{RECORD}"), *work.glob(f"*/{STARTED}")]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        revisions |= (read_json_if_whole(path, "record") or {}).get("revisions", {})
    for path in sorted(kept.glob(f"*/*/{RECORD}")) if kept else []:
        for stage in (read_json_if_whole(path, "record") or {}).get("stages", {}).values():
            revisions |= stage.get("revisions", {})
    return revisions
