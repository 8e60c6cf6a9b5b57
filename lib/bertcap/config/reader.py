"""Reading a study file, and applying --set to it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from bertcap.config import limits
from bertcap.config.schema import Part, ResolvedArm, Study, resolve_arms, validated
from bertcap.errors import InputError
from bertcap.system.textfiles import read_text

PLAIN_VALUES = {  # as YAML 1.2 reads them: 5e-6 is a number, while no, 007 and 2024-01-01 are text
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class Loader(yaml.SafeLoader):
    """Builds plain data only. Keys are text, and a key that stands twice is an error."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{pattern})\Z")) for tag, pattern in PLAIN_VALUES.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} stands twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces" if "\\t" in str(error.problem) else ""
        raise InputError(f"{where}{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid YAML: {error}") from None


def load_study(path: Path, overrides: Sequence[str] = ()) -> tuple[Study, list[ResolvedArm]]:
    if path.stat().st_size > limits.STUDY_FILE_BYTES:
        raise InputError(f"{path} is past the limit of {limits.STUDY_FILE_BYTES:,} bytes for a study file")
    values = parse_yaml(read_text(path).replace("\xa0", " "), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines; params/my_data.yml is a template")
    for override in overrides:
        values = _overridden(values, override)
    try:
        study = validated(Study, values)
        return study, resolve_arms(study)
    except InputError as error:
        raise InputError(f"{path}{' with --set' if overrides else ''}:\n  {error}") from None


def _overridden(values: dict[str, Any], override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {override}: expected key=value, such as train.epochs=2")
    path, value = key.strip().split("."), parse_yaml(text, f"--set {key}")
    parts = [name for name in ("image", "audio") if isinstance(values.get(name), dict)]
    if path == ["arms"] and isinstance(value, str):
        value = value.split(",")
    # `train.epochs` is short for that key in each section.
    in_parts = path[0] in {*Part.model_fields, "features"} and path != ["arms"]
    for full in [[part, *path] for part in parts] if in_parts else [path]:
        values = _with(values, full, value, key)
        # A setting for a whole study or section also replaces those that models and arms have of their own.
        inner = ["seeds"] if full == ["seeds"] else full[1:] if full[1:2] == ["train"] and len(full) == 3 else None
        for part in (parts if full == ["seeds"] else full[:1]) if inner else []:
            for group in ("models", "arms"):
                if isinstance(members := values[part].get(group), dict):
                    values = _with(
                        values, [part, group], {n: _without(m, inner or []) for n, m in members.items()}, key
                    )
    return values


def _with(values: Any, path: list[str], value: Any, key: str) -> dict[str, Any]:
    """A copy, since YAML anchors share their values."""
    if not isinstance(values := {} if values is None else values, dict):
        raise InputError(f"--set {key}: the key before {path[0]!r} is a value, not a section")
    return values | {path[0]: _with(values.get(path[0]), path[1:], value, key) if path[1:] else value}


def _without(values: Any, path: list[str]) -> Any:
    if not isinstance(values, dict) or path[0] not in values:
        return values
    rest = {name: value for name, value in values.items() if name != path[0]}
    return rest | {path[0]: _without(values[path[0]], path[1:])} if path[1:] else rest
