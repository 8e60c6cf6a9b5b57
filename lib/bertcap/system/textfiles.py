"""Text files as editors and spreadsheets save them, and text that stays text in Markdown."""

import re
from html import escape
from pathlib import Path

from charset_normalizer import from_bytes

from bertcap.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with `\\n` ending every line."""
    try:
        text = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS).best()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file in a known encoding; save it as UTF-8")
    return str(text).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def markdown_text(text: str) -> str:
    """Any text as one plain paragraph of Markdown."""
    inline = re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", escape(" ".join(text.split()), quote=False))
    return re.sub(r"^(\d*)([-+=.)])(?=[ =-]|$)", r"\1\\\2", inline)  # which would begin a list or a rule
