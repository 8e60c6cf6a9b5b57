"""Generated captions that equal a human one, which may not be shared. A marker says which one each of them equals."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from bertcap.errors import InputError
from bertcap.metrics.tokenizer import tokenize
from bertcap.system.storage import digest

MARKER = re.compile(r"\[withheld: equal to (a human caption|human caption [0-9a-f]{12})\]")
LOST = "[withheld: equal to a human caption]"  # in evaluation format 2, a marker did not say which one


def marker(caption: str) -> str:
    """The same for all captions that the scorer reads as the same words."""
    return f"[withheld: equal to human caption {digest(tokenize(caption))[:12]}]"


def forms(captions: Iterable[str]) -> Iterator[str]:
    """Each human caption, and its bare words, which is how a model without brackets or hyphens recites it."""
    for caption in captions:
        yield caption
        bare = re.sub(r"[-/()\[\]{}]", " ", caption)
        if bare != caption:
            yield bare


def human_markers(captions: Iterable[str]) -> set[str]:
    return set(map(marker, forms(captions)))


def is_withheld(caption: object) -> bool:
    return isinstance(caption, str) and MARKER.fullmatch(caption) is not None


def withhold(evaluation: dict[str, Any], human: Collection[str]) -> dict[str, Any]:
    """A run's evaluation, with a marker in place of each caption whose marker is among the `human` ones."""
    phases = {}
    for name, phase in evaluation["phases"].items():
        markers = map(marker, phase["captions"])
        captions = [mark if mark in human else text for mark, text in zip(markers, phase["captions"], strict=True)]
        phases[name] = phase | {"captions": captions}
    return evaluation | {"phases": phases}


def restored(captions: Mapping[Any, str], known: Iterable[str]) -> dict[Any, str]:
    """`captions` with the words of each withheld one, which must be among the `known` captions."""
    wanted = set(filter(is_withheld, captions.values()))
    if LOST in wanted:
        raise InputError(
            "some of these predictions were withheld without a record of which human caption they equal, so they "
            "cannot be scored again; the run's recorded scores still stand, and compare uses them without references"
        )
    found: dict[str, str] = {}
    for text in forms(known) if wanted else ():
        if (mark := marker(text)) in wanted:
            found[mark] = text
            if len(found) == len(wanted):
                break
    if absent := sum(text in wanted and text not in found for text in captions.values()):
        raise InputError(
            f"{absent:,} of these predictions are withheld because they equal a human caption, and the references lack "
            "those captions; give a file that has the training captions too, with a split column or with --subset"
        )
    return {item: found[text] if is_withheld(text) else text for item, text in captions.items()}
