"""Whether earlier work on a stage still stands. Finished, interrupted and published stages are all judged here."""

from typing import Any, Literal, NamedTuple

from bertcap.config.keys import without_paths
from bertcap.errors import listing
from bertcap.study.stage import Stage
from bertcap.study.stage_records import (
    RECORD,
    Record,
    commit,
    load_record,
    script_data,
    sources_hash,
    sources_stamp,
    stage_code,
    today,
)
from bertcap.system.storage import write_json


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
    if (read := before.get("script_data")) and script_data(stage, read) != read:
        return Stale("files", "a file that its function reads has changed", [])
    every_file, stamp, updates = before.get("every_file", False), sources_stamp(stage), dict[str, Any]()
    if before["sources"]["stamp"] not in (stamp, every_file and sources_stamp(stage, every_file=True)):
        if quick:
            return Stale("files", "its files were touched", [])
        if not any(sources_hash(stage, stamp, every) == before["sources"]["hash"] for every in {False, every_file}):
            return Stale("files", "its files changed", [])
    if not quick and (every_file or before["sources"]["stamp"] != stamp):
        updates = {"sources": {"stamp": stamp, "hash": sources_hash(stage, stamp)}, "every_file": False}
    code = stage_code(stage)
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
    if not (record := load_record(stage)):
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
