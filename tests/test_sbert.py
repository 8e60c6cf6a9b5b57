"""SBERT, against what sentence-transformers 6.3.0 gives for the same model, and against people's votes."""

import json

import numpy as np
import pytest

from bertcap import score
from bertcap.metrics.catalogue import SENTENCE_MODEL
from bertcap.metrics.sbert import sentence_vectors
from bertcap.metrics.scores import Scorer
from bertcap.system.hub import model_folder

THEIRS = {  # the first four numbers of each vector
    "A dog barks twice.": [0.04357, -0.04395, 0.08172, 0.11912],
    "Rain falls on a tin roof, and thunder rumbles": [0.01230, 0.03985, 0.12601, 0.04233],
    "a man's T-shirt is [SEP] café-red 汉": [-0.01598, 0.02198, -0.01557, 0.02568],
    "word " * 400: [-0.00812, -0.09559, -0.03867, 0.04966],
}
DOG, RAIN, SHIRT, _ = THEIRS
COSINES = {(DOG, RAIN): 0.15849, (DOG, SHIRT): -0.01053}


def test_the_vectors_are_those_of_sentence_transformers():
    found = sentence_vectors(model_folder(SENTENCE_MODEL, reads="text"))(list(THEIRS))
    np.testing.assert_allclose(found[:, :4], list(THEIRS.values()), atol=2e-5)


def test_an_item_has_its_mean_cosine_and_a_caption_without_words_has_none():
    found = score({1: DOG, 2: RAIN, 3: "..."}, {1: [RAIN, SHIRT, DOG], 2: [DOG], 3: [DOG]}, metrics=["SBERT"])
    expected = [(sum(COSINES.values()) + 1) / 3, COSINES[DOG, RAIN], 0]
    assert (found.items["SBERT"] / 100).tolist() == pytest.approx(expected, abs=2e-5)


def test_another_run_takes_the_references_vectors_from_the_cache(tmp_path):
    def scored():
        sentence_vectors.cache_clear()
        return Scorer({1: [DOG], 2: [RAIN]}, metrics=["SBERT"], cache=tmp_path).score([{1: SHIRT, 2: DOG}])[0].corpus

    assert scored() == pytest.approx(scored())
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_it_agrees_with_people_on_three_pairs_in_four(real_data):
    clips = json.loads((real_data / "scoring/audiocaps_eval.json").read_text())
    pairs = [(clip["references"], clip.get(f"MM_{n}")) for clip in clips for n in range(1, 6)]
    pairs = [(references, pair) for references, pair in pairs if pair and sum(pair[-1])]
    scorer = Scorer(dict(enumerate(references for references, _ in pairs)), metrics=["SBERT"])
    first, second = scorer.score([dict(enumerate(pair[side] for _, pair in pairs)) for side in (0, 1)])
    preferred = np.sign(first.items["SBERT"] - second.items["SBERT"])
    assert (preferred == [np.sign(sum(pair[-1])) for _, pair in pairs]).mean() == pytest.approx(0.754, abs=0.002)
