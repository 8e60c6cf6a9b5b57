"""The floor and the ceiling: a lookup of the nearest training captions, and a held-out human caption."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from bertcap import InputError
from bertcap.metrics.scores import human_scores
from bertcap.training.decoding import Draws
from bertcap.training.neighbours import Neighbours, nearest
from test_consensus import cider
from test_settings_are_obeyed import STUDY, loaded


def lookup(vectors, captions):
    train = pd.DataFrame([(n, text) for n, own in enumerate(captions) for text in own], columns=["id", "caption"])
    return Neighbours.of(train, SimpleNamespace(unscaled=lambda ids: [vectors[n] for n in ids]))


@given(st.integers(0, 1000), st.integers(2, 9))
def test_it_takes_the_brute_force_consensus_of_the_nearest_items(seed, count):
    rng = np.random.default_rng(seed)
    vectors, query = rng.normal(3, [1, 10, 100], (8, 2, 3)), rng.normal(3, [1, 10, 100], (4, 3))
    captions = [[" ".join(rng.choice(list("bcdef"), rng.integers(2, 7))) for _ in range(2)] for _ in vectors]
    pooled = vectors.mean(1)
    z, own = ((x - pooled.mean(0)) / pooled.std(0) for x in (pooled, query.mean(0)))
    texts = [text for n in np.argsort(-z @ own / np.linalg.norm(z, axis=1))[:count] for text in captions[n]]
    training = [[text.split() for text in item] for item in captions]
    scores = {
        text: cider(text.split(), [other.split() for other in texts[:n] + texts[n + 1 :]], training)
        for n, text in enumerate(texts)
    }
    ((found,),) = lookup(vectors, captions)([query], count, Draws(0, ["q"]))
    assert scores[found] == pytest.approx(max(scores.values()))


def test_equally_near_items_are_drawn_fairly_and_one_neighbour_gives_its_own_caption(tmp_path):
    chosen = [nearest(np.array([0.5, 0.9, 0.5, 0.1]), 2, np.random.default_rng(seed)) for seed in range(40)]
    assert set(map(tuple, chosen)) == {(1, 0), (1, 2)}
    found = lookup(np.eye(3)[:, None], [["A dog, barking."], ["A cat."], ["Rain!"]])
    found.save(tmp_path)
    found.weights.save(tmp_path)
    assert Neighbours.load(tmp_path)(np.eye(3)[::-1, None], 1, Draws(0, "abc")) == [["rain", "a cat", "a dog barking"]]


def test_a_sections_training_and_search_pass_it_by_and_its_own_are_refused(tmp_path):
    def floor(more=""):
        return loaded(tmp_path, STUDY.replace("    none:\n", f"    none:\n    floor: {{model: neighbours{more}}}\n"))[1]

    arm = floor()["floor@4"]
    assert (arm.candidates, arm.train.changed()) == ((), {"keep_items", "decode"})
    for more in (
        "train: {lr: 0.1}",
        "tune: {model.dropout: [0.1, 0.2]}",
        "augment: {method: repeat}",
        "pretrained: true",
    ):
        with pytest.raises(InputError, match=r"arms\.floor"):
            floor(f", {more}")


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("tune: {model.cuonts: [1, 2]}", "model.cuonts is given"),
        ("train: {lr: 0.1}", "train.lr is given"),
        ("claims: {1: {says: x, arm: a, over: b, measure: validation_by_epoch}}", "has no validation_by_epoch"),
    ],
)
def test_what_no_lookup_reads_is_refused(tmp_path, more, problem):
    study = (
        f"image:\n  data: {{layout: scenes, items: [8, 2, 2]}}\n  model: neighbours\n  arms: {{a: , b: }}\n  {more}\n"
    )
    with pytest.raises(InputError, match=problem):
        loaded(tmp_path, study)


def test_each_human_caption_in_turn_is_scored_against_the_others():
    references = {0: ["a dog runs", "a dog sits", "one dog runs"], 1: ["a cat naps", "the cat naps", "a cat"]}
    turns = [
        Cider().compute_score(
            {n: own[:k] + own[k + 1 :] for n, own in references.items()}, {n: [own[k]] for n, own in references.items()}
        )[0]
        for k in range(3)
    ]
    found = human_scores(references | {2: ["alone"]}, ["CIDEr", "SPICE"])
    assert found == {"corpus": {"CIDEr": pytest.approx(100 * np.mean(turns))}, "items": 2, "references": 2}
    assert human_scores({0: ["a dog"], 1: ["a cat"]}, ["CIDEr"]) is None
