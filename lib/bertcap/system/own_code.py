"""A function or a class from the user's own file. An error in it shows the user's line, and what it reads is noted."""

import inspect
import json
import os
import runpy
import site
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from bertcap.errors import InputError

READS_FILE = "BERTCAP_READS"  # set by the runner: where to list the data files that the user's code opens
LIBRARIES = (sys.prefix + os.sep, sys.base_prefix + os.sep, site.getusersitepackages(), str(Path(__file__).parents[1]))
NOT_DATA = ("/proc/", "/sys/", "/etc/", *LIBRARIES)


class OwnCode:
    """What `FILE.py:NAME` names. The file is run anew for each of these."""

    def __init__(self, target: str) -> None:
        file, _, name = target.rpartition(":")
        self.file, self.name = Path(file).absolute(), f"{Path(file).name}:{name}"
        if not self.file.is_file():
            raise InputError(f"{target!r} should read FILE.py:NAME, and name a file that exists")
        with self.running():
            found = runpy.run_path(str(self.file)).get(name)
        if not callable(found):
            raise InputError(f"{file} defines no function or class {name!r}")
        self.found: Callable[..., Any] = found

    def __call__(self, *arguments: Any, **offered: Any) -> Any:
        """Of the `offered` arguments, it gets those that it has a parameter for."""
        with self.running():
            return self.found(*arguments, **wanted_by(self.found, offered))

    @contextmanager
    def running(self) -> Iterator[None]:
        folder = str(self.file.parent)
        sys.path.insert(0, folder)  # as when the file is run, so that it can import its neighbours
        try:
            with _opened().noting():
                yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if f.filename.startswith(folder) and not f.filename.startswith(LIBRARIES)]
            lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
            raise InputError(f"{self.name} failed:\n{''.join(lines).rstrip()}") from error
        finally:
            sys.path.remove(folder)


def wanted_by(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in parameters}


class _Opened:
    """The data files that the user's code has opened. One that it also writes is its own cache, and no input."""

    def __init__(self, notes: str | None) -> None:
        self.notes, self.listening = notes, False
        self.read: set[str] = set()
        self.written: set[str] = set()
        if notes:
            sys.addaudithook(self._listen)  # which cannot be removed

    def _listen(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.listening and event == "open" and isinstance(arguments[0], str | os.PathLike):
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if writes else self.read).add(os.path.abspath(arguments[0]))

    @contextmanager
    def noting(self) -> Iterator[None]:
        before, self.listening = (len(self.read), len(self.written)), True
        try:
            yield
        finally:
            self.listening = False
        if self.notes and before != (len(self.read), len(self.written)):
            files = [
                path for path in self.read - self.written if os.path.isfile(path) and not path.startswith(NOT_DATA)
            ]
            data = [path for path in files if not path.endswith((".py", ".pyc")) and "/huggingface/" not in path]
            Path(self.notes).write_text(json.dumps(sorted(data)), encoding="utf-8")


@cache
def _opened() -> _Opened:
    return _Opened(os.environ.get(READS_FILE))
