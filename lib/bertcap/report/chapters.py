"""What notebooks 01 to 05 show along the way."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bertcap.data.corpus import captions_by_item, item_files
from bertcap.report import style
from bertcap.report.media import gallery, highlighted, side_by_side


def corpus_sample(corpus: pd.DataFrame, media: Path, modality: str, count: int = 3) -> style.Html:
    """The first validation items, with their captions."""
    files, captions = item_files(corpus, media), list(captions_by_item(corpus, "val").items())[:count]
    return gallery([(files[item], [("", text) for text in texts]) for item, texts in captions], modality)


def edits_shown(corpus: pd.DataFrame, table: pd.DataFrame, count: int = 8) -> style.Html:
    """Evenly spaced copies, among those that changed."""
    if table["edits"].isna().any():  # copies from a file or a function
        rows = table[table["edits"].isna()].head(count)
        pairs = zip(corpus["caption"].to_numpy()[rows["source"]], rows["caption"], strict=True)
        return side_by_side([(escape(original), escape(copy)) for original, copy in pairs], "\n".join(rows["caption"]))
    changed = table[table["edits"].map(len) > 0]
    rows = changed.iloc[:: max(1, len(changed) // count)].head(count)
    originals = corpus["caption"].to_numpy()[rows["source"]]
    lines = [
        (f"{n}.", highlighted(text, edits))
        for n, (text, edits) in enumerate(zip(originals, rows["edits"], strict=True), 1)
    ]
    return (
        side_by_side(lines, "\n".join(rows["caption"]))
        if lines
        else style.Html("No word was changed.", "No word was changed.")
    )


def edit_probabilities(table: pd.DataFrame) -> Figure | None:
    """How likely the drawn words were."""
    chances = [edit.probability for edits in table["edits"].dropna() for edit in edits if edit.probability]
    if not chances:
        return None
    figure = style.new_figure(6, 2.6)
    axes = figure.subplots()
    axes.hist(np.log10(np.clip(chances, 1e-5, 1)), bins=np.linspace(-5, 0, 26).tolist(), color=style.BLUE)
    axes.set_xticks(range(-5, 1), ["≤ 0.00001", "0.0001", "0.001", "0.01", "0.1", "1"])
    axes.set(xlabel="probability of the new word, once its place was selected", ylabel="edits")
    return figure


def features_picture(vectors: np.ndarray, modality: str) -> Figure:
    figure = style.new_figure(8, 2.4)
    axes = figure.subplots()
    low, high = np.percentile(vectors, [1, 99])
    figure.colorbar(
        axes.imshow(
            vectors if modality == "image" else vectors.T, aspect="auto", vmin=low, vmax=high, interpolation="nearest"
        )
    )
    across, down = ("channel", "region") if modality == "image" else ("time step", "channel")
    axes.set(xlabel=across, ylabel=down)
    return figure


def sound_views(waveform: np.ndarray, rate: int, spectrograms: Mapping[str, np.ndarray]) -> Figure:
    """A waveform above its (frames, bands) spectrograms."""
    figure, seconds = style.new_figure(9, 1.7 * (1 + len(spectrograms))), len(waveform) / rate
    top, *rest = figure.subplots(1 + len(spectrograms), sharex=True)
    top.plot(np.arange(len(waveform))[::8] / rate, waveform[::8], color=style.BLUE, linewidth=0.4)
    top.set(title="Waveform", ylabel="amplitude")
    for axes, (title, values) in zip(rest, spectrograms.items(), strict=True):
        extent = (0, seconds, 0, values.shape[1])
        axes.imshow(values.T, origin="lower", aspect="auto", extent=extent, cmap="magma", interpolation="nearest")
        axes.set(title=title, ylabel="mel band")
    rest[-1].set_xlabel("seconds")
    return figure


def written(captions: list[dict[str, str]], history: list[dict[str, Any]]) -> pd.DataFrame:
    """Each validation's captions for the first few items. A resumed run has only its own validations'."""
    rows = history[len(history) - len(captions) :]
    return pd.DataFrame(
        captions, pd.MultiIndex.from_tuples([(r["phase"], r["updates"]) for r in rows], names=["phase", "updates"])
    )


def item_scores(scores: pd.Series) -> Figure:
    figure = style.new_figure(6, 2.6)
    axes = figure.subplots()
    axes.hist(scores, bins=25, color=style.BLUE)
    axes.axvline(scores.mean(), color=style.BLACK, linestyle="--")
    axes.set(xlabel=f"{scores.name} of one test item (dashed: the mean)", ylabel="items")
    return figure
