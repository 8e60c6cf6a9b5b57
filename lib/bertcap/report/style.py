"""One look for every figure and sentence, and pictures and sounds as HTML that carries its own data."""

import base64
import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
import soundfile
from IPython.display import display
from matplotlib.artist import Artist
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from bertcap.data.media import read_image, read_samples
from bertcap.errors import InputError
from bertcap.system.storage import markdown_text

WIDTH = 5.2  # inches, of a report's figure: its text can still be read on a phone, and in one column of a paper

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
        "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        "svg.fonttype": "none",
        "svg.hashsalt": "bertcap",
    }
)


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def entitle(figure: Figure, title: str) -> Figure:
    figure.suptitle(textwrap.fill(title, round(12.5 * figure.get_figwidth())), fontsize=10, x=0.01, ha="left")
    return figure


def legend(figure: Figure | SubFigure, keys: Iterable[Artist], labels: Iterable[str], columns: int = 2) -> None:
    """Under the plots, in fewer columns if so many would reach the edges of the figure."""
    keys, labels = list(keys), list(labels)
    drawn = figure.legend(keys, labels, loc="outside lower center", ncols=columns)
    if columns > 1 and drawn.get_window_extent().width > 0.97 * figure.bbox.width:
        drawn.remove()
        legend(figure, keys, labels, columns - 1)


def png(figure: Figure) -> bytes:
    picture = BytesIO()
    figure.savefig(
        picture, format="png", dpi=150 if figure.get_figwidth() <= WIDTH else 130, metadata={"Software": None}
    )
    photos = any(len(image.get_shape()) == 3 for axes in figure.axes for image in axes.images)
    if not photos:  # lines, text and heat maps need few colours, and then take a third of the room or less
        drawn, picture = Image.open(picture).convert("RGB"), BytesIO()
        drawn.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(picture, "PNG", optimize=True)
    return picture.getvalue()


def save(figure: Figure, path: Path) -> bytes:
    """Write it as .png, .svg and .pdf, and return the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = png(figure)
    path.with_suffix(".png").write_bytes(picture)
    figure.savefig(path.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None, "Producer": None})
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


# Pictures, sounds and edited captions, as HTML that carries its own data.


def medium(path: Path, modality: str) -> str:
    """An <img> or an <audio> element. With region features a photo may be absent; then its name stands in."""
    content = BytesIO()
    try:
        if modality == "image":
            picture = read_image(path)
            picture.thumbnail((160, 160))
            picture.save(content, "JPEG", quality=85)
        else:
            samples, rate = read_samples(path, 30)
            soundfile.write(
                content, samples, rate, format="MP3" if rate in (16_000, 22_050, 32_000, 44_100, 48_000) else "FLAC"
            )
    except InputError:
        return escape(path.name)
    data = base64.b64encode(content.getvalue()).decode()
    if modality == "image":
        return f'<img alt="{escape(path.name)}" style="max-width:none" src="data:image/jpeg;base64,{data}">'
    kind = "flac" if data.startswith("ZkxhQ") else "mpeg"
    return f'<audio controls preload="none" src="data:audio/{kind};base64,{data}"></audio>'


def side_by_side(rows: Sequence[tuple[str, str]], plain: str = "") -> Html:
    cell = '<td style="text-align:left;vertical-align:top">'
    body = "".join(f"<tr>{cell}{left}</td>{cell}{right}</td></tr>" for left, right in rows)
    return Html(f'<table class="beside" style="margin-left:0;table-layout:auto">{body}</table>', plain)


def gallery(items: Sequence[tuple[Path, Sequence[tuple[str, str]]]], modality: str) -> Html:
    """Each file beside its (label, caption) lines."""
    rows = [
        (medium(path, modality), "<br>".join(f"<b>{escape(label)}</b> {escape(text)}" for label, text in lines))
        for path, lines in items
    ]
    return side_by_side(
        rows, "\n".join(f"{path.name}: {label} {text}" for path, lines in items for label, text in lines)
    )


def highlighted(original: str, edits: Sequence[Sequence[Any]]) -> str:
    """The caption with each old word struck out, and the new one marked with its probability."""
    html, at = "", 0
    for start, end, old, new, probability in edits:
        chance = "" if probability is None else f"<sub> {probability:.2g}</sub>"
        html += f'{escape(original[at:start])}<del style="opacity:.55">{escape(old)}</del> '
        html += f"<mark>{escape(new)}{chance}</mark>"
        at = end
    return html + escape(original[at:])


def edited(originals: Iterable[str], copies: Iterable[str], edits: Iterable[Any]) -> Html:
    """Copies with their edits marked. One from a file or a function has none, and stands beside its original."""
    rows, texts = [], []
    for original, copy, changes in zip(originals, copies, edits, strict=True):
        known = isinstance(changes, list | tuple)
        rows.append((highlighted(original, changes), "") if known else (escape(original), escape(copy)))
        texts.append(copy)
    return side_by_side(rows, "\n".join(texts)) if rows else Html("No word was changed.", "No word was changed.")
