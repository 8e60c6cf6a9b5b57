"""For notebook 02."""

from bertcap.augmentation.edits import draw_position, draws_for, select, words_of
from bertcap.augmentation.fresh import save_candidates
from bertcap.augmentation.table import augment_corpus, summarise
from bertcap.config.settings import Augment
from bertcap.data.corpus import load_corpus, save_table
from bertcap.data.subsets import Subset
from bertcap.study import starter
from bertcap.system.storage import write_json

__all__ = [
    "Augment",
    "Subset",
    "augment_corpus",
    "draw_position",
    "draws_for",
    "load_corpus",
    "save_candidates",
    "save_table",
    "select",
    "starter",
    "summarise",
    "words_of",
    "write_json",
]
