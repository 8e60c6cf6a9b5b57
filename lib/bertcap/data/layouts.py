"""Data sets in their publishers' layouts, each read into the corpus table: id, file, split, caption."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.config.settings import SPLITS, Data
from bertcap.data.audit import first_twins
from bertcap.data.captions import caption_rows, read_captions
from bertcap.data.files import Finder
from bertcap.data.sources import MARKERS, find_in
from bertcap.data.tables import delimited_records
from bertcap.errors import InputError, listing
from bertcap.system.limits import check_caption
from bertcap.system.storage import read_text

AUDIOCAPS = ("audiocaps", "audiocaps_labels")
# How people name AudioCaps clips. One scheme serves a whole split, since ids may themselves begin with Y.
CLIP_NAMES = ["Y{video}", "{video}", "{video}_{start}", "Y{video}_{start}", "{video}_{start_ms}_{end_ms}"]


def read_layout(data: Data, folder: Path, modality: str, vectors: Path | None = None) -> pd.DataFrame:
    """The corpus table. `file` is relative to `folder`; where the file is absent it is the name that was sought."""
    finder = Finder(folder, modality)
    if data.layout in AUDIOCAPS:
        return _joined([_audiocaps(folder, split, finder) for split in SPLITS], folder)
    table = _table(data, folder)
    names = table["file" if "file" in table else "id"]
    found = finder.join(names.unique().tolist())
    table["file"] = [found.get(name, name) for name in names.tolist()]
    if data.resplit or "split" not in table:
        table["split"] = seeded_split(first_twins(table, folder, vectors), data.held_out, data.seed)
    return table[["id", "file", "split", "caption"]]  # which keeps `attrs["reading"]`


def layout_captions(data: Data, folder: Path) -> list[str]:
    """Every caption of the data set, without a look at its photos or sounds."""
    if data.layout in AUDIOCAPS:
        return [text for split in SPLITS for text in caption_rows(_required(folder, f"{split}.csv"))["caption"]]
    if data.layout == "flickr8k":  # some of its photos are in no split
        return read_captions(_required(folder, *MARKERS["flickr8k"]))["caption"].tolist()
    return _table(data, folder)["caption"].tolist()


def _table(data: Data, folder: Path) -> pd.DataFrame:
    if data.layout == "flickr8k":
        return _flickr8k(folder)
    if data.layout == "clotho":
        return _clotho(folder)
    path = folder / data.captions if data.captions else _required(folder, *MARKERS[data.layout])
    if data.layout == "musiccaps":
        return _musiccaps(path, data)
    return _coco_annotations(folder) if path.name == "captions_val2014.json" else read_captions(path, data.columns)


def seeded_order(keys: list[str], seed: int) -> list[str]:
    """A shuffle that does not depend on the order of the rows."""
    return sorted(keys, key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())


def seeded_split(items: pd.Series, held_out: float, seed: int) -> pd.Series:
    order = seeded_order(list(items.unique()), seed)
    size = max(2, round(held_out * len(order)))
    if len(order) <= 2 * size:
        raise InputError(f"{len(order)} different items are too few to split into train, val and test")
    return items.map({item: "test" if n < size else "val" if n < 2 * size else "train" for n, item in enumerate(order)})


def _required(folder: Path, *names: str) -> Path:
    if path := find_in(folder, *names):
        return path
    raise InputError(f"{folder} holds no {' or '.join(names)} (docs/data.md)")


def _joined(tables: list[pd.DataFrame], folder: Path) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)[["id", "file", "split", "caption"]]
    splits = table.groupby("id")["split"].nunique()
    if (splits > 1).any():
        raise InputError(f"{folder}: {listing(splits.index[splits > 1])} stand in more than one split")
    return table


def _flickr8k(folder: Path) -> pd.DataFrame:
    table = read_captions(_required(folder, "Flickr8k.token.txt"))
    parts = []
    for split, name in zip(SPLITS, ("train", "dev", "test"), strict=True):
        photos = read_text(_required(folder, f"Flickr_8k.{name}Images.txt")).split()
        parts.append(table[table["id"].isin(photos)].assign(split=split))
    return _joined(parts, folder)


def _coco_annotations(folder: Path) -> pd.DataFrame:
    """COCO's own files, split by the lists of annotation ids that come with the M2 Transformer."""
    splits = {}
    for name, split in {"train": "train", "restval": "train", "dev": "val", "test": "test"}.items():
        ids = _required(folder, f"coco_{name}_ids.npy", "dataset_coco.json")
        splits.update(dict.fromkeys(np.load(ids, allow_pickle=False).tolist(), split))
    parts = []
    for path in filter(None, (find_in(folder, f"captions_{part}2014.json") for part in ("train", "val"))):
        annotations = json.loads(read_text(path))["annotations"]
        images = {str(a["image_id"]): splits[a["id"]] for a in annotations if a["id"] in splits}
        table = read_captions(path)
        parts.append(table.assign(split=table["id"].map(images)).dropna())
    return _joined(parts, folder)


def _audiocaps(folder: Path, split: str, finder: Finder) -> pd.DataFrame:
    table = caption_rows(_required(folder, f"{split}.csv")).assign(split=split)
    if "file" in table:
        schemes = [table["file"].tolist()]
    else:
        starts = table["start_time"] if "start_time" in table else ["0"] * len(table)
        # Video ids have 11 characters; a longer id has had its start time added.
        clips = [(i if len(i) <= 11 else i.removesuffix(f"_{s}"), s) for i, s in zip(table["id"], starts, strict=True)]
        times = [(v, s, 1000 * int(s) if s.isdigit() else 0) for v, s in clips]
        schemes = [
            [name.format(video=v, start=s, start_ms=ms, end_ms=ms + 10_000) + ".wav" for v, s, ms in times]
            for name in CLIP_NAMES
        ]
    if "audiocap_id" in table:  # audiocaps-download saves a clip under the number of each of its captions
        numbers = table["audiocap_id"] + ".wav"
        present = numbers.where([bool(finder.find(f"{split}/{name}")) for name in numbers])
        schemes.append(present.groupby(table["id"]).transform("first").fillna(numbers).tolist())
    best: list[str] = []
    most = -1
    for names in schemes:
        # A video's id is enough: the copies that people have lie in folders of any name.
        found = [
            finder.find(f"{split}/{name}", exact_case=True) or finder.find(name, exact_case=True) for name in names
        ]
        count = len({paths[0] for paths in found if paths})
        if count > most:
            best, most = [paths[0] if paths else name for paths, name in zip(found, names, strict=True)], count
    return table.assign(file=best)


def _musiccaps(path: Path, data: Data) -> pd.DataFrame:
    """AudioSet's evaluation clips are the test split. There is no validation split, so `held_out` makes one."""
    needed = {"ytid", "caption", "isaudioseteval"}
    records = delimited_records(read_text(path), path, needed.issubset)
    if not records:
        raise InputError(f"{path} should have MusicCaps' columns ytid, caption and is_audioset_eval")
    rows = []
    for place, cells in records:
        item, caption, tested = (
            " ".join(str(cells.get(name, "")).split()) for name in ("ytid", "caption", "isaudioseteval")
        )
        if not item or tested.lower() not in ("true", "false"):
            raise InputError(f"{path}, {place}: expected a ytid, and True or False under is_audioset_eval")
        rows.append((item, check_caption(caption, f"{path}, {place}"), "test" if tested.lower() == "true" else "train"))
    table = pd.DataFrame(rows, columns=["id", "caption", "split"])
    order = seeded_order(list(table.loc[table["split"] == "train", "id"].unique()), data.seed)
    table.loc[table["id"].isin(order[: max(2, round(data.held_out * len(order)))]), "split"] = "val"
    return table


def _clotho(folder: Path) -> pd.DataFrame:
    parts = []
    for split, name in zip(SPLITS, ("development", "validation", "evaluation"), strict=True):
        table = read_captions(_required(folder, f"clotho_captions_{name}.csv"))
        # A few names occur in two splits, for different sounds.
        parts.append(table.assign(id=f"{name}/" + table["id"], file=f"{name}/" + table["file"], split=split))
    return _joined(parts, folder)
