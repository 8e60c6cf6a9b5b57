"""For notebooks 03 and 04."""

from bertcap.augmentation.fresh import fresh_copies
from bertcap.config.settings import Train
from bertcap.data.corpus import load_corpus
from bertcap.data.store import FeatureStore
from bertcap.models.build import build_model, size_from
from bertcap.models.search import beam_search
from bertcap.study import starter
from bertcap.training.batches import CaptionSet
from bertcap.training.examples import Inputs, training_captions, vocabulary_captions, with_lengths
from bertcap.training.loop import train
from bertcap.training.losses import Reward, cross_entropy, self_critical
from bertcap.training.models import model_for, save_description, weight_origins
from bertcap.training.validation import Validation
from bertcap.training.vocabulary import new_vocabulary

__all__ = [
    "CaptionSet",
    "FeatureStore",
    "Inputs",
    "Reward",
    "Train",
    "Validation",
    "beam_search",
    "build_model",
    "cross_entropy",
    "fresh_copies",
    "load_corpus",
    "model_for",
    "new_vocabulary",
    "save_description",
    "self_critical",
    "size_from",
    "starter",
    "train",
    "training_captions",
    "vocabulary_captions",
    "weight_origins",
    "with_lengths",
]
