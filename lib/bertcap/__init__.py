"""What does BERT do for captioning? The functions that the study's notebooks, and yours, can call."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bertcap.errors import InputError

if TYPE_CHECKING:
    from bertcap.analysis.frames import load_study
    from bertcap.augmentation.copies import augment
    from bertcap.data.captions import read_captions
    from bertcap.data.export import export_captions
    from bertcap.metrics.scores import Scores
    from bertcap.metrics.tokenizer import tokenize
    from bertcap.tools.comparing import compare
    from bertcap.tools.scoring import score
    from bertcap.training.captioner import load_captioner
    from bertcap.training.finished import run_captions
    from bertcap.training.models import build_model

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Scores",
    "augment",
    "build_model",
    "compare",
    "export_captions",
    "load_captioner",
    "load_study",
    "read_captions",
    "run_captions",
    "score",
    "tokenize",
]

# Imported on first use, so that `bertcap --help` and scoring never wait for torch.
_HOMES = {
    "Scores": "metrics.scores",
    "augment": "augmentation.copies",
    "build_model": "training.models",
    "compare": "tools.comparing",
    "export_captions": "data.export",
    "load_captioner": "training.captioner",
    "load_study": "analysis.frames",
    "read_captions": "data.captions",
    "run_captions": "training.finished",
    "score": "tools.scoring",
    "tokenize": "metrics.tokenizer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bertcap' has no attribute {name!r}")
    return getattr(import_module(f"bertcap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
