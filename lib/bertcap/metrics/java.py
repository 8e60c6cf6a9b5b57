"""Running pycocoevalcap's Java programs: found once, bounded in time and memory, and never left behind."""

import ctypes
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from bertcap.errors import Unavailable
from bertcap.metrics.tokenizer import PUNCTUATION
from bertcap.system.progress import Progress

REMEDY = "install OpenJDK 11 (environment.yml has it), or set BERTCAP_JAVA to its java program"
# Without the locale, METEOR prints 0,5 in German and cannot read it back.
OPTIONS = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


class JavaFailed(Unavailable):
    """A Java program crashed or ran past its time limit."""


class JavaTimedOut(JavaFailed):
    pass


def program_file(name: str) -> Path:
    """A file that ships in pycocoevalcap."""
    spec = importlib.util.find_spec("pycocoevalcap")
    for folder in (spec.submodule_search_locations or []) if spec else []:
        path = Path(folder) / name
        if path.exists():
            return path
    raise Unavailable("pycocoevalcap is not installed: pip install pycocoevalcap")


@cache
def _settings(java: str) -> str:
    try:
        command = [java, "-XshowSettings:properties", "-version"]
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stderr
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _version(java: str) -> int | None:
    match = re.search(r'version "(?:1\.)?(\d+)', _settings(java))
    return int(match[1]) if match else None


def architecture(java: str) -> str | None:
    """The processor that this Java was built for, which under emulation is not the machine's."""
    match = re.search(r"os\.arch = (\S+)", _settings(java))
    return match[1] if match else None


def find_java(newest: int | None = None) -> str:
    """BERTCAP_JAVA; or else the first Java that fits in this environment, in JAVA_HOME or on the PATH."""
    homes = [f"{sys.prefix}/lib/jvm", f"{sys.prefix}/Library/lib/jvm", os.environ.get("JAVA_HOME")]
    places = [shutil.which("java", path=f"{home}/bin") for home in homes if home] + [shutil.which("java")]
    too_new = None
    for java in [os.environ["BERTCAP_JAVA"]] if os.environ.get("BERTCAP_JAVA") else filter(None, places):
        if version := _version(java):
            if newest is None or version <= newest:
                return java
            too_new = version
    raise Unavailable(f"Java {too_new} is too new; {REMEDY}" if too_new else f"no Java was found; {REMEDY}")


def why_no_java() -> str | None:
    """Why the official tokenizer and METEOR cannot run, with the remedy. None if they can."""
    try:
        program_file("meteor")
        find_java()
    except Unavailable as error:
        return str(error)
    return None


@contextmanager
def running(
    title: str, java: str, arguments: Sequence[str | Path], *, gigabytes: int, seconds: float
) -> Iterator[subprocess.Popen[str]]:
    """A Java process with text pipes. It is killed at the end of the block, at the time limit, or when we die."""
    limit = float(os.environ.get("BERTCAP_JAVA_SECONDS", seconds))
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with tempfile.TemporaryFile("w+", errors="replace") as log, Progress(title):
        process = subprocess.Popen(
            [java, f"-Xms{300 * gigabytes}M", f"-Xmx{gigabytes}G", *OPTIONS, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            encoding="utf-8",
            errors="replace",
            preexec_fn=(lambda: prctl(1, signal.SIGKILL)) if prctl else None,  # 1 is PR_SET_PDEATHSIG
        )
        timer = threading.Timer(limit, process.kill)
        timer.start()
        try:
            yield process
        except (BrokenPipeError, EOFError):
            if process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2)
            timer.join(0.2)
            if not timer.is_alive():
                raise JavaTimedOut(f"{title} ran past its limit of {limit:g} s; raise BERTCAP_JAVA_SECONDS") from None
            log.seek(0)
            raise JavaFailed(f"{title} stopped early: {log.read()[-600:].strip() or 'no message'}") from None
        finally:
            timer.cancel()
            process.kill()
            with suppress(OSError), process:  # closes the pipes and waits
                pass


def finish(process: subprocess.Popen[str], text: str = "") -> str:
    """Send all input to a process inside `running`, and return all its output."""
    output, _ = process.communicate(text)
    if process.returncode:
        raise EOFError
    return output


# The official Java PTB tokenizer.

JAR = "tokenizer/stanford-corenlp-3.4.1.jar"


def ptb_tokenize(texts: Sequence[str]) -> list[list[str]]:
    """One token list per text. All white space counts as a space, so no text can spill into the next."""
    arguments = ["-cp", str(program_file(JAR)), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    if len(texts) <= 20_000:  # it ends before an optimising compiler pays
        arguments.insert(0, "-XX:TieredStopAtLevel=1")
    # The lexer looks past a line's end ("plan B." loses its stop before "A ..."), so a line of its own follows each.
    lines = "".join(" ".join(text.replace("\0", " ").split()) + "\n;\n" for text in texts)
    with running("The PTB tokenizer", find_java(), arguments, gigabytes=1, seconds=120 + len(texts) / 100) as process:
        output = finish(process, lines).removesuffix("\n").split("\n")
    if texts and len(output) != 2 * len(texts):
        raise JavaFailed(f"the PTB tokenizer returned {len(output) // 2} lines for {len(texts)}")
    return [[token for token in line.split() if token not in PUNCTUATION] for line in output[: 2 * len(texts) : 2]]
