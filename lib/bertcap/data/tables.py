"""Delimited text and spreadsheets, read as numbered rows of text. Nothing is retyped: `007` stays `007`."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from pathlib import Path

from bertcap.data.files import is_media_name
from bertcap.errors import InputError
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
            if (records := _under_header(rows, path, is_header, "row")) is not None:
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
        if is_header(names := [column_name(cell) for cell in cells]):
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
