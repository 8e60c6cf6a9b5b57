"""Each arm's colour, chosen by what it does, so that it has the same one in every figure of every study."""

from itertools import cycle

from bertcap.analysis.arms import Arm
from bertcap.config import presets

# Okabe and Ito's colour-blind-safe palette, then Paul Tol's muted one.
BLACK, ORANGE, SKY, GREEN, BLUE, VERMILION, PURPLE, GREY = (
    "#222222", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#8c8c8c",
)  # fmt: skip
FURTHER = ["#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#117733", "#CC6677", "#DDCC77"]
METHODS = {"none": BLACK, "repeat": GREY, "bert": BLUE, "synonym": GREEN, "nlpaug": SKY, "random": "#994F00"}
VARIANTS = {("bert", 2, 0.3): ORANGE, ("bert", 2, 0.5): VERMILION, ("bert", 3, 0.1): PURPLE}
DECODERS = dict(zip(list(presets.LABELS)[3:], FURTHER, strict=False))


def _usual(arm: Arm) -> str | None:
    if arm.is_bert and arm.method == "none":
        return DECODERS.get(arm.model)
    tuned = any(key.startswith("augment.") for key in arm.searched)
    return (None if tuned else VARIANTS.get(arm.recipe)) or METHODS.get(arm.recipe[0])


def give_colours(arms: list[Arm]) -> None:
    """An arm keeps its colour along a sweep. One whose usual colour is taken for its model gets a spare one."""
    spare = cycle(reversed(FURTHER))  # the decoders' colours come from the other end
    taken, by_base = set(), dict[str, str]()
    for arm in arms:
        if arm.base not in by_base:
            usual, control = _usual(arm), arm.train["shuffle_inputs"] or (arm.aside and not arm.point)
            by_base[arm.base] = usual if usual and not control and (arm.model_name, usual) not in taken else next(spare)
            taken.add((arm.model_name, by_base[arm.base]))
        arm.colour = by_base[arm.base]
