"""Pictures, sounds and edited captions, as HTML that carries its own data."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import soundfile

from bertcap.data.media import read_image, read_samples
from bertcap.errors import InputError
from bertcap.report.style import Html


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
