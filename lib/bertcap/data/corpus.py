"""The corpus table (id, file, split, caption): making it, storing it and reading references from it."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from bertcap.config.settings import SPLITS, Data
from bertcap.data.layouts import read_layout, seeded_order
from bertcap.data.scenes import generate_scenes
from bertcap.data.soundscapes import compose_soundscapes
from bertcap.errors import InputError, listing
from bertcap.system.storage import read_json, write_json

WORD = re.compile(r"\w")


def make_corpus(
    data: Data, modality: str, folder: Path | None, output: Path, vectors: Path | None = None
) -> tuple[pd.DataFrame, Path]:
    """The corpus, and the folder that its `file` column starts from. Generated media go under `output`."""
    if data.layout == "scenes":
        return generate_scenes(data, output / "media"), output / "media"
    if data.layout == "soundscapes":
        return compose_soundscapes(data, folder, output / "media"), output / "media"
    assert folder is not None
    corpus = read_layout(data, folder, modality, vectors)
    wordless = [item for item, text in zip(corpus["id"], corpus["caption"], strict=True) if not WORD.search(text)]
    if wordless:
        raise InputError(f"these items have a caption without a word: {listing(wordless)}")
    if data.items:
        orders = (seeded_order(item_ids(corpus, split), data.seed) for split in SPLITS)
        kept = [item for order, most in zip(orders, data.items, strict=True) for item in order[:most]]
        corpus = corpus[corpus["id"].isin(kept)].reset_index(drop=True)
    return corpus, folder


def item_ids(corpus: pd.DataFrame, split: str) -> list[str]:
    return list(corpus.loc[corpus["split"] == split, "id"].unique())


def item_files(corpus: pd.DataFrame, media: Path) -> dict[str, Path]:
    items = corpus.drop_duplicates("id")
    return {item: media / file for item, file in zip(items["id"], items["file"], strict=True)}


def captions_by_item(table: pd.DataFrame, split: str | None = None) -> dict[str, list[str]]:
    """{id: [caption, ...]}, in the table's order. Repeated captions are kept."""
    rows = table[table["split"] == split] if split else table
    grouped: dict[str, list[str]] = {}
    for item, caption in zip(rows["id"].tolist(), rows["caption"].tolist(), strict=True):
        grouped.setdefault(item, []).append(caption)
    return grouped


def save_table(table: pd.DataFrame, path: Path, kind: str, **notes: Any) -> None:
    write_json(path, kind, {**notes, "columns": table.to_dict("list")}, indent=None)


def save_corpus(corpus: pd.DataFrame, folder: Path) -> None:
    save_table(corpus, folder / "corpus.json", "corpus")


def load_corpus(folder: Path) -> pd.DataFrame:
    return pd.DataFrame(read_json(folder / "corpus.json", "corpus")["columns"])
