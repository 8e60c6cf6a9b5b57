"""Whether a run can start from another run's weights."""

from pathlib import PurePath
from typing import Any

from bertcap.config.keys import without_paths
from bertcap.config.models import Size
from bertcap.errors import InputError

FREE = {"dropout", "pretrained", "keep_offset"}  # these leave the weights' shapes and meaning alone


def check_same_sizes(theirs: dict[str, Any], size: Size) -> None:
    ours, theirs = without_paths(size.model_dump()), without_paths(theirs)
    if other := {key: value for key, value in theirs.items() if key not in FREE and ours.get(key) != value}:
        needed = ", ".join(f"{key}: {'null' if value is None else value}" for key, value in other.items())
        raise InputError(f"train.init: that run's model has other sizes; give this one {{{needed}}}")


def check_same_features(theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """Each is a feature store's `about`. A grid or a length may differ, since a captioner reads any number of rows."""

    def kind(about: dict[str, Any]) -> dict[str, Any]:
        given = about["settings"]
        made = {"backbone": PurePath(given["backbone"]).name} if about["source"] == "backbone" else {}
        flags = {name: bool(given.get(name)) for name in ("frozen", "standardise") if given.get(name)}
        return {"modality": about["modality"], "source": about["source"], **made, **flags}

    if kind(theirs) != kind(ours):
        raise InputError(f"train.init: that run read the features {kind(theirs)}, and this one {kind(ours)}")
