"""A caption file in any format, as records: where each stands, and its cells by column name."""

import json
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from bertcap.config.plain_yaml import parse_yaml
from bertcap.config.settings import Columns
from bertcap.data.files import files_under, is_media_name
from bertcap.data.tables import (
    FILE_COLUMNS,
    ID_COLUMNS,
    SPLIT_NAMES,
    UNNAMED,
    Record,
    caption_columns,
    column_name,
    delimited_records,
    first_cells,
    first_row,
    holds_only_captions,
    is_header,
    no_header,
    sheet_records,
)
from bertcap.errors import InputError
from bertcap.system import limits
from bertcap.system.storage import read_text

FLICKR_LINE = re.compile(r"([^\t]+?)#\d+\t(.*)")
KEYED_LINE = re.compile(r".*\t|\S*\d\S*[\s,;|:]|\S+\.[A-Za-z]\w{2,3}[\s,;|#]")  # it begins with an id or a file name
FLAGS = ("isrejected", "isprecanned")  # VizWiz marks spam, and a stock sentence for photos that show nothing
TABLE_SUFFIXES = (".csv", ".tsv")
NOT_ITEMS = ("licenses", "categories")  # COCO's further tables


def read_records(path: Path, given: Columns, *, predicted: bool = False, bare: bool = False) -> list[Record]:
    """With `bare`, the file may hold captions alone, without ids: as a table, or one on each line."""
    suffix, fits = path.suffix.lower(), partial(is_header, given=given)
    fits_bare = partial(holds_only_captions, given=given)
    if path.is_dir():
        return _sidecars(path)
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path}: {suffix} files are not read; save the table as xlsx or CSV")
    if path.is_file() and path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is past the limit of {limits.TABLE_BYTES:,} bytes for a caption file")
    if suffix in (".xlsx", ".xlsm"):
        records = sheet_records(path, fits)
        if records is None and bare:
            records = _with_index(sheet_records(path, fits_bare))
        seen = first_row(path) if records is None else []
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
        if records is None and bare and suffix in TABLE_SUFFIXES:
            records = _with_index(delimited_records(text, path, fits_bare))
        elif records is None and bare and not given.changed():
            records = _plain_lines(text)
    if records is None:
        raise no_header(path, seen, predicted)
    return records


def _with_index(records: list[Record] | None) -> list[Record] | None:
    """pandas writes its index under no name. It holds the ids, unless it only counts the rows."""
    index = [cells.pop(UNNAMED, "") for _, cells in records or []]
    if not records or not any(index) or index == list(map(str, range(len(index)))):
        return records
    return [(place, cells | {"id": item}) for (place, cells), item in zip(records, index, strict=True)]


def _plain_lines(text: str) -> list[Record] | None:
    """An empty line is an empty caption, and keeps its place. None if most lines hold more than a caption."""
    lines = text.removesuffix("\n").split("\n")
    if sum(bool(KEYED_LINE.match(line)) for line in lines) >= len(lines) / 2:
        return None
    return [(f"line {number}", {"caption": line}) for number, line in enumerate(lines, 1)]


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
    lines = {n: _json_line(line, n, path) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    entries = _entries(list(lines.values()), path, given)
    return [_record(entry, f"line {number}", path) for number, entry in zip(lines, entries, strict=True)]


def _parsed(text: str, path: Path, first_line: int) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entry = dict(pairs)
        if len(entry) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            line = first_line + text.count("\n", 0, max(0, text.rfind(json.dumps(key, ensure_ascii=False))))
            raise InputError(f"{path}, near line {line}: the key {key!r} stands twice; give it one list")
        return entry

    def number(digits: str) -> int:
        if len(digits) > limits.NAME_CHARACTERS:
            raise InputError(
                f"{path}: a number of {len(digits):,} digits is past the limit of {limits.NAME_CHARACTERS:,}"
            )
        return int(digits)

    try:
        return json.loads(text, parse_float=str, parse_int=number, object_pairs_hook=once_each)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a caption file") from None


def _json_line(line: str, number: int, path: Path) -> Any:
    try:
        return _parsed(line, path, number)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number}: not valid JSON ({error.msg})") from None


def _document_records(document: Any, path: Path, given: Columns) -> list[Record]:
    try:
        entries = _entries(document, path, given)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a caption file in a known layout ({type(error).__name__}: {error})") from None
    return [_record(entry, f"entry {number}", path) for number, entry in enumerate(entries, 1)]


def _record(entry: object, place: str, path: Path) -> Record:
    if isinstance(entry, str | list):
        return place, {"caption": entry}
    if not isinstance(entry, dict):
        raise InputError(f"{path}, {place}: expected an object with a file name and a caption")
    return place, {column_name(key): value for key, value in entry.items()}


def _entries(document: Any, path: Path, given: Columns) -> list[Any]:
    if isinstance(document, list):
        if _is_one_item_each(document, given):
            return [_item(key, value) for entry in document for key, value in entry.items()]
        return document
    tables = {key: value for key, value in document.items() if _is_table(value) and key not in NOT_ITEMS}
    groups = [] if "annotations" in tables else _split_groups(document, tables, given)
    if groups:
        return [{"split": key} | entry for key in groups for entry in _entries(document[key], path, given)]
    if linked := _linked(tables, path, given):
        return linked
    if is_header(_names(document), given):  # JSON Lines of one line
        return [document]
    if len(tables) == 1 and not is_media_name(name := next(iter(tables))):
        return [_karpathy(entry) if "sentences" in entry and "imgid" in entry else entry for entry in tables[name]]
    return [_item(key, value) for key, value in document.items()]


def _names(entry: dict[str, Any]) -> list[str]:
    return list(map(column_name, entry))


def _item(key: str, value: Any) -> dict[str, Any]:
    return {"id": key} | (value if isinstance(value, dict) else {"caption": value})


def _is_one_item_each(entries: list[Any], given: Columns) -> bool:
    """As in `[{"101": "A dog runs."}, ...]`, where each key is an id, and not the name of a column."""
    if not all(isinstance(entry, dict) and len(entry) == 1 for entry in entries):
        return False
    keys = {key for entry in entries for key in entry}
    return len(keys) > 1 and not any(holds_only_captions([column_name(key)], given) for key in keys)


def _split_groups(document: dict[str, Any], tables: dict[str, Any], given: Columns) -> list[str]:
    """The keys under which the document groups its items by split."""
    usual = [key for key, value in document.items() if key.casefold() in SPLIT_NAMES and _is_group(value)]
    # In `{"101": [{"id": 7, "caption": ...}]}` the key is an item: it holds a number, or its entries name it again.
    of_items = [
        key
        for key, entries in tables.items()
        if is_header(_names(entries[0]), given)
        and key not in map(str, entries[0].values())
        and not (re.search(r"\d", key) and set(_names(entries[0])) & {*FILE_COLUMNS, *ID_COLUMNS} == {"id"})
    ]
    if usual or 1 < len(of_items) == len(tables):
        return [key for key in document if key in usual or key in tables]
    return []


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_group(value: Any) -> bool:
    """A split's items, and not the captions of an item that happens to be called `train`."""
    return _is_table(value) or value == [] or (isinstance(value, dict) and "caption" not in value)


def _linked(tables: dict[str, list[dict[str, Any]]], path: Path, given: Columns) -> list[dict[str, Any]]:
    """COCO's layout under any names: one table of items, and one of captions that name their items by id."""
    with_captions = [name for name, entries in tables.items() if caption_columns(_names(entries[0]), given)]
    if {"images", "annotations"} <= tables.keys():  # whatever else the file holds
        tables, with_captions = {name: tables[name] for name in ("images", "annotations")}, ["annotations"]
    if len(tables) != 2 or len(with_captions) != 1:
        return []
    notes, items_name = tables[with_captions[0]], next(name for name in tables if name not in with_captions)
    link, items = _link(notes, tables[items_name], given)
    if not link:
        return notes
    wanted = {*caption_columns(_names(notes[0]), given), *FLAGS}
    entries = []
    for number, note in enumerate(notes, 1):
        key = str(note[link])
        item = items.get(key)
        if not item:
            raise InputError(f"{path}, annotation {number}: its {link} {key} is not among the file's {items_name}")
        about = {column_name(name): value for name, value in item.items()}
        entry = {given.id or "id": key, "file": next((about[name] for name in FILE_COLUMNS if name in about), key)}
        entry |= {name: about[name] for name in map(column_name, ("split", given.split, given.file)) if name in about}
        entries.append(entry | {name: value for name, value in note.items() if column_name(name) in wanted})
    return entries


def _link(notes: list[dict[str, Any]], items: list[dict[str, Any]], given: Columns) -> tuple[str, dict[str, Any]]:
    """The key by which most captions find an item, and the items by that key's values."""
    named = [key for key in notes[0] if column_name(key) == column_name(given.id)]
    best: tuple[str, dict[str, Any]] = "", {}
    most = -1
    for key in named or [key for key in notes[0] if column_name(key).endswith("id") and column_name(key) != "id"]:
        by_id = {str(item.get(key, item.get("id"))): item for item in items}
        count = sum(str(note.get(key)) in by_id for note in notes)
        if count > most:
            best, most = (key, by_id), count
    return best


def _karpathy(image: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": image.get("cocoid", image["imgid"]),
        "file": "/".join(filter(None, [image.get("filepath"), image["filename"]])),
        "caption": image["sentences"],
        **({"split": image["split"]} if "split" in image else {}),
    }
