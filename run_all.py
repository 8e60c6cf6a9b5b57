#!/usr/bin/env python3
"""Set up what is needed, then run a study. `python run_all.py --help` lists the options.

This file needs only the standard library and Python 3.8. Inside an environment that has the dependencies it uses
that one. Otherwise it builds .conda/ from environment.yml, or .venv/ with pip where there is no conda.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
MODULES = (
    "torch torchaudio transformers safetensors pandas scipy matplotlib PIL soundfile h5py openpyxl pydantic yaml "
    "papermill ipykernel ipywidgets nbconvert dask rich psutil filelock charset_normalizer"
)
EXTRA_MODULES = {
    "--test": "pytest xdist hypothesis distributed dask_jobqueue",
    "--lint": "ruff mypy",
    "--lab": "jupyterlab",
}
INSIDE = "BERTCAP_ENVIRONMENT"  # set once we have moved into the environment that we built


def lacking() -> list[str]:
    names = " ".join([MODULES, *(names for flag, names in EXTRA_MODULES.items() if flag in sys.argv)]).split()
    return [name for name in names if importlib.util.find_spec(name) is None]


def find_conda() -> str | None:
    if sys.platform == "win32":  # conda-forge has no torchaudio for Windows
        return None
    return shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")


def build_environment() -> Path:
    """The interpreter of .conda/ or .venv/, which is built first if it is absent, unfinished or out of date."""
    conda = find_conda()
    for folder, recipe in ((ROOT / ".conda", "environment.yml"), (ROOT / ".venv", "pyproject.toml")):
        python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        stamp, wanted = folder / ".built-from", hashlib.sha256((ROOT / recipe).read_bytes()).hexdigest()
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        if folder.name == ".conda" and conda:
            action = "update" if (folder / "conda-meta").is_dir() else "create"
            confirm = ["--yes"] if action == "create" or Path(conda).stem != "conda" else []
            commands = [[conda, "env", action, *confirm, "--prefix", str(folder), "--file", str(ROOT / recipe)]]
        elif folder.name == ".venv":
            if sys.version_info < (3, 11):  # noqa: UP036 (this file starts on older ones)
                sys.exit("Error: bertcap needs Python 3.11 or later, or else micromamba, mamba or conda to install it.")
            install = [str(python), "-m", "pip", "install", "--editable", f"{ROOT}[dev]"]
            commands = [[sys.executable, "-m", "venv", str(folder)], install]
        else:
            continue
        print(f"Building {folder} from {recipe}. This happens once; it takes a few minutes and about 4 GB.", flush=True)
        for command in commands:
            if subprocess.call(command):
                sys.exit(f"Error: the set-up failed at `{' '.join(command)}`. Run this again to go on.")
        stamp.write_text(wanted)
        break
    return python


def main() -> int:
    ours = [ROOT / ".conda", ROOT / ".venv"]
    if "--rebuild" in sys.argv and Path(sys.prefix).resolve() in ours:
        sys.exit(f"Error: --rebuild would delete {sys.prefix}, which is running it. Use another Python for this.")
    if sys.version_info >= (3, 11) and not lacking():
        sys.path.insert(0, str(ROOT / "lib"))
        from bertcap.study.cli import main as run

        return run()
    if os.environ.get(INSIDE) == sys.executable:
        sys.exit(f"Error: {sys.prefix} lacks {', '.join(lacking())}. Delete that folder, and run this again.")
    if {"-h", "--help"} & set(sys.argv) and sys.version_info >= (3, 11):
        sys.path.insert(0, str(ROOT / "lib"))
        from bertcap.study.cli import VERBS
        from bertcap.study.cli import main as show_help

        show_help([*VERBS.keys() & sys.argv[1:2], "--help"])  # needs no dependency, and exits
    if "--rebuild" in sys.argv:
        sys.argv.remove("--rebuild")
        for folder in ours:
            if (folder / ".built-from").exists():  # one that the user made is not ours to delete
                shutil.rmtree(folder)
    python = str(build_environment())
    environment = dict(os.environ, **{INSIDE: python, "PYTHONNOUSERSITE": "1"})
    command = [python, str(ROOT / "run_all.py"), *sys.argv[1:]]
    if os.name == "nt":
        return subprocess.call(command, env=environment)
    os.execve(python, command, environment)


if __name__ == "__main__":
    sys.exit(main())
