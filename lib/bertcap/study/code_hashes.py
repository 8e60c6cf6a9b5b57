"""Which code a notebook's result depends on: its working cells, and every module that those import, in turn.

Prose, comments, docstrings, layout, messages and cells tagged `display` do not count. Nor do the modules that only
show or schedule results, which is why editing a figure retrains nothing.
"""

import ast
import copy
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

NO_PART = (
    "bertcap.study",
    "bertcap.errors",
    "bertcap.system.progress",
    "bertcap.system.formats",
    "bertcap.config.keys",
)
SHOWING = ("bertcap.report", "bertcap.analysis")
SETTINGS = "bertcap.config.settings"
MESSAGES = re.compile(r"print|(self\.)?progress\.show|\w*(Error|Warning)|Unavailable|Unreachable")
MAGIC = re.compile(r"^([ \t]*)(?:%%?time(?:it)?\b(?: -\w ?\d*)* *(.*)|((?:\w+ *= *)?(?:%%?[a-z]|![^=]).*))$", re.M)


@cache
def code_used(
    notebook: Path, displays: bool = False, package: Path = PACKAGE, scripts: tuple[Path, ...] = ()
) -> dict[str, str]:
    """{notebook or module: its hash}. With `displays`, every cell counts, prose too."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    working = [cell for cell in code if displays or "display" not in cell["metadata"].get("tags", [])]
    start = _parsed("\n".join(_as_python("".join(cell["source"])) for cell in working), notebook)
    own = _users_modules(start, notebook, scripts)
    hashes = {notebook.name: digest([cell["source"] for cell in cells]) if displays else _notebook_hash(start)}
    hashes |= {name: _hash(tree.body) for name, tree in own.items()}
    ignored = NO_PART if displays else NO_PART + SHOWING
    todo = [name for tree in (start, *own.values()) for _, name in _imports(tree)]
    while todo:
        name = todo.pop()
        if name in hashes or name.startswith(ignored):
            continue
        module = _module(name, package)
        if module:
            hashes[name], imported = module
            todo += imported
    if displays:
        hashes |= {path.name: digest(path.read_text(encoding="utf-8")) for path in sorted(package.glob("report/*.j2"))}
    return dict(sorted(hashes.items()))


def forget_code() -> None:
    """Files are read once for a study. A process that runs another must read them again."""
    code_used.cache_clear()
    _module.cache_clear()


class _WithoutWords(ast.NodeTransformer):
    """Drops docstrings, and the fixed text of messages."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
        elif isinstance(node, ast.Call) and _is_message(node):
            parts = [part for x in node.args for part in (x.values if isinstance(x, ast.JoinedStr) else [x])]
            node.args = [part for part in parts if not isinstance(part, ast.Constant)]
        return super().generic_visit(node)


def _is_message(call: ast.Call) -> bool:
    named = isinstance(call.func, ast.Name | ast.Attribute) and MESSAGES.fullmatch(ast.unparse(call.func))
    return bool(named) and not any(keyword.arg == "file" for keyword in call.keywords)


def _parsed(text: str | bytes, path: Path) -> ast.Module:
    try:
        return _WithoutWords().visit(ast.parse(text))
    except SyntaxError as error:
        line = (error.text or "").strip()
        where = f", line {error.lineno}," if path.suffix == ".py" else ""
        raise InputError(f"{path}{where} holds invalid Python: {error.msg} in {line!r}") from None


def _as_python(cell: str) -> str:
    """`%time f()` is `f()`. Any other magic counts as its text, and so does a cell in another language."""
    if re.match(r"\s*%%(?!time|capture)", cell):
        return f"magic({cell!r})"
    return MAGIC.sub(lambda line: line[1] + (line[2] if line[3] is None else f"magic({line[3]!r})"), cell)


def _hash(statements: Sequence[ast.AST]) -> str:
    return digest([ast.unparse(statement) for statement in statements])[:10]


def _notebook_hash(tree: ast.Module) -> str:
    """An import counts only if a working cell uses its name, since one cell imports for the others too."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"*"}
    statements = []
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement = copy.copy(statement)
            statement.names = [one for one in statement.names if (one.asname or one.name.partition(".")[0]) in used]
            if not statement.names:
                continue
        statements.append(statement)
    return _hash(statements)


def _imports(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each name that may be a module, after the number of folders up that it starts if it is a relative one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.module:
                yield node.level, node.module
            for alias in node.names:
                yield node.level, f"{node.module}.{alias.name}" if node.module else alias.name


@cache
def _module(name: str, package: Path) -> tuple[str, list[str]] | None:
    """Its hash, and the names that it imports. None if it is no module of ours."""
    first, *rest = name.split(".")
    path = package.joinpath(*rest).with_suffix(".py") if rest else package / "__init__.py"
    if first != "bertcap" or not path.is_file():
        return None
    tree = _parsed(path.read_bytes(), path)
    if name == SETTINGS:  # settings reach a stage as its parameters, and their validators can only refuse
        for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
            methods = (node for node in kind.body if isinstance(node, ast.FunctionDef))
            kind.body = [node for node in methods if "mode='after'" not in ast.unparse(node)] or [ast.Pass()]
        return _hash(tree.body), []  # it imports only to refuse
    return _hash(tree.body), [imported for _, imported in _imports(tree) if imported != "bertcap"]


def _users_modules(start: ast.Module, notebook: Path, scripts: Sequence[Path]) -> dict[str, ast.Module]:
    """The user's Python files that `start` or the `scripts` import or `%run`, and those that they import in turn."""
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    search = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    roots = [Path(), notebook.parent, *(script.parent for script in scripts)]
    roots += [Path(folder) for folder in search if not folder.startswith(installed)]
    found: dict[Path, ast.Module] = {}
    todo = [(start, notebook)]

    def add(path: Path) -> None:
        if path.is_file() and path.resolve() not in found:
            found[path.resolve()] = tree = _parsed(path.read_bytes(), path)
            todo.append((tree, path))

    for script in scripts:
        add(script)
    while todo:
        tree, path = todo.pop()
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            texts = [x.value for x in ast.walk(call) if isinstance(x, ast.Constant) and isinstance(x.value, str)]
            if ast.unparse(call.func).startswith("sys.path."):
                roots += [base / text for text in texts for base in (Path(), notebook.parent)]
            elif texts and texts[0].startswith("%run ") and (script_name := re.search(r"\S+\.py\b", texts[0])):
                add(Path(script_name[0]))
        for level, name in _imports(tree):
            parts = name.split(".")
            if parts[0] == "bertcap" and not level:
                continue
            for root in [path.absolute().parents[level - 1]] if level else roots:
                for module in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    add(module.with_suffix(".py"))
                    add(module / "__init__.py")
    names = [path.name for path in found]
    return {
        f"{path.parent.name}/{path.name}" if names.count(path.name) > 1 else path.name: found[path] for path in found
    }
