"""What a stage tells its reader and its runner: its progress, and the files that a user's code opens."""

import json
import os
import site
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

# Progress that is live in a terminal and in JupyterLab, and one line in a saved notebook.

T = TypeVar("T")
PROGRESS_FILE = "BERTCAP_PROGRESS"  # set by the runner, which shows the file's one line


class Progress:
    """A status line: `with Progress("features") as progress: progress.show("3 of 9")`."""

    def __init__(self, title: str) -> None:
        self.title, self.line = title, ""
        self.shown_at = time.monotonic()
        self.file = os.environ.get(PROGRESS_FILE)
        self.handle: Any = None
        self.drawn = False

    def __enter__(self) -> Self:
        self._write(self.title)
        return self

    def __exit__(self, *_: object) -> None:
        if self.drawn:
            self.draw(end="\n")
            if self.file:
                print(self.line)

    def show(self, status: str, *, now: bool = False, last: bool = False) -> None:
        """The `last` status only finishes a line that is there, so work of one step leaves none."""
        self.line = f"{self.title}: {status}"
        if now or (not last and time.monotonic() - self.shown_at > 0.5):
            self.draw()

    def _write(self, line: str) -> None:
        if self.file:
            with suppress(OSError):  # a full disk should be reported by the write that matters
                Path(self.file).write_text(line, encoding="utf-8")

    def draw(self, end: str = "") -> None:
        self.shown_at, self.drawn = time.monotonic(), True
        if self.file:
            self._write(self.line)
        elif "ipykernel" in sys.modules:
            from IPython.display import DisplayHandle

            show = self.handle.update if self.handle else None
            self.handle = self.handle or DisplayHandle()
            (show or self.handle.display)({"text/plain": self.line}, raw=True)
        elif sys.stderr.isatty():
            print(f"\r{self.line}\x1b[K", end=end, file=sys.stderr, flush=True)


def batches_of(values: Sequence[T], size: int, title: str) -> Iterator[Sequence[T]]:
    """Consecutive slices of `values`, counted on a status line."""
    with Progress(title) as progress:
        for start in range(0, len(values), size):
            yield values[start : start + size]
            done = min(start + size, len(values))
            progress.show(f"{done:,} of {len(values):,}", last=done == len(values))


# Which data files a user's code opens, so that the runner can redo its stage after an edit to one.

READS_FILE = "BERTCAP_READS"  # set by the runner: where to list them
NOT_DATA = ("/proc/", "/sys/", "/etc/", sys.prefix + os.sep, sys.base_prefix + os.sep, site.getusersitepackages())


@contextmanager
def noting_reads(start: Path) -> Iterator[None]:
    """The list holds paths from the folder `start`. A file that the code also writes is its own cache, and no input."""
    read: set[str] = set()
    written: set[str] = set()
    notes = os.environ.get(READS_FILE)

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if notes and event == "open" and isinstance(arguments[0], str | os.PathLike):
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (written if writes else read).add(os.path.abspath(arguments[0]))

    if notes:
        sys.addaudithook(listen)
    try:
        yield
    finally:
        target, notes = notes, None  # a hook cannot be removed
    if target:
        files = [path for path in read - written if os.path.isfile(path) and not path.startswith(NOT_DATA)]
        data = [path for path in files if not path.endswith((".py", ".pyc")) and "/huggingface/" not in path]
        Path(target).write_text(json.dumps(sorted(os.path.relpath(path, start) for path in data)), encoding="utf-8")
