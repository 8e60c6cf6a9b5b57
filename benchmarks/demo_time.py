"""The default study from an empty results folder, then again with nothing to redo."""

import subprocess
import sys
import tempfile
import time

from bertcap.config.locations import HOME
from workload import Workload, print_table


def report(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as out:

        def run() -> None:
            subprocess.run([sys.executable, HOME / "run_all.py", "--out", out], check=True, stdout=subprocess.DEVNULL)

        start = time.perf_counter()
        run()
        rows = [["From nothing (a single run)", f"{(time.perf_counter() - start) / 60:.1f} min", "10 min"]]
        rows.append(["With nothing to redo", f"{work.median(run):.1f} s", "5 s"])
    print_table(["`python run_all.py`, after set-up", "Time", "Target"], rows)
