"""SPICE (Anderson et al. 2016), from the official program."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.errors import Unavailable
from bertcap.metrics.corenlp import NEWEST_JAVA, corenlp_jars, local_jars
from bertcap.metrics.java import JavaFailed, JavaTimedOut, architecture, find_java, finish, program_file, running
from bertcap.metrics.ngrams import Tokens
from bertcap.system.storage import cache_folder, digest, file_digest, write_text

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
