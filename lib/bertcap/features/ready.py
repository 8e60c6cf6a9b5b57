"""Features that someone else has made: a user's vectors, AudioSet's labels, or its VGGish features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bertcap.config.settings import Features
from bertcap.data.audioset import dequantised, read_labels, read_vggish
from bertcap.data.store import FeatureStore, write_store
from bertcap.data.vectors import is_audioset_archive, read_vectors


def ready_features(
    source: Path, corpus: pd.DataFrame, modality: str, layout: str, settings: Features, folder: Path
) -> FeatureStore:
    """Copy the corpus's vectors from `source` into a store in `folder`."""
    archive = is_audioset_archive(source)
    vggish = archive or (layout == "musiccaps" and settings.vectors == "auto")
    kind = "labels" if layout == "audiocaps_labels" else "vggish" if vggish else "vectors"

    def read(ids: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        if kind == "labels":
            return read_labels(source, ids)
        found = read_vggish(source, ids) if archive else read_vectors(source, corpus, ids)
        return ((item, dequantised(vectors)) for item, vectors in found) if vggish else found

    about = {"modality": modality, "settings": settings.model_dump(), "source": kind}
    return write_store(folder, list(corpus["id"].unique()), read, about)
