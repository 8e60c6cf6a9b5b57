"""The errors that a user can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows in place of a traceback through the library."""
        return [f"Error: {self}"]


class Unavailable(InputError):
    """Weights or a program that the work needs cannot be had. The message gives the remedy."""


class Unreachable(Unavailable):
    """They may well exist, but the network or their server is down. That is no reason to leave an arm out."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 3 more`, for error messages."""
    shown = [f"{value!r:.200}" for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
