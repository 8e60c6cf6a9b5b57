"""Consensus decoding, against pycocoevalcap's CIDEr pair by pair, and against sampling without a cache."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider_scorer import CiderScorer, precook

from bertcap.metrics.consensus import GramWeights, agreement
from bertcap.models.interface import Special
from bertcap.models.search import beam_search, sample_likeliest
from bertcap.training.decoding import Draws, decode_tokens
from toys import CAPTIONERS, SENTENCES, WIDTH, toy_model, toy_task

SENTENCE = st.lists(st.sampled_from("abcd"), max_size=9)


def cider(candidate, references, training):
    """pycocoevalcap's, with the document frequencies of `training`. It takes its count from the items it is given."""
    scorer = CiderScorer()
    for _ in training:
        scorer += (" ".join(candidate), [" ".join(words) for words in references])
    grams = ({gram for words in item for gram in precook(" ".join(words))} for item in training)
    scorer.document_frequency.update(Counter(gram for item in grams for gram in item))
    return scorer.compute_cider()[0]


@given(
    st.lists(st.lists(st.tuples(SENTENCE, st.integers(0, 3)), max_size=3), min_size=1, max_size=3),
    st.lists(st.lists(SENTENCE, min_size=1, max_size=3), min_size=2, max_size=5),
)
def test_agreement_is_the_mean_cider_against_the_other_samples(items, training):
    items = [[*item, (["a", "b"], 2)] for item in items]
    expected = [
        cider(words, [other for m, (other, count) in enumerate(item) for _ in range(count - (m == n))], training)
        for item in items
        for n, (words, _) in enumerate(item)
    ]
    captions, drawn = zip(*(pair for item in items for pair in item), strict=True)
    owners = np.repeat(np.arange(len(items)), list(map(len, items)))
    assert agreement(captions, owners, np.array(drawn), GramWeights.counted(training)) == pytest.approx(
        expected, abs=1e-9
    )


def test_the_weights_are_stored_without_text(tmp_path):
    weights = GramWeights.counted([[["zebra", "runs"]], [["zebra"], ["zebra"]], [["cat"]]])
    weights.save(tmp_path)
    assert b"zebra" not in (tmp_path / "grams.safetensors").read_bytes()
    assert GramWeights.load(tmp_path)(np.append(weights.hashes, np.uint64(1))) == pytest.approx(
        [math.log(1.5), math.log(3)]
    )


def plain_samples(model, features, special, every_chance, top_k, temperature):
    """One caption at a time, reading the whole of it again for every word."""
    steps = len(every_chance)
    for chances in every_chance.T:
        tokens = [special.start]
        for chance in chances:
            if tokens[-1] != special.end:
                logits = model(features[None], torch.tensor([tokens]))[0, -1].index_fill(
                    0, torch.tensor(special.banned), -1e9
                )
                best = logits.topk(top_k)
                tokens.append(int(best.indices[((best.values / temperature).softmax(0).cumsum(0) < chance).sum()]))
        yield (tokens[1:] + [special.pad] * steps)[:steps]


@pytest.mark.parametrize("name", CAPTIONERS)
@torch.no_grad()
def test_shared_prefixes_give_the_samples_that_plain_sampling_does(name):
    model, special = toy_model(name, 8).eval(), Special(2, 3, 1, (1, 2))
    features, chances = torch.randn(5, 3, WIDTH), torch.tensor(Draws(0, "abcde").chances(range(5), 7, 12))
    found = sample_likeliest(
        model, model.encode(features, torch.ones(5, 3, dtype=torch.bool)), special, chances, 5, 0.8
    )
    assert found.tolist() == [
        list(plain_samples(model, x, special, own, 5, 0.8)) for x, own in zip(features, chances, strict=True)
    ]
    assert 5 < sum(len(own[:, :2].unique(dim=0)) for own in found) < 60  # some share a start, and not all


def test_every_stretch_of_chance_is_drawn_once_at_every_step():
    chances = Draws(0, "ab", range(3)).chances(range(2), 9, 16).reshape(2, 9, 3, 16)
    assert (np.sort((chances * 16).astype(int)) == np.arange(16)).all()


def test_an_items_draw_depends_on_the_run_the_item_and_its_number_and_on_nothing_else():
    together = Draws(1, ["a", "b", "c"], range(2)).chances(range(3), 5, 4)
    assert (Draws(1, ["c"], [1]).chances(range(1), 5, 4)[0] == together[2, :, 4:]).all()
    other_run = Draws(2, ["a", "b", "c"], range(2)).chances(range(3), 5, 4)
    assert len(np.unique([together, other_run])) == 2 * together.size


@pytest.mark.parametrize("with_beams", [True, False])
@torch.no_grad()
def test_the_decoded_caption_is_the_brute_force_choice_in_any_batch(tmp_path, with_beams):
    rule = {"consensus_samples": 6, "consensus_top_k": 3, "consensus_beams": with_beams}
    settings, captions, validate = toy_task(tmp_path, decode="consensus", **rule)
    vocabulary, items = validate.vocabulary, captions.inputs.arrays(captions.ids)
    model, training = toy_model("m2", len(vocabulary)), [[text.split()] for text in SENTENCES]
    special = vocabulary.special._replace(banned=(0, 1, 2))
    together = decode_tokens(model, vocabulary, items, settings, [2], validate.weights, Draws(7, "abcdef", range(2)))[2]
    assert together[0] != together[1]
    for draw, number in np.ndindex(2, 6):
        item, chosen = torch.tensor(items[number]), together[draw][number]
        chances = torch.tensor(Draws(7, "abcdef"[number], [draw]).chances(range(1), 10, 6)[0])
        memory = model.encode(item[None], torch.ones(1, len(item), dtype=torch.bool))
        samples = list(plain_samples(model, item, special, chances, 3, 0.8))
        beams = beam_search(model, memory, special, 2, 10, all_beams=True)[0].tolist() if with_beams else []
        candidates = beams + samples
        scores = []
        for tokens in candidates:
            others = list(samples)
            if tokens in others:
                others.remove(tokens)
            scores.append(round(cider(vocabulary.words(tokens), list(map(vocabulary.words, others)), training), 9))
        assert chosen == candidates[np.argmax(scores)]


def test_the_unknown_token_is_never_the_consensus(tmp_path):
    """It has no match in any reference, yet would weigh as the rarest of words."""
    settings, captions, validate = toy_task(tmp_path, decode="consensus")
    model = toy_model("aoanet", len(validate.vocabulary))
    model.output.bias.data[0] = 9
    found = decode_tokens(
        model,
        validate.vocabulary,
        captions.inputs.arrays(captions.ids),
        settings,
        [2],
        validate.weights,
        validate.draws,
    )
    assert 0 not in np.ravel(found[2])
