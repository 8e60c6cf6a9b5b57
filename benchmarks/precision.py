"""What it costs to know a difference between two arms within ±1.5 CIDEr, in this code and in an earlier commit's.

The arms are BERT_tiny, pre-trained and random, on 2,000 of AudioCaps' clips. Only the noise of their difference is
printed, and never the difference, so that running this tells nobody how a study will come out.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bertcap.analysis.claims import judge
from bertcap.analysis.intervals import Difference, Variance
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from release import unpack
from workload import Workload, print_table

REACH = 1.5
# The settings that the search of `audiocaps_labels` chose at 7e73517. Its 16 recorded seeds give the deviation.
EARLIER = """
seeds: [0, 1]
threads: 1
audio:
  data: {layout: audiocaps_labels, folder: audiocaps, redistribute: false}
  models: {bert_tiny: {dropout: 0.1}}
  train: {keep_items: 2000, schedule: one_cycle, lr: 7e-4, validations: 1, vocabulary: human, trim_pieces: true,
          forbid_unknown: true, max_words: 24, max_length: 25, decode: consensus, consensus_samples: 16}
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  arms:
    pretrained: {train: {updates: 1600}}
    random: {pretrained: false, train: {updates: 3200}}
"""
# Each start has the rate that the search of `fair_example` chose for it.
NOW = """
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
threads: 1
cpu_precision: bf16
audio:
  data: {layout: audiocaps_labels, folder: audiocaps, redistribute: false}
  features: {standardise: true}
  train: {keep_items: 2000, schedule: averaged, updates: 1600, lr: 5e-3, batch_items: 128, weight_decay: 0.3,
          decoupled_decay: true, hide_words: 0.1, trim_pieces: true, min_count: 5, max_words: 24, max_length: 25,
          decode: consensus, consensus_samples: 16, consensus_draws: 4, consensus_beams: false}
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  arms:
    pretrained:
    random: {pretrained: false, train: {lr: 2.5e-3}}
  claims:
    1: {says: The arms differ, arm: pretrained, over: random}
"""


def run(code: Path, study: str, data: Path, folder: Path) -> tuple[float, float]:
    """The seconds of one run, to train and to test it; and the most bytes that any process held."""
    folder.mkdir()
    (folder / "study.yml").write_text(study)
    command = [sys.executable, str(code / "run_all.py"), "study.yml", "--data", str(data.resolve())]
    peak, runner = 0, psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while runner.poll() is None:
        with suppress(psutil.Error):
            peak = max([peak, *(child.memory_info().rss for child in runner.children(recursive=True))])
        time.sleep(0.5)
    if runner.returncode:
        raise subprocess.CalledProcessError(runner.returncode, command)
    records = (json.loads(path.read_text())["stages"] for path in folder.glob("results/study/runs/*/record.json"))
    return statistics.mean(stages["train"]["seconds"] + stages["evaluate"]["seconds"] for stages in records), peak


def row(name: str, results: Path, claim: str, seconds: float, peak: float) -> tuple[list[str], float]:
    (finding,) = (found for found in judge(Results(results)) if found.name == claim)
    assert finding.difference
    one_seed, items = float(finding.by_seed.var(ddof=1)), finding.difference.items
    reaches = {seeds: Difference(0, Variance(one_seed / seeds, seeds - 1), items).reach() for seeds in range(3, 500)}
    needed = min(seeds for seeds, reach in reaches.items() if reach <= REACH)
    total = 2 * needed * seconds
    deviation = f"{one_seed**0.5:.2f} ({len(finding.by_seed)} seeds)"
    cells = [f"{seconds:.0f} s", f"{peak / 1e9:.1f} GB", deviation, f"{items.value**0.5:.2f}", str(needed)]
    return [name, *cells, f"{total / 60:.0f} min"], total


def report(work: Workload) -> None:
    if not work.data:
        print("\nThe cost of a precise difference needs --data, a folder with audiocaps/ and audioset/.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        earlier, now = unpack(work.beside, Path(scratch, "code"), "results/audiocaps_labels"), Path(scratch, "now")
        cost = run(earlier, EARLIER, work.data, Path(scratch, "earlier"))
        before, then = row(work.beside, earlier / "results/audiocaps_labels", "1@2000", *cost)
        cost = run(HOME, NOW, work.data, now)
        after, total = row("Now", now / "results/study", "1", *cost)
    head = ["", "A run", "Memory", "Seeds' deviation", "Items' error", f"Seeds for ±{REACH}", "Core-time"]
    print_table(head, [before, after])
    print(f"\nThe ratio is {total / then:.2f}, and the target a third.")
