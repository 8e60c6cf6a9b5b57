"""Text files as editors and spreadsheets save them."""

import codecs
from pathlib import Path

from bertcap.errors import InputError

MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with `\\n` ending every line."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    try:
        text = raw.decode(_encoding(raw, path))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: unknown text encoding; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _encoding(raw: bytes, path: Path) -> str:
    for mark, encoding in MARKS:
        if raw.startswith(mark):
            return encoding
    head = raw[:400]
    if head.count(0) > len(head) // 4:  # UTF-16 without its mark: Latin text has a zero in every other byte
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError as error:
        if not raw[: error.start].isascii():
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: UTF-8 is mixed with another encoding; save it as UTF-8") from None
        return "cp1252"
    return "utf-8"
