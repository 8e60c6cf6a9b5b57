"""METEOR 1.5 (Denkowski and Lavie 2014), from the official program."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np

from bertcap.metrics.java import find_java, program_file, running
from bertcap.metrics.ngrams import Tokens
from bertcap.metrics.paraphrases import usable_paraphrases

JAR = "meteor/meteor-1.5.jar"


def meteor(
    systems: Sequence[Sequence[Tokens]], references: Sequence[Sequence[Tokens]], cache: Path | None = None
) -> list[tuple[float, np.ndarray]]:
    """For each system, its corpus score and its items' scores, all from one Java process."""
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

        for candidates in texts:
            pairs = zip(lines, candidates, strict=True)
            statistics = [ask(f"SCORE ||| {line} ||| {text}", 1)[0] for line, text in pairs]
            *items, corpus = map(float, ask(" ||| ".join(["EVAL", *statistics]), len(statistics) + 1))
            results.append((corpus, np.array(items)))
    return results


def _text(tokens: Tokens) -> str:
    return " ".join(" ".join(tokens).replace("|", " ").split())  # ||| separates the fields of a request
