"""`bertcap.score`: predictions and references in the forms that people have them, joined and scored."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from bertcap.config.settings import Columns, checked
from bertcap.data.captions import caption_rows, captions_in, match_names, other_splits
from bertcap.data.corpus import captions_by_item
from bertcap.data.export import restored
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import WITHOUT_JAVA
from bertcap.metrics.scores import Scorer, Scores
from bertcap.system.storage import RUN_SCORES
from bertcap.training.finished import run_draws

# Predictions and references in the forms that people have them, and joining the two by their ids.

Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | list[Any] | str | os.PathLike[str]
Naming: TypeAlias = Mapping[str, Any] | None  # a table's columns, by their role
SPECIAL_TOKEN = re.compile(r"<\|\w+\|>|</?(?:s|start|end|sos|eos|bos|soc|eoc|pad)>|\[(?:CLS|SEP|PAD)\]", re.IGNORECASE)


def is_run(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given, RUN_SCORES).is_file()


def as_draws(given: Given, columns: Naming = None) -> list[pd.DataFrame]:
    """A system's predictions. A run may have captioned every item several times, and its score is then their mean."""
    if isinstance(given, str | os.PathLike) and is_run(given) and not columns:
        return run_draws(Path(given))
    return [as_table(given, columns, predicted=True)]


def as_table(given: Given, columns: Naming = None, *, predicted: bool = False) -> pd.DataFrame:
    """One row for each caption, with the columns id and caption."""
    side = "candidates" if predicted else "references"
    if isinstance(given, str | os.PathLike) and not is_run(given):
        return caption_rows(Path(given), checked(Columns, **columns or {}), predicted, scoring=True)
    if columns:
        raise InputError(f"columns can be named only for a file, and these {side} are not one")
    if isinstance(given, list) and given and all(isinstance(entry, Mapping) for entry in given):
        one_item_each = all(len(entry) == 1 for entry in given)
        if one_item_each:
            return _from_pairs([pair for entry in given for pair in entry.items()], predicted)
        given = pd.DataFrame(given, dtype=object)
    elif isinstance(given, list) and given:
        table = _from_pairs([(str(number), value) for number, value in enumerate(given, 1)], predicted)
        table.attrs["by_row"] = True
        return table
    if isinstance(given, Mapping) and given:
        return _from_pairs(list(given.items()), predicted)
    if isinstance(given, pd.DataFrame):
        table = given.assign(id=given["image_id"]) if "image_id" in given else given  # COCO's own ids number captions
        if {"id", "caption"} <= set(table.columns):
            return table
    raise InputError(f"{side} must be a mapping from ids, a caption file, a table with id and caption, or COCO results")


def _from_pairs(pairs: list[tuple[Any, Any]], predicted: bool) -> pd.DataFrame:
    """Each value is a caption, an object with a caption, or a list of those."""
    rows: list[tuple[Any, Any]] = []
    for item, value in pairs:
        if type(value) is list and set(map(type, value)) == {str}:  # the usual case, without a look at each
            rows += zip(repeat(item), value)
            continue
        where = f"the candidate for {item!r}" if predicted else f"the references of {item!r}"
        if isinstance(value, str) and not predicted:
            raise InputError(f"{where} must be a list of texts")
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        for entry in (list(value) or [""]) if several else [value]:
            text = next(captions_in(dict(entry), where), "") if isinstance(entry, Mapping) else entry
            rows.append((item, text))
    return pd.DataFrame(rows, columns=["id", "caption"], dtype=object)


def joined(predictions: pd.DataFrame, references: pd.DataFrame, subset: bool) -> tuple[dict[Any, str], dict[Any, Any]]:
    """Both under the references' ids, which the predictions may give in another type, or as file names.

    Where the references have splits, predictions for one of them are scored on that one. With `subset`, on any part.
    """
    twice = predictions.loc[predictions["id"].duplicated(), "id"].unique()
    if len(twice):
        raise InputError(f"these items have more than one candidate: {listing(twice.tolist())}; are the sides swapped?")
    candidates = dict(zip(predictions["id"].tolist(), predictions["caption"].tolist(), strict=True))
    candidates = restored(candidates, _human_captions(references))
    _warn_of_special_tokens(candidates)
    truth = captions_by_item(references)
    if predictions.attrs.get("by_row") or references.attrs.get("by_row"):
        while len(candidates) > len(truth) and not next(reversed(candidates.values())).strip():
            candidates.popitem()  # empty lines at the end of the file
        ids = _ids_by_row(list(candidates), references)
    else:
        ids = _ids_by_name(list(candidates), references)
    wanted = set(ids.values())
    if "split" in references and not subset:
        splits = references.loc[references["id"].isin(wanted), "split"].unique()
        if len(splits) == 1:
            truth = captions_by_item(references[references["split"] == splits[0]])
    elif subset and wanted & truth.keys():
        truth = {item: texts for item, texts in truth.items() if item in wanted}
    return {ids[item]: text for item, text in candidates.items()}, truth


def _human_captions(references: pd.DataFrame) -> Iterator[str]:
    yield from references["caption"]
    if path := references.attrs.get("path"):
        yield from other_splits(Path(path))


def _ids_by_row(names: list[Any], references: pd.DataFrame) -> dict[Any, Any]:
    items = references["id"].unique().tolist()
    if len(items) != len(names):
        raise InputError(
            f"without ids on both sides, captions are joined by row, but there are {len(names):,} predictions "
            f"and references for {len(items):,} items"
        )
    return dict(zip(names, items, strict=True))


def _ids_by_name(names: list[Any], references: pd.DataFrame) -> dict[Any, Any]:
    items = dict.fromkeys(references["id"].tolist())
    by_text = {str(item): item for item in items}
    ambiguous = len(by_text) < len(items) or len(set(map(str, names))) < len(names)  # such as 7 beside "7"
    if ambiguous or items.keys() >= set(names):
        return {name: name for name in names}
    files = references if "file" in references else references.assign(file=references["id"])
    found = match_names(list(map(str, names)), files[["id", "file"]].map(str))
    return {name: by_text[found[str(name)]] if str(name) in found else name for name in names}


def _warn_of_special_tokens(candidates: dict[Any, str]) -> None:
    """They are scored as words, as the COCO scorer would score them."""
    found = [set(SPECIAL_TOKEN.findall(text)) for text in candidates.values() if isinstance(text, str)]
    if tokens := Counter(token for own in found for token in sorted(own)):
        warnings.warn(
            f"{sum(map(bool, found)):,} of {len(candidates):,} predictions hold {listing(tokens)}, which count as "
            "words and lower the scores; take them out if they are your model's markers",
            stacklevel=4,
        )


# `bertcap.score`: one system's scores.


def score(
    candidates: Given,
    references: Given,
    *,
    metrics: Iterable[str] = WITHOUT_JAVA,
    tokenizer: str = "bertcap",
    documents: Iterable[Sequence[str]] | None = None,
    subset: bool = False,
    columns: Naming = None,
    prediction_columns: Naming = None,
) -> Scores:
    """Score `{id: caption}` against `{id: [reference, ...]}`, as the COCO scorer would.

    Either side may also be a caption file, a table from `read_captions`, or a list of COCO results; the candidates
    also a run's folder. Every item of the references needs a candidate, unless `subset` is true.
    `columns` and `prediction_columns` name the columns of the two files, as in `read_captions`.
    `tokenizer` is `bertcap`, `ptb` (the official one, in Java) or `auto` (`ptb` where Java is there).
    `documents` are the references of further items, which count towards CIDEr's document frequencies;
    with them even a single item can be scored.
    """
    draws, table = as_draws(candidates, prediction_columns), as_table(references, columns)
    found = []
    for predictions in draws:
        captions, truth = joined(predictions, table, subset)
        found.append(captions)
    scorer = Scorer(truth, metrics=metrics, tokenizer=tokenizer, documents=documents)
    if scorer.weightless:
        warnings.warn(scorer.weightless, stacklevel=2)
    return scorer.score_draws([found])[0]
