"""What AudioSet (Gemmeke et al. 2017) publishes about a clip: its labels, and its VGGish features."""

import csv
import io
import struct
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bertcap.data.sources import CLASSES, SEGMENTS
from bertcap.errors import InputError, listing
from bertcap.system.progress import Progress
from bertcap.system.storage import read_text

VIDEO_CHARACTERS = 11  # a longer id has had its start time added


def read_labels(folder: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (id, (labels, 527) array), with a one-hot row for each of the clip's labels."""
    rows = csv.reader(io.StringIO(read_text(folder / CLASSES)))
    classes = {mid: number for number, mid in enumerate(row[1] for row in rows if row and row[0].isdigit())}
    wanted, labels = {item[:VIDEO_CHARACTERS] for item in ids}, {}
    for path in sorted(folder.glob(SEGMENTS)):
        for line, row in enumerate(csv.reader(io.StringIO(read_text(path)), skipinitialspace=True), 1):
            if row and row[0] in wanted:
                labels[row[0]] = [mid for cell in row[3:] for mid in cell.strip('" ').split(",") if mid]
                if not labels[row[0]] or not classes.keys() >= set(labels[row[0]]):
                    raise InputError(f"{path}, line {line}: expected a video, two times and labels of {CLASSES}")
    if absent := sorted(wanted - labels.keys()):
        raise InputError(f"the {SEGMENTS} in {folder} have no labels for {len(absent):,} clips: {listing(absent)}")
    one_hot = np.eye(len(classes), dtype=np.float32)
    return ((item, one_hot[[classes[mid] for mid in labels[item[:VIDEO_CHARACTERS]]]]) for item in ids)


def dequantised(stored: np.ndarray) -> np.ndarray:
    """VGGish's features are published as bytes, which stand for values from −2 to 2."""
    return stored * (4 / 255) - 2 if stored.dtype == np.uint8 else stored


def read_vggish(source: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (id, (seconds, 128) bytes) from AudioSet's features.tar.gz, or from the folder that it unpacks to."""
    wanted, found = set(ids), {}
    try:
        with Progress("VGGish features") as progress:
            for shard in _shards(source, {item[:2].lower() for item in ids}):
                for example in _records(shard):
                    context, lists = (_named(_first(example, number)) for number in (1, 2))
                    video = _first(context["video_id"], 1, 1).decode()
                    if video in wanted:
                        frames = [_first(frame, 1, 1) for frame in _fields(lists["audio_embedding"], 1)]
                        found[video] = np.frombuffer(b"".join(frames), np.uint8).reshape(len(frames), -1)
                progress.show(f"{len(found):,} of {len(ids):,} clips")
                if len(found) == len(wanted):
                    break
    except (tarfile.TarError, EOFError, OSError, struct.error, LookupError, ValueError) as error:
        raise InputError(f"{source} is damaged, or is not AudioSet's feature archive ({error})") from None
    if absent := [item for item in ids if item not in found]:
        lost = "; a disk that ignores case loses shards in unpacking, so use features.tar.gz" if source.is_dir() else ""
        raise InputError(f"{source} has no features for {len(absent):,} clips: {listing(absent)}{lost}")
    return ((item, found[item]) for item in ids)


def _shards(source: Path, prefixes: set[str]) -> Iterator[bytes]:
    """A shard is named after the first two characters of its videos' ids."""

    def needed(name: str) -> bool:
        return name.endswith(".tfrecord") and name.rpartition("/")[2][:2].lower() in prefixes

    if source.is_dir():
        yield from (path.read_bytes() for path in sorted(source.rglob("*.tfrecord")) if needed(path.name))
        return
    with tarfile.open(source, "r|*") as archive:
        for member in archive:
            if member.isfile() and needed(member.name) and (file := archive.extractfile(member)):
                yield file.read()


def _records(shard: bytes) -> Iterator[bytes]:
    """TFRecord: a length of 8 bytes, its checksum of 4, the record, and its checksum of 4."""
    at = 0
    while at < len(shard):
        (length,) = struct.unpack_from("<Q", shard, at)
        at = at + length + 16
        if at > len(shard):
            raise EOFError("a shard is cut short")
        yield shard[at - length - 4 : at - 4]


def _fields(message: bytes, number: int) -> list[bytes]:
    """The values of one field of a protocol buffer. In a SequenceExample, all that is read here is length-prefixed."""
    at, values = 0, []
    while at < len(message):
        tag, length, shift = message[at], 0, 0
        while True:
            at += 1
            length, shift = length | (message[at] & 127) << shift, shift + 7
            if message[at] < 128:
                break
        values += [message[at + 1 : at + 1 + length]] if tag >> 3 == number else []
        at += 1 + length
    return values


def _first(message: bytes, *path: int) -> bytes:
    for number in path:
        message = _fields(message, number)[0]
    return message


def _named(message: bytes) -> dict[str, bytes]:
    return {_first(entry, 1).decode(): _first(entry, 2) for entry in _fields(message, 1)}
