"""Which metrics this machine can compute, found out before any training."""

from collections.abc import Iterable

from bertcap.errors import Unavailable
from bertcap.metrics.corenlp import NEWEST_JAVA, corenlp_jars, local_jars
from bertcap.metrics.java import architecture, find_java, program_file


def why_not(tool: str, *, fetch: bool = True) -> str | None:
    """Why `ptb`, `METEOR`, `SPICE` or `SPIDEr` cannot run, with the remedy. None if it can, or needs no Java."""
    try:
        if tool in ("ptb", "METEOR"):
            program_file("meteor")
            find_java()
        elif tool in ("SPICE", "SPIDEr"):
            program_file("spice")
            if (built_for := architecture(find_java(NEWEST_JAVA))) not in ("amd64", "x86_64", None):
                return f"SPICE's database runs on x86-64 alone, and this Java is for {built_for}"
            (corenlp_jars if fetch else local_jars)()
    except Unavailable as error:
        return str(error)
    return None


def unavailable_metrics(metrics: Iterable[str], *, fetch: bool = True) -> dict[str, str]:
    """{metric: why it cannot be computed}. With `fetch`, CoreNLP is downloaded if SPICE needs it."""
    tools = {metric: "SPICE" if metric == "SPIDEr" else metric for metric in metrics}
    reasons = {tool: why_not(tool, fetch=fetch) for tool in set(tools.values())}
    return {metric: reason for metric, tool in tools.items() if (reason := reasons[tool])}
