"""What score, compare, augment and caption do on the command line. Results go to standard output, and notes do not."""

import inspect
import json
import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

import bertcap
from bertcap.config.plain_yaml import parse_yaml
from bertcap.data.export import FORMATS
from bertcap.errors import InputError
from bertcap.tools.scoring import as_table, is_run

Result = tuple[Any, str]  # for --json, and in words


def run_verb(verb: str, given: Namespace) -> int:
    work: dict[str, Callable[[Namespace], Result]] = {
        "score": _score,
        "compare": _compare,
        "augment": _augment,
        "caption": _caption,
    }
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _note(f"Warning: {message}")
        values, words = work[verb](given)
    print(json.dumps(values, indent=1) if given.json else words)
    return 0


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _pairs(texts: list[str], option: str) -> list[tuple[str, str]]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"{option}: expected key=value, not {wrong[0]!r}")
    return [(key.strip(), value) for key, _, value in (text.partition("=") for text in texts)]


def _columns(text: str | None, option: str) -> dict[str, Any] | None:
    if not text:
        return None
    pairs = _pairs(text.split(","), option)
    return {**dict(pairs), "caption": [name for role, name in pairs if role == "caption"]}


def _noted(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    if reading := table.attrs.get("reading"):
        _note(f"{path.name}: {reading}")
    return table


def _references(given: Namespace) -> pd.DataFrame:
    return _noted(as_table(given.references, _columns(given.columns, "--columns")), given.references)


def _score(given: Namespace) -> Result:
    options = {"metrics": given.metrics.split(",")} if given.metrics else {}
    references, columns = _references(given), _columns(given.prediction_columns, "--prediction-columns")
    predictions = given.predictions  # a run's folder stays one, so that all its draws count
    if columns or not is_run(predictions):
        predictions = _noted(as_table(predictions, columns, predicted=True), predictions)
    scores = bertcap.score(predictions, references, tokenizer=given.tokenizer, subset=given.subset, **options)
    corpus = {name: None if math.isnan(value) else value for name, value in scores.corpus.items()}
    lines = [
        f"{name:<9} " + (f"n/a: {scores.unavailable[name]}" if x is None else f"{x:6.1f}") for name, x in corpus.items()
    ]
    words = scores.style["vocabulary used"]
    counts = f"Vocabulary: {words:,.0f} words. Empty predictions: {scores.empty:,} of {len(scores.items):,}."
    more = {key: getattr(scores, key) for key in ("signature", "unavailable", "style", "empty")}
    return {"scores": corpus, "items": len(scores.items), **more}, "\n".join([*lines, counts, scores.signature])


def _compare(given: Namespace) -> Result:
    a, b = ([side] if Path(side).exists() else side.split("+") for side in (given.a, given.b))
    if given.columns and not given.references:
        raise InputError("--columns names the columns of --references")
    found = bertcap.compare(
        a,
        b,
        _references(given) if given.references else None,
        metric=given.metric,
        tokenizer=given.tokenizer,
        subset=given.subset,
        prediction_columns=_columns(given.prediction_columns, "--prediction-columns"),
    )
    return asdict(found) | {"seeds_counted": found.seeds_counted}, str(found)


def _format(given: Namespace, for_json: str) -> str:
    """Checked before the work, so that none is lost."""
    chosen = given.format or {".csv": "csv", ".json": for_json}.get(given.to.suffix.lower())
    if chosen not in FORMATS:
        raise InputError(f"--to takes a .csv or .json file, or a --format among {', '.join(FORMATS)}")
    if given.to.exists() and not given.force:
        raise InputError(f"{given.to} exists; add --force to replace it")
    return str(chosen)


def _augment(given: Namespace) -> Result:
    settings = {key: parse_yaml(value, f"--set {key}") for key, value in _pairs(given.set, "--set")}
    known = inspect.signature(bertcap.augment).parameters.keys() - {"captions", "method", "seed"}
    if unknown := settings.keys() - known:
        raise InputError(f"--set {min(unknown)}: the settings are {', '.join(sorted(known))}")
    table = _noted(bertcap.read_captions(given.table, _columns(given.columns, "--columns")), given.table)
    chosen = _format(given, "karpathy" if "split" in table else "coco")  # COCO's layout has no place for splits
    train = table.loc[table["split"] == "train", "caption"] if "split" in table else table["caption"]
    if "split" not in table:
        _note("The table has no split column, so every caption gets copies. Keep them out of validation and test.")
    copies = dict(zip(train.index, bertcap.augment(train, given.method, seed=given.seed, **settings), strict=True))
    longer = table.assign(caption=[copies.get(row, [text]) for row, text in table["caption"].items()]).explode(
        "caption"
    )
    bertcap.export_captions(longer, given.to, chosen)
    counts = {"file": str(given.to), "captions": len(longer), "augmented": len(train)}
    return (
        counts,
        f"Wrote {len(longer):,} captions to {given.to}; {len(train):,} of the table's {len(table):,} got copies.",
    )


def _caption(given: Namespace) -> Result:
    if given.format and not given.to:
        raise InputError("--format needs --to")
    chosen = given.to and _format(given, "coco_results")
    table = bertcap.load_captioner(given.run, code=given.code).caption_files(given.paths)
    for problem in filter(None, table["problem"]):
        _note(f"Left out: {problem}")
    done = table.loc[table["problem"] == "", ["file", "caption"]]
    if done.empty:
        raise InputError("none of the files could be captioned")
    if not chosen:
        return table.to_dict("records"), "\n".join(done["file"] + "\t" + done["caption"])
    bertcap.export_captions(done.rename(columns={"file": "id"}), given.to, chosen)
    return table.to_dict("records"), f"Wrote {len(done):,} captions to {given.to}."
