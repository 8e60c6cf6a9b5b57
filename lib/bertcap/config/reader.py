"""Reading a study file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bertcap.config.arms import Arm, resolve_arms
from bertcap.config.overrides import LISTS, overridden
from bertcap.config.plain_yaml import parse_yaml
from bertcap.config.schema import Overrides, Study
from bertcap.config.sweeps import resolve_claims
from bertcap.config.validation import validated
from bertcap.errors import InputError
from bertcap.system import limits
from bertcap.system.textfiles import read_text


def _key_and_value(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"--set {override}: expected key=value, such as train.epochs=2")
    if key == "arms" and "@" in text and not text.startswith("["):  # a point's own values have commas between them
        return key, re.split(r"\s*,\s*(?![\d.]+(?:,|$)|all(?:,|$))", text)
    value, path = parse_yaml(text, f"--set {key}"), key.split(".")
    if (path[-1] in LISTS or {"tune", "sweep"}.intersection(path[:-1])) and not isinstance(value, list | dict | None):
        value = parse_yaml(f"[{text}]", f"--set {key}")
    return key, value


def load_study(path: Path, overrides: Sequence[str] = ()) -> tuple[Study, list[Arm]]:
    if path.stat().st_size > limits.STUDY_FILE_BYTES:
        raise InputError(f"{path} is past the limit of {limits.STUDY_FILE_BYTES:,} bytes for a study file")
    values = parse_yaml(read_text(path).replace("\xa0", " "), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines; params/my_data.yml is a template")
    given: Overrides = {}
    for override in overrides:
        values = overridden(values, *_key_and_value(override), given)
    try:
        study = validated(Study, values)
        arms = resolve_arms(study, given)
        resolve_claims(study)
        return study, arms
    except InputError as error:
        raise InputError(f"{path}{' with --set' if overrides else ''}:\n  {error}") from None
