"""Captions that leave bertcap: written for other code bases, or withheld because they equal a human one."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from bertcap.errors import InputError
from bertcap.metrics.tokenizer import as_models_write, tokenize
from bertcap.system.storage import digest, write_text

# Generated captions that equal a human one, which may not be shared. A marker says which one each of them equals.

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

    def shared(captions: Iterable[str]) -> list[str]:
        return [mark if (mark := marker(text)) in human else text for text in captions]

    phases = {}
    for name, phase in evaluation["phases"].items():
        phases[name] = phase | {"captions": phase["captions"] and shared(phase["captions"])}  # None if it was thinned
        if "further_draws" in phase:
            phases[name]["further_draws"] = list(map(shared, phase["further_draws"]))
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
        mark = marker(text)
        if mark in wanted:
            found[mark] = as_models_write(text)
            if len(found) == len(wanted):
                break
    absent = sum(text in wanted and text not in found for text in captions.values())
    if absent:
        raise InputError(
            f"{absent:,} of these predictions are withheld because they equal a human caption, and the references lack "
            "those captions; give a file that has the training captions too, with a split column or with --subset"
        )
    return {item: found[text] if is_withheld(text) else text for item, text in captions.items()}


# Captions written for other code bases: CSV, COCO JSON and Karpathy JSON.

FORMATS = ("csv", "coco", "coco_results", "karpathy")


def export_captions(table: pd.DataFrame, path: str | os.PathLike[str], format: str = "csv") -> None:
    """Write a table with columns id and caption (and file and split, if it has them).

    `coco` is an annotation file, and `coco_results` the list that COCO's evaluation takes.
    """
    if format not in FORMATS:
        raise InputError(f"the format {format!r} is none of {', '.join(FORMATS)}")
    if not {"id", "caption"} <= set(table.columns):
        raise InputError(f"the table needs the columns id and caption; it has {list(table.columns)}")
    if format == "coco_results" and (count := sum(map(is_withheld, table["caption"]))):
        raise InputError(
            f"{count:,} of these captions are withheld, and another scorer would take their markers for captions; "
            "give run_captions the data set's captions as `references`"
        )
    if format == "csv":
        return write_text(Path(path), spreadsheet_csv(table))
    rows = table.astype(str).to_dict("records")
    items = {row["id"]: row for row in rows}
    numeric = all(re.fullmatch(r"0|[1-9][0-9]{0,14}", item) for item in items)
    key = int if numeric else str  # COCO's own ids are numbers; any others stay text
    document: Any = [{"image_id": key(row["id"]), "caption": row["caption"]} for row in rows]
    if format == "coco":
        document = {
            "info": {},
            "licenses": [],
            "images": [{"id": key(item), "file_name": row.get("file", item)} for item, row in items.items()],
            "annotations": [{"id": number, **annotation} for number, annotation in enumerate(document)],
        }
    elif format == "karpathy":
        images = {item: _karpathy_image(row, number, key(item)) for number, (item, row) in enumerate(items.items())}
        for number, row in enumerate(rows):
            image, tokens = images[row["id"]], re.findall(r"[^\W_]+", row["caption"].lower())
            image["sentids"].append(number)
            image["sentences"].append(
                {"tokens": tokens, "raw": row["caption"], "imgid": image["imgid"], "sentid": number}
            )
        document = {"dataset": Path(path).stem, "images": list(images.values())}
    return write_text(Path(path), json.dumps(document) + "\n")


def _karpathy_image(row: dict[Any, str], number: int, item: int | str) -> dict[str, Any]:
    file = PurePosixPath(row.get("file", row["id"]))
    return {
        "filepath": "/".join(file.parent.parts),
        "filename": file.name,
        "imgid": number,
        "cocoid": item,
        **({"split": row["split"]} if "split" in row else {}),
        "sentids": [],
        "sentences": [],
    }


def spreadsheet_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula: a cell such as `=1+1` gains a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"'*\s*[=+@-]", value) else value

    safe = table.apply(lambda column: column if is_numeric_dtype(column) else column.map(as_text))
    return safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n", float_format="%.4f")
