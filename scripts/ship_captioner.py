"""Make a finished run one of the captioners that ship with bertcap, with its weights in half precision.

PYTHONPATH=lib python scripts/ship_captioner.py results/flickr8k_best/runs/*-seed0 flickr8k-photos
"""

import shutil
import sys
from pathlib import Path

from bertcap.config.keys import without_paths
from bertcap.config.locations import SHIPPED
from bertcap.data.store import SCALE
from bertcap.data.subsets import SEEN
from bertcap.metrics.consensus import GRAMS
from bertcap.system.storage import TRUNK, read_json, write_json
from bertcap.system.tensorfiles import load_tensors, save_tensors
from bertcap.training.finished import stage_folder


def ship(run: Path, target: Path) -> None:
    source = stage_folder(run, "train")
    phase, chosen = list(read_json(source / "training.json", "training")["chosen"].items())[-1]
    weights = load_tensors(source / f"{phase}.safetensors")[0]["model"]
    save_tensors(target / f"{phase}.safetensors", {"model": {name: x.half() for name, x in weights.items()}})
    write_json(target / "training.json", "training", {"chosen": {phase: chosen}})
    described = read_json(source / "captioner.json", "captioner")
    described |= without_paths({key: described[key] for key in ("size", "features", "train")})
    if "seconds" in described["features"]["settings"]:  # users' clips are heard whole
        described["features"]["settings"]["seconds"] = None
    write_json(target / "captioner.json", "captioner", described, indent=None)
    for name in (name for name in (TRUNK, SCALE, GRAMS, SEEN) if (source / name).exists()):
        shutil.copyfile(source / name, target / name)


if __name__ == "__main__":
    ship(Path(sys.argv[1]), SHIPPED / sys.argv[2])
