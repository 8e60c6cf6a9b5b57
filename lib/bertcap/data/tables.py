"""Delimited text and spreadsheets, read as rows of text, and the role of each column. `007` stays `007`."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from bertcap.config.settings import Columns
from bertcap.data.files import is_media_name
from bertcap.errors import InputError, listing
from bertcap.system.limits import CAPTION_CHARACTERS

Record = tuple[str, dict[str, object]]  # where it stands ("line 3"), and its cells by column name
Row = tuple[int, list[str]]
IsHeader = Callable[[list[str]], bool]
DELIMITERS = ",;\t|"
GUARDED = re.compile(r"'+\s*[=+@-]")  # the apostrophe that keeps a spreadsheet from running a cell is no part of it
TITLE_ROWS = 30  # how far down the header may stand


UNNAMED = "(no name)"


def column_name(cell: object) -> str:
    """`File Name`, `file-name` and `fileName` are all `filename`."""
    return re.sub(r"[\W_]+", "", str(cell).casefold())


def delimited_records(text: str, path: Path, is_header: IsHeader) -> list[Record] | None:
    """The rows under the first header that `is_header` accepts, or None if there is none."""
    declared = re.match(r'"?sep=(.)"?\n', text, flags=re.IGNORECASE)
    for delimiter in declared[1] if declared else DELIMITERS:
        head = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True), TITLE_ROWS)
        if any(is_header([column_name(cell) for cell in cells]) for cells in head):
            return _under_header(_split(text, delimiter, path), path, is_header, "line")
    return None


def first_cells(text: str) -> list[str]:
    """The first line's cells, for a message."""
    return [cell.strip() for cell in re.split(f"[{DELIMITERS}]", text.lstrip()[:500].partition("\n")[0])]


def _split(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    # With ", " between cells, the space belongs to the layout. Otherwise it is part of the cell: " rain.wav".
    spaced = any(f"{delimiter} " in line for line in text[:2000].lstrip().split("\n")[:1])
    text = re.sub(r'"[ ]+(?=\n|$)', '"', text)
    quoted = re.search(rf'(^|[\n{re.escape(delimiter)}]) ?"', text) and not _quotes_are_text(text, delimiter)
    quote = '"' if quoted else None
    swallowed = re.compile(rf"\n *([^\n{re.escape(delimiter)}]*){re.escape(delimiter)}").findall
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=True, quotechar=quote)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(is_media_name(start) for cell in cells for start in swallowed(cell)):
                raise csv.Error("it runs on into the next rows")
            yield line, [cell[1:] if GUARDED.match(cell) else cell for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error) and reader.line_num == line:
            raise InputError(
                f"{path}, line {line}: a cell is past the limit of {CAPTION_CHARACTERS:,} characters"
            ) from None
        raise InputError(
            f'{path}, line {line}: a quoted cell is not closed properly ({error}); write " inside a cell as ""'
        ) from None


def _quotes_are_text(text: str, delimiter: str) -> bool:
    """Files with tabs or bars are often written without quoting, and a caption may begin with a quotation."""
    if delimiter not in "\t|":
        return False
    try:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        return any("\n" in cell and delimiter in cell for cells in rows for cell in cells)
    except csv.Error:
        return True


def sheet_records(path: Path, is_header: IsHeader) -> list[Record] | None:
    """The rows of the one sheet in a workbook that has such a header."""
    import openpyxl

    found = {}
    try:
        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
            rows = ((n, list(map(_cell_text, values))) for n, values in enumerate(sheet.iter_rows(values_only=True), 1))
            records = _under_header(rows, path, is_header, "row")
            if records is not None:
                found[sheet.title] = records
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each have their own
        raise InputError(f"{path} cannot be read as an xlsx workbook ({error})") from None
    if len(found) > 1:
        raise InputError(f"{path} has captions on several sheets ({', '.join(found)}); put them on one")
    return next(iter(found.values()), None)


def first_row(path: Path) -> list[str]:
    """The first filled row of a workbook that opens, for a message."""
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets[0]
    rows = ([_cell_text(value) for value in values if value] for values in sheet.iter_rows(values_only=True))
    return next(filter(None, rows), [])


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _under_header(rows: Iterator[Row], path: Path, is_header: IsHeader, unit: str) -> list[Record] | None:
    for number, cells in islice(rows, TITLE_ROWS):
        names = [column_name(cell) for cell in cells]
        if is_header(names):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f"{path}, {unit} {number}: the column {twice[0]!r} stands twice")
            break
    else:
        return None
    width = max(place for place, name in enumerate(names, 1) if name)  # a separator may end every line
    records: list[Record] = []
    for number, cells in rows:
        if not any(cell.strip() for cell in cells) or _repeats(cells, names):
            continue
        if unit == "line" and any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under {width} columns; "
                "put quotes around a caption that holds the separator"
            )
        filled = zip_longest(names, cells, fillvalue=None if unit == "line" else "")  # a sheet omits its empty cells
        records.append((f"{unit} {number}", {name or UNNAMED: cell for name, cell in filled if name or cell}))
    return records


def _repeats(cells: list[str], names: list[str]) -> bool:
    """Is this the header again, as in files that were joined end to end?"""
    return len(cells) == len(names) and all(column_name(c) == n for c, n in zip(cells, names, strict=True))


# Which of a caption table's columns hold the file, the id, the captions and the split.

# Column names as `column_name` writes them, the most specific first.
FILE_COLUMNS = (
    "filename", "file", "imagefile", "audiofile", "imagename", "imagefilename", "audiofilename", "imagepath",
    "audiopath", "filepath", "path", "image", "img", "photo", "picture", "audio", "sound", "clip", "wav",
)  # fmt: skip
ID_COLUMNS = ("youtubeid", "ytid", "imageid", "audioid", "clipid", "itemid", "cocoid", "imgid", "id")
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
PREDICTED = "captionpredicted|predictedcaption|prediction|candidate"
CAPTION_NAMES = ("caption", "text", "sentence", "description", "comment", "captionreference|reference", "annotation")
CAPTION_COLUMNS = [re.compile(rf"(?:{name})s?\d*") for name in (*CAPTION_NAMES, PREDICTED)]
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
NAMING = "name them with data.columns in a study file, or columns= in Python, or --columns"
NAMING_PREDICTIONS = "name them with --prediction-columns, such as id=question_id, or prediction_columns= in Python"


class ColumnsError(InputError):
    """The table lacks the columns that were named, or those that are needed."""


@dataclass(frozen=True)
class Chosen:
    roles: dict[str, str]  # id, file, split, a copy's original, and AudioCaps' start_time and audiocap_id
    captions: list[str]
    unused: list[str]

    def __str__(self) -> str:
        used = [f"{role} from {name}" for role, name in self.roles.items()] + [
            f"captions from {', '.join(self.captions)}"
        ]
        unused = f" Not used: {', '.join(self.unused)}." if self.unused else ""
        return f"Columns: {'; '.join(used)}.{unused}"


def _first(wanted: tuple[str, ...], names: list[str]) -> str | None:
    return next((name for name in wanted if name in names), None)


def caption_columns(names: list[str], given: Columns, predicted: bool = False) -> list[str]:
    if given.caption:
        return [name for name in map(column_name, given.caption) if name in names]
    patterns = [CAPTION_COLUMNS[-1], *CAPTION_COLUMNS] if predicted else CAPTION_COLUMNS
    return next(filter(None, ([name for name in names if pattern.fullmatch(name)] for pattern in patterns)), [])


def is_header(names: list[str], given: Columns) -> bool:
    keys = tuple(column_name(name) for name in (given.file, given.id) if name) or FILE_COLUMNS + ID_COLUMNS
    return bool(caption_columns(names, given) and _first(keys, names))


def holds_only_captions(names: list[str], given: Columns) -> bool:
    """Such a table has no column that could be an id, so its rows can only be told apart by their order."""
    named, filled = set(map(column_name, given.caption)), [name for name in names if name]
    if given.id or given.file or not filled:
        return False
    return all(name in named or any(pattern.fullmatch(name) for pattern in CAPTION_COLUMNS) for name in filled)


def no_header(path: Path, seen: list[str], predicted: bool) -> InputError:
    return ColumnsError(
        f"{path}: no header names both a caption column (caption, caption_1, text, description) and a file or id "
        f"column (file_name, image, audio, id). It has {listing(seen, 12)}; "
        f"{NAMING_PREDICTIONS if predicted else NAMING}"
    )


def choose_columns(records: list[Record], given: Columns, path: Path, predicted: bool) -> Chosen:
    """By the `given` names, or else by the usual ones. A file or split column is also known by its values."""
    names = list(dict.fromkeys(name for _, cells in records for name in cells))
    roles = {role: column_name(name) for role in ("id", "file", "split") if (name := getattr(given, role))}
    absent = [name for name in (*roles.values(), *map(column_name, given.caption)) if name not in names]
    if absent:
        raise ColumnsError(f"{path} has no column {absent[0]!r}; it has {listing(names, 12)}")
    captions = caption_columns(names, given, predicted)
    free = [name for name in names if name not in (*captions, *roles.values())]
    fits = {"file": is_media_name, "split": lambda cell: str(cell).strip().casefold() in SPLIT_NAMES}
    for role, usual in (("id", ID_COLUMNS), ("file", FILE_COLUMNS), ("split", SPLIT_COLUMNS)):
        if role in roles or (role == "file" and given.id):  # one who names the ids alone means them to name the files
            continue
        if name := _first(usual, free):
            roles[role] = name
        elif role in fits and (role == "split" or roles.get("id", "id") == "id"):  # a bare id may be a row's number
            # Under a name such as dataset_split one value is enough, so that a mistyped one is an error.
            enough = {name: any if role == "split" and name.endswith(role) else all for name in free}
            found = [name for name in free if enough[name](fits[role](cells.get(name)) for _, cells in records)]
            found = [name for name in found if name not in roles.values()]
            if len(found) > 1:
                naming = NAMING_PREDICTIONS if predicted else NAMING
                raise InputError(f"{path}: {listing(found)} could each be the {role} column; {naming}")
            roles |= {role: found[0]} if found else {}
    if not captions or not roles.keys() & {"id", "file"}:
        raise no_header(path, names, predicted)
    if roles.get("id") == "youtubeid" and "starttime" in free:
        roles |= {"start_time": "starttime"} | ({"audiocap_id": "audiocapid"} if "audiocapid" in free else {})
    if "original" in free and "original" not in roles.values():
        roles["original"] = "original"
    return Chosen(roles, captions, [name for name in free if name not in roles.values()])
