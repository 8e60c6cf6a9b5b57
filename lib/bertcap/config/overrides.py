"""Applying --set to a study file's values."""

from typing import Any

from bertcap.config.schema import Part
from bertcap.errors import InputError

LISTS = {"arms", "seeds", "tune_seeds", "beams", "betas", "items", "metrics", "arm", "over"}  # `a,b` needs no brackets
REPLACES = {"updates": "epochs", "keep_items": "train_fraction", "train_fraction": "keep_items"}


def overridden(values: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    path = key.split(".")
    if grid := next((n + 1 for n, name in enumerate(path[:-1]) if name in ("tune", "sweep")), None):
        path[grid:] = [".".join(path[grid:])]  # the keys of a search or a sweep hold a dot themselves
    parts = [name for name in ("image", "audio") if isinstance(values.get(name), dict)]
    # `train.epochs` is short for that key in each section.
    in_parts = path[0] in {*Part.model_fields, "features"} and path != ["arms"]
    for full in [[part, *path] for part in parts] if in_parts else [path]:
        values = _with(values, full, value, key)
        if full == ["seeds"]:
            values |= {part: _unrivalled(values[part], full) for part in parts}
        elif len(full) == 3 and full[1] in ("train", "augment"):
            values[full[0]] = _unrivalled(values[full[0]], full[1:])
            by_epoch = full[1:] == ["train", "updates"] and values[full[0]]["train"].get("schedule") not in (
                "one_cycle",
                "noam",
            )
            if value is not None and not by_epoch and (replaced := REPLACES.get(full[2])):
                values[full[0]] = _without(_unrivalled(values[full[0]], ["train", replaced]), ["train", replaced])
    return values


def _unrivalled(part: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """The section without the values that its models, arms, searches and sweep have for this setting."""
    dotted = ".".join(path)

    def cleared(member: Any) -> Any:
        return _without(_without(member, path), ["tune", dotted])

    part = _without(_without(part, ["tune", dotted]), ["sweep", dotted])
    if isinstance(part.get("sweep"), list):
        points = [_without(_without(point, [dotted]), ["tune", dotted]) for point in part["sweep"]]
        part = part | {"sweep": points}
    for group in ("models", "arms"):
        if isinstance(members := part.get(group), dict):
            part = part | {group: {name: cleared(member) for name, member in members.items()}}
    return part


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
