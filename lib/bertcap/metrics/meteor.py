"""METEOR 1.5 (Denkowski and Lavie 2014), from the official program."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from bertcap.metrics.java import find_java, program_file, running
from bertcap.metrics.ngrams import Tokens
from bertcap.system.storage import digest, replacing

JAR, PARAPHRASES = "meteor/meteor-1.5.jar", "meteor/data/paraphrase-en.gz"


def meteor(
    systems: Sequence[Sequence[Tokens]], references: Sequence[Sequence[Tokens]], cache: Path | None = None
) -> list[tuple[float, np.ndarray]]:
    """For each system, its corpus score and its items' scores, all from one Java process."""
    lines = [" ||| ".join(map(_text, sentences)) for sentences in references]
    arguments = ["-jar", str(program_file(JAR)), "-", "-", "-stdio", "-l", "en", "-norm"]
    if cache and all(line.isascii() for line in lines):
        arguments += ["-a", str(_paraphrases_for(lines, cache))]
    results = []
    with running("METEOR", find_java(), arguments, gigabytes=2, seconds=300 + len(systems) * len(lines) / 10) as java:

        def ask(line: str, answers: int) -> list[str]:
            assert java.stdin
            assert java.stdout
            print(line, file=java.stdin, flush=True)
            replies = [java.stdout.readline().strip() for _ in range(answers)]
            if not all(replies):
                raise EOFError
            return replies

        for candidates in systems:
            pairs = zip(lines, candidates, strict=True)
            statistics = [ask(f"SCORE ||| {line} ||| {_text(tokens)}", 1)[0] for line, tokens in pairs]
            *items, corpus = map(float, ask(" ||| ".join(["EVAL", *statistics]), len(statistics) + 1))
            results.append((corpus, np.array(items)))
    return results


def _text(tokens: Tokens) -> str:
    return " ".join(" ".join(tokens).replace("|", " ").split())  # ||| separates the fields of a request


def _paraphrases_for(references: list[str], cache: Path) -> Path:
    """The paraphrase table without the pairs that cannot match these references.

    Loading all five million pairs is most of a small evaluation's time. A pair can match only if one of its
    phrases is in a reference, so the scores stay the same.
    """
    text = " ".join(references).encode()
    runs = re.compile(rb"[a-z]+").findall  # METEOR splits words at marks, and joins "u.s." to "us"
    words = {*runs(text), *runs(text.replace(b".", b""))}
    path = cache / f"paraphrases-{digest(sorted(word.decode() for word in words))}.gz"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if _whole(path):
            return path
        with gzip.open(program_file(PARAPHRASES)) as table:
            kept, first, first_fits = [], b"", False
            while lines := table.readlines(1 << 22):
                lines += [table.readline() for _ in range(-len(lines) % 3)]
                for probability, one, other in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
                    if one != first:
                        first, first_fits = one, words.issuperset(runs(one))
                    if first_fits or words.issuperset(runs(other)):
                        kept.append(probability + one + other)
        with replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(b"".join(kept), compresslevel=1))
    return path


def _whole(path: Path) -> bool:
    try:
        return bool(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError):
        return False
