"""A caption file in any format, as records: where each stands, and its cells by column name."""

import json
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from bertcap.config import limits
from bertcap.config.plain_yaml import parse_yaml
from bertcap.config.settings import Columns
from bertcap.data.columns import SPLIT_NAMES, is_header, no_header
from bertcap.data.files import files_under, is_media_name
from bertcap.data.tables import Record, column_name, delimited_records, first_cells, sheet_records
from bertcap.errors import InputError
from bertcap.system.textfiles import read_text

FLICKR_LINE = re.compile(r"([^\t]+?)#\d+\t(.*)")


def read_records(path: Path, given: Columns) -> list[Record]:
    suffix, fits = path.suffix.lower(), partial(is_header, given=given)
    if path.is_dir():
        return _sidecars(path)
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path}: {suffix} files are not read; save the table as xlsx or CSV")
    if path.is_file() and path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is past the limit of {limits.TABLE_BYTES:,} bytes for a caption file")
    if suffix in (".xlsx", ".xlsm"):
        records, seen = sheet_records(path, fits), ["no such row"]
    elif not (text := read_text(path)).strip():
        return []
    elif suffix != ".json" and text.count("\n") > limits.TABLE_LINES:
        raise InputError(f"{path} is past the limit of {limits.TABLE_LINES:,} lines for a caption file")
    elif suffix in (".json", ".jsonl", ".ndjson"):
        return _json_records(text, path, given)
    elif suffix in (".yaml", ".yml"):
        return _document_records(parse_yaml(text, str(path)), path, given)
    elif FLICKR_LINE.match(text.lstrip()):
        return _flickr_records(text, path)
    else:
        records, seen = delimited_records(text, path, fits), first_cells(text)
    if records is None:
        raise no_header(path, seen)
    return records


def _sidecars(folder: Path) -> list[Record]:
    """Each photo or sound that has a .txt file of its name beside it, with a caption on each line of that."""
    names = list(files_under(folder))
    texts = {name[:-4]: name for name in names if name.lower().endswith(".txt")}
    pairs = ((name, texts.get(name) or texts.get(name.rpartition(".")[0])) for name in filter(is_media_name, names))
    return [(text, {"file": name, "caption": read_text(folder / text).split("\n")}) for name, text in pairs if text]


def _flickr_records(text: str, path: Path) -> list[Record]:
    records: list[Record] = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := FLICKR_LINE.fullmatch(line):
            records.append((f"line {number}", {"file": match[1].strip(), "caption": match[2]}))
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected 'photo.jpg#0', a tab and a caption")
    return records


def _json_records(text: str, path: Path, given: Columns) -> list[Record]:
    try:
        return _document_records(_parsed(text, path, 1), path, given)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and path.suffix.lower() == ".json":
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    return [_json_line(line, n, path) for n, line in enumerate(text.split("\n"), 1) if line.strip()]


def _parsed(text: str, path: Path, first_line: int) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entry := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            line = first_line + text.count("\n", 0, max(0, text.rfind(json.dumps(key, ensure_ascii=False))))
            raise InputError(f"{path}, near line {line}: the key {key!r} stands twice; give it one list")
        return entry

    try:
        return json.loads(text, parse_float=str, object_pairs_hook=once_each)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a caption file") from None


def _json_line(line: str, number: int, path: Path) -> Record:
    try:
        return _record(_parsed(line, path, number), f"line {number}", path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number}: not valid JSON ({error.msg})") from None


def _document_records(document: Any, path: Path, given: Columns) -> list[Record]:
    try:
        entries = _entries(document, path, given)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a caption file in a known layout ({type(error).__name__}: {error})") from None
    return [_record(entry, f"entry {number}", path) for number, entry in enumerate(entries, 1)]


def _record(entry: object, place: str, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise InputError(f"{path}, {place}: expected an object with a file name and a caption")
    return place, {column_name(key): value for key, value in entry.items()}


def _entries(document: Any, path: Path, given: Columns) -> list[Any]:
    if isinstance(document, list):
        return document
    if "annotations" in document and "images" in document:
        return _coco(document, path)
    if groups := [key for key, value in document.items() if key.casefold() in SPLIT_NAMES and _is_group(value)]:
        if others := [key for key, value in document.items() if key not in groups and _is_table(value)]:
            raise InputError(f"{path}: the group {others[0]!r} is none of train, val and test")
        return [{"split": key} | entry for key in groups for entry in _entries(document[key], path, given)]
    if is_header([column_name(key) for key in document], given):  # JSON Lines of one line
        return [document]
    tables = [key for key, value in document.items() if _is_table(value)]
    if len(tables) == 1 and not is_media_name(tables[0]):
        return [
            _karpathy(entry) if "sentences" in entry and "imgid" in entry else entry for entry in document[tables[0]]
        ]
    return [{"id": key} | (value if isinstance(value, dict) else {"caption": value}) for key, value in document.items()]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_group(value: Any) -> bool:
    """A split's items, and not the captions of an item that happens to be called `train`."""
    return _is_table(value) or value == [] or (isinstance(value, dict) and "caption" not in value)


def _coco(document: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    images, entries = {str(image["id"]): image for image in document["images"]}, []
    for number, note in enumerate(document["annotations"], 1):
        if not (image := images.get(item := str(note["image_id"]))):
            raise InputError(f"{path}, annotation {number}: its image_id {item} is not among the file's images")
        flags = {key: note[key] for key in ("is_rejected", "is_precanned") if key in note}
        split = {"split": image["split"]} if "split" in image else {}
        entries.append({"id": item, "file": image.get("file_name", item), "caption": note["caption"], **flags, **split})
    return entries


def _karpathy(image: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": image.get("cocoid", image["imgid"]),
        "file": "/".join(filter(None, [image.get("filepath"), image["filename"]])),
        "caption": image["sentences"],
        **({"split": image["split"]} if "split" in image else {}),
    }
