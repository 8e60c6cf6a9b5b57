"""Any supported caption file, as one row per caption."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.config.limits import check_caption
from bertcap.data.tables import Record, column_name, delimited_records, sheet_records
from bertcap.errors import InputError
from bertcap.system.textfiles import read_text

# Column names as `column_name` writes them, the most specific first.
FILE_COLUMNS = (
    "filename", "file", "imagefile", "audiofile", "imagename", "imagefilename", "audiofilename", "imagepath",
    "audiopath", "filepath", "path", "image", "img", "photo", "picture", "audio", "sound", "clip", "wav",
)  # fmt: skip
ID_COLUMNS = ("youtubeid", "imageid", "audioid", "clipid", "itemid", "cocoid", "imgid", "id")
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
CAPTION_COLUMNS = [re.compile(rf"{name}s?\d*") for name in ("caption", "text", "sentence", "description", "comment")]
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
FLICKR_LINE = re.compile(r"([^\t]+?)#\d+\t(.*)")


def read_captions(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a caption file: one row per caption, with columns id and caption, and file and split where known.

    Reads CSV, TSV, xlsx, JSON and JSON Lines tables, long or wide, and the files of COCO, Karpathy's
    splits, Flickr8k, Flickr30k, AudioCaps and Clotho. Every cell is text.
    """
    return caption_rows(Path(path)).drop(columns="start_time", errors="ignore")


def caption_rows(path: Path) -> pd.DataFrame:
    """As `read_captions`, keeping AudioCaps' start times."""
    records = _records(path)
    if not records:
        raise InputError(f"{path} holds no captions")
    names = list(dict.fromkeys(name for _, cells in records for name in cells))
    if not _is_header(names):
        raise _no_header(path)
    sources = {
        "id": _first(ID_COLUMNS, names),
        "file": _first(FILE_COLUMNS, names),
        "split": _first(SPLIT_COLUMNS, names),
        "start_time": _first(("starttime",), names) if "youtubeid" in names else None,
    }
    columns = {column: name for column, name in sources.items() if name}
    caption_columns = _caption_columns(names)
    rows: list[dict[str, str]] = []
    for place, cells in records:
        where = f"{path}, {place}"
        item = {column: _cell(column, cells.get(name), where) for column, name in columns.items()}
        captions = [text for name in caption_columns for text in _captions(cells.get(name), where)]
        if not captions:
            raise InputError(f"{where}: no caption; write one, or remove the row")
        if not item.get("file", item.get("id")):
            raise InputError(f"{where}: a caption without a file name or id")
        rows += [{**item, "caption": caption} for caption in captions]
    return _identify(pd.DataFrame(rows, dtype=str), path)


def _first(wanted: tuple[str, ...], names: list[str]) -> str | None:
    return next((name for name in wanted if name in names), None)


def _caption_columns(names: list[str]) -> list[str]:
    groups = ([name for name in names if pattern.fullmatch(name)] for pattern in CAPTION_COLUMNS)
    return next(filter(None, groups), [])


def _is_header(names: list[str]) -> bool:
    return bool(_caption_columns(names) and _first(FILE_COLUMNS + ID_COLUMNS, names))


def _no_header(path: Path) -> InputError:
    return InputError(
        f"{path}: no header names both a caption column (caption, caption_1, text, description) "
        "and a file or id column (file_name, image, audio, id)"
    )


def _cell(column: str, value: object, where: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{where}: the {column} must be text, not {value!r:.60}")
    text = unicodedata.normalize("NFC", "" if value is None else str(value))
    if column == "file":  # a leading space stays: Clotho has such files
        return text.replace("\\", "/").rstrip().removeprefix("./")
    text = text.strip()
    if column == "split":
        if text.casefold() not in SPLIT_NAMES:
            raise InputError(f"{where}: the split {text!r} is none of train, val and test")
        return SPLIT_NAMES[text.casefold()]
    return text


def _captions(value: Any, where: str) -> Iterator[str]:
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict):  # one of Karpathy's sentences
            entry = entry.get("raw") or entry.get("caption") or " ".join(entry.get("tokens", []))
        if entry is not None and (text := " ".join(check_caption(entry, where).split())):
            yield unicodedata.normalize("NFC", text)


def _identify(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Give the captions of one item one id."""
    if "start_time" in table:  # AudioCaps: a video can give several clips
        several = table.groupby("id")["start_time"].transform("nunique") > 1
        table["id"] = table["id"].where(~several, table["id"] + "_" + table["start_time"])
    if "file" in table:
        pairs = table[["id", "file"]].drop_duplicates() if "id" in table else None
        if pairs is None or not (pairs["id"].is_unique and pairs["file"].is_unique and pairs["id"].all()):
            table["id"] = table["file"]  # an id column that numbers the captions says nothing about items
    if "split" in table:
        splits = table.groupby("id")["split"].nunique()
        if (splits > 1).any():
            raise InputError(f"{path}: {splits.idxmax()!r} stands in more than one split")
    return table[[name for name in ("id", "caption", "file", "split", "start_time") if name in table]]


def _records(path: Path) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path}: {suffix} files are not read; save the table as xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        records = sheet_records(path, _is_header)
    else:
        text = read_text(path)
        if not text.strip():
            return []
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _json_records(text, path)
        if FLICKR_LINE.match(text.lstrip()):
            return _flickr_records(text, path)
        records = delimited_records(text, path, _is_header)
    if records is None:
        raise _no_header(path)
    return records


def _flickr_records(text: str, path: Path) -> list[Record]:
    records: list[Record] = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := FLICKR_LINE.fullmatch(line):
            records.append((f"line {number}", {"file": match[1].strip(), "caption": match[2]}))
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected 'photo.jpg#0', a tab and a caption")
    return records


def _json_records(text: str, path: Path) -> list[Record]:
    try:
        document = json.loads(text, parse_float=str)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and path.suffix.lower() == ".json":
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
        return [_json_line(line, n, path) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        entries = _entries(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a caption file in a known layout ({type(error).__name__}: {error})") from None
    return [_record(entry, f"entry {number}", path) for number, entry in enumerate(entries, 1)]


def _json_line(line: str, number: int, path: Path) -> Record:
    try:
        return _record(json.loads(line, parse_float=str), f"line {number}", path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number}: not valid JSON ({error.msg})") from None


def _record(entry: object, place: str, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise InputError(f"{path}, {place}: expected an object with a file name and a caption")
    return place, {column_name(key): value for key, value in entry.items()}


def _entries(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if "annotations" in document and "images" in document:  # COCO
        files = {str(image["id"]): image.get("file_name", str(image["id"])) for image in document["images"]}
        return [
            {"id": a["image_id"], "file": files[str(a["image_id"])], "caption": a["caption"]}
            for a in document["annotations"]
        ]
    tables = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(tables) == 1:
        return [_karpathy(entry) if "sentences" in entry and "imgid" in entry else entry for entry in tables[0]]
    if _is_header([column_name(key) for key in document]):  # JSON Lines of one line
        return [document]
    return [{"id": key, "caption": value} for key, value in document.items()]


def _karpathy(image: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": image.get("cocoid", image["imgid"]),
        "file": "/".join(filter(None, [image.get("filepath"), image["filename"]])),
        "caption": image["sentences"],
        **({"split": image["split"]} if "split" in image else {}),
    }
