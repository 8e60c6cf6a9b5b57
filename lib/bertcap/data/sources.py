"""Where a data set is, and where its public parts come from. The runner asks this before any kernel starts."""

from dataclasses import dataclass
from pathlib import Path

from bertcap.config.settings import Data
from bertcap.errors import InputError
from bertcap.system.download import fetch, unpack

# A folder holds the data set if one of these files is in it, or one folder further down.
MARKERS = {
    "flickr8k": ["Flickr8k.token.txt"],
    "flickr30k": ["dataset_flickr30k.json"],
    "coco": ["dataset_coco.json", "captions_val2014.json"],
    "audiocaps": ["val.csv"],
    "audiocaps_labels": ["val.csv"],
    "musiccaps": ["musiccaps*.csv"],
    "clotho": ["clotho_captions_*.csv"],
    "soundscapes": ["esc10.csv", "esc50.csv"],
}
# What a layout reads beside those, and beside its photos or sounds.
FURTHER_FILES = {
    "flickr8k": ["Flickr_8k.*Images.txt"],
    "coco": ["captions_train2014.json", "coco_*_ids.npy"],
    "audiocaps": ["train.csv", "test.csv"],
    "audiocaps_labels": ["train.csv", "test.csv"],
}
CLASSES, SEGMENTS = "class_labels_indices.csv", "*_segments.csv"  # AudioSet's
# The archive comes before its folder: some shards differ only in case, and many disks let those overwrite each other.
VGGISH = ["vggish.npz", "features.tar.gz", "audioset_v1_embeddings"]
REGION_NAMES = [  # as the authors of M2, AoANet and X-LAN, and of the features themselves, call them
    "coco_detections.hdf5",
    "cocobu_att",
    "up_down_10_100",
    "up_down_100",
    "karpathy_*_resnet101_faster_rcnn_genome.tsv*",
    "trainval_resnet101_faster_rcnn_genome_36.tsv",
]
# Unpacked, they may lie in such folders as bu_data/trainval/ or mscoco/feature/.
REGION_FILES = [f"{within}{name}" for within in ("", "bu_data/trainval/", "data/", "feature/") for name in REGION_NAMES]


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
    if (named / data.captions).exists() if data.captions else find_in(named, *wanted):
        return named
    if not named.exists() and any((root / name).is_file() or _matches(root, name) for name in wanted):
        return root
    lack = f"holds no {' or '.join(wanted)}" if named.is_dir() else "does not exist"
    raise InputError(f"{named} {lack}; give the folder that holds the data sets with --data (docs/data.md)")


def table_patterns(data: Data) -> list[str]:
    """The names of the files, other than photos and sounds, that a layout reads."""
    return [*MARKERS.get(data.layout, []), *FURTHER_FILES.get(data.layout, [])]


def _matches(root: Path, name: str) -> bool:
    return "*" in name and not Path(name).is_absolute() and any(root.glob(name))


def vector_source(vectors: str | None, layout: str, folder: Path | None, others: list[Path]) -> Path | None:
    """The file or folder of ready vectors, sought in the data folder and then in the `others`.

    `auto` finds AudioSet's files under their published names, in the data folder or in `audioset` beside it.
    """
    if vectors is None:
        return None
    labels = layout == "audiocaps_labels"
    if vectors == "auto" and folder and (labels or layout == "musiccaps"):
        names, places = [CLASSES] if labels else VGGISH, [folder, folder.parent / "audioset"]
        found = next(filter(None, (find_in(place, *names) for place in places)), None)
        if not found:
            raise InputError(f"neither {places[0]} nor {places[1]} holds {' or '.join(names)}; try --download")
        found = found.parent if labels else found
    else:
        places = [*filter(None, [folder]), *others]
        found = next((p for place in places if (p := place / Path(vectors).expanduser()).exists()), None)
        if not found:
            raise InputError(f"the vectors {vectors} are neither in the data folder nor beside the study file")
    if labels and not ((found / CLASSES).is_file() and any(found.glob(SEGMENTS))):
        raise InputError(f"{found} should hold AudioSet's {CLASSES} and unbalanced_train_segments.csv; try --download")
    return found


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


# The parts of the data sets that have a stable public address, for `--download`.

COCO = "http://images.cocodataset.org/zips"
KARPATHY = "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip"
AUDIOCAPS = "https://raw.githubusercontent.com/cdjkim/audiocaps/master/dataset"
AUDIOSET = "https://storage.googleapis.com/us_audioset/youtube_corpus/v1"
MUSICCAPS = "https://huggingface.co/datasets/google/MusicCaps/resolve/main/musiccaps-public.csv"
ESC50 = "https://github.com/karolpiczak/ESC-50/archive/master.zip"


@dataclass(frozen=True)
class Source:
    url: str
    gives: str  # the file or folder that it adds
    inside: str = ""  # a folder in the archive whose name is dropped
    gigabytes: float = 0  # roughly, where it matters
    photos: bool = False

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def lacking_in(self, folder: Path) -> bool:
        """An archive is deleted only once it is fully unpacked."""
        return not (folder / self.gives).exists() or (self.name.endswith(".zip") and (folder / self.name).exists())


AUDIOCAPS_TABLES = [Source(f"{AUDIOCAPS}/{name}", name) for name in ("train.csv", "val.csv", "test.csv")]
AUDIOSET_TABLES = ["class_labels_indices.csv", "unbalanced_train_segments.csv"]
SOURCES = {
    "coco": [
        Source(KARPATHY, "dataset_coco.json"),
        Source(f"{COCO}/val2014.zip", "val2014", gigabytes=6.6, photos=True),
        Source(f"{COCO}/train2014.zip", "train2014", gigabytes=13.5, photos=True),
    ],
    "flickr30k": [Source(KARPATHY, "dataset_flickr30k.json")],
    "audiocaps": AUDIOCAPS_TABLES,
    "audiocaps_labels": [*AUDIOCAPS_TABLES, *(Source(f"{AUDIOSET}/csv/{name}", name) for name in AUDIOSET_TABLES)],
    "musiccaps": [
        Source(MUSICCAPS, "musiccaps-public.csv"),
        Source(f"{AUDIOSET}/features/features.tar.gz", "features.tar.gz", gigabytes=2.4),
    ],
    "soundscapes": [Source(ESC50, "meta", inside="ESC-50-master/", gigabytes=0.9)],
}
BY_HAND = {
    "flickr8k": "Flickr8k",
    "flickr30k": "The Flickr30k photos",
    "audiocaps": "The AudioCaps audio",
    "clotho": "Clotho",
}


def download_source(source: Source, folder: Path) -> None:
    if not source.name.endswith(".zip"):
        fetch(source.url, folder / source.gives)
    elif source.lacking_in(folder):
        unpack(fetch(source.url, folder / source.name), folder, lambda member: member.removeprefix(source.inside))
        (folder / source.name).unlink()
