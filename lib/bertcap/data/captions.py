"""Any supported caption file as one row per caption, and which item each name in it means."""

import ast
import glob
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.config.settings import Columns, checked
from bertcap.data.caption_formats import FLAGS, read_records
from bertcap.data.files import SUFFIXES, is_media_name
from bertcap.data.tables import NAMING, SPLIT_NAMES, Chosen, Record, choose_columns, holds_only_captions
from bertcap.errors import InputError
from bertcap.system.limits import NAME_CHARACTERS, check_caption

# Which item each name in a user's file means, where the file may name items by id or by file name.

MEDIA = {suffix[1:] for suffixes in SUFFIXES.values() for suffix in suffixes}
COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})")  # the number is the photo's id


def _keys(names: Iterable[str], suffix: bool, folder: bool) -> list[str | None]:
    """Each name, with or without these parts. Names that then look alike match nothing."""
    keys = []
    for name in names:
        key = unicodedata.normalize("NFC", name if folder else name.rpartition("/")[2])
        stem, dot, ending = key.rpartition(".")
        if dot and not suffix and ending.lower() in MEDIA:
            key = stem
        coco = COCO_NAME.fullmatch(key)
        keys.append(str(int(coco[1])) if coco else key)
    counts = Counter(keys)
    return [key if counts[key] == 1 else None for key in keys]


def match_names(names: Collection[str], corpus: pd.DataFrame) -> dict[str, str]:
    """{name: id}, for the distinct `names` that mean an item. The way of naming that finds most serves them all.

    Folders are dropped on one side at most, so `dogs/1.jpg` never means `cats/1.jpg`.
    """
    items = corpus.drop_duplicates("id")
    ids = items["id"].tolist()
    best: dict[str, str] = {}
    folders = (True, True), (False, True), (True, False)
    for (ours, theirs), suffix, column in product(folders, (True, False), ("id", "file")):
        known = dict(zip(_keys(items[column].tolist(), suffix, ours), ids, strict=True))
        pairs = zip(names, _keys(names, suffix, theirs), strict=True)
        best = max(best, {name: known[key] for name, key in pairs if key and key in known}, key=len)
        if len(best) == min(len(names), len(ids)):
            break
    return best


# Any supported caption file, as one row per caption.

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
LISTED = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)*\]")  # as Python, NumPy and JSON write a list of texts
SPOILT = re.compile(r"#(NAME\?|REF!|VALUE!|N/A|NUM!|DIV/0!|ERROR!)|\d[.,]\d+E\+\d+")  # what a spreadsheet makes of ids
SPLIT_FILE = re.compile(rf"(.*?)(?:{'|'.join(SPLIT_NAMES)}|development)\d*\.\w+", re.IGNORECASE)
TEXT_KEYS = ("raw", "caption", "sentence", "text")


def read_captions(
    path: str | os.PathLike[str], columns: Columns | Mapping[str, Any] | None = None, *, predictions: bool = False
) -> pd.DataFrame:
    """Read a caption file: one row per caption, with columns id and caption, and file and split where known.

    Reads CSV, TSV, xlsx, JSON, JSON Lines and YAML tables, long or wide; the files of COCO, Karpathy's splits,
    Flickr8k, Flickr30k, AudioCaps and Clotho; and a folder with a .txt beside each file. Every cell is text.
    `columns` names the table's `file`, `id`, `caption` or `split` columns. `attrs["reading"]` says which were used.
    With `predictions`, a column such as caption_predicted is preferred, and a caption may be empty.
    """
    given = columns if isinstance(columns, Columns) else checked(Columns, **columns or {})
    table = caption_rows(Path(path), given, predictions)
    return table.drop(columns=["start_time", "audiocap_id", "original"], errors="ignore")


def caption_rows(
    path: Path, given: Columns | None = None, predictions: bool = False, *, scoring: bool = False
) -> pd.DataFrame:
    """As `read_captions`, keeping AudioCaps' start times and caption numbers, and the `original` of a copy.

    A file that is read for `scoring` may have splits of any name. It may also lack ids. Its rows' numbers then stand
    in for them, and `attrs["by_row"]` is true.
    """
    given = given or Columns()
    every = read_records(path, given, predicted=predictions, bare=scoring)
    by_row = scoring and holds_only_captions(list({name for _, cells in every for name in cells}), given)
    if by_row:
        every = [(place, cells | {"id": number}) for number, (place, cells) in enumerate(every, 1)]
    records = [(place, cells) for place, cells in every if not any(_is_true(cells.get(flag)) for flag in FLAGS)]
    if not records:
        raise InputError(f"{path} holds no captions")
    chosen = choose_columns(records, given, path, predictions)
    _check_not_tokens(records, chosen, path)
    coco_results = path.suffix.lower() == ".json" and records[0][1].keys() == {"imageid", "caption"}
    rows: list[tuple[str, ...]] = []
    for place, cells in records:
        where = f"{path}, {place}"
        item = {role: _cell(role, cells.get(name), where) for role, name in chosen.roles.items()}
        if not scoring and item.get("split", "train") not in SPLIT_NAMES:
            raise InputError(f"{where}: the split {item['split']!r} is none of train, val and test")
        captions = [text for name in chosen.captions for text in captions_in(cells.get(name), where)]
        if all(cells.get(name) is None for name in chosen.captions):
            raise InputError(f"{where}: no caption; the cell {chosen.captions[0]!r} is missing")
        if not captions and not (predictions or coco_results):
            raise InputError(f"{where}: no caption")
        if not item.get("file", item.get("id")):
            raise InputError(f"{where}: a caption without a file name or id")
        rows += [(*item.values(), caption) for caption in captions or [""]]
    table = _identify(pd.DataFrame(rows, columns=[*chosen.roles, "caption"], dtype=str), chosen, path)
    dropped = len(every) - len(records)
    reading = "It has no ids, so its rows count in their order." if by_row else str(chosen)
    if dropped:
        reading += f" {dropped:,} rejected or canned captions are left out."
    table.attrs |= {"reading": reading, "by_row": by_row, "path": str(path)}
    return table


def other_splits(path: Path) -> Iterator[str]:
    """The captions beside this file, where a data set has one for each split, as AudioCaps and Clotho do."""
    if named := SPLIT_FILE.fullmatch(path.name):
        for other in sorted(path.parent.glob(f"*{glob.escape(path.suffix)}")):
            if other != path and (theirs := SPLIT_FILE.fullmatch(other.name)) and theirs[1] == named[1]:
                yield from caption_rows(other, scoring=True)["caption"]


def _is_true(cell: object) -> bool:
    return cell is not None and str(cell).strip().casefold() in ("true", "1")


def _cell(column: str, value: object, where: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{where}: the {column} must be text, not {value!r:.60}")
    text = unicodedata.normalize("NFC", "" if value is None else str(value))
    if column == "original":
        return text
    if len(text) > NAME_CHARACTERS:
        raise InputError(f"{where}: this {column} of {len(text):,} characters is past the limit of {NAME_CHARACTERS:,}")
    if SPOILT.fullmatch(text):
        raise InputError(f"{where}: a spreadsheet has turned this {column} into {text}; import that column as text")
    if column == "file":  # a leading space stays: Clotho has such files
        return text.replace("\\", "/").rstrip().removeprefix("./")
    text = text.strip()
    return SPLIT_NAMES.get(text.casefold(), text) if column == "split" else text


def _unpacked(value: Any) -> Any:
    """A list or an object that was written into a cell, as that list or object."""
    if isinstance(value, str) and (text := value.strip())[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            return parsed if isinstance(parsed, dict) or _has_texts(parsed) else value
        with suppress(ValueError, SyntaxError, RecursionError, TypeError, MemoryError):
            if LISTED.fullmatch(text):  # NumPy leaves the commas out, and Python would then join the texts
                return list(map(ast.literal_eval, re.findall(QUOTED, text)))
            parsed = ast.literal_eval(text)
            return parsed if isinstance(parsed, dict) or _has_texts(parsed) else value
    return value


def _has_texts(parsed: Any) -> bool:
    return isinstance(parsed, list) and all(isinstance(entry, str | list | dict) for entry in parsed)


def _check_not_tokens(records: list[Record], chosen: Chosen, path: Path) -> None:
    def is_tokens(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(word, str) and len(word.split()) == 1 for word in value)

    cells = (_unpacked(cells.get(name)) for _, cells in records for name in chosen.captions)
    if all(map(is_tokens, cells)) and any(len(_unpacked(cells[chosen.captions[0]])) > 2 for _, cells in records):
        raise InputError(f"{path}: every caption is a list of single words; if those are tokens, join them with spaces")


def captions_in(value: Any, where: str) -> Iterator[str]:
    """The captions in one cell, which may hold a text, an object with a text, or a list of those."""
    value = _unpacked(value)
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict):  # such as one of Karpathy's sentences
            if not entry.keys() & {*TEXT_KEYS, "tokens"}:
                raise InputError(f"{where}: a caption that is an object needs one of {', '.join(TEXT_KEYS)}")
            entry = next(filter(None, map(entry.get, (*TEXT_KEYS, "tokens"))), None)
        if isinstance(entry, list) and all(isinstance(word, str) and " " not in word for word in entry):
            entry = " ".join(entry)
        if entry is not None and (text := " ".join(check_caption(entry, where).split())):
            yield unicodedata.normalize("NFC", text)


def _identify(table: pd.DataFrame, chosen: Chosen, path: Path) -> pd.DataFrame:
    """Give the captions of one item one id."""
    if "start_time" in table:  # AudioCaps: a video can give several clips
        several = table.groupby("id")["start_time"].transform("nunique") > 1
        table["id"] = table["id"].where(~several, table["id"] + "_" + table["start_time"])
    of_items = chosen.roles.get("id", "id") != "id"  # a bare id may number the captions, and anew in each split
    if "id" in table and "file" in table and table["file"].nunique() == 1 < table["id"].nunique():
        if not of_items and is_media_name(table["file"][0]):
            raise InputError(f"{path}: every row has the file {table['file'][0]!r}, but the ids differ; {NAMING}")
        table = table.drop(columns="file")  # a placeholder
    if of_items:
        _check_one_split(table[table["id"] != ""], path)
    if "file" in table:
        pairs = table[["id", "file"]].drop_duplicates() if "id" in table else None
        if pairs is None or not (pairs["id"].is_unique and pairs["file"].is_unique and pairs["id"].all()):
            table["id"] = table["file"]  # an id column that numbers the captions says nothing about items
    _check_one_split(table, path)
    return table[
        [name for name in ("id", "caption", "file", "split", "start_time", "audiocap_id", "original") if name in table]
    ]


def _check_one_split(table: pd.DataFrame, path: Path) -> None:
    if "split" in table and ((splits := table.groupby("id")["split"].nunique()) > 1).any():
        raise InputError(f"{path}: {splits.idxmax()!r} stands in more than one split")
