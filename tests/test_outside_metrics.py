"""BERTScore and the test of BLEU, against what bert-score 0.3.13 and sacreBLEU 2.6.0 give for the same input."""

import json
import random

import pytest

from bertcap import compare, score
from bertcap.study.cli import main


def test_bertscore_is_that_of_its_authors_package():
    """bert_score.score(captions, references, model_type="bert-base-uncased")[2]"""
    captions = [
        "A dog barks twice.",
        "rain is falling on a tin roof",
        "Someone's unbelievably loud snoring, then a thud!",
    ]
    references = [
        ["A dog is barking.", "Two short barks"],
        ["Heavy rain drums on metal"],
        ["A man snores loudly", "snoring and a bang", "Someone sleeps"],
    ]
    found = score([*captions, "a", "..."], [*references, ["Birds chirp"], ["Silence"]], metrics=["BERTScore"])
    assert found.items["BERTScore"].tolist() == pytest.approx([78.72047, 42.76020, 61.26857, 35.23928, 0], abs=1e-3)


@pytest.fixture
def systems():
    """Two systems that garble their references, and those references."""
    draws, words = random.Random(0), "dog cat bird runs sleeps sings red small the a".split()
    references = [" ".join(draws.choices(words, k=9)) for _ in range(60)]

    def garbled(text, chance):
        kept = text.split()[: draws.randint(7, 9)]
        return " ".join(word if draws.random() > chance else draws.choice(words) for word in kept)

    a, b = ({n: garbled(text, chance) for n, text in enumerate(references)} for chance in (0.25, 0.3))
    return a, b, {n: [text] for n, text in enumerate(references)}


def test_bleu_is_tested_as_sacrebleu_tests_it(systems):
    """PairedTest(..., {"BLEU": BLEU(tokenize="none")}, test_type="bs")"""
    found = compare(*systems, metric="BLEU-4")
    assert (found.a, found.b, found.p_value) == pytest.approx((50.744012, 40.027117, 2 / 1001))
    assert 0 < found.interval[0] < found.mean < found.interval[1]
    assert not found.seeds_counted


def test_the_bootstraps_interval_is_the_jackknifes(systems):
    a, b, references = systems
    shares = score(a, references).shares["BLEU-2"] - score(b, references).shares["BLEU-2"]
    jackknife = shares.mean() - 1.96 * shares.sem(), shares.mean() + 1.96 * shares.sem()
    assert compare(a, b, references, metric="BLEU-2").interval == pytest.approx(jackknife, abs=0.5)


def test_several_seeds_are_compared_in_their_mean_bleu(systems):
    a, b, references = systems
    other = a | dict.fromkeys(range(20), "a dog")
    ours, others, theirs = (score(side, references).corpus["BLEU-4"] for side in (a, other, b))
    found = compare([a, other], b, references, metric="BLEU-4")
    assert (found.mean, found.fixed) == (pytest.approx((ours + others) / 2 - theirs), (False, True))


def test_equal_outputs_do_not_differ_in_bleu(systems):
    a, _, references = systems
    found = compare(a, dict(a), references, metric="BLEU-4")
    assert (found.interval, found.p_value) == ((0, 0), 1)


def test_score_prints_the_vocabulary_and_the_empty_predictions(tmp_path, capsys):
    (tmp_path / "a.json").write_text(json.dumps({"1": "A dog, a cat.", "2": "", "3": "a bird"}))
    (tmp_path / "r.json").write_text(json.dumps({"1": ["a dog"], "2": ["rain"], "3": ["one bird"]}))
    assert main(["score", str(tmp_path / "a.json"), str(tmp_path / "r.json")]) == 0
    assert "Vocabulary: 4 words. Empty predictions: 1 of 3." in capsys.readouterr().out
