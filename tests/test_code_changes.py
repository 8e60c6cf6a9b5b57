"""Which edits make which notebooks run again."""

import ast
import json
import shutil
import subprocess
import sys

import pytest

from bertcap.config.locations import HOME, PACKAGE
from bertcap.study.code_hashes import code_used

NOTEBOOKS = {path.name[:2]: path for path in sorted(HOME.glob("notebooks/0[1-6]*.ipynb"))}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("report/plots.py", "linewidth=1.4", "linewidth=2", {"06"}),
        ("report/style.py", "dpi=150", "dpi=99", {"06"}),
        ("training/schedules.py", "** 0.5", "** 0.4", {"03", "04"}),
        ("training/schedules.py", "For cross-entropy.", "Other words.", set()),
        ("training/schedules.py", "# up for a tenth", "# another comment", set()),
        ("models/xlan.py", "CELU_ALPHA = 1.3", "CELU_ALPHA = 1", {"03", "04", "05", "06"}),
        ("augmentation/table.py", "ALIKE = 0.7", "ALIKE = 0.8", {"02", "03", "04"}),
        ("training/run.py", "lower the learning rate", "try a lower rate", set()),
        ("data/tables.py", "no header names both", "the header lacks", set()),
        ("training/run.py", "validating{last}", "checking{last}", set()),
        ("config/settings.py", "    scst_epochs:", "    novel: int = 0\n    scst_epochs:", set()),
        ("training/run.py", "import math\n", "import math\nsetattr(math, 'pi', 3)\n", {"03", "04"}),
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
        ("plots.one_run", "plots.other", False),
        ("recipe.label_smoothing, run", "0.2, run", True),
    ],
)
def test_only_a_notebooks_working_cells_count(tmp_path, old, new, counts):
    original = NOTEBOOKS["03"]
    assert old in original.read_text()
    (tmp_path / original.name).write_text(original.read_text().replace(old, new))
    assert (code_used(tmp_path / original.name) != code_used(original)) == counts


@pytest.mark.parametrize(
    "cell",
    [
        "%time x = 1",
        "%%time\nx = 1",
        "if True:\n    %timeit -n 3 x = 1",
        "%env RATE=1",
        "x = !echo 1",
        "%%bash\necho 1",
        "import mine",
        "from mine import value",
        "import sys\nsys.path.append('more')\nimport further",
        "from package.inner import value",
        "%run mine.py",
    ],
)
def test_magics_and_a_users_modules_count(tmp_path, monkeypatch, cell):
    def code(number):
        files = {"mine.py": "import deeper", "package/inner.py": "from . import leaf"}
        for name, text in (
            files | dict.fromkeys(["deeper.py", "more/further.py", "package/leaf.py"], f"x = {number}")
        ).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        cells = [{"cell_type": "code", "metadata": {}, "source": cell.replace("1", str(number))}]
        (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
        code_used.cache_clear()
        return code_used(tmp_path / "n.ipynb")

    monkeypatch.chdir(tmp_path)
    assert code(1) == code(1) != code(2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from torch.optim import Adam as Opt", "from torch.optim import SGD as Opt"),
        ("import cmath as Opt", "import math as Opt"),
        ("from cmath import *", "from math import *"),
    ],
)
def test_what_an_imported_name_stands_for_counts(tmp_path, old, new):
    def code(line):
        cells = [{"cell_type": "code", "metadata": {}, "source": f"{line}\nx = Opt"}]
        (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
        code_used.cache_clear()
        return code_used(tmp_path / "n.ipynb")

    assert code(old) != code(new)


def imports_of(package):
    nodes = [node for path in (PACKAGE / package).glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


def test_a_package_imports_only_those_before_it():
    order = "system metrics config data models features augmentation training analysis tools report study".split()
    assert sorted(order) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    for number, package in enumerate(order):
        imported = {name.split(".")[1] for name in imports_of(package) if name.startswith("bertcap.")}
        allowed = {"models"} if package == "config" else set()  # a size builds its architecture
        assert imported & set(order[number + 1 :]) == allowed, package


@pytest.mark.parametrize(("package", "library"), [("config", "torch"), ("study", "torch"), ("analysis", "matplotlib")])
def test_the_light_packages_stay_light(package, library):
    modules = [
        f"bertcap.{package}.{path.stem}" for path in (PACKAGE / package).glob("[!_]*.py") if path.stem != "probe"
    ]
    check = f"import sys, {', '.join(modules)}; assert {library!r} not in sys.modules"
    subprocess.run([sys.executable, "-c", check], cwd=PACKAGE.parent, check=True)


@pytest.mark.parametrize("path", sorted(HOME.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_stored_clean_with_one_parameters_cell(path):
    cells = json.loads(path.read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell["metadata"].get("tags", []) for cell in cells) == 1
    assert cells[0]["source"][0].strip().endswith("?")
