"""The report's figures, each drawn from rows of `load_study`'s tables. One that has nothing to show is None."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bertcap.analysis.results import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, SPARE, VERMILION
from bertcap.data.media import read_image
from bertcap.errors import InputError
from bertcap.metrics.catalogue import METRICS, PRIMARY
from bertcap.report.style import WIDTH, legend, new_figure

AXES = {"val_loss": "validation loss per token", "train_loss": "training loss per token"}
PANELS = [("epoch", PRIMARY), ("updates", PRIMARY), ("epoch", "BLEU-4")]
VARIANT = ["label", "colour"]
DASHES = ["-", "--", ":", "-."]
VERDICT_COLOURS = {"supported": BLUE, "contradicted": VERMILION, "no effect": GREEN, "no difference": GREEN}
SEED: dict[str, Any] = {"marker": "|", "markersize": 5, "linestyle": "none", "alpha": 0.6}
MARGIN: dict[str, Any] = {"color": GREEN, "alpha": 0.13, "linewidth": 0}
PAPER: dict[str, Any] = {"marker": "D", "markersize": 5.5, "linestyle": "none", "color": ORANGE}
CURVE: dict[str, Any] = {"marker": "o", "markersize": 2.5, "linewidth": 1.4}
FAINT = 0.35
LEVEL: dict[str, Any] = {"linestyle": ":", "linewidth": 1.4}
RANDOM_START: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"}
SELF_CRITICAL: dict[str, Any] = {"marker": "D", "markersize": 6, "linestyle": "none", "markerfacecolor": "white"}


def _aligned(history: pd.DataFrame) -> pd.DataFrame:
    """With every seed's self-critical phase starting where the longest cross-entropy phase ends."""
    places, scst = history[["epoch", "updates"]], history["phase"] == "scst"
    ends = places.mask(scst, 0).groupby(history["seed"]).transform("max")
    return history.assign(**places.mask(scst, places - ends + ends.max()))


def _curve(axes: Axes, history: pd.DataFrame, x: str, y: str, colour: str, dashes: str = "-") -> Line2D:
    """The mean over the seeds, a band over their range, and a mark where self-critical training starts.

    Where some seeds have stopped, the mean of the others is faint, since it also moves with who is left.
    """
    history = _aligned(history)
    by_epoch = history.dropna(subset=y).groupby("epoch")
    xs, ys = by_epoch[x].mean(), by_epoch[y].mean()
    of_all = by_epoch.size() == history["seed"].nunique()
    (line,) = axes.plot(xs, ys.where(of_all), color=colour, linestyle=dashes, **CURVE)
    if not of_all.all():
        axes.plot(xs, ys, color=colour, linestyle=dashes, alpha=FAINT, **CURVE)
    axes.fill_between(xs, by_epoch[y].min(), by_epoch[y].max(), color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=x, ylabel=AXES.get(y, f"validation {y}"))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.grid(alpha=0.25)
    if (history["phase"] == "scst").any() and y != "train_loss":
        last = history.loc[history["phase"] == "xe", "epoch"].max()
        axes.plot(xs[last], ys[last], color=colour, zorder=3, **SELF_CRITICAL)
    return line


def _with_legend(figure: Figure, keys: dict[str, Any], rows: pd.DataFrame) -> Figure:
    if (rows["phase"] == "scst").any():
        keys["self-critical training starts"] = Line2D([], [], color=BLACK, **SELF_CRITICAL)
    if any(line.get_alpha() == FAINT for axes in figure.axes for line in axes.lines):
        keys["faint: some seeds have stopped"] = Line2D([], [], color=BLACK, alpha=FAINT, **CURVE)
    legend(figure, keys.values(), [textwrap.shorten(label, 64) for label in keys], min(3, len(keys)))
    return figure


def _in_pairs(count: int) -> list[tuple[int, int]]:
    """Panels stand two in a row. Of an odd number, the first takes a whole row."""
    first = count % 2
    return [(0, 0)] * first + [(n, n + 1) for n in range(first, count, 2)]


def curves(
    rows: pd.DataFrame, panels: Sequence[tuple[str, str]] = PANELS, floors: pd.DataFrame | None = None
) -> Figure | None:
    """From `curves` joined with `arms`: a line for each arm, and a panel for each (x, y) and amount of data.

    `floors` has such a row for each run of a lookup, at the number of neighbours that it chose.
    """
    if not rows.duplicated(["arm", "seed"]).any():  # one validation makes no curve
        return None
    if not rows["has_epochs"].all():
        panels = list(dict.fromkeys(("updates", y) for _, y in panels))
    amounts = rows.groupby("amount", sort=False)
    names = [str(amount) for amount, _ in amounts]
    layout: Any = [[f"{name} {n}" for n in pair] for name in names for pair in _in_pairs(len(panels))]
    figure = new_figure(WIDTH, 0.9 + 2.2 * len(layout) + 0.2 * rows["label"].nunique())
    grid = figure.subplot_mosaic(layout)
    models = rows.loc[~rows["is_bert"], "model"].unique().tolist()
    keys = {}
    for amount, arms in amounts:
        row = [grid[f"{amount} {n}"] for n in range(len(panels))]
        row[0].set_title(str(amount), loc="left")
        for label, history in arms.groupby("label", sort=False):
            arm = history.iloc[0]
            dashes = DASHES[int(arm["random_start"]) if arm["is_bert"] else models.index(arm["model"]) % len(DASHES)]
            for axes, (x, y) in zip(row, panels, strict=True):
                keys[str(label)] = _curve(axes, history, x, y, arm["colour"], dashes)
        if floors is not None:
            same = floors[(floors["amount"] == amount) & floors["modality"].isin(arms["modality"])]
            for label, own in same.groupby("label", sort=False):
                for axes, (_, y) in zip(row, panels, strict=True):
                    if y in METRICS:
                        keys[f"{label}: the floor"] = axes.axhline(own[y].mean(), color=GREY, **LEVEL)
    return _with_legend(figure, keys, rows)


def one_run(history: list[dict[str, Any]], metric: str = PRIMARY) -> Figure:
    """A run's training loss beside its validation loss, and its validation score."""
    rows, figure = pd.DataFrame(history).assign(seed=0), new_figure(9, 3.2)
    left, right = figure.subplots(1, 2)
    keys = {
        "training (with dropout)": _curve(left, rows, "updates", "train_loss", ORANGE),
        "validation": _curve(left, rows, "updates", "val_loss", BLUE),
    }
    left.set_ylabel("loss per token")
    _curve(right, rows, "updates", metric, BLUE)
    return _with_legend(figure, keys, rows)


def _by_captions(axes: Axes, runs: pd.DataFrame, points: pd.DataFrame, name: str, aside: float) -> dict[str, Line2D]:
    """For each variant of `runs`, a line through its `points`, which have a middle, a low and a high.

    The lines stand `aside` from each other, as a share of the axis, so that no bar hides another.
    """
    ticks = sorted(runs["train_captions"].unique())
    keys, variants = {}, runs.groupby(VARIANT, sort=False)
    for number, ((label, colour), own) in enumerate(variants):
        line = points.merge(own[VARIANT].drop_duplicates()).sort_values("train_captions")
        xs = line["train_captions"] * (ticks[-1] / ticks[0]) ** (aside * (number - (len(variants) - 1) / 2))
        look = {"marker": "o", "markersize": 5, "color": colour} | (RANDOM_START if own["random_start"].all() else {})
        key = str(label) if label not in keys else f"{label}; {own['amount'].iloc[0]}"
        (keys[key],) = axes.plot(xs, line["middle"], **look)
        axes.vlines(xs, line["low"], line["high"], color=colour, alpha=0.5)
    axes.set(xscale="log", xlabel="human training captions", ylabel=name)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    return keys


def by_amount(panels: dict[str, pd.DataFrame], human: pd.DataFrame, gains: pd.DataFrame | None = None) -> Figure | None:
    """The test score against the number of human captions. Bars span the seeds.

    Each panel has a title, and rows of `scores` joined with `arms`. `gains` has at most one row of `verdicts` for each
    arm. They are drawn beside the scores, on whose scale a point or two cannot be seen.
    """
    if any(runs["train_captions"].nunique() < 2 for runs in panels.values()):
        return None
    heights = [3 + 0.15 * runs["label"].nunique() for runs in panels.values()]
    figure = new_figure(WIDTH, 0.8 + sum(heights))
    places = figure.subfigures(len(panels), height_ratios=heights, squeeze=False)
    for place, (title, runs) in zip(places.flat, panels.items(), strict=True):
        if gains is None:
            left, aside = place.subplots(), 0.007
        else:
            (left, right), aside = place.subplots(1, 2, sharex=True), 0.014
            points = gains[["study", "arm", "train_captions", "low", "high"]].assign(middle=gains["difference"])
            points = points.merge(runs[["study", "arm", *VARIANT]].drop_duplicates())
            _by_captions(right, runs, points, "gain, with 95% interval", aside)
            right.axhline(0, color=BLACK, linewidth=0.8)
        spans = runs.groupby([*VARIANT, "train_captions"])[PRIMARY].agg(middle="mean", low="min", high="max")
        keys = _by_captions(left, runs, spans.reset_index(), f"test {PRIMARY}", aside)
        for score in human.merge(runs[["modality"]].drop_duplicates()).get(PRIMARY, []):
            keys["A held-out human caption"] = left.axhline(score, color=BLACK, **LEVEL)
        left.set_title(title, loc="left")
        legend(place, keys.values(), keys, 3)
    return figure


def _estimate(axes: Axes, claim: pd.Series, at: float, colour: str, *, across: bool) -> None:
    """The mean with its interval. The dot is hollow where there was no test."""
    tested = claim["primary"] and pd.isna(claim["why_not"])
    interval, mean = ([claim["low"], claim["high"]], [at, at]), (claim["difference"], at)
    if not across:
        interval, mean = (interval[1], interval[0]), (mean[1], mean[0])
    axes.plot(*interval, color=colour, linewidth=2, solid_capstyle="butt")
    axes.plot(*mean, "o", color=colour, markerfacecolor=colour if tested else "white", markersize=6.5, zorder=3)


def forest(claims: pd.DataFrame, by_seed: pd.DataFrame) -> Figure | None:
    """From `verdicts` with a `label`. Each claim stands above its own line, so that the figure fits a phone."""
    claims = claims.dropna(subset="difference")
    if claims.empty:
        return None
    texts = [textwrap.wrap(f"{textwrap.shorten(c.label, 140)}: {c.verdict}", 66) for c in claims.itertuples()]
    figure = new_figure(WIDTH, 1.5 + 0.165 * sum(len(lines) + 2 for lines in texts))
    axes, top = figure.subplots(), 0
    seeds = by_seed.groupby(["study", "modality", "claim"])["difference"].agg(list)
    for number, ((_, claim), lines) in enumerate(zip(claims.iterrows(), texts, strict=True)):
        bottom = top + len(lines) + 2
        row, height = bottom - 1.1, [bottom - 1.6, bottom - 0.2]
        colour = VERDICT_COLOURS.get(claim["verdict"].partition(" beyond")[0], BLACK)
        if number % 2 == 0:
            axes.axhspan(top, bottom, color="black", alpha=0.04, linewidth=0)
        place = axes.get_yaxis_transform()
        axes.text(0.01, top + 0.2, "\n".join(lines), color=colour, va="top", transform=place, in_layout=False)
        own = seeds[claim["study"], claim["modality"], claim["claim"]]
        axes.plot(own, [row + 0.55] * len(own), color=colour, **SEED)
        _estimate(axes, claim, row, colour if claim["primary"] else GREY, across=True)
        axes.plot([0, 0], height, color=BLACK, linewidth=0.8)
        if pd.notna(claim["paper"]):
            axes.plot(claim["paper_here"], row - 0.45, **PAPER)  # above our mean, which it may equal
        if pd.notna(claim["less_than"]):
            axes.plot([claim["less_than"]] * 2, height, color=BLACK, linestyle=":", linewidth=1)
        if pd.notna(claim["margin"]):
            axes.fill_betweenx(height, -claim["margin"], claim["margin"], **MARGIN)
        top = bottom
    axes.set(ylim=(top, 0), yticks=[], xlabel=f"difference in {' or '.join(claims['metric'].unique())}")
    axes.spines["left"].set_visible(False)
    keys = {  # each is shown if some claim has a value in that column
        "difference": ("mean; hollow if not tested", Line2D([], [], marker="o", linestyle="none", color=BLACK)),
        "low": ("95% interval", Line2D([], [], color=BLACK, linewidth=2)),
        "seeds": ("one seed", Line2D([], [], color=BLACK, **SEED)),
        "less_than": ("the claim's bound", Line2D([], [], color=BLACK, linestyle=":", linewidth=1)),
        "margin": ("the claim's margin", Patch(**MARGIN)),
        "paper": ("the paper's gain", Line2D([], [], **PAPER)),
    }
    shown = dict(key for column, key in keys.items() if claims[column].notna().any())
    legend(figure, shown.values(), shown)
    return figure


def sweep(claims: pd.DataFrame) -> Figure | None:
    """From `verdicts`: each claim's difference at the points of a sweep."""
    claims = claims.dropna(subset="difference").query("amount != ''")
    captions = claims.groupby("amount", sort=False)["train_captions"].first()
    if len(captions) < 2:
        return None
    places = np.log(captions) if captions.is_unique else pd.Series(range(len(captions)), captions.index)
    series = claims.groupby(claims["claim"].str.rpartition("@")[0], sort=False)
    figure = new_figure(WIDTH, 4 + 0.2 * len(series))
    axes, keys = figure.subplots(), {}
    axes.axhline(0, color=BLACK, linewidth=0.8)
    colours = cycle([BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY, *SPARE])
    for number, ((name, own), colour) in enumerate(zip(series, colours, strict=False)):
        aside = 0.02 * np.ptp(places) * (number - (len(series) - 1) / 2)
        own = own.assign(x=own["amount"].map(places) + aside).sort_values("x")
        label = textwrap.shorten(f"{name}. {own['says'].iloc[0]}", 64)
        (keys[label],) = axes.plot(own["x"], own["difference"], color=colour, linewidth=1.4)
        for _, claim in own.iterrows():
            _estimate(axes, claim, claim["x"], colour, across=False)
    keys["hollow: an estimate, not a test"] = Line2D([], [], marker="o", linestyle="none", color=BLACK, mfc="white")
    axes.set_xticks(places, places.index.str.replace(", ", "\n"))
    metrics = " or ".join(claims["metric"].unique())
    axes.set(xlabel="point of the sweep", ylabel=f"difference in {metrics} (95% interval)")
    axes.margins(x=0.12)
    legend(figure, keys.values(), keys)
    return figure


def beside_pictures(rows: pd.DataFrame) -> Figure | None:
    """From the columns path, label, colour and caption: each picture beside its captions."""
    if rows.empty:
        return None
    rows = rows.assign(lines=[textwrap.wrap(text, 54) or [""] for text in rows["caption"]])
    pictures = list(rows.groupby("path", sort=False))
    heights = [max(8, own["lines"].map(len).sum() + len(own) + 1) for _, own in pictures]  # a label takes a line
    figure = new_figure(WIDTH, 0.6 + 0.165 * sum(heights))
    grid = figure.subplots(len(pictures), 2, width_ratios=[1, 3], height_ratios=heights, squeeze=False)
    for (left, right), (path, own), height in zip(grid, pictures, heights, strict=True):
        try:
            picture = read_image(path)
            picture.thumbnail((320, 320))
            left.imshow(picture)
            left.set_anchor("N")
        except InputError:  # region features need no photos
            left.text(0.5, 0.5, "no photo", ha="center")
        right.set_ylim(height, 0)
        text: dict[str, Any] = {
            "va": "top",
            "fontsize": 9,
            "transform": right.get_yaxis_transform(),
            "in_layout": False,
        }
        y = 0.5
        for line in own.itertuples():
            right.plot(0.015, y, "s", color=line.colour, markersize=6, transform=text["transform"])
            right.text(0.04, y - 0.4, textwrap.shorten(line.label, 46, placeholder="…"), weight="bold", **text)
            right.text(0.04, y + 0.6, "\n".join(line.lines), **text)
            y += 1 + len(line.lines)
        left.axis("off")
        right.axis("off")
    return figure
