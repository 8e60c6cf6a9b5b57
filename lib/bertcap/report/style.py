"""One look for every figure and sentence."""

import textwrap
from collections.abc import Iterable
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from IPython.display import display
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from bertcap.system.textfiles import markdown_text

pd.options.display.max_colwidth = 160  # whole captions
pd.options.display.html.use_mathjax = False
mpl.rcParams.update(
    {
        "font.size": 9.5,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a $ in a caption is a dollar sign
        "svg.fonttype": "none",
        "svg.hashsalt": "bertcap",
    }
)


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def entitle(figure: Figure, title: str) -> Figure:
    figure.suptitle(textwrap.fill(title, round(12 * figure.get_figwidth())), fontsize=10, x=0.01, ha="left")
    return figure


def legend(figure: Figure, keys: Iterable[Artist], labels: Iterable[str], columns: int = 2) -> None:
    """Under the plots, in fewer columns if so many would reach the edges of the figure."""
    keys, labels = list(keys), list(labels)
    drawn = figure.legend(keys, labels, loc="outside lower center", ncols=columns)
    if columns > 1 and drawn.get_window_extent().width > 0.97 * figure.bbox.width:
        drawn.remove()
        legend(figure, keys, labels, columns - 1)


def png(figure: Figure) -> bytes:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=130, metadata={"Software": None})
    photos = any(len(image.get_shape()) == 3 for axes in figure.axes for image in axes.images)
    if not photos:  # lines, text and heat maps need few colours, and then take a third of the room or less
        drawn, picture = Image.open(picture).convert("RGB"), BytesIO()
        drawn.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(picture, "PNG", optimize=True)
    return picture.getvalue()


def save(figure: Figure, path: Path) -> bytes:
    """Write it as .png and .svg, and return the former."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".png").write_bytes(picture := png(figure))
    figure.savefig(path.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    return picture


def show(figure: Figure, save_as: Path | None = None) -> None:
    """Display the figure; with `save_as`, also `save` it there."""
    picture = save(figure, save_as) if save_as else png(figure)
    bundle = {"image/png": picture, "text/plain": figure.get_suptitle() or "<figure>"}
    metadata = {"image/png": {"width": round(90 * figure.get_figwidth())}}
    display(bundle, raw=True, metadata=metadata | ({"figure": save_as.name} if save_as else {}))


class Html:
    """HTML whose text has been escaped, with a plain twin for terminals."""

    def __init__(self, html: str, plain: str = "") -> None:
        self.html, self.plain = html, plain

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html}</div>'

    def _repr_markdown_(self) -> str:
        return "\n\n".join(map(markdown_text, self.plain.splitlines()))

    def __repr__(self) -> str:
        return self.plain


def say(*paragraphs: Any) -> None:
    """Show sentences as text, whatever characters they hold."""
    texts = [str(text) for text in paragraphs if text]
    if texts:
        display(Html("".join(f"<p>{escape(text)}</p>" for text in texts), "\n".join(texts)))
