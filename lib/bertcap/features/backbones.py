"""Loading a Hugging Face encoder of photos or sounds."""

import os
from pathlib import Path
from typing import Any

import torch

from bertcap.config.keys import NEARBY
from bertcap.errors import InputError
from bertcap.system.hub import folder_identity, model_folder


def about_backbone(name: str, store: Path) -> dict[str, str]:
    """What the features in the folder `store` say of the backbone that made them."""
    nearby = {NEARBY: os.path.relpath(name, store.resolve())} if Path(name).is_dir() else {}
    return {"source": "backbone", "revision": folder_identity(model_folder(name))} | nearby


def feature_settings(about: dict[str, Any], stage: Path) -> dict[str, Any]:
    """The settings of these features, with a local backbone where it is now, seen from a `stage` beside theirs."""
    moved = NEARBY in about and not Path(about["settings"]["backbone"]).exists()
    return about["settings"] | ({"backbone": str((stage / about[NEARBY]).resolve())} if moved else {})


def from_pretrained(loader: str, name: str, folder: Path) -> Any:
    """`loader` is `AutoModel` or `AutoFeatureExtractor`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"dtype": torch.float32} if loader == "AutoModel" else {}
    try:
        return getattr(transformers, loader).from_pretrained(folder, **options)
    except Exception as error:  # transformers, safetensors and torch each have their own
        raise InputError(f"the backbone {name} cannot be loaded: {error}") from None
