"""Which code a notebook's result depends on, found by following names through the package.

Prose, comments, docstrings, layout and cells tagged `display` do not count, nor does any function that the
other cells never reach. That is why editing a figure retrains nothing.
"""

import ast
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bertcap.config.locations import PACKAGE
from bertcap.errors import InputError
from bertcap.system.storage import digest

# Settings reach a stage as its parameters; the others cannot change a result.
IGNORED = (
    "bertcap.config.settings",
    "bertcap.study",
    "bertcap.system.progress",
    "bertcap.errors",
    "bertcap.config.limits",
)
Name = tuple[str, str]  # module, name


class Source:
    """A module's or notebook's top-level definitions, and the names that it imports from the package."""

    def __init__(self, text: str) -> None:
        tree = ast.parse(text)
        self.imports: dict[str, Name] = {}
        self.statements = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module and node.module.split(".")[0] == "bertcap":
                self.imports |= {alias.asname or alias.name: (node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                node.body = node.body[1:] or [ast.Pass()]
        self.definitions: dict[str, list[ast.stmt]] = {}
        for statement in self.statements:
            for name in _defined(statement):
                self.definitions.setdefault(name, []).append(statement)


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return [node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def _used(statements: list[ast.stmt], source: Source, module: str) -> Iterator[Name]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in source.imports:
            yield source.imports[node.id]
        elif isinstance(node, ast.Name) and node.id in source.definitions and module:
            yield module, node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            if node.value.id == "bertcap":  # bertcap.score
                yield "bertcap", node.attr
            elif node.value.id in source.imports:  # curves.plot, after `from bertcap.report import curves`
                yield ".".join(source.imports[node.value.id]), node.attr


@cache
def _module(name: str, package: Path) -> Source | None:
    path = package.joinpath(*name.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return _parsed(path.read_text(encoding="utf-8"), path) if path.is_file() else None


def _parsed(text: str, path: Path) -> Source:
    try:
        return Source(text)
    except SyntaxError as error:
        raise InputError(f"{path} holds invalid Python: {error.msg} in {(error.text or '').strip()!r}") from None


def _hash(statements: list[ast.stmt]) -> str:
    return digest([ast.unparse(statement) for statement in statements])[:10]


@cache
def code_used(notebook: Path, displays: bool = False, package: Path = PACKAGE) -> dict[str, str]:
    """{notebook or module: hash of the parts that are used}. With `displays`, every cell counts, prose too."""
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    except (ValueError, KeyError):
        raise InputError(f"{notebook} is not a valid notebook") from None
    code = [
        c for c in cells if c["cell_type"] == "code" and (displays or "display" not in c["metadata"].get("tags", []))
    ]
    lines = [line for cell in code for line in "".join(cell["source"]).splitlines() if not line.startswith(("%", "!"))]
    start = _parsed("\n".join(lines), notebook)
    reached: dict[Name, list[ast.stmt]] = {}
    todo = list(_used(start.statements, start, ""))
    while todo:
        module, name = found = todo.pop()
        if found not in reached and not module.startswith(IGNORED) and (source := _module(module, package)):
            reached[found] = source.definitions.get(name, [])
            todo += [source.imports[name]] if name in source.imports else _used(reached[found], source, module)
    modules: dict[str, list[ast.stmt]] = {}
    for (module, _), statements in sorted(reached.items()):
        modules.setdefault(module, []).extend(statements)
    own = digest([cell["source"] for cell in cells]) if displays else _hash(start.statements)
    return {notebook.name: own} | {module: _hash(statements) for module, statements in modules.items() if statements}
