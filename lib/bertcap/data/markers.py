"""Where a data set is. Light enough for the runner to ask before any kernel starts."""

from pathlib import Path

from bertcap.config.settings import Data
from bertcap.errors import InputError

# A folder holds the data set if one of these files is in it, or one folder further down.
MARKERS = {
    "flickr8k": ["Flickr8k.token.txt"],
    "flickr30k": ["dataset_flickr30k.json"],
    "coco": ["dataset_coco.json", "captions_val2014.json"],
    "audiocaps": ["val.csv"],
    "clotho": ["clotho_captions_*.csv"],
    "soundscapes": ["esc10.csv", "esc50.csv"],
}
REGION_FILES = ["coco_detections.hdf5", "cocobu_att", "karpathy_*_resnet101_faster_rcnn_genome.tsv*"]


def find_in(folder: Path, *patterns: str) -> Path | None:
    for pattern in patterns:
        for path in [*sorted(folder.glob(pattern)), *sorted(folder.glob(f"*/{pattern}"))]:
            return path
    return None


def data_folder(data: Data, root: Path) -> Path | None:
    """The data set's folder: `data.folder` under `root`, or `root` itself. None for generated data."""
    if data.folder is None:
        return None
    named = root / Path(data.folder).expanduser()
    wanted = [data.captions] if data.captions else MARKERS[data.layout]
    if (named / data.captions).is_file() if data.captions else find_in(named, *wanted):
        return named
    if not named.exists() and any((root / name).is_file() or _matches(root, name) for name in wanted):
        return root
    lack = f"holds no {' or '.join(wanted)}" if named.is_dir() else "does not exist"
    raise InputError(f"{named} {lack}; give the folder that holds the data sets with --data (docs/data.md)")


def _matches(root: Path, name: str) -> bool:
    return "*" in name and not Path(name).is_absolute() and any(root.glob(name))


def region_source(regions: str | None, folder: Path | None) -> Path | None:
    """The file or folder of region features. `auto` finds them under their published names, if they are there."""
    if regions is None:
        return None
    if regions == "auto":
        found = find_in(folder, *REGION_FILES) if folder else None
        return found.parent if found and ".tsv" in found.suffixes else found
    path = (folder or Path()) / Path(regions).expanduser()
    if not path.exists():
        raise InputError(f"the region features {path} do not exist (docs/data.md)")
    return path
