"""The official Java PTB tokenizer."""

from collections.abc import Sequence

from bertcap.metrics.java import JavaFailed, find_java, finish, program_file, running
from bertcap.metrics.tokenizer import PUNCTUATION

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
