"""Progress that is live in a terminal and in JupyterLab, and one line in a saved notebook."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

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
