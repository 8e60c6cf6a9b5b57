"""Bottom-up region features in their three published forms, streamed one image at a time."""

import base64
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bertcap.errors import InputError, listing
from bertcap.system.progress import batches_of


def read_regions(source: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (id, (N, width) array) from an HDF5 file, a TSV file, or a folder of TSV or npz files.

    Images that the source lacks are an error before any is read.
    """
    tables = sorted([*source.glob("*.tsv"), *source.glob("*.tsv.[0-9]")]) if source.is_dir() else [source]
    if source.suffix.lower() in (".hdf5", ".h5"):
        return _hdf5(source, ids)
    return _tsv(tables, source, ids) if tables else _npz(source, ids)


def _require(absent: list[str], source: Path) -> None:
    if absent:
        raise InputError(f"{source} has no features for {len(absent):,} images: {listing(absent)}")


def _each(ids: list[str]) -> Iterator[str]:
    return (item for batch in batches_of(ids, 64, "region features") for item in batch)


def _hdf5(source: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    import h5py

    try:
        file = h5py.File(source, "r")
    except OSError as error:
        raise InputError(f"{source} cannot be read as HDF5 ({error})") from None
    with file:
        _require([item for item in ids if f"{item}_features" not in file], source)
        for item in _each(ids):
            yield item, file[f"{item}_features"][()]


def _npz(source: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    present = {path.stem for path in source.glob("*.npz")}
    _require([item for item in ids if item not in present], source)
    for item in _each(ids):
        path = source / f"{item}.npz"
        try:
            with np.load(path, allow_pickle=False) as file:
                vectors = file["feat" if "feat" in file else "z"]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} holds no plain array named feat or z ({error})") from None
        yield item, vectors.reshape(-1, vectors.shape[-1])


def _tsv(tables: list[Path], source: Path, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    places = {}
    for path in tables:
        with path.open("rb", buffering=1 << 22) as file:
            offset = 0
            for number, line in enumerate(file, 1):
                places[line[:64].split(b"\t")[0].decode(errors="replace")] = path, number, offset
                offset += len(line)
    _require([item for item in ids if item not in places], source)
    for item in _each(sorted(ids, key=places.__getitem__)):
        path, number, offset = places[item]
        with path.open("rb", buffering=1 << 20) as file:
            file.seek(offset)
            fields = file.readline().rstrip().split(b"\t")
        try:
            vectors = np.frombuffer(base64.b64decode(fields[5]), dtype="<f4").reshape(int(fields[3]), -1)
        except (ValueError, IndexError) as error:
            raise InputError(f"{path}, line {number}: not a row of region features ({error})") from None
        yield item, vectors
