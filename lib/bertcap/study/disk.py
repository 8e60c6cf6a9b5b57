"""Whether the disk has room for a study. The figures are rough, from typical widths: enough to tell 5 GB from 50."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from bertcap.data.files import SUFFIXES, files_under
from bertcap.study.plan import Plan
from bertcap.study.stage import Stage

USUAL_SECONDS = 20  # of a clip that is not cut
ITEMS = {"flickr8k": 8_000, "flickr30k": 31_014, "coco": 123_287, "audiocaps": 51_308, "clotho": 5_929}  # if absent


def check_room(plan: Plan, needed: float) -> list[str]:
    """Notes on the room for so many bytes of work, and for the downloads. Too little is a problem."""
    sizes = [1e9 * source.gigabytes for modality in plan.prepared for source, _ in plan.downloads(modality)]
    downloads = sum(sizes) + max(sizes, default=0)  # an archive stands beside its contents for a while
    notes = [f"--download needs about {downloads / 1e9:.0f} GB under {plan.data}"] if downloads > 1e9 else []
    existing = next(folder for folder in (plan.work, *plan.work.absolute().parents) if folder.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        plan.problems.append(
            f"this needs about {needed / 1e9:.1f} GB, and {existing} has {free / 1e9:.1f} GB free; see --out"
        )
    elif needed > 1e9:
        notes.append(f"this needs about {needed / 1e9:.0f} GB of disk, of {free / 1e9:.0f} GB that are free")
    return notes


def bytes_needed(stages: Iterable[Stage]) -> float:
    return sum(_features(s) if s.kind == "prepare" else _weights(s) if s.kind == "train" else 0 for s in stages)


def media_files(stage: Stage) -> int:
    suffixes = tuple(SUFFIXES[stage.parameters["modality"]])
    folder = stage.places["data_folder"]
    return sum(name.lower().endswith(suffixes) for name in files_under(Path(folder))) if folder else 0


def _weights(stage: Stage) -> float:
    size, settings = stage.parameters["size"], stage.parameters["settings"]
    width, words = size["width"] or 768, 4_000 if settings["trim_pieces"] else 40_000
    rows = 16 * (size["layers"] or 12) * width + words if size["architecture"] == "bert" else 70 * width + 20_000
    return 4 * width * rows * (2 if settings["scst_epochs"] else 1)


def _features(stage: Stage) -> float:
    data, features = stage.parameters["data"], stage.parameters["features"]
    items = sum(data["items"] or ()) or media_files(stage) or ITEMS.get(data["layout"], 0)
    value = 2 if features["half"] else 4
    if ready := stage.places["vectors"] or stage.places["regions"]:
        if data["items"]:
            return items * value * 2048 * (40 if stage.places["regions"] else 1)
        files = [Path(ready, name) for name in files_under(Path(ready))] or [Path(ready)]
        return sum(path.stat().st_size for path in files) * value / 4
    if stage.parameters["modality"] == "image":
        width = 2048 if "resnet" in features["backbone"] else 384 if "small" in features["backbone"] else 768
        return items * value * (1 + features["grid"] ** 2) * width
    seconds = features["seconds"] or (data["seconds"] if data["layout"] == "soundscapes" else USUAL_SECONDS)
    composed = 64_000 * data["seconds"] if data["layout"] == "soundscapes" else 0
    return items * (composed + value * 64 * seconds * 32_000 / features["hop"])
