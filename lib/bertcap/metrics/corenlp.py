"""Stanford CoreNLP 3.6.0, which SPICE parses with: from a folder that the user names, or fetched once."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from bertcap.errors import InputError, Unavailable
from bertcap.system.download import fetch, matches, unpack
from bertcap.system.storage import cache_folder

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
