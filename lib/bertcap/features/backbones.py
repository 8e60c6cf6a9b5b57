"""Loading a Hugging Face encoder of photos or sounds."""

import os
from pathlib import Path
from typing import Any

import torch

from bertcap.config.keys import NEARBY
from bertcap.errors import InputError, listing
from bertcap.system.hub import folder_identity

UNUSED = ("pooler.", "masked_spec_embed", "num_batches_tracked")  # weights that no feature depends on


def about_backbone(name: str, folder: Path, store: Path) -> dict[str, str]:
    """What the features in the folder `store` say of the backbone that made them, which was read from `folder`."""
    nearby = {NEARBY: os.path.relpath(name, store.resolve())} if Path(name).is_dir() else {}
    return {"source": "backbone", "revision": folder_identity(folder)} | nearby


def feature_settings(about: dict[str, Any], stage: Path) -> dict[str, Any]:
    """The settings of these features, with a local backbone where it is now, seen from a `stage` beside theirs."""
    moved = NEARBY in about and not Path(about["settings"]["backbone"]).exists()
    return about["settings"] | ({"backbone": str((stage / about[NEARBY]).resolve())} if moved else {})


def from_pretrained(loader: Any, name: str, folder: Path, **options: Any) -> Any:
    """`loader` is one of transformers' Auto classes."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return loader.from_pretrained(folder, **options)
    except Exception as error:  # transformers, safetensors and torch each have their own
        raise InputError(f"the backbone {name} cannot be loaded: {error}") from None


def load_encoder(name: str, folder: Path, tower: str) -> Any:
    """The model's encoder, or its `tower` if it has several, as CLIP has. All its weights must be in the folder."""
    from transformers import AutoModel

    model, report = from_pretrained(AutoModel, name, folder, dtype=torch.float32, output_loading_info=True)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, tower, model)
    prefix = next(path for path, module in model.named_modules() if module is encoder)
    absent = [key for key in report["missing_keys"] if key.startswith(prefix) and not any(x in key for x in UNUSED)]
    if absent:
        others = f"; it has names such as {min(report['unexpected_keys'])!r}" if report["unexpected_keys"] else ""
        raise InputError(f"the backbone {name} has no trained weights for {listing(sorted(absent), 2)}{others}")
    return encoder.eval()
