"""Which edits make which notebooks run again."""

import ast
import json
import shutil

import pytest

from bertcap.config.locations import HOME, PACKAGE
from bertcap.study.code_hashes import code_used

NOTEBOOKS = {path.name[:2]: path for path in sorted(HOME.glob("notebooks/0[1-6]*.ipynb"))}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("report/curves.py", "linewidth=1.4", "linewidth=2", {"06"}),
        ("report/style.py", "dpi=130", "dpi=99", {"06"}),
        ("training/schedules.py", "** 0.5", "** 0.4", {"03", "04"}),
        ("training/schedules.py", "For cross-entropy.", "Other words.", set()),
        ("training/schedules.py", "# up for a tenth", "# another comment", set()),
        ("models/xlan.py", "CELU_ALPHA = 1.3", "CELU_ALPHA = 1", {"03", "04", "05"}),
        ("data/captions.py", '"comment")', '"remark")', {"01", "02"}),
        ("augmentation/synonyms.py", "+ 0.5", "+ 1", {"02"}),
        ("study/console.py", "LOG_SECONDS = 30", "LOG_SECONDS = 3", set()),
    ],
)
def test_an_edit_reaches_only_the_notebooks_that_use_it(tmp_path, file, old, new, expected):
    edited = shutil.copytree(PACKAGE, tmp_path / "bertcap", ignore=shutil.ignore_patterns("__pycache__", "*.gz"))
    text = (edited / file).read_text()
    assert old in text
    (edited / file).write_text(text.replace(old, new))
    changed = {n for n, path in NOTEBOOKS.items() if code_used(path, n == "06", edited) != code_used(path, n == "06")}
    assert changed == expected


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("Can a model learn", "Will it learn", False),
        ("curves.one_run", "curves.other", False),
        ("settings, seed, output", "settings, 1, output", True),
    ],
)
def test_only_a_notebooks_working_cells_count(tmp_path, old, new, counts):
    original = NOTEBOOKS["03"]
    assert old in original.read_text()
    (tmp_path / original.name).write_text(original.read_text().replace(old, new))
    assert (code_used(tmp_path / original.name) != code_used(original)) == counts


@pytest.mark.parametrize("package", ["data", "models", "metrics"])
def test_the_base_packages_import_no_other(package):
    nodes = [node for path in (PACKAGE / package).glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {
        node.module.split(".")[1]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bertcap.")
    }
    assert {name for name in imported if (PACKAGE / name).is_dir()} <= {package, "config", "system"}


@pytest.mark.parametrize("path", sorted(HOME.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_stored_clean_with_one_parameters_cell(path):
    cells = json.loads(path.read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell["metadata"].get("tags", []) for cell in cells) == 1
    assert cells[0]["source"][0].strip().endswith("?")
