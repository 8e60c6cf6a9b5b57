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
