"""Which code a notebook's result depends on, found by following names through the package and the user's modules.

Prose, comments, docstrings, layout, messages and cells tagged `display` do not count, nor does any function of the
package that the other cells never reach. That is why editing a figure retrains nothing.
"""

import ast
import json
import os
import re
import site
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from bertcap.config.locations import PACKAGE
from bertcap.errors import InputError
from bertcap.system.storage import digest

# These cannot change a result.
IGNORED = tuple(
    f"bertcap.{name}" for name in "study errors system.progress system.formats config.limits config.keys".split()
)
SETTINGS = "bertcap.config.settings"
MESSAGES = re.compile(r"print|progress\.show|\w*(Error|Warning)|Unavailable|Unreachable")
MAGIC = re.compile(r"^([ \t]*)(?:%%?time(?:it)?\b(?: -\w ?\d*)* *(.*)|((?:\w+ *= *)?(?:%%?[a-z]|![^=]).*))$", re.M)
ALWAYS = ""  # the name of the statements that define nothing: they run whenever their module is used
Name = tuple[str, str]  # module, name


class _WithoutWords(ast.NodeTransformer):
    """Drops docstrings, and the fixed text of messages."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        _drop_docstring(node)
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
        elif isinstance(node, ast.Call) and MESSAGES.fullmatch(ast.unparse(node.func)) and not _writes(node):
            parts = [part for x in node.args for part in (x.values if isinstance(x, ast.JoinedStr) else [x])]
            node.args = [part for part in parts if not isinstance(part, ast.Constant)]
        return super().generic_visit(node)


def _drop_docstring(node: ast.AST) -> None:
    if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
        node.body = node.body[1:] or [ast.Pass()]


def _writes(call: ast.Call) -> bool:
    return any(keyword.arg == "file" for keyword in call.keywords)


class Source:
    """A module's or notebook's top-level definitions, and what it imports."""

    def __init__(self, text: str | bytes) -> None:
        self.tree = ast.fix_missing_locations(_WithoutWords().visit(ast.parse(text)))
        self.statements = [node for node in self.tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
        self.imports: dict[str, Name] = {}  # from the package
        self.others: list[
            tuple[int, str]
        ] = []  # from elsewhere: how many folders up a relative one starts, and its name
        self.bound: dict[str, str] = {}  # what each imported name stands for
        for node in ast.walk(self.tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
                full = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                level = node.level if isinstance(node, ast.ImportFrom) else 0
                self.bound[alias.asname or (full if alias.name == "*" else alias.name.partition(".")[0])] = full
                if level or not full.startswith("bertcap."):
                    self.others.append((level, full))
                elif alias.asname or isinstance(node, ast.ImportFrom):
                    module, _, name = full.rpartition(".")
                    self.imports[alias.asname or name] = module, name
        self.definitions: dict[str, list[ast.stmt]] = {}
        for statement in self.statements:
            for name in _defined(statement):
                self.definitions.setdefault(name, []).append(statement)


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    return names if names and isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) else [*names, ALWAYS]


def _logic_alone(source: Source) -> Source:
    """Settings reach a stage as its parameters, and their validators can only refuse. What is left is logic."""

    def is_logic(node: ast.stmt) -> bool:
        return isinstance(node, ast.FunctionDef) and not any(
            "mode='after'" in ast.unparse(d) for d in node.decorator_list
        )

    for statement in source.statements:
        if isinstance(statement, ast.ClassDef):
            statement.body = list(filter(is_logic, statement.body)) or [ast.Pass()]
    return source


def _used(statements: list[ast.stmt], source: Source, module: str) -> Iterator[Name]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in source.imports:
            yield source.imports[node.id]
        elif isinstance(node, ast.Name) and node.id in source.definitions and module:
            yield module, node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(node.value).partition(".")
            if first == "bertcap":  # bertcap.score
                yield first + dot + rest, node.attr
            elif first in source.imports and not rest:  # curves.plot, after `from bertcap.report import curves`
                yield ".".join(source.imports[first]), node.attr


@cache
def _module(name: str, package: Path) -> Source | None:
    path = package.joinpath(*name.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not path.is_file():
        return None
    source = _parsed(path.read_text(encoding="utf-8"), path)
    return _logic_alone(source) if name == SETTINGS else source


def _parsed(text: str | bytes, path: Path) -> Source:
    try:
        return Source(text)
    except SyntaxError as error:
        raise InputError(f"{path} holds invalid Python: {error.msg} in {(error.text or '').strip()!r}") from None


def _as_python(cell: str) -> str:
    """`%time f()` is `f()`. Any other magic counts as its text, and so does a cell in another language."""
    if re.match(r"\s*%%(?!time|capture)", cell):
        return f"magic({cell!r})"
    return MAGIC.sub(lambda line: line[1] + (line[2] if line[3] is None else f"magic({line[3]!r})"), cell)


def _hash(statements: list[ast.stmt], source: Source) -> str:
    """Of these statements, and of the imports that give their names a meaning."""
    used = {node.id for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)}
    imports = {name: full for name, full in source.bound.items() if name in used or name.endswith("*")}
    return digest([imports, [ast.unparse(statement) for statement in statements]])[:10]


def _own_modules(start: Source, notebook: Path, scripts: Sequence[Path]) -> dict[str, Source]:
    """The user's Python files that `start` or the `scripts` import or `%run`, and those that they import in turn."""
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    search = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    roots = [
        Path(),
        notebook.parent,
        *(p.parent for p in scripts),
        *(Path(p) for p in search if not p.startswith(installed)),
    ]
    found: dict[Path, Source] = {}
    todo = [(start, notebook)]

    def add(path: Path) -> None:
        if path.is_file() and path.resolve() not in found:
            found[path.resolve()] = source = _parsed(path.read_bytes(), path)
            todo.append((source, path))

    for script in scripts:
        add(script)
    while todo:
        source, path = todo.pop()
        for call in (node for node in ast.walk(source.tree) if isinstance(node, ast.Call)):
            texts = [x.value for x in ast.walk(call) if isinstance(x, ast.Constant) and isinstance(x.value, str)]
            if ast.unparse(call.func).startswith("sys.path."):
                roots += [base / text for text in texts for base in (Path(), notebook.parent)]
            elif texts and texts[0].startswith("%run ") and (script_name := re.search(r"\S+\.py\b", texts[0])):
                add(Path(script_name[0]))
        for level, name in source.others:
            parts = name.split(".")
            for root in [path.absolute().parents[level - 1]] if level else [] if parts[0] == "bertcap" else roots:
                for module in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    add(module.with_suffix(".py"))
                    add(module / "__init__.py")
    names = [path.name for path in found]
    return {"/".join(path.parts[-1 - (names.count(path.name) > 1) :]): source for path, source in found.items()}


@cache
def code_used(
    notebook: Path, displays: bool = False, package: Path = PACKAGE, scripts: tuple[Path, ...] = ()
) -> dict[str, str]:
    """{notebook or module: hash of the parts that are used}. With `displays`, every cell counts, prose too."""
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    except (ValueError, KeyError):
        raise InputError(f"{notebook} is not a valid notebook") from None
    code = [
        c for c in cells if c["cell_type"] == "code" and (displays or "display" not in c["metadata"].get("tags", []))
    ]
    start = _parsed("\n".join(_as_python("".join(cell["source"])) for cell in code), notebook)
    users = _own_modules(start, notebook, scripts)
    reached: dict[Name, list[ast.stmt]] = {}
    todo = [name for source in (start, *users.values()) for name in _used(source.statements, source, "")]
    while todo:
        module, name = found = todo.pop()
        if found not in reached and not module.startswith(IGNORED) and (source := _module(module, package)):
            reached[found] = source.definitions.get(name, [])
            todo += [source.imports[name]] if name in source.imports else _used(reached[found], source, module)
            todo += [(module, ALWAYS)] * bool(reached[found])
    hashes = {notebook.name: digest([cell["source"] for cell in cells]) if displays else _hash(start.statements, start)}
    hashes |= {name: _hash(source.tree.body, source) for name, source in users.items()}
    modules: dict[str, list[ast.stmt]] = {}
    for (module, _), statements in sorted(reached.items()):
        modules.setdefault(module, []).extend(statements)
    for module, statements in modules.items():
        if statements and (source := _module(module, package)):
            hashes[module] = _hash(statements, source)
    return hashes


def forget_code() -> None:
    """Files are read once for a study. A process that runs another must read them again."""
    code_used.cache_clear()
    _module.cache_clear()
