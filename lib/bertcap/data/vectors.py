"""Ready vectors for photos or sounds: bottom-up regions, npz, safetensors or HDF5 files, or a folder of npy files."""

import base64
import hashlib
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open

from bertcap.data.captions import match_names
from bertcap.data.files import files_under
from bertcap.errors import InputError, listing
from bertcap.system.progress import batches_of

# Bottom-up region features in their three published forms, streamed one image at a time.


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


# Ready vectors for photos or sounds, from npz, safetensors or HDF5 files, or a folder of .npy files.

Arrays = Mapping[str, Callable[[], Any]]  # each is read when it is called
FEW_VALUES = 8  # vectors with no more different values than this are taken for tags or counts
FORMS = "an .npz, .safetensors or HDF5 file, or a folder of .npy files"


def read_vectors(source: Path, corpus: pd.DataFrame, ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (id, (n, width) array). Items that the source lacks are an error before any is read."""
    with _by_item(source, corpus) as (arrays, names):
        if absent := [item for item in ids if item not in names]:
            raise InputError(
                f"{source} has no vectors for {len(absent):,} items: {listing(absent)}. "
                f"It holds {listing(arrays, 3) or 'no arrays'}"
            )
        for batch in batches_of(ids, 256, "vectors"):
            yield from ((item, _rows(np.asarray(arrays[names[item]]()), item, source)) for item in batch)


def is_audioset_archive(source: Path) -> bool:
    return source.name.endswith(".tar.gz") or (source.is_dir() and any(source.rglob("*.tfrecord")))


def vector_hashes(source: Path, corpus: pd.DataFrame) -> dict[str, str]:
    """{id: hash}, for the items whose vectors an encoder made. Tags and counts are the same for many items."""
    if is_audioset_archive(source):
        return {}
    hashes = {}
    with _by_item(source, corpus) as (arrays, names):
        for item, name in names.items():
            rows = _rows(np.asarray(arrays[name]()), item, source)
            if len(np.unique(rows.ravel()[:4096])) > FEW_VALUES:
                hashes[item] = vector_hash(rows)
    return hashes


def vector_hash(rows: np.ndarray) -> str:
    return hashlib.sha256(rows.astype("<f4").tobytes()).hexdigest()


@contextmanager
def _by_item(source: Path, corpus: pd.DataFrame) -> Iterator[tuple[Arrays, dict[str, str]]]:
    """The source's arrays by name, and the name of each item that has one."""
    try:
        with ExitStack() as stack:
            arrays = _opened(source, stack)
            if {"ids", "features"} <= arrays.keys():
                arrays = _by_row(arrays, source)
            yield arrays, {item: name for name, item in match_names(arrays, corpus).items()}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, SafetensorError) as error:
        cause = "it holds Python objects, or is damaged" if "pickle" in str(error) else error
        raise InputError(f"{source} cannot be read as {FORMS}: {cause}") from None


def _opened(source: Path, stack: ExitStack) -> Arrays:
    if source.is_dir():
        names = (name for name in files_under(source) if name.lower().endswith(".npy"))
        return {name[:-4]: partial(np.load, source / name, allow_pickle=False) for name in names}
    suffix = source.suffix.lower()
    if suffix == ".npz":
        archive = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(source.open("rb")), allow_pickle=False))
        return {name: partial(archive.__getitem__, name) for name in archive}
    if suffix == ".safetensors":
        tensors = stack.enter_context(safe_open(source, "pt"))

        def tensor(name: str) -> np.ndarray:
            x = tensors.get_tensor(name)
            return (x.float() if x.is_floating_point() else x).numpy()  # NumPy has no bfloat16

        return {name: partial(tensor, name) for name in tensors.offset_keys()}
    if suffix in (".h5", ".hdf5"):
        import h5py

        file, found = stack.enter_context(h5py.File(source, "r")), list[str]()
        file.visititems(lambda name, node: found.append(name) if isinstance(node, h5py.Dataset) else None)
        return {name: partial(file.__getitem__, name) for name in found}
    raise InputError(f"{source} is not {FORMS}")


def _by_row(arrays: Arrays, source: Path) -> Arrays:
    """From the parallel arrays `ids` and `features`. If those are padded, `lengths` or `n_frames` says where."""
    ids = [name.decode() if isinstance(name, bytes) else str(name) for name in np.ravel(arrays["ids"]()).tolist()]
    features = arrays["features"]()
    counts = arrays.get("lengths") or arrays.get("n_frames")
    lengths = np.ravel(counts()).tolist() if counts else [None] * len(ids)
    if features.ndim < 2 or not len(ids) == len(features) == len(lengths):
        raise InputError(f"{source} has {len(ids):,} ids, but features of shape {features.shape}, or other lengths")
    if twice := pd.Index(ids)[pd.Index(ids).duplicated()].tolist():
        raise InputError(f"{source} has these ids more than once: {listing(twice)}")
    if counts and features.ndim == 2:
        raise InputError(f"{source} gives lengths, so its features should have the shape (items, rows, width)")

    def item(row: int) -> np.ndarray:
        return features[row][: lengths[row]]

    return {name: partial(item, row) for row, name in enumerate(ids)}


def _rows(array: np.ndarray, item: str, source: Path) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source}: the vectors of {item!r} are not numbers")
    if not array.size or not array.ndim or array.shape[:-2] not in ((), (1,)):
        raise InputError(f"{source}: the vectors of {item!r} have shape {array.shape}, not (width,) or (rows, width)")
    return array.reshape(-1, array.shape[-1])
