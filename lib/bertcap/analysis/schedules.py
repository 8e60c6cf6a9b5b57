"""Signs that an arm was not trained as well as it could be, which would flatter the arms that it is compared with."""

from typing import Literal

from bertcap.analysis.arms import Arm
from bertcap.analysis.results import Results

LENGTHS = {"train.updates", "train.epochs"}
RISE = 1.02  # of the validation loss over its lowest
GAP = 1.05  # of the validation loss over the training loss


def edges(arm: Arm) -> dict[str, Literal["lowest", "highest"]]:
    """The searched numbers whose best value is the lowest or the highest that was tried. Nothing lies below 0."""
    found: dict[str, Literal["lowest", "highest"]] = {}
    for key, best in arm.choice.values.items() if arm.choice else ():
        tried = {one.values[key] for one in arm.search if type(one.values.get(key)) in (int, float)}
        if type(best) in (int, float) and len(tried) > 1 and best and best in (min(tried), max(tried)):
            found[key] = "lowest" if best == min(tried) else "highest"
    return found


def training_state(arm: Arm) -> Literal["under-trained", "over-trained"] | None:
    """From the mean cross-entropy curves, over the validations that all its seeds have.

    Over-trained: the validation loss has turned upward, and the score peaked in the first two thirds.
    Under-trained: that loss is still at its lowest, and has hardly parted from the training loss.
    """
    history = arm.history[arm.history["phase"] == "xe"]
    shared = history["epoch"] <= history.groupby("seed")["epoch"].max().min()
    curves = history[shared].groupby("epoch")[["train_loss", "val_loss", "CIDEr"]].mean()
    if len(curves) < 3:  # too few points to show a direction
        return None
    last = curves.iloc[-1]
    if last["val_loss"] > RISE * curves["val_loss"].min() and curves["CIDEr"].argmax() + 1 <= len(curves) * 2 / 3:
        return None if arm.train["patience"] and not arm.train["updates"] else "over-trained"  # it stopped itself
    if last["val_loss"] == curves["val_loss"].min() and last["val_loss"] < GAP * last["train_loss"]:
        return "under-trained"
    return None


def doubtful_baselines(results: Results, modality: str) -> dict[Arm, str]:
    """Among the arms that a claim is `over`, those whose length of training was not searched and looks wrong."""
    baselines = {name for claim in results.claims[modality].values() for name in claim.over}
    arms = [
        a for a in results.arms(modality) if a.name in baselines and a.runs and not LENGTHS.intersection(a.searched)
    ]
    return {arm: state for arm in arms if (state := training_state(arm))}
