"""Checking a study file's values, so that every problem is named by its dotted key."""

import difflib
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bertcap.config.schema import ArmEntry, Claim
from bertcap.config.settings import Settings
from bertcap.errors import InputError

S = TypeVar("S", bound=Settings)


def validated(kind: type[S], values: Any, where: str = "") -> S:
    """As `kind(**values)`, with every problem named by its dotted key, and a suggestion for a mistyped one."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(filter(None, [where, *map(str, problem["loc"])]))
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
            if problem["type"] == "extra_forbidden":
                message = "unknown key" + _suggestion(key, kind, where)
            elif problem["type"] == "model_type":
                message = "should be a section of `key: value` lines"
            elif isinstance(problem["input"], str | int | float) and problem["type"] != "value_error":
                message += f", not {problem['input']!r:.60}"
            problems.append(f"{key}: {message}" if key else message)
        raise InputError("\n  ".join(problems)) from None


def _keys(kind: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        yield prefix + name
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from _keys(inner, f"{prefix}{name}.")


def _suggestion(key: str, kind: type[BaseModel], where: str) -> str:
    parent, _, name = key.rpartition(".")
    known = list(_keys(kind, f"{where}." if where else ""))
    if len(path := key.split(".")) > 3 and path[1] in ("arms", "claims"):
        known += _keys(ArmEntry if path[1] == "arms" else Claim, ".".join(path[:3]) + ".")
    for close in difflib.get_close_matches(name.lower(), {k.rpartition(".")[2] for k in known}, n=1):
        homes = [k for k in known if k.rpartition(".")[2] == close]
        return f"; did you mean {next((k for k in homes if k.startswith(parent)), homes[0])}?"
    return ""
