"""The errors that a user can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause."""


class Unavailable(InputError):
    """Weights or a program that the work needs cannot be had. The message gives the remedy."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 3 more`, for error messages."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
