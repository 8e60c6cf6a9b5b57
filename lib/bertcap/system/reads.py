"""Which data files a user's code opens, so that the runner can redo its stage after an edit to one."""

import json
import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
