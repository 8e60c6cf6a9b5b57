"""The parts of the data sets that have a stable public address, for `--download`."""

from dataclasses import dataclass
from pathlib import Path

from bertcap.system.download import fetch, unpack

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


AUDIOCAPS_TABLES = [Source(f"{AUDIOCAPS}/{name}", name) for name in ("train.csv", "val.csv", "test.csv")]
AUDIOSET_TABLES = ["class_labels_indices.csv", "unbalanced_train_segments.csv"]
SOURCES = {
    "coco": [
        Source(KARPATHY, "dataset_coco.json"),
        Source(f"{COCO}/val2014.zip", "val2014"),
        Source(f"{COCO}/train2014.zip", "train2014"),
    ],
    "flickr30k": [Source(KARPATHY, "dataset_flickr30k.json")],
    "audiocaps": AUDIOCAPS_TABLES,
    "audiocaps_labels": [*AUDIOCAPS_TABLES, *(Source(f"{AUDIOSET}/csv/{name}", name) for name in AUDIOSET_TABLES)],
    "musiccaps": [
        Source(MUSICCAPS, "musiccaps-public.csv"),
        Source(f"{AUDIOSET}/features/features.tar.gz", "features.tar.gz"),
    ],
    "soundscapes": [Source(ESC50, "meta", inside="ESC-50-master/")],
}
BY_HAND = {
    "flickr8k": "Flickr8k",
    "flickr30k": "The Flickr30k photos",
    "audiocaps": "The AudioCaps audio",
    "clotho": "Clotho",
}


def download_source(source: Source, folder: Path) -> None:
    """Fetch and unpack one source, unless it is there. An archive is deleted only once it is fully unpacked."""
    name = source.url.rpartition("/")[2]
    if not name.endswith(".zip"):
        fetch(source.url, folder / source.gives)
    elif (folder / name).exists() or not (folder / source.gives).exists():
        unpack(fetch(source.url, folder / name), folder, lambda member: member.removeprefix(source.inside))
        (folder / name).unlink()
