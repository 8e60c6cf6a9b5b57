"""Reading a study file, with --set applied to it."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bertcap.config.arms import Arm, resolve_arms
from bertcap.config.baselines import Baselines, find_baselines
from bertcap.config.plain_yaml import parse_yaml
from bertcap.config.schema import POINT_OPTIONS, Overrides, Part, Study, resolve_claims, validated
from bertcap.config.settings import Train
from bertcap.errors import InputError
from bertcap.system import limits
from bertcap.system.storage import read_text

# Applying --set to a study file's values.

LISTS = {"arms", "seeds", "tune_seeds", "beams", "betas", "items", "metrics", "arm", "over"}  # `a,b` needs no brackets
REPLACES = {"updates": "epochs", "epochs": "updates", "keep_items": "train_fraction", "train_fraction": "keep_items"}


def overridden(values: dict[str, Any], key: str, value: Any, given: Overrides) -> dict[str, Any]:
    """`given` holds the earlier overrides, and gains this one."""
    path = key.split(".")
    grid = next((n + 1 for n, name in enumerate(path[:-1]) if name in ("tune", "sweep")), None)
    if grid:
        path[grid:] = [".".join(path[grid:])]  # the keys of a search or a sweep hold a dot themselves
    parts = [name for name in ("image", "audio") if isinstance(values.get(name), dict)]
    # `train.epochs` is short for that key in each section.
    in_parts = path[0] in {*Part.model_fields, "features"} and path != ["arms"]
    for full in [[part, *path] for part in parts] if in_parts else [path]:
        values = _with(values, full, value, key)
        if full == ["seeds"]:
            values |= {part: _unrivalled(values[part], full) for part in parts}
        elif len(full) == 3 and full[1] in ("train", "augment"):
            section, own = _unrivalled(values[full[0]], full[1:]), given.setdefault(full[0], {})
            own[".".join(full[1:])] = value
            other = REPLACES.get(full[2])
            if value is not None and other and f"train.{other}" not in own:
                section = _set_aside(section, other)
                if other != "epochs":
                    own[f"train.{other}"] = Train.model_fields[other].default
            values[full[0]] = _with_point(section, own)
    return values


def _set_aside(section: dict[str, Any], name: str) -> dict[str, Any]:
    """Without a setting whose place another has taken. The step schedule still counts in epochs, so those stay."""
    if name == "epochs" and section["train"].get("schedule") not in ("one_cycle", "noam", "averaged"):
        return _without(section, ["tune", "train.epochs"])
    return _without(_unrivalled(section, ["train", name]), ["train", name])


def _with_point(section: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Only the points of a sweep that have the overrides' values will run. If it has none, it gains them."""
    sweep = section.get("sweep")
    if isinstance(sweep, dict):
        more = {k: [*v, own[k]] for k, v in sweep.items() if k in own and isinstance(v, list) and own[k] not in v}
        return section | {"sweep": sweep | more}
    if isinstance(sweep, list) and sweep and all(isinstance(point, dict) for point in sweep):
        wanted = {key: value for key, value in own.items() if key in sweep[-1]}
        if not any(wanted.items() <= point.items() for point in sweep):
            return section | {"sweep": [*sweep, *_new_points(sweep, wanted)]}
    return section


def _new_points(sweep: list[dict[str, Any]], wanted: dict[str, Any]) -> list[dict[str, Any]]:
    """The points with the `wanted` values. Each runs the search of the nearest point itself. Of equals, the last."""

    def distance(point: dict[str, Any]) -> float:
        pairs = [(point.get(key), value) for key, value in wanted.items()]
        numbers = all(isinstance(value, int | float) for pair in pairs for value in pair)
        return sum(abs(own - value) for own, value in pairs) if numbers else math.inf

    points: dict[str, dict[str, Any]] = {}
    for point in sorted(sweep, key=distance, reverse=True):
        new = _without(point, ["tuned_at"]) | wanted
        points[str({key: value for key, value in new.items() if key not in POINT_OPTIONS})] = new
    return list(points.values())


def _unrivalled(part: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """The section without the values that its models, points, arms and searches have for this setting."""
    dotted = ".".join(path)

    def cleared(member: Any) -> Any:
        return _without(_without(member, path), ["tune", dotted])

    part = _without(part, ["tune", dotted])
    if isinstance(part.get("sweep"), list):
        part = part | {"sweep": [cleared(point) for point in part["sweep"]]}
    for group in ("models", "arms"):
        members = part.get(group)
        if isinstance(members, dict):
            part = part | {group: {name: cleared(member) for name, member in members.items()}}
    return part


def _with(values: Any, path: list[str], value: Any, key: str) -> dict[str, Any]:
    """A copy, since YAML anchors share their values."""
    values = {} if values is None else values
    if not isinstance(values, dict):
        raise InputError(f"--set {key}: the key before {path[0]!r} is a value, not a section")
    return values | {path[0]: _with(values.get(path[0]), path[1:], value, key) if path[1:] else value}


def _without(values: Any, path: list[str]) -> Any:
    if not isinstance(values, dict) or path[0] not in values:
        return values
    rest = {name: value for name, value in values.items() if name != path[0]}
    return rest | {path[0]: _without(values[path[0]], path[1:])} if path[1:] else rest


# Reading a study file.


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
        baselines = Baselines(find_baselines(values["baselines"], path)) if values.get("baselines") else None
        study = validated(Study, baselines.merged(values) if baselines else values)
        arms = resolve_arms(study, given)
        resolve_claims(study)
        return study, baselines.own_arms(study, arms, values) if baselines else arms
    except InputError as error:
        raise InputError(f"{path}{' with --set' if overrides else ''}:\n  {error}") from None
