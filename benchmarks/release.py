"""The same commands in this code and in an earlier commit's, on the same machine in the same run."""

import io
import json
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bertcap.config.locations import HOME
from workload import Workload, print_table

Rows = Iterator[list[str]]
# Nearly all of its time is training. It gives every setting whose default differs between the releases.
TRAINING = """
threads: 1
seeds: [0, 1]
image:
  data: {layout: scenes, items: [100, 10, 10]}
  features: {pixels: 56, grid: 3}
  models:
    m2: {width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16}
  train: {updates: 400, validations: 4, scst_epochs: 1, beams: [3], max_words: 16, max_regions: 50, vocabulary: all}
  evaluate: {metrics: [CIDEr]}
  arms: {none: }
"""


def seconds(code: Path, arguments: list[str]) -> float:
    """It runs in a folder beside the code, so that each side has results of its own."""
    start = time.perf_counter()
    command = [sys.executable, str(code / "run_all.py"), *arguments]
    subprocess.run(command, cwd=code / "project", check=True, capture_output=True)
    return time.perf_counter() - start


def row(name: str, codes: list[Path], command: str, repeats: int = 1) -> list[str]:
    times = [[seconds(code, command.split()) for code in codes] for _ in range(repeats)]
    then, now = map(statistics.median, zip(*times, strict=True))
    return [name, f"{then:.1f} s", f"{now:.1f} s", f"{then / now:.2f} ×"]


def demo(work: Workload, codes: list[Path]) -> Rows:
    yield row("The demo from nothing", codes, "demo")
    yield row("The demo with nothing to redo", codes, "demo", work.repeats)


def commands(work: Workload, codes: list[Path]) -> Rows:
    references = dict(enumerate(work.references(5000)))
    for project in (code / "project" for code in codes):
        (project / "training.yml").write_text(TRAINING)
        (project / "references.json").write_text(json.dumps(references))
        (project / "predictions.json").write_text(json.dumps({n: references[(n + 1) % 5000][0] for n in references}))
    timed = {
        "Every notebook on tiny data (`smoke`)": "smoke --force",
        "Two runs of a small M2, 400 updates each": "training.yml --force",
        "`flickr8k`'s report": "flickr8k --only report --force",
        "A dry run of `smoke`": "smoke --dry-run --force",
        "`score`, 5,000 items": "score predictions.json references.json",
        "`compare`, two arms of `flickr8k`": "compare results/flickr8k:bert results/flickr8k:none",
    }
    for name, command in timed.items():
        yield row(name, codes, command, work.repeats)


def unpack(commit: str, folder: Path, results: str) -> Path:
    """That commit's code, with one of its recorded studies."""
    parts = ["lib", "notebooks", "params", "run_all.py", results]
    with tarfile.open(
        fileobj=io.BytesIO(subprocess.check_output(["git", "archive", commit, *parts], cwd=HOME))
    ) as files:
        files.extractall(folder, filter="data")
    return folder


def report(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        earlier, now = codes = [Path(scratch, "earlier"), Path(scratch, "now")]
        unpack(work.beside, earlier, "results/flickr8k")
        for folder in ("lib", "notebooks", "params", "results/flickr8k"):
            shutil.copytree(HOME / folder, now / folder, ignore=shutil.ignore_patterns("work", "__pycache__"))
        shutil.copyfile(HOME / "run_all.py", now / "run_all.py")
        for code in codes:
            (code / "project").mkdir()
            (code / "results").rename(code / "project/results")
        rows = (one for part in (demo, commands) if work.match in part.__name__ for one in part(work, codes))
        print_table(["Work", work.beside, "Now", "Ratio"], rows)
