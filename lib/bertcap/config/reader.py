"""Reading a study file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from bertcap.config import limits
from bertcap.config.arms import ResolvedArm, resolve_arms
from bertcap.config.overrides import LISTS, overridden
from bertcap.config.schema import Study
from bertcap.config.sweeps import resolve_claims
from bertcap.config.validation import validated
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


def _key_and_value(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"--set {override}: expected key=value, such as train.epochs=2")
    value, path = parse_yaml(text, f"--set {key}"), key.split(".")
    if (path[-1] in LISTS or {"tune", "sweep"}.intersection(path[:-1])) and not isinstance(value, list | dict | None):
        value = parse_yaml(f"[{text}]", f"--set {key}")
    return key, value


def load_study(path: Path, overrides: Sequence[str] = ()) -> tuple[Study, list[ResolvedArm]]:
    if path.stat().st_size > limits.STUDY_FILE_BYTES:
        raise InputError(f"{path} is past the limit of {limits.STUDY_FILE_BYTES:,} bytes for a study file")
    values = parse_yaml(read_text(path).replace("\xa0", " "), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines; params/my_data.yml is a template")
    for override in overrides:
        values = overridden(values, *_key_and_value(override))
    try:
        study = validated(Study, values)
        arms = resolve_arms(study)
        resolve_claims(study)
        return study, arms
    except InputError as error:
        raise InputError(f"{path}{' with --set' if overrides else ''}:\n  {error}") from None
