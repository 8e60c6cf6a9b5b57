"""METEOR 1.5 (Denkowski and Lavie 2014), from the official program."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.metrics.java import find_java, program_file, running
from bertcap.metrics.ngrams import Tokens
from bertcap.system.storage import digest, replacing

# METEOR's paraphrase table, without the pairs that cannot match.
#
# Loading all five million pairs is most of a small evaluation's time. A pair can match only if one of its phrases is in
# a reference and the other in a candidate, so the scores stay the same. Phrases are compared by their letters alone,
# since METEOR splits words at marks and joins "u.s." to "us".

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
                phrase = phrase + word
                found.add(phrase)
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
                    one = letters[n + 1]
                    if one in phrases:
                        kept += letters[n + 2], b"".join(lines[n : n + 3])
                    if letters[n + 2] in phrases:
                        kept += one, b"".join(lines[n : n + 3])
        stored = b"\0".join(kept)
        with replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(stored, compresslevel=1))
    return stored


JAR = "meteor/meteor-1.5.jar"


def meteor(
    systems: Sequence[Sequence[Tokens]], references: Sequence[Sequence[Tokens]], cache: Path | None = None
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """For each system: its corpus score, its items' scores, and its score without each item."""
    lines = [" ||| ".join(map(_text, sentences)) for sentences in references]
    texts = [list(map(_text, candidates)) for candidates in systems]
    # For a few thousand captions, Java's optimising compiler costs more than it saves.
    arguments = ["-XX:TieredStopAtLevel=1"] if len(systems) * len(lines) <= 5_000 else []
    arguments += ["-jar", str(program_file(JAR)), "-", "-", "-stdio", "-l", "en", "-norm"]
    results, seconds = [], 300 + len(systems) * len(lines) / 10
    with ExitStack() as stack:
        if cache and all(text.isascii() for text in chain(lines, *texts)):
            table = Path(stack.enter_context(tempfile.TemporaryDirectory()), "paraphrases.gz")
            table.write_bytes(
                usable_paraphrases([_text(t) for group in references for t in group], chain(*texts), cache)
            )
            arguments += ["-a", str(table)]
        java = stack.enter_context(running("METEOR", find_java(), arguments, gigabytes=2, seconds=seconds))

        def ask(line: str, answers: int) -> list[str]:
            assert java.stdin
            assert java.stdout
            print(line, file=java.stdin, flush=True)
            replies = [java.stdout.readline().strip() for _ in range(answers)]
            if not all(replies):
                raise EOFError
            return replies

        def scores(statistics: list[str]) -> list[float]:
            return list(map(float, ask(" ||| ".join(["EVAL", *statistics]), len(statistics) + 1)))

        for candidates in texts:
            pairs = zip(lines, candidates, strict=True)
            statistics = [ask(f"SCORE ||| {line} ||| {text}", 1)[0] for line, text in pairs]
            *items, corpus = scores(statistics)
            counts = np.array([row.split() for row in statistics], dtype=float)
            *without, _ = scores([" ".join(map(str, row)) for row in (counts.sum(0) - counts).tolist()])
            results.append((corpus, np.array(items), np.array(without)))
    return results


def _text(tokens: Tokens) -> str:
    return " ".join(" ".join(tokens).replace("|", " ").split())  # ||| separates the fields of a request
