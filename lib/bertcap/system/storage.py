"""Files that are whole or absent and say which format they are in, and text as editors and spreadsheets save it."""

import gzip
import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from bertcap.errors import InputError
from bertcap.system.formats import FORMATS, migrated

RUN_SCORES = "evaluation.json.gz"  # in a run's published folder; a quarter of the size, for studies kept in git
TRIAL_SCORES = "trial.json.gz"  # the same for a run of a search, which has validation scores alone
SHARED_IDS = "ids"  # the folder beside runs/ with the lists of test items that thinned runs only name
TRUNK = "trunk.safetensors"  # CNN10's weights, beside the features, the models and the results that rest on them
CNN10_SOURCES = ("panns", "tagging")  # what stored features call their source, if they come through CNN10


class Damaged(InputError):
    """The file is cut short, or is not what its name says."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if, and only if, the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def as_json(kind: str, content: dict[str, Any], indent: int | None = 1) -> str:
    document = {"kind": kind, "format": FORMATS[kind], **content}
    return json.dumps(document, indent=indent, separators=None if indent else (",", ":")) + "\n"


def as_gzip(kind: str, content: dict[str, Any]) -> bytes:
    """Without a date, so that the same content gives the same bytes."""
    return gzip.compress(as_json(kind, content, None).encode(), mtime=0)


def write_json(path: Path, kind: str, content: dict[str, Any], *, indent: int | None = 1) -> None:
    write_text(path, as_json(kind, content, indent))


def read_json(path: Path, kind: str) -> dict[str, Any]:
    try:
        stored = path.read_bytes()
        content = json.loads(gzip.decompress(stored) if path.suffix == ".gz" else stored)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Damaged(f"{path} is damaged ({error}); run the study again to rebuild it") from None
    if not isinstance(content, dict) or content.pop("kind", None) != kind:
        raise InputError(f"{path} is not a bertcap {kind} file")
    return migrated(content, kind, content.pop("format", None), path)


def read_json_if_whole(path: Path, kind: str) -> dict[str, Any] | None:
    """None for a file that is absent or damaged, which the caller then does without, or writes anew."""
    try:
        return read_json(path, kind) if path.exists() else None
    except Damaged:
        return None


def ids_file(study: Path, name: str) -> Path:
    return study / SHARED_IDS / f"{name}.json.gz"


def read_run(run: Path) -> dict[str, Any]:
    """The evaluation in a run's published folder, with the ids of its test items even if it was thinned."""
    evaluation = read_json(run / RUN_SCORES, "evaluation")
    if isinstance(evaluation["ids"], str):
        evaluation["ids"] = read_json(ids_file(run.resolve().parents[1], evaluation["ids"]), "ids")["ids"]
    return evaluation


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    """Where downloads and parses that outlive a study are kept."""
    if chosen := os.environ.get("BERTCAP_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bertcap"


# Text files as editors and spreadsheets save them, and text that stays text in Markdown.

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
