"""The errors that a user can act on."""

from collections.abc import Iterable, Mapping


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause."""


class Unavailable(InputError):
    """Weights or a program that the work needs cannot be had. The message gives the remedy."""


class Unreachable(Unavailable):
    """They may well exist, but the network or their server is down. That is no reason to leave an arm out."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 3 more`, for error messages."""
    shown = [f"{value!r:.200}" for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def by_reason(reasons: Mapping[str, str]) -> dict[str, str]:
    """{name: reason} → {"name, name": reason}, so that a shared reason is given once."""
    return {", ".join(name for name in reasons if reasons[name] == reason): reason for reason in reasons.values()}
