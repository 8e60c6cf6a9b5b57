"""Predictions and references in the forms that people have them, and joining the two by their ids."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from bertcap.data.captions import read_captions
from bertcap.data.corpus import captions_by_item
from bertcap.data.matching import match_names
from bertcap.errors import InputError, listing
from bertcap.system.storage import RUN_SCORES
from bertcap.trained.runs import run_captions

Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | list[dict[str, Any]] | str | os.PathLike[str]


def is_run(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given, RUN_SCORES).is_file()


def _table(given: object, side: str) -> pd.DataFrame:
    if isinstance(given, str | os.PathLike):
        predicted = side == "candidates"
        return (
            run_captions(given, "predictions")
            if predicted and is_run(given)
            else read_captions(given, predictions=predicted)
        )
    if isinstance(given, list) and given and all(isinstance(entry, Mapping) for entry in given):
        given = pd.DataFrame(given, dtype=object)
    if isinstance(given, pd.DataFrame):
        table = given.assign(id=given["image_id"]) if "image_id" in given else given  # COCO's own ids number captions
        if {"id", "caption"} <= set(table.columns):
            return table
    raise InputError(f"{side} must be a mapping from ids, a caption file, a table with id and caption, or COCO results")


def as_candidates(given: Given) -> Mapping[Any, str]:
    if isinstance(given, Mapping):
        return given
    table = _table(given, "candidates")
    if len(twice := table.loc[table["id"].duplicated(), "id"].unique()):
        raise InputError(f"these items have more than one candidate: {listing(twice.tolist())}; are the sides swapped?")
    return dict(zip(table["id"].tolist(), table["caption"].tolist(), strict=True))


def joined(candidates: Mapping[Any, str], references: Given, subset: bool) -> tuple[dict[Any, str], Mapping[Any, Any]]:
    """Both under the references' ids, which the candidates may give in another type, or as file names.

    Where a table has splits, candidates for one of them are scored on that one. With `subset`, on any part.
    """
    table = None if isinstance(references, Mapping) else _table(references, "references")
    truth = references if isinstance(references, Mapping) else captions_by_item(table)
    own = {str(item): item for item in truth}
    ids = {item: item for item in candidates}
    if not ids.keys() <= truth.keys() and len(own) == len(truth) and len(set(map(str, ids))) == len(ids):
        files = table if table is not None and "file" in table else pd.DataFrame({"id": list(own), "file": list(own)})
        found = match_names(list(map(str, ids)), files.astype({"id": str, "file": str}))
        ids = {item: own[found[str(item)]] if str(item) in found else item for item in ids}
    wanted = set(ids.values())
    if table is not None and "split" in table and not subset:
        splits = table.loc[table["id"].isin(wanted), "split"].unique()
        if len(splits) == 1:
            truth = captions_by_item(table, splits[0])
    elif subset and wanted & truth.keys():
        truth = {item: texts for item, texts in truth.items() if item in wanted}
    return {ids[item]: text for item, text in candidates.items()}, truth
