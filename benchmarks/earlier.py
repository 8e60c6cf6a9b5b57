"""This code beside an earlier commit's, on the same machine in the same run: updates, whole studies, and the demo."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from bertcap.config.locations import HOME
from bertcap.study.machine import cores, cpu_precision
from workload import Workload, print_table

Rows = Iterator[list[str]]
RUNS = 40
# Flickr8k's sizes and its M2. Training is cut short, since its time is taken out again.
STUDY = """
seeds: {seeds}
threads: 1
cpu_precision: bf16
image:
  data: {{layout: table, folder: ., captions: captions.csv}}
  features: {{regions: regions.h5}}
  train: {{epochs: 1, schedule: one_cycle, lr: 3e-3, scst_epochs: 0, beams: [1], train_fraction: 0.15, batch_items: 4}}
  evaluate: {{metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr]}}
  models:
    m2: {{width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16}}
  arms:
    none:
    other: {{train: {{lr: 2e-3}}}}
  claims:
    1: {{says: One rate beats another, arm: none, over: other}}
"""


def write_data(work: Workload, folder: Path) -> None:
    """6,000, 1,000 and 1,000 items of five captions. The features show their words, so that captions differ."""
    splits = ["test"] * 1000 + ["val"] * 1000 + ["train"] * 6000
    items, rng, words = work.references(len(splits)), np.random.default_rng(0), work.words(2542)
    rows = [(f"i{n}", splits[n], text) for n, texts in enumerate(items) for text in texts]
    pd.DataFrame(rows, columns=["id", "split", "caption"]).to_csv(folder / "captions.csv", index=False)
    vectors = rng.normal(size=(len(words), 768)).astype(np.float32)
    with h5py.File(folder / "regions.h5", "w") as file:
        for n, texts in enumerate(items):
            file[f"i{n}_features"] = vectors[np.resize(words.encode(texts[0]), 10)]


def run(code: Path, *arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, code / "run_all.py", *arguments], cwd=code, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def overhead(work: Workload, codes: list[Path], scratch: Path) -> Rows:
    """The cores' whole time, less the notebook cells that train and that decode. The report counts too."""
    write_data(work, scratch)
    (scratch / "many.yml").write_text(STUDY.format(seeds=list(range(RUNS // 2))))
    each = []
    for number, code in enumerate(codes):
        arguments: list[str | Path] = [scratch / "many.yml", "--data", scratch, "--out", scratch / f".out{number}"]
        run(code, *arguments, "--only", "prepare")
        seconds = cores() * run(code, *arguments)
        for path in scratch.glob(f".out{number}/many/work/*/notebook.ipynb"):
            for cell in json.loads(path.read_text())["cells"]:
                if any(call in "".join(cell["source"]) for call in ("= train(", "= predict(")):
                    seconds -= cell["metadata"]["papermill"]["duration"]
        each.append(seconds / RUNS)
    name = f"A run's cost outside training and decoding, of {RUNS}"
    yield [name, *(f"{seconds:.1f} s" for seconds in each), f"{each[0] / each[1]:.1f} ×", "10 s"]


def updates(work: Workload, codes: list[Path], scratch: Path) -> Rows:
    """Each commit's worker stays alive, and they take turns at ten updates on one core."""
    work.save_corpus(scratch / "corpus.csv")
    for arm, name in (("none", "M2"), ("bert_decoder", "BERT_tiny with `trim_pieces`")):
        for precision in dict.fromkeys([cpu_precision("bf16"), "fp32"]):
            variables = {"BERTCAP_CPU_PRECISION": precision, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
            command: list[str | Path] = [
                sys.executable,
                Path(__file__).with_name("updates.py"),
                scratch / "corpus.csv",
                arm,
            ]
            with ExitStack() as stack:
                workers = [
                    stack.enter_context(
                        subprocess.Popen(
                            command,
                            env=os.environ | variables | {"PYTHONPATH": str(code / "lib")},
                            stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE,
                            text=True,
                        )
                    )
                    for code in codes
                ]
                times = np.array([list(map(_turn, workers)) for _ in range(5 * work.repeats + 5)])[5:]
            ratios = times[:, 0] / times[:, 1]
            spread = f"{statistics.median(ratios):.2f} × ({ratios.min():.1f}–{ratios.max():.1f})"
            yield [
                f"An update of `flickr8k`'s {name}, {precision}",
                *(f"{t:.0f} ms" for t in np.median(times, 0)),
                spread,
                "1.5 ×",
            ]


def _turn(worker: "subprocess.Popen[str]") -> float:
    assert worker.stdout
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def demo(work: Workload, codes: list[Path], scratch: Path) -> Rows:
    outs = [scratch / f".demo{number}" for number in range(len(codes))]
    for name, unit, seconds, target in (("from nothing", "min", 60, "6 min"), ("with nothing to redo", "s", 1, "5 s")):
        times = [run(code, "--out", out) / seconds for code, out in zip(codes, outs, strict=True)]
        yield [
            f"The demo after set-up, {name}",
            *(f"{t:.1f} {unit}" for t in times),
            f"{times[0] / times[1]:.1f} ×",
            target,
        ]


def report(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        archive = subprocess.check_output(
            ["git", "archive", work.beside, "lib", "notebooks", "params", "run_all.py"], cwd=HOME
        )
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch / ".earlier", filter="data")
        parts = [part for part in (updates, overhead, demo) if work.match in part.__name__]
        rows = (row for part in parts for row in part(work, [scratch / ".earlier", HOME], scratch))
        print_table(["Work", work.beside, "Now", "Ratio (range)", "Target"], rows)
