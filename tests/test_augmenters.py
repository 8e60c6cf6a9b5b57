"""The seam that every augmenter goes through; random words; copies from a file or a function; fresh copies."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from bertcap import InputError, augment
from bertcap.augmentation.edits import words_of
from bertcap.augmentation.fresh import fresh_copies, save_candidates
from bertcap.augmentation.masked_lm import Int8Linear, MaskedLM, int8_is_faster, masked_lm
from bertcap.augmentation.table import augment_corpus, summarise
from bertcap.config.settings import Augment
from bertcap.data.subsets import Subset
from bertcap.training.batches import CaptionSet
from toys import SENTENCES, TINY_BERT, toy_task

CORPUS = pd.DataFrame(
    [
        ("1", "dogs/rex.jpg", "train", "A dog runs."),
        ("1", "dogs/rex.jpg", "train", "A brown dog."),
        ("2", "cats/tom.jpg", "train", "A cat sleeps."),
        ("3", "cats/kit.jpg", "val", "A kitten."),
        ("4", "dogs/pup.jpg", "test", "A puppy."),
    ],
    columns=["id", "file", "split", "caption"],
)


def from_file(tmp_path, text, **more):
    (tmp_path / "copies.csv").write_text(text)
    return augment_corpus(CORPUS, Augment(method="file", file=str(tmp_path / "copies.csv"), **more), 0)


def from_function(tmp_path, body, subset=None, seed=0):
    (tmp_path / "mine.py").write_text(f"import random\ndef copies(table, seed):\n    return {body}\n")
    return augment_corpus(CORPUS, Augment(method="function", function=f"{tmp_path}/mine.py:copies"), seed, None, subset)


def test_random_words_are_drawn_by_frequency_and_never_give_the_word_back():
    texts = ["a a a a a a b b b c"] * 30 + ["z"] * 300
    copies = augment(texts, "random", p=1, d=11, draw="top_k", keep_original=False)
    drawn = Counter(copy for group in copies[30:] for copy in group)
    assert set(drawn) == set("abc")
    assert stats.chisquare([drawn[word] for word in "abc"], [1980, 990, 330]).pvalue > 0.01


def test_random_words_change_the_places_that_bert_changes():
    corpus = pd.DataFrame({"id": list("abcdef"), "split": "train", "caption": SENTENCES})
    bert, noise = (augment_corpus(corpus, Augment(method=m, p=0.4, model=TINY_BERT), 5) for m in ("bert", "random"))
    assert [[edit[:2] for edit in edits] for edits in bert["edits"]] == [
        [e[:2] for e in edits] for edits in noise["edits"]
    ]


@pytest.mark.parametrize(
    ("column", "name"), [("id", "1"), ("file", "dogs/rex.jpg"), ("File Name", "rex.png"), ("id", "rex")]
)
def test_a_file_gives_any_number_of_copies_for_each_item(tmp_path, column, name):
    text = f"{column},caption\n{name},x one\n{name},x two\n{name},x three\nelsewhere,y\n"
    table = from_file(tmp_path, text)
    assert table[["source", "copy", "caption"]].to_numpy().tolist() == [
        [0, 0, "A dog runs."],
        [0, 1, "x one"],
        [0, 2, "x three"],
        [1, 0, "A brown dog."],
        [1, 1, "x two"],
        [2, 0, "A cat sleeps."],
    ]
    assert summarise(CORPUS, table, Augment(method="file"))["edit_rate"] is None
    assert from_file(tmp_path, text, keep_original=False)["caption"].tolist() == [
        "x one",
        "x three",
        "x two",
        "A cat sleeps.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,caption\n1,x\n3,y", "validation or test items.*'3'"),
        ("file,caption\npup.jpg,y", "validation or test items.*'4'"),
        ("file,caption\ncats/rex.jpg,y", "names none of the study's items"),
        ("id,caption\n1,...", "without a word"),
    ],
)
def test_a_files_bad_copies_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, text)


def test_a_function_sees_only_the_captions_that_the_run_keeps(tmp_path):
    table = from_function(tmp_path, "{1: ' '.join(table['caption']) + str(seed)}", Subset(keep_captions=1), seed=7)
    assert table["caption"][1] == " ".join(Subset(keep_captions=1).rows(CORPUS)["caption"]) + "7"
    first, second = (from_function(tmp_path, "table.assign(caption=str(random.random()))") for _ in "ab")
    assert first["caption"].tolist() == second["caption"].tolist()
    assert first["copy"].tolist() == [0, 1] * 3
    assert from_function(tmp_path, "{}")["caption"].tolist() == CORPUS["caption"][:3].tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{'4': ['x']}", "validation or test items"),
        ("{'9': ['x']}", "items that the data lacks: '9'"),
        ("{'1': [None]}", "must be text"),
        ("['x']", "must return"),
    ],
)
def test_a_functions_bad_copies_are_refused(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        from_function(tmp_path, body)


@pytest.mark.parametrize("rule", [{}, {"selection": "independent"}])
@pytest.mark.parametrize("method", ["bert", "synonym", "random"])
def test_a_fresh_copy_is_the_stored_copy_of_the_same_number(tmp_path, method, rule):
    corpus = pd.DataFrame({"id": list("abcdef"), "split": "train", "caption": SENTENCES})
    settings = Augment(method=method, p=0.5, d=100, keep_original=False, model=TINY_BERT, **rule)
    save_candidates(corpus, settings, None, tmp_path)
    stored, fresh = augment_corpus(corpus, settings, 3)["caption"][:100], fresh_copies(tmp_path, 3)
    assert stored.nunique() > 5
    assert np.mean([fresh(0, SENTENCES[0], n) == text for n, text in enumerate(stored)]) > 0.95  # weights are rounded


def test_batches_show_the_original_and_a_new_copy_in_turn(tmp_path):
    settings, plain, validate = toy_task(tmp_path)
    corpus, rule = plain.table.assign(split="train"), Augment(method="random", p=1, fresh=True)
    save_candidates(corpus, rule, None, tmp_path)
    table = augment_corpus(corpus, rule, 0)
    table["original"] = corpus["caption"].to_numpy()[table["source"]]
    captions = CaptionSet(table, validate.vocabulary, plain.inputs, settings, fresh_copies(tmp_path, 0))

    def first_item(start):
        batches = captions.batches(captions.updates(start, 20, 6, 0), torch.device("cpu"), start)
        return [validate.vocabulary.decode(b.captions.tokens[b.items.argmin(), 0].tolist()) for b in batches]

    shown = Counter(first_item(0))
    assert (shown[SENTENCES[0]], len(shown)) == (10, 11)
    assert first_item(13) == first_item(0)[13:]


def test_int8_is_the_product_of_rounded_rows():
    layer, x = torch.nn.Linear(64, 48), torch.randn(3, 7, 64)

    def rounded(rows):
        step = rows.abs().amax(-1, keepdim=True) / 127
        return (rows / step).round() * step

    with torch.no_grad():
        torch.testing.assert_close(
            Int8Linear(layer)(x), rounded(x) @ rounded(layer.weight).T + layer.bias, atol=1e-4, rtol=0
        )


@pytest.mark.skipif(not int8_is_faster("cpu"), reason="this processor has no VNNI")
def test_int8_stays_near_the_exact_predictions():
    words = [word for text in SENTENCES for word in words_of(text)[0]]
    exact, rounded = (
        torch.cat([p for _, p in masked_lm(TINY_BERT, "cpu", on).distributions(words, 8)]) for on in (False, True)
    )
    assert 0 < (exact - rounded).abs().sum(1).mean() / 2 < 0.05


def test_the_function_and_a_study_mean_the_same_by_a_method():
    captions = SENTENCES * 20
    corpus = pd.DataFrame({"id": map(str, range(120)), "file": "", "split": "train", "caption": captions})
    ours = augment(captions, "random")
    assert [text for pair in ours for text in pair] == augment_corpus(corpus, Augment(method="random"), 0)[
        "caption"
    ].tolist()
    assert all(original != copy for original, copy in ours)


def test_int8_is_used_only_where_it_is_faster_and_that_is_recorded(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    assert not any(isinstance(module, Int8Linear) for module in MaskedLM(TINY_BERT, "cpu", int8=True).model.modules())
    table = augment_corpus(CORPUS, Augment(method="repeat"), 0)
    assert summarise(CORPUS, table, Augment(method="bert", int8=True))["int8"] is False
