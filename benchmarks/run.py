"""Print the tables of docs/performance.md. Run it on an idle machine.

python benchmarks/run.py speed      paired, repeated runs beside the usual tools
python benchmarks/run.py models     each model's share of the matrix-product rate, and the GPU-hour estimate
python benchmarks/run.py growth     time and peak memory at the usual size and at ten times it
python benchmarks/run.py stores     an epoch over features in memory and on disk, in full and half precision
python benchmarks/run.py consensus  consensus decoding beside a beam search
python benchmarks/run.py commands   the demo and the usual commands
python benchmarks/run.py            all of them
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "lib"))

from bertcap.study.machine import ALLOCATOR

PARTS = ("speed", "models", "growth", "stores", "consensus", "commands")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--captions", type=Path, help="a caption file, such as COCO's; without it, generated captions")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--match", default="", help="only the rows whose function's name holds this")
    given = parser.parse_args()
    if set(given.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if not ALLOCATOR.items() <= os.environ.items():  # as in a study's kernels, and the same for both sides of a pair
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)

    import commands
    import consensus
    import growth
    import model_rates
    import speed
    import stores
    from workload import Workload

    work = Workload(given.captions, given.repeats, given.match)
    print(work.describe())
    for name, part in zip(PARTS, (speed, model_rates, growth, stores, consensus, commands), strict=True):
        if name in given.parts or not given.parts:
            part.report(work)


if __name__ == "__main__":
    main()
