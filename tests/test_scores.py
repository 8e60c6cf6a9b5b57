import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from bertcap import InputError, score, tokenize

REFERENCES = {"a": ["a dog runs", "the dog is running"], "b": ["a cat sleeps"], "c": ["a bird sings"]}
CANDIDATES = {"a": "a dog runs", "b": "a cat", "c": "a bird"}


def assert_equals_coco(candidates, references):
    ours = score(candidates, references)
    truth = {item: [" ".join(tokenize(text)) for text in texts] for item, texts in references.items()}
    guesses = {item: [" ".join(tokenize(candidates[item]))] for item in references}
    theirs = {"ROUGE-L": Rouge().compute_score(truth, guesses), "CIDEr": Cider().compute_score(truth, guesses)}
    bleus = zip(*Bleu(4).compute_score(truth, guesses, verbose=0), strict=True)
    theirs |= {f"BLEU-{n}": pair for n, pair in enumerate(bleus, 1)}
    for name, (corpus, items) in theirs.items():
        assert ours.corpus[name] == pytest.approx(100 * corpus, abs=1e-6), name
        np.testing.assert_allclose(ours.items[name], 100 * np.array(items), atol=1e-6, err_msg=name)


def sentences(least, words):
    return st.lists(st.sampled_from(words), min_size=least, max_size=9).map(" ".join)


@pytest.mark.filterwarnings("ignore:This set is too small")
@given(
    st.lists(
        st.tuples(sentences(0, "abcxy"), st.lists(sentences(1, "abcd"), min_size=1, max_size=4)), min_size=2, max_size=6
    )
)
def test_any_corpus_scores_as_in_pycocoevalcap(items):
    assert_equals_coco({n: c for n, (c, _) in enumerate(items)}, {n: r for n, (_, r) in enumerate(items)})


@pytest.mark.parametrize("length", [62, 63, 64, 130])
def test_a_long_candidates_rouge_is_pycocoevalcaps(length):
    rng = np.random.default_rng(length)
    truth, guesses = ({n: [" ".join(rng.choice(list("abcd"), size))] for n in range(4)} for size in (90, length))
    found = score({n: text for n, (text,) in guesses.items()}, truth, metrics=["ROUGE-L"])
    assert (found.items["ROUGE-L"] / 100).tolist() == pytest.approx(Rouge().compute_score(truth, guesses)[1])


def test_coco_example_scores_as_in_pycocoevalcap(real_data):
    references = json.loads((real_data / "scoring/coco_example_references.json").read_text())
    results = json.loads((real_data / "scoring/coco_example_results.json").read_text())
    candidates = {str(row["image_id"]): row["caption"] for row in results}
    assert_equals_coco(candidates, references)
    assert score(candidates, references).corpus["BLEU-4"] == pytest.approx(19.08290, abs=1e-5)


def test_audiocaps_example_scores_as_in_pycocoevalcap(real_data):
    rows = pd.read_csv(real_data / "scoring/audiocaps_system_output.csv", keep_default_na=False).to_numpy()
    assert_equals_coco({n: row[0] for n, row in enumerate(rows)}, {n: list(row[1:]) for n, row in enumerate(rows)})


def test_cider_by_hand():
    # "a" is in both documents and weighs nothing. "dog" gives cosine 1 for n = 1, and the lengths differ by one.
    found = score({1: "dog", 2: "x"}, {1: ["a dog"], 2: ["a cat"]}).items["CIDEr"]
    assert found.tolist() == pytest.approx([1000 / 4 * math.exp(-1 / 72), 0])


@pytest.mark.parametrize("space", ["\r", "\n", "\v", "\f", "\u2028", "\xa0", "\t"])
def test_all_white_space_is_a_space(space):
    assert score(CANDIDATES | {"a": f"a dog{space}runs"}, REFERENCES).corpus == score(CANDIDATES, REFERENCES).corpus


def test_one_item_needs_document_frequencies():
    with pytest.raises(InputError, match="document frequencies"):
        score({1: "a dog runs far"}, {1: ["a dog runs far"]})
    assert score({1: "a dog runs far"}, {1: ["a dog runs far"]}, documents=[["a cat"]]).corpus[
        "CIDEr"
    ] == pytest.approx(1000)
    assert score({1: "a dog"}, {1: ["a dog"]}, metrics=["ROUGE-L"]).corpus == {"ROUGE-L": 100}


def test_a_candidate_without_words_scores_zero_and_counts():
    scores = score(CANDIDATES | {"b": "..."}, REFERENCES)
    assert scores.items.loc["b"].max() == 0
    assert scores.empty == 1
    assert scores.corpus["ROUGE-L"] == pytest.approx(scores.items["ROUGE-L"].sum() / 3)


@pytest.mark.parametrize(
    ("candidates", "references", "message"),
    [
        (CANDIDATES, REFERENCES | {"b": []}, "no reference.*'b'"),
        (CANDIDATES, REFERENCES | {"b": ["a cat", "!"]}, "without a word: 'b'"),
        (CANDIDATES, REFERENCES | {"b": "a cat"}, "'b' must be a list"),
        ({"a": "x", "b": "y", "z": "w"}, REFERENCES, "no candidate for 'c'; no references for 'z'"),
        (CANDIDATES | {"a": None}, REFERENCES, "'a'.*must be text"),
        (CANDIDATES | {"a": "word " * 5000}, REFERENCES, "past the limit"),
        (["a dog"], REFERENCES, "1 predictions and references for 3"),
        (7, REFERENCES, "mapping"),
    ],
)
def test_bad_input_is_named(candidates, references, message):
    with pytest.raises(InputError, match=message):
        score(candidates, references)


def test_style_by_hand():
    style = score({"a": "a dog with a", "b": "a cat", "c": "A cat."}, REFERENCES).style
    assert list(style.values()) == pytest.approx([8 / 3, 200 / 3, 4, 100 / 3])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A man's T-shirt, isn't it?", "a man 's t-shirt is n't it"),
        ('He said "stop" (twice)...', "he said stop -lrb- twice -rrb-"),
        ("St. Bernard at 3:30 p.m. with $5.50", "st. bernard at 3:30 p.m. with $ 5.50"),
        ("black/white dogs cannot run--really", "black/white dogs can not run really"),
        ("the dogs' bowl; <UNK> café", "the dogs bowl <unk> café"),
    ],
)
def test_tokenize(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.text())
def test_tokens_are_never_empty_and_hold_no_space(text):
    assert all(token.split() == [token] for token in tokenize(text))


def shares_by_brute_force(candidates, references, metric):
    """The jackknife, from the corpus without each item in turn."""
    whole = score(candidates, references, metrics=[metric]).corpus[metric]
    others = ({n: text for n, text in candidates.items() if n != item} for item in candidates)
    without = np.array([score(rest, references, metrics=[metric], subset=True).corpus[metric] for rest in others])
    return whole + (len(candidates) - 1) * (without.mean() - without)


@pytest.mark.parametrize("metric", ["BLEU-1", "BLEU-3", pytest.param("METEOR", marks=pytest.mark.slow)])
def test_an_items_share_of_a_corpus_score_is_the_jackknifes(request, metric):
    if metric == "METEOR":
        request.getfixturevalue("java")
    references = {1: ["a brown dog runs on the sand"], 2: ["two cats sleep on a bed"], 3: ["rain falls on a tin roof"]}
    candidates = {1: "a brown dog sits", 2: "a cat can sleep on a bed today", 3: "rain falls on the roof"}
    found = score(candidates, references, metrics=[metric])
    assert found.shares[metric].tolist() == pytest.approx(shares_by_brute_force(candidates, references, metric))
