"""How long the demo and the usual commands take, in a project of their own."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bertcap.config.locations import HOME
from workload import Workload, print_table

Rows = Iterator[list[str]]
USUAL = {
    "Every notebook on tiny data (`smoke`)": "smoke --force",
    "`flickr8k`'s report": "flickr8k --only report --force",
    "A dry run of `smoke`": "smoke --dry-run --force",
    "`score`, 5,000 items": "score predictions.json references.json",
    "`compare`, two arms of `flickr8k`": "compare results/flickr8k:bert results/flickr8k:none",
}


def seconds(project: Path, command: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, HOME / "run_all.py", *command.split()], cwd=project, check=True, capture_output=True
    )
    return time.perf_counter() - start


def row(name: str, project: Path, command: str, repeats: int = 1) -> list[str]:
    return [name, f"{median(seconds(project, command) for _ in range(repeats)):.1f} s"]


def demo(work: Workload, project: Path) -> Rows:
    yield row("The demo from nothing", project, "demo")
    yield row("The demo with nothing to redo", project, "demo", work.repeats)


def usual(work: Workload, project: Path) -> Rows:
    shutil.copytree(HOME / "results/flickr8k", project / "results/flickr8k", ignore=shutil.ignore_patterns("work"))
    references = dict(enumerate(work.references(5000)))
    (project / "references.json").write_text(json.dumps(references))
    (project / "predictions.json").write_text(json.dumps({n: references[(n + 1) % 5000][0] for n in references}))
    for name, command in USUAL.items():
        yield row(name, project, command, work.repeats)


def report(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as project:
        parts = [part for part in (demo, usual) if work.match in part.__name__]
        print_table(["Work", "Time"], (one for part in parts for one in part(work, Path(project))))
