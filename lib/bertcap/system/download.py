"""Resumable downloads, and archives that cannot write outside their folder."""

import http.client
import shutil
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from filelock import FileLock

import bertcap
from bertcap.errors import InputError, Unavailable
from bertcap.system.progress import Progress, batches_of
from bertcap.system.storage import file_digest, replacing

ATTEMPTS = 4
TIMEOUT_SECONDS = 30
BUSY = (429, 500, 502, 503, 504)  # answers that may be different a little later
FIRST_WAIT, LONGEST_WAIT = 2, 60  # seconds


def back_off(attempt: int, headers: Mapping[str, str]) -> None:
    """Wait as long as the server asks, or else twice as long after each attempt."""
    asked = headers.get("Retry-After", "")
    time.sleep(min(int(asked) if asked.isdigit() else FIRST_WAIT * 2 ** (attempt - 1), LONGEST_WAIT))


def fetch(url: str, path: Path, *, checksum: str | None = None) -> Path:
    """Download `url` to `path`, unless it is there. `checksum` reads `md5:…` or `sha256:…`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.part")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists() and matches(path, checksum):
            return path
        for attempt in range(1, ATTEMPTS + 1):
            try:
                _continue(url, partial, path.name)
                break
            except (OSError, http.client.HTTPException) as error:
                busy = isinstance(error, urllib.error.HTTPError) and error.code in BUSY
                broke_off = isinstance(error, ConnectionError | TimeoutError | http.client.IncompleteRead)
                if not (busy or broke_off) or attempt == ATTEMPTS:
                    raise Unavailable(f"{url} could not be downloaded ({error}); try again to resume") from None
                if busy:
                    back_off(attempt, getattr(error, "headers", {}))
        if not matches(partial, checksum):
            partial.unlink()
            raise Unavailable(f"the file from {url} does not have the checksum {checksum}, and was discarded")
        partial.replace(path)
    return path


def matches(path: Path, checksum: str | None) -> bool:
    if checksum is None:
        return True
    algorithm, expected = checksum.split(":")
    return file_digest(path, algorithm) == expected


def _continue(url: str, partial: Path, title: str) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"User-Agent": f"bertcap/{bertcap.__version__}"} | ({"Range": f"bytes={have}-"} if have else {})
    request = urllib.request.Request(url, headers=headers)
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code != 416:
            raise
        if error.headers.get("Content-Range") != f"bytes */{have}":  # not simply complete: start again
            partial.unlink()
            _continue(url, partial, title)
        return
    have = have if response.status == 206 else 0  # a server may ignore the range
    length = response.headers.get("Content-Length")
    total = have + int(length) if length else None
    with response, partial.open("ab" if have else "wb") as file, Progress(title) as progress:
        while chunk := response.read(1 << 20):
            have += file.write(chunk)
            progress.show(f"{have / 1e6:,.0f}" + (f" of {total / 1e6:,.0f} MB" if total else " MB"))
    if total and have < total:
        raise ConnectionError(f"the connection closed after {have:,} of {total:,} bytes")


def unpack(archive: Path, folder: Path, rename: Callable[[str], str | None] = str) -> None:
    """Extract a zip file. `rename` maps a member's name to its place in `folder`, or to None to skip it."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [(m, name) for m in opened.infolist() if not m.is_dir() and (name := rename(m.filename))]
            for member, name in members:
                parts = PurePosixPath(name.replace("\\", "/"))
                if parts.is_absolute() or ".." in parts.parts or ":" in name:
                    raise InputError(f"{archive.name} holds {member.filename!r}, which leaves its folder")
            todo = [(member, folder / name) for member, name in members if not (folder / name).exists()]
            folder.mkdir(parents=True, exist_ok=True)
            size = sum(member.file_size for member, _ in todo)
            if size > shutil.disk_usage(folder).free:
                raise InputError(f"{archive.name} unpacks to {size / 1e9:.1f} GB, more than is free in {folder}")
            for batch in batches_of(todo, 100, f"unpacking {archive.name}"):
                for member, path in batch:  # always as a plain file, so a link in the archive leads nowhere
                    with replacing(path) as temporary, opened.open(member) as source, temporary.open("wb") as out:
                        shutil.copyfileobj(source, out)
    except zipfile.BadZipFile as error:
        raise InputError(f"{archive} is damaged ({error}); delete it and download it again") from None
