"""YAML as plain data, read as a person means it."""

import re
from functools import cache
from typing import Any, ClassVar

import yaml

from bertcap.errors import InputError
from bertcap.system import limits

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

    def construct_document(self, node: yaml.Node) -> Any:
        @cache
        def size(part: yaml.Node | tuple[yaml.Node, yaml.Node]) -> int:
            inner = part if isinstance(part, tuple) else part.value
            return 1 if isinstance(inner, str) else 1 + sum(map(size, inner))

        if size(node) > limits.YAML_VALUES:
            raise ValueError(f"with its aliases written out, it is past the limit of {limits.YAML_VALUES:,} values")
        return super().construct_document(node)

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
