"""For notebook 05."""

from bertcap.config.settings import Evaluate
from bertcap.data.corpus import captions_by_item, load_corpus
from bertcap.data.store import FeatureStore
from bertcap.metrics.scores import Scorer, score
from bertcap.study import starter
from bertcap.system.storage import write_json
from bertcap.trained.evaluation import held_out_losses, predict, save_evaluation

__all__ = [
    "Evaluate",
    "FeatureStore",
    "Scorer",
    "captions_by_item",
    "held_out_losses",
    "load_corpus",
    "predict",
    "save_evaluation",
    "score",
    "starter",
    "write_json",
]
