"""The version of each stored format, and how an earlier one is read (docs/development.md)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bertcap.errors import InputError

Content = dict[str, Any]
FORMATS = {
    "audit": 2,
    "augmented": 2,
    "by_hand": 1,
    "candidates": 1,
    "captioner": 4,
    "checkpoint": 2,
    "corpus": 1,
    "evaluation": 4,
    "features": 4,
    "grams": 1,
    "ids": 1,
    "neighbours": 1,
    "offered": 1,
    "paper_metrics": 1,
    "record": 2,
    "seen": 1,
    "sentences": 1,
    "study": 3,
    "training": 2,
    "trial": 1,
    "word_endings": 1,
    "written": 1,
}


class NewerFormat(InputError):
    """The file is sound, but from a later release. It must not be rebuilt or overwritten."""


def _record(record: Content) -> Content:
    """In format 1, the hash of a stage's data covers every file of its folder."""
    for stage in record.get("stages", {"own": record}).values():
        stage["every_file"] = True
    return record


def _study(study: Content) -> Content:
    """Its claims came before its runs, but no test of a published effect did."""
    for arm in study["arms"]:
        claims = study["claims"][arm["modality"]].values()
        arm |= {"base": arm["name"], "point": {}, "search": None, "planned": [c | {"paper": None} for c in claims]}
    return study


def _captioner(captioner: Content) -> Content:
    """Up to format 2, every run cut sounds after 10 seconds unless it gave another length, or padded them."""
    settings = captioner["features"].get("settings", {})
    if settings.get("seconds") == 10 and not settings.get("pad"):
        settings["seconds"] = None
    return captioner


def _with_former_defaults(train: Content) -> Content:
    return {"vocabulary": "all", "copies_add_updates": not train.get("updates")} | train


def _captioner_3(captioner: Content) -> Content:
    """It has no seed, so it goes on drawing its samples for consensus from one fixed table."""
    return captioner | {"train": _with_former_defaults(captioner["train"]), "seed": None}


def _study_2(study: Content) -> Content:
    for arm in study["arms"]:
        arm["train"] = _with_former_defaults(arm["train"])
    return study


def _evaluation_3(evaluation: Content) -> Content:
    """The final model was not validated again. Its history has the items' CIDEr, unless it had a second phase."""
    phases, by_epoch = evaluation.get("phases", {}), evaluation.get("validation_items")
    if list(phases) != ["xe"] or not by_epoch:
        return evaluation
    chosen = phases["xe"]["chosen"]
    validation = {"corpus": {"CIDEr": chosen["CIDEr"]}, "items": {"CIDEr": by_epoch[chosen["epoch"] - 1]}}
    return evaluation | {"validation": validation}


# By kind and earlier version. In the other kinds, a file of an earlier version is a valid one of the present.
MIGRATIONS: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("captioner", 2): _captioner,
    ("captioner", 3): _captioner_3,
    ("evaluation", 3): _evaluation_3,
    ("record", 1): _record,
    ("study", 1): _study,
    ("study", 2): _study_2,
}


def check_format(version: object, kind: str, path: Path) -> int:
    if not isinstance(version, int) or not 1 <= version <= FORMATS[kind]:
        raise NewerFormat(
            f"{path} is in {kind} format {version!r}, and this bertcap reads up to format {FORMATS[kind]}: upgrade it"
        )
    return version


def migrated(content: Content, kind: str, version: object, path: Path) -> Content:
    for earlier in range(check_format(version, kind, path), FORMATS[kind]):
        content = MIGRATIONS.get((kind, earlier), dict)(content)
    return content
