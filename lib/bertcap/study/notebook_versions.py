"""Settings that a notebook from an earlier release would pass over, and which are therefore refused with it."""

import json
from pathlib import Path

from bertcap.study.stage import Stage

VERSION = 2  # each notebook's metadata gives its own under "bertcap"; the first release's have none
SINCE_2 = {  # by kind of stage: settings, where they are not at their defaults
    "prepare": {"vectors", "standardise"},
    "augment": {"fresh"},
    "train": {"vocabulary"},
    "evaluate": {"both_decodings"},
}


def version(notebook: Path) -> int:
    return json.loads(notebook.read_text(encoding="utf-8"))["metadata"].get("bertcap", {}).get("version", 1)


def too_old(stage: Stage) -> str | None:
    needs = {key for settings in stage.keyed.values() for key in settings} & SINCE_2.get(stage.kind, set())
    if "subset" in stage.parameters or stage.parameters.get("settings", {}).get("method") in ("file", "function"):
        needs.add(f"what the method {stage.parameters['settings']['method']} needs")
    if (copies := stage.inputs.get("augmented")) and copies.parameters["settings"]["fresh"]:
        needs.add("fresh")
    return refusal(stage.notebook, min(needs)) if needs else None


def refusal(notebook: Path, setting: str) -> str | None:
    if version(notebook) >= VERSION:
        return None
    return f"{notebook} is from an earlier release, and would ignore {setting}; replace it with one from --init"
