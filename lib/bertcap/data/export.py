"""Captions written for other code bases: CSV, COCO JSON and Karpathy JSON."""

import json
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from bertcap.data.withheld import is_withheld
from bertcap.errors import InputError
from bertcap.system.storage import write_text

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


def spreadsheet_csv(table: pd.DataFrame, decimals: int = 4) -> str:
    """CSV in which no text can run as a formula: a cell such as `=1+1` gains a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"'*\s*[=+@-]", value) else value

    safe = table.map(as_text).rename(columns=as_text)
    return safe.to_csv(index=False, lineterminator="\n", float_format=f"%.{decimals}f")
