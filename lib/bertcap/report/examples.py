"""The report's examples. Items are picked by a hash of their ids, never for how well they came out."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bertcap.analysis.results import Arm, Results
from bertcap.augmentation.edits import Edit, splice
from bertcap.data.corpus import captions_by_item, item_files, item_ids, load_corpus
from bertcap.data.layouts import seeded_order
from bertcap.data.media import read_image
from bertcap.errors import InputError
from bertcap.report import style
from bertcap.report.formats import Table
from bertcap.report.media import gallery
from bertcap.report.tables import main_arms
from bertcap.system.storage import read_json

Line = tuple[str, str, str]  # label, colour, caption
Places = dict[str, dict[str, Any]]


def _picked(places: dict[str, Any], split: str, count: int) -> list[tuple[str, Path, list[str]]]:
    corpus = load_corpus(Path(places["prepared"]))
    files, references = item_files(corpus, Path(places["media"])), captions_by_item(corpus, split)
    return [(item, files[item], references[item]) for item in seeded_order(item_ids(corpus, split), 0)[:count]]


def _caption(arm: Arm, item: str) -> str:
    return arm.phases()[0]["captions"][arm.first["ids"].index(item)]


def _beside_pictures(title: str, rows: Sequence[tuple[Path, list[Line]]]) -> Figure:
    wrapped = [[(label, colour, textwrap.wrap(text, 92) or [""]) for label, colour, text in lines] for _, lines in rows]
    heights = [max(8, sum(len(parts) for *_, parts in lines)) for lines in wrapped]
    figure = style.new_figure(10.5, 0.6 + 0.21 * sum(heights))
    grid = figure.subplots(len(rows), 2, width_ratios=[1, 5], height_ratios=heights, squeeze=False)
    for (left, right), (path, _), lines, height in zip(grid, rows, wrapped, heights, strict=True):
        try:
            picture = read_image(path)
            picture.thumbnail((320, 320))
            left.imshow(picture)
        except InputError:  # region features need no photos
            left.text(0.5, 0.5, "no photo", ha="center")
        right.set_ylim(height, 0)
        y = 0.5
        for label, colour, parts in lines:
            right.plot(0.005, y, "s", color=colour, markersize=6, transform=right.get_yaxis_transform())
            for x, text, weight in [
                (0.02, textwrap.shorten(label, 28, placeholder="…"), "bold"),
                (0.27, "\n".join(parts), "normal"),
            ]:
                right.text(
                    x,
                    y - 0.33,
                    text,
                    va="top",
                    weight=weight,
                    fontsize=9,
                    transform=right.get_yaxis_transform(),
                    in_layout=False,
                )
            y += len(parts)
        left.axis("off")
        right.axis("off")
    return style.entitle(figure, title)


def figure_4(results: Results, places: Places, count: int = 4) -> Figure | None:
    arms = [arm for arm in main_arms(results, "image") if arm.runs]
    if "image" not in places or not arms or not results.may_show("image"):
        return None
    rows = [
        (
            path,
            [
                *((arm.title(model=False), arm.colour, _caption(arm, item)) for arm in arms),
                ("A reference", "none", references[0]),
            ],
        )
        for item, path, references in _picked(places["image"], "test", count)
    ]
    return _beside_pictures(f"Figure 4. Each arm's caption for test pictures: {results.stamp('image')}", rows)


def figure_5(results: Results, places: Places, count: int = 3) -> Figure | None:
    here = places.get("image", {}).get("augmented", {})
    arms = [arm for arm in main_arms(results, "image") if arm.method in ("bert", "synonym") and arm.name in here]
    arms = [arm for arm in arms if not arm.augment["fresh"]]  # their stored copies are not those that were trained on
    if not arms or not results.may_show("image"):
        return None
    picked = _picked(places["image"], "train", count)
    lines: dict[str, list[Line]] = {item: [("Original", "none", references[0])] for item, _, references in picked}
    for arm in arms:
        table = read_json(Path(here[arm.name]) / "augmented.json", "augmented")["columns"]
        for item, _, references in picked:
            first = table["id"].index(item)
            for edits in table["edits"][first + arm.augment["keep_original"] : first + arm.augment["d"]][:2]:
                marked = [Edit(start, end, old, f"[{new}]", chance) for start, end, old, new, chance in edits]
                lines[item].append((arm.title(model=False), arm.colour, splice(references[0], marked)))
    title = f"Figure 5. Augmented training captions, new words in brackets: {results.stamp('image')}"
    return _beside_pictures(title, [(path, lines[item]) for item, path, _ in picked])


def clips(results: Results, places: Places, count: int = 4) -> style.Html | None:
    arms = [arm for arm in results.arms("audio") if arm.runs]
    if "audio" not in places or not arms or not results.may_show("audio"):
        return None
    items = [
        (path, [*((f"{arm.title()}:", _caption(arm, item)) for arm in arms), ("A reference:", references[0])])
        for item, path, references in _picked(places["audio"], "test", count)
    ]
    return gallery(items, "audio")


def captions_alone(results: Results, modality: str, count: int = 3) -> Table | None:
    """What is left of the examples without the data set: the same items' ids, and what each arm wrote for them."""
    arms = [arm for arm in (main_arms(results, "image") if modality == "image" else results.arms(modality)) if arm.runs]
    if not arms:
        return None
    rows = []
    for item in seeded_order(arms[0].first["ids"], 0)[:count]:
        for arm in arms:
            cider = arm.phases()[0]["items"]["CIDEr"][arm.first["ids"].index(item)]
            rows.append([item if arm is arms[0] else "", arm.title(), _caption(arm, item), f"{cider:.0f}"])
    why = "are not on this machine" if results.may_show(modality) else "may not be redistributed"
    shown = "Figures 4 and 5" if modality == "image" else "clips to play"
    remedy = "running the study again brings" if results.may_show(modality) else "the demo's report has"
    note = f"The first seed's captions. The data set's files and captions {why}; {remedy} {shown}."
    cells = pd.DataFrame(rows, columns=["item", "arm", "caption", "CIDEr"])
    return Table(f"{modality}_examples", f"Captions for test items: {results.source(modality, arms)}", cells, [note], 3)
