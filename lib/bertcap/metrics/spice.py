"""SPICE (Anderson et al. 2016), from the official program, and Stanford CoreNLP 3.6.0, which it parses with."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.errors import InputError, Unavailable
from bertcap.metrics.java import JavaFailed, JavaTimedOut, architecture, find_java, finish, program_file, running
from bertcap.metrics.ngrams import Tokens
from bertcap.system.download import fetch, matches, unpack
from bertcap.system.storage import cache_folder, digest, file_digest, write_text

# Stanford CoreNLP 3.6.0, which SPICE parses with: from a folder that the user names, or fetched once.

NEWEST_JAVA = 14  # SPICE writes its results through the JavaScript engine that Java 15 removed
ARCHIVE = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"
ARTIFACT = "edu.stanford.nlp:stanford-corenlp:3.6.0"
JARS = {  # name: Maven coordinates, size, checksum
    "stanford-corenlp-3.6.0.jar": (
        ARTIFACT,
        7_270_741,
        "sha256:d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742",
    ),
    "stanford-corenlp-3.6.0-models.jar": (
        f"{ARTIFACT}:jar:models",
        378_116_526,
        "sha256:d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd",
    ),
}
REMEDY = f"install Maven, or set BERTCAP_CORENLP to a folder that holds {' and '.join(JARS)}"


def local_jars() -> list[Path] | None:
    """The two jars, if they are on this machine."""
    if named := os.environ.get("BERTCAP_CORENLP"):
        if lacking := [name for name in JARS if not (Path(named) / name).is_file()]:
            raise Unavailable(f"BERTCAP_CORENLP names a folder without {' and '.join(lacking)}")
        return [Path(named).absolute() / name for name in JARS]
    jars = [cache_folder() / "corenlp" / name for name in JARS]
    return jars if all(jar.is_file() and jar.stat().st_size == JARS[jar.name][1] for jar in jars) else None


def corenlp_jars() -> list[Path]:
    """The two jars, fetched if need be (385 MB): with Maven where it is installed, or else from Stanford."""
    if jars := local_jars():
        return jars
    folder = cache_folder() / "corenlp"
    folder.mkdir(parents=True, exist_ok=True)
    problems = []
    with FileLock(folder / ".lock"):
        for route in [_from_maven, _from_stanford] if shutil.which("mvn") else [_from_stanford]:
            if local_jars():
                break
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                try:
                    route(Path(scratch))
                    _adopt(Path(scratch), folder)
                except InputError as error:
                    problems.append(str(error))
    if jars := local_jars():
        return jars
    raise Unavailable(f"CoreNLP 3.6.0 could not be fetched ({'; '.join(problems)}); {REMEDY}")


def _from_maven(scratch: Path) -> None:
    # The environment's Java goes last: it is old, for SPICE's sake, and does not read the system's certificates.
    folders = sorted(os.get_exec_path(), key=lambda folder: Path(folder) == Path(sys.executable).parent)
    maven, variables = shutil.which("mvn") or "mvn", os.environ | {"PATH": os.pathsep.join(folders)}
    for artifact, _, _ in JARS.values():
        command = ["-q", "-B", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={scratch}"]
        try:
            ended = subprocess.run([maven, *command], cwd=scratch, env=variables, capture_output=True, timeout=3600)
        except subprocess.TimeoutExpired:
            raise Unavailable("Maven did not finish within an hour") from None
        if ended.returncode:
            lines = (ended.stdout + ended.stderr).decode(errors="replace").strip().splitlines() or ["no message"]
            raise Unavailable(f"Maven failed: {next((line for line in lines if 'ERROR' in line), lines[-1])[:500]}")


def _from_stanford(scratch: Path) -> None:
    archive = fetch(ARCHIVE, scratch.parent / "corenlp.zip")
    unpack(archive, scratch, lambda member: name if (name := member.rpartition("/")[2]) in JARS else None)
    archive.unlink()


def _adopt(scratch: Path, folder: Path) -> None:
    for name, (_, _, checksum) in JARS.items():
        if not (scratch / name).is_file() or not matches(scratch / name, checksum):
            raise Unavailable(f"{name} did not arrive with its pinned checksum")
        (scratch / name).replace(folder / name)


# SPICE (Anderson et al. 2016), from the official program.

JAR = "spice/spice-1.0.jar"


def why_no_spice(fetch: bool) -> str | None:
    """None if it can run. With `fetch`, CoreNLP is downloaded for that."""
    try:
        program_file("spice")
        built_for = architecture(find_java(NEWEST_JAVA))
        if built_for not in ("amd64", "x86_64", None):
            return f"SPICE's database runs on x86-64 alone, and this Java is for {built_for}"
        if fetch:
            corenlp_jars()
        else:
            local_jars()
    except Unavailable as error:
        return str(error)
    return None


def spice(
    systems: Sequence[Sequence[Tokens]], references: Sequence[Sequence[Tokens]], cache: Path | None = None
) -> list[np.ndarray]:
    """Each system's item scores, all from one Java process. A study's `cache` keeps the references' parses."""
    texts = [[" ".join(tokens) for tokens in sentences] for sentences in references]
    pairs = [[(item, " ".join(tokens)) for item, tokens in enumerate(system)] for system in systems]
    distinct = sorted({pair for system in pairs for pair in system if pair[1]})  # an empty caption scores 0
    request = [{"image_id": n, "test": text, "refs": texts[item]} for n, (item, text) in enumerate(distinct)]
    scores = {}
    if request:
        with tempfile.TemporaryDirectory() as scratch:
            if cache:
                results = _run(request, shutil.copytree(_reference_parses(texts, cache), Path(scratch, "parses")))
            else:
                results = _with_shared_parses(request)
        scores = {distinct[n]: value for n, value in results.items()}
    return [np.array([scores[pair] if pair[1] else 0.0 for pair in system]) for system in pairs]


def _reference_parses(texts: list[list[str]], cache: Path) -> Path:
    """The references' parses alone, made once.

    SPICE breaks ties by Java's object hashes, which depend on what else a process has parsed. Starting every
    evaluation from a copy of this folder keeps a run's score independent of the runs before it.
    """
    folder = cache / f"spice-{digest(texts)}"
    with FileLock(folder.with_suffix(".lock")):
        database, stamp = folder / "data.mdb", folder / "sha256"
        if not (database.exists() and stamp.exists() and stamp.read_text() == file_digest(database)):
            shutil.rmtree(folder, ignore_errors=True)
            _run([{"image_id": n, "test": refs[0], "refs": refs} for n, refs in enumerate(texts)], folder)
            write_text(stamp, file_digest(database))
    return folder


def _with_shared_parses(request: list[dict[str, object]]) -> dict[int, float]:
    """One growing cache for all calls, as in pycocoevalcap."""
    parses = cache_folder() / "spice-parses"
    with FileLock(parses.with_suffix(".lock")):
        had_parses = parses.exists()
        try:
            return _run(request, parses)
        except JavaFailed as error:
            if not had_parses or isinstance(error, JavaTimedOut):
                raise
            shutil.rmtree(parses)  # most likely damaged
            return _run(request, parses)


def _run(request: list[dict[str, object]], parses: Path) -> dict[int, float]:
    parses.mkdir(parents=True, exist_ok=True)
    java, jar = find_java(NEWEST_JAVA), program_file(JAR)
    classes = os.pathsep.join(map(str, [jar, *corenlp_jars()]))
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "in.json"), Path(scratch, "out.json")
        source.write_text(json.dumps(request))
        # For a few captions, Java's optimising compiler costs more than it saves.
        arguments = ["-XX:TieredStopAtLevel=1"] if len(request) <= 120 else []
        arguments += [f"-Djava.io.tmpdir={scratch}", "-cp", classes, "edu.anu.spice.SpiceScorer", str(source)]
        arguments += ["-cache", str(parses.absolute()), "-out", str(target), "-silent"]
        with running("SPICE", java, arguments, gigabytes=6, seconds=600 + 3 * len(request)) as process:
            finish(process)
            if not target.exists():
                raise EOFError
        results = json.loads(target.read_text(encoding="utf-8"))
    return {int(result["image_id"]): float(result["scores"]["All"]["f"] or 0) for result in results}
