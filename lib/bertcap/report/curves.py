"""Validation curves: a line per arm, a band over its seeds, and a mark where self-critical training starts."""

import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bertcap.analysis.arms import AMOUNTS, Arm
from bertcap.analysis.results import Results
from bertcap.report import style
from bertcap.report.tables import audio_augmentation_arms, decoders, image_models, main_arms

LABELS = {"val_loss": "validation loss per token", "train_loss": "training loss per token"}


def aligned(history: pd.DataFrame) -> pd.DataFrame:
    """With every seed's self-critical phase starting where the longest cross-entropy phase ends."""
    seeds = history.get("seed", pd.Series(0, history.index))
    places, scst = history[["epoch", "updates"]], history["phase"] == "scst"
    ends = places.mask(scst, 0).groupby(seeds).transform("max")
    return history.assign(**places.mask(scst, places - ends + ends.max()))


def _draw(axes: Axes, history: pd.DataFrame, x: str, y: str, **look: Any) -> Any:
    history = aligned(history)
    by_epoch = history.dropna(subset=y).groupby("epoch")
    xs = by_epoch[x].mean()
    (line,) = axes.plot(xs, by_epoch[y].mean(), marker="o", markersize=2.5, linewidth=1.4, **look)
    axes.fill_between(xs, by_epoch[y].min(), by_epoch[y].max(), color=look["color"], alpha=0.15, linewidth=0)
    axes.set(xlabel=x, ylabel=LABELS.get(y, f"validation {y}"))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(alpha=0.25)
    if (history["phase"] == "scst").any() and y != "train_loss":
        last = history.loc[history["phase"] == "xe", "epoch"].max()
        axes.plot(
            xs[last],
            by_epoch[y].mean()[last],
            marker="D",
            markersize=6,
            color=look["color"],
            markerfacecolor="white",
            zorder=3,
        )
    return line


def _finish(figure: Figure, title: str, lines: list[Any], labels: list[str], scst: bool) -> Figure:
    if scst:
        lines = [*lines, *figure.axes[0].plot([], [], "D", color=style.BLACK, markerfacecolor="white")]
        labels = [*labels, "self-critical training starts"]
    style.legend(figure, lines, [textwrap.shorten(label, 70) for label in labels], min(3, len(lines)))
    return style.entitle(figure, title)


def compare(
    results: Results, title: str, arms: Sequence[Arm], panels: Sequence[tuple[str, str]] | None = None
) -> Figure | None:
    """By default CIDEr by epoch, CIDEr by updates (an augmented epoch has d times as many), and BLEU-4."""
    arms = [arm for arm in arms if arm.runs]
    if not any(len(arm.first["history"]) > 1 for arm in arms):  # one validation makes no curve
        return None
    figure = style.new_figure(10.5, 3.5 + 0.2 * (len(arms) // 3))
    panels = panels or [("epoch", "CIDEr"), ("updates", "CIDEr"), ("epoch", "BLEU-4")]
    if any(arm.train["updates"] for arm in arms):  # such runs have no epochs
        panels = list(dict.fromkeys(("updates", y) for _, y in panels))
    models = list(dict.fromkeys(arm.model for arm in arms if not arm.is_bert))
    for axes, (x, y) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        lines = []
        for arm in arms:
            dashes = int(not arm.size["pretrained"]) if arm.is_bert else models.index(arm.model)
            lines.append(_draw(axes, arm.history, x, y, color=arm.colour, linestyle=["-", "--", ":", "-."][dashes % 4]))
    one_model, plain = len({arm.model_name for arm in arms}) == 1, all(arm.method == "none" for arm in arms)
    labels = [arm.title(model=not one_model or plain, augmentation=not plain, qualified=False) for arm in arms]
    band = "; bands span the seeds" if any(len(arm.runs) > 1 for arm in arms) else ""
    scst = any(arm.phases("scst") for arm in arms)
    figure.set_label(str((sorted((arm.modality, arm.name) for arm in arms), panels)))  # equal where the curves are
    return _finish(figure, f"{title}: {results.stamp(arms[0].modality)}{band}", lines, labels, scst)


def _against_none(results: Results, title: str, wanted: list[Arm]) -> Figure | None:
    arms = [arm for arm in main_arms(results, "image") if arm.method == "none" or arm in wanted]
    return compare(results, title, arms) if wanted else None


def _own_bert(results: Results) -> list[Arm]:
    return [arm for arm in main_arms(results, "image") if arm.recipe[0] == "bert"]


def by_p(results: Results) -> Figure | None:
    return _against_none(
        results, "Figure 1. By replacement rate p", [a for a in _own_bert(results) if a.augment["d"] == 2]
    )


def by_method(results: Results) -> Figure | None:
    arms = [arm for arm in main_arms(results, "image") if arm.recipe[1:] == (2, 0.1) or arm.search]
    return _against_none(results, "Figure 2. By method", arms)


def by_d(results: Results) -> Figure | None:
    arms = [arm for arm in _own_bert(results) if arm.augment["p"] == 0.1]
    return _against_none(results, "Figure 3. By number of copies d", arms)


def by_model(results: Results) -> Figure | None:
    arms = image_models(results)
    return compare(results, "By model", arms) if len({arm.model_name for arm in arms}) > 1 else None


def by_decoder(results: Results) -> Figure | None:
    panels = [("epoch", "train_loss"), ("epoch", "val_loss"), ("epoch", "CIDEr")]
    return compare(results, "By decoder", decoders(results), panels)


def audio_by_method(results: Results) -> Figure | None:
    return compare(results, "Sounds, by augmentation", audio_augmentation_arms(results))


def by_amount(results: Results, modality: str) -> Figure | None:
    """Test CIDEr against the amount of training data, if the study varies it."""
    arms = [arm for arm in results.arms(modality) if arm.runs and not arm.train["shuffle_inputs"]]
    if len({arm.amount for arm in arms}) < 2:
        return None
    groups: dict[str, list[Arm]] = {}
    for arm in sorted(arms, key=lambda arm: results.training_size(arm)[1]):
        others = "".join(
            f", {key} {value}" for key, value in arm.point.items() if key.removeprefix("train.") not in AMOUNTS
        )
        swept = arm.label or f"{arm.base}: {arm.title(qualified=False)}"
        name = swept if arm.point else f"{arm.model_name}; {arm.augmentation}"
        groups.setdefault(name + others, []).append(arm)
    figure = style.new_figure(10.5, 3.8)
    axes, lines = figure.subplots(), []
    ticks = sorted({results.training_size(arm)[1] for arm in arms})
    for number, group in enumerate(groups.values()):
        aside = (ticks[-1] / ticks[0]) ** (0.007 * (number - (len(groups) - 1) / 2))  # so that no bar hides another
        counts = [aside * results.training_size(arm)[1] for arm in group]
        scores = [arm.scores()["CIDEr"] for arm in group]
        colour, dashed = group[-1].colour, group[-1].is_bert and not group[-1].size["pretrained"]
        lines += axes.plot(counts, [s.mean() for s in scores], "o--" if dashed else "o-", color=colour)
        axes.vlines(counts, [s.min() for s in scores], [s.max() for s in scores], color=colour, alpha=0.5)
    axes.set(xscale="log", xlabel="human training captions", ylabel="test CIDEr")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    title = f"By amount of data: {results.stamp(modality)}; bars span the seeds"
    return _finish(figure, title, lines, list(groups), False)


def one_run(rows: list[dict[str, Any]], metric: str = "CIDEr") -> Figure:
    """A run's training loss beside its validation loss, and its validation score."""
    history, figure = pd.DataFrame(rows), style.new_figure(9, 3.2)
    left, right = figure.subplots(1, 2)
    lines = [
        _draw(left, history, "updates", y, color=c) for y, c in (("train_loss", style.ORANGE), ("val_loss", style.BLUE))
    ]
    left.set_ylabel("loss per token")
    _draw(right, history, "updates", metric, color=style.BLUE)
    return _finish(
        figure, "", lines, ["training (with dropout)", "validation"], bool((history["phase"] == "scst").any())
    )
