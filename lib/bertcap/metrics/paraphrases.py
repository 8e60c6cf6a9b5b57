"""METEOR's paraphrase table, without the pairs that cannot match.

Loading all five million pairs is most of a small evaluation's time. A pair can match only if one of its phrases is in
a reference and the other in a candidate, so the scores stay the same. Phrases are compared by their letters alone,
since METEOR splits words at marks and joins "u.s." to "us".
"""

import gzip
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from bertcap.metrics.java import program_file
from bertcap.system.storage import digest, replacing

TABLE = "meteor/data/paraphrase-en.gz"  # three lines to a pair: its probability, and its two phrases
NOT_LETTERS = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz"))
LONGEST = 100  # letters; no phrase of the table has as many


def _phrases(sentences: Iterable[str]) -> set[bytes]:
    found = {b""}
    for sentence in set(sentences):
        words = re.findall(rb"[a-z]+", sentence.encode())
        for start in range(len(words)):
            phrase = b""
            for word in words[start:]:
                found.add(phrase := phrase + word)
                if len(phrase) > LONGEST:
                    break
    return found


def usable_paraphrases(references: list[str], candidates: Iterable[str], cache: Path) -> bytes:
    """A table for METEOR's `-a`, with its pairs in their first order."""
    rows, written = _for_references(references, cache).split(b"\0"), _phrases(candidates)
    pairs = dict.fromkeys(pair for needed, pair in zip(rows[::2], rows[1::2], strict=True) if needed in written)
    return gzip.compress(b"".join(pairs), compresslevel=1)


def _for_references(references: list[str], cache: Path) -> bytes:
    """Made once for a study. For each pair with a phrase in the references: the other's letters, then the pair."""
    path = cache / f"paraphrases-for-{digest(references)}.gz"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, EOFError, zlib.error):
            if stored := gzip.decompress(path.read_bytes()):
                return stored
        phrases, kept = _phrases(references), list[bytes]()
        with gzip.open(program_file(TABLE)) as table:
            while lines := table.readlines(1 << 22):
                lines += [table.readline() for _ in range(-len(lines) % 3)]
                letters = b"".join(lines).translate(None, NOT_LETTERS.replace(b"\n", b"")).split(b"\n")
                for n in range(0, len(lines), 3):
                    if (one := letters[n + 1]) in phrases:
                        kept += letters[n + 2], b"".join(lines[n : n + 3])
                    if letters[n + 2] in phrases:
                        kept += one, b"".join(lines[n : n + 3])
        stored = b"\0".join(kept)
        with replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(stored, compresslevel=1))
    return stored
