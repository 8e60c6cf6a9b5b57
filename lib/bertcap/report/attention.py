"""Where a captioner looks or listens, word by word."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bertcap.config.settings import AudioFeatures
from bertcap.data.media import SAMPLE_RATE, read_image
from bertcap.features.sounds import clip_log_mel
from bertcap.models.cnn10 import SHRINK
from bertcap.report import style
from bertcap.training.captioner import TrainedCaptioner


def attention_figure(captioner: TrainedCaptioner, path: Path) -> Figure:
    (features,) = captioner.encoder([path])
    words, weights = captioner.attention(features, path)
    settings = captioner.features["settings"]
    if captioner.modality == "image":
        return _over_picture(path, words, weights, settings["grid"])
    return _over_time(path, words, weights, AudioFeatures(**settings))


def _over_picture(path: Path, words: list[str], weights: np.ndarray, grid: int) -> Figure:
    """Region 0 is the whole picture, so its share is given as a number; the grid's is shown as light."""
    picture, columns = read_image(path).resize((160, 160)), 7
    rows = max(1, math.ceil(len(words) / columns))
    figure = style.new_figure(10, 1.75 * rows + 0.3)
    cells = np.pad(weights[:, 1:], ((0, 0), (0, grid**2 + 1 - weights.shape[1])))  # `max_regions` may have cut some
    for number, (word, whole, row) in enumerate(zip(words, weights[:, 0], cells, strict=True), 1):
        axes, shade = figure.add_subplot(rows, columns, number), np.zeros((grid, grid, 4))
        shade[..., 3] = 0.85 * (1 - row / max(row.max(), 1e-9)).reshape(grid, grid)
        axes.imshow(picture, extent=(0, 1, 0, 1))
        axes.imshow(shade, extent=(0, 1, 0, 1), interpolation="bilinear")
        axes.set_title(f"{word}  ({whole:.0%})")
        axes.axis("off")
    figure.suptitle(
        "Bright: where attention goes. In brackets: the share that goes to the picture as a whole.", fontsize=9
    )
    return figure


def _over_time(path: Path, words: list[str], weights: np.ndarray, settings: AudioFeatures) -> Figure:
    bands, frame = clip_log_mel(path, settings), settings.hop / SAMPLE_RATE
    height = 0.24 * max(len(words), 2)
    figure = style.new_figure(9, 2.2 + height)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1.6, height])
    top.imshow(bands.T, origin="lower", aspect="auto", extent=(0, len(bands) * frame, 0, 64), cmap="magma")
    top.set(ylabel="mel band")
    if words:
        extent = (0, weights.shape[1] * SHRINK * frame, len(words) - 0.5, -0.5)
        figure.colorbar(bottom.imshow(weights, aspect="auto", extent=extent, cmap="Blues", vmin=0), label="attention")
    bottom.set_yticks(range(len(words)), words)
    bottom.set(xlabel="seconds")
    return figure
