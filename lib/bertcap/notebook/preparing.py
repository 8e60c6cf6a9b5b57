"""For notebook 01."""

from bertcap.config.settings import AudioFeatures, Data, ImageFeatures
from bertcap.data.audit import audit_files
from bertcap.data.corpus import item_files, make_corpus, save_corpus
from bertcap.data.scaling import save_scale
from bertcap.features.images import image_features
from bertcap.features.ready import ready_features
from bertcap.features.sounds import sound_features
from bertcap.study import starter

__all__ = [
    "AudioFeatures",
    "Data",
    "ImageFeatures",
    "audit_files",
    "image_features",
    "item_files",
    "make_corpus",
    "ready_features",
    "save_corpus",
    "save_scale",
    "sound_features",
    "starter",
]
