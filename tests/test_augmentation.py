import random
from collections import Counter

import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from bertcap import InputError, augment
from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import Edit, select, splice, words_of
from bertcap.augmentation.masked_lm import MaskedLM, masked_lm
from bertcap.augmentation.synonyms import Synonyms, wordnet
from bertcap.augmentation.table import augment_corpus, summarise
from bertcap.config.settings import Augment
from bertcap.system.hub import model_folder
from toys import SENTENCES, TINY_BERT

RULES = [
    {"method": "synonym"},
    {"method": "bert", "model": TINY_BERT},
    {"method": "bert", "model": TINY_BERT, "selection": "count", "draw": "top_k"},
]


def word_in(caption, text):
    return next(word for word in words_of(caption)[0] if word.text == text)


@pytest.mark.parametrize("rule", [*RULES, {"method": "bert", "engine": "nlpaug"}])
def test_p_zero_changes_nothing(rule):
    assert augment(SENTENCES, p=0, d=3, **rule) == [[text] * 3 for text in SENTENCES]


@pytest.mark.parametrize("rule", RULES)
def test_order_and_batching_change_nothing_but_the_seed_does(rule):
    copies = augment(SENTENCES, p=0.6, d=3, **rule)
    assert [group[0] for group in copies] == SENTENCES
    assert augment(SENTENCES[::-1], p=0.6, d=3, batch_size=1, **rule) == copies[::-1]
    assert augment(SENTENCES[2:], p=0.6, d=2, **rule) == [group[:2] for group in copies[2:]]
    assert augment(SENTENCES, p=0.6, d=3, seed=1, **rule) != copies
    assert len({group[1] for group in augment([SENTENCES[2]] * 8, p=0.6, **rule)}) > 1  # each occurrence draws anew


@pytest.mark.parametrize("model", [TINY_BERT, "distilbert-base-uncased", "roberta-base"])
def test_whole_words_are_spliced_into_the_original(model):
    text = "A  dog 汉, in a T-shirt."
    for _, copy in make_copies([text] * 4, Augment(method="bert", model=model, p=1, selection="independent"), 0):
        assert [edit.old for edit in copy.edits] == ["A", "dog", "in", "a", "T-shirt"]
        assert all(edit.new.isalpha() and edit.new.lower() != edit.old.lower() for edit in copy.edits)
        first, second, third, fourth, fifth = (edit.new for edit in copy.edits)
        assert copy.text == f"{first}  {second} 汉, {third} {fourth} {fifth}."
        assert first[0].isupper()


def test_a_word_without_a_candidate_stays():
    # The likeliest token after "two dogs are" is punctuation, which is not admissible.
    lm = masked_lm("distilbert-base-uncased")
    ((_, distribution),) = lm.distributions([word_in("it ends here now", "now")], 1)
    assert not lm.words[distribution.argmax()].isalpha()
    copies = augment(["it ends here now"], p=1, model="distilbert-base-uncased", draw="top_k", top_k=1)
    assert copies[0][1].endswith(" now")


@pytest.mark.parametrize("model", [TINY_BERT, "distilbert-base-uncased", "roberta-base"])
def test_batched_distributions_equal_hugging_faces_one_by_one(model):
    lm, words = masked_lm(model), [words_of(text)[0][1] for text in SENTENCES]
    reference = transformers.AutoModelForMaskedLM.from_pretrained(model_folder(model))
    ((order, distributions),) = lm.distributions(words, 64)
    for n, ours in zip(order, distributions, strict=True):
        word = words[n]
        ids = lm.tokenizer(
            word.caption[: word.start] + lm.tokenizer.mask_token + word.caption[word.end :], return_tensors="pt"
        )
        theirs = reference(**ids).logits[ids["input_ids"] == lm.tokenizer.mask_token_id][0].softmax(-1)
        torch.testing.assert_close(ours, theirs.detach(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("draw", ["full", "top_k"])
def test_words_are_drawn_as_often_as_their_logged_probability(draw):
    settings = Augment(method="bert", model=TINY_BERT, p=1, selection="independent", draw=draw, top_k=20)
    edits = [edit for _, copy in make_copies(["1 big 2 ."] * 1500, settings, 0) for edit in copy.edits]
    for (_, probability), count in Counter((edit.new, edit.probability) for edit in edits).most_common(3):
        assert count == pytest.approx(1500 * probability, abs=4 * (1500 * probability) ** 0.5 + 2)


@pytest.mark.parametrize("text", ["", "  ", "[MASK] and [SEP] are text", "?! " * 600 + "dog"])
def test_odd_captions_are_served(text):
    ((original, copy),) = make_copies([text], Augment(method="bert", model=TINY_BERT, p=1), 0)
    assert original.text == text
    kept, places = list(text), [place for edit in copy.edits for place in range(edit.start, edit.end)]
    for edit in copy.edits:
        kept[edit.start : edit.end] = [edit.new] + [""] * (edit.end - edit.start - 1)
    assert (copy.text, "".join(text[place] for place in places)) == ("".join(kept), "".join(e.old for e in copy.edits))
    assert bool(copy.edits) == bool(text.strip())


def test_edits_of_other_lengths_land_on_their_own_words():
    edits = [Edit(0, 1, "A", "That", 1), Edit(2, 7, "brown", "red", 1), Edit(12, 16, "runs", "sleeps", 1)]
    assert splice("A brown dog runs.", edits) == "That red dog sleeps."


@given(st.integers(1, 150), st.sampled_from([0.1, 0.3, 0.5]), st.integers(0, 99))
def test_the_library_rule_selects_a_fixed_count(length, p, seed):
    words, tokens = words_of("word " * length + ".")
    picks = select(words, tokens, Augment(p=p, selection="count"), random.Random(seed))
    assert len(picks) == min(max(round(10 * p) * (length + 1) // 10, 1), 10, length)


def test_the_written_rule_leaves_a_third_of_ten_word_captions_unselected():
    words, tokens = words_of("word " * 10)
    settings, draws = Augment(p=0.1, selection="independent"), random.Random(0)
    assert sum(not select(words, tokens, settings, draws) for _ in range(4000)) / 4000 == pytest.approx(
        0.9**10, abs=0.025
    )


def test_bf16_predictions_are_close_to_fp32s_and_are_cached_apart(tmp_path, monkeypatch):
    lm, words, found = masked_lm(TINY_BERT, "cpu"), [words_of(text)[0][1] for text in SENTENCES], []
    for precision in ("fp32", "bf16"):
        monkeypatch.setenv("BERTCAP_CPU_PRECISION", precision)
        found += [distributions for _, distributions in lm.distributions(words, 64)]
        list(make_copies(SENTENCES, Augment(method="bert", model=TINY_BERT), 0, cache=tmp_path, device="cpu"))
    total_variation = (found[0] - found[1]).abs().sum(1) / 2
    assert 0 < total_variation.max() < 0.05
    assert len(list(tmp_path.iterdir())) == 2


def test_cached_predictions_serve_other_arms_and_survive_damage(tmp_path, monkeypatch):
    def copies(p, seed, cache=tmp_path):
        return list(make_copies(SENTENCES, Augment(method="bert", model=TINY_BERT, p=p), seed, cache=cache))

    expected = [[copy.text for copy in group] for group in copies(0.3, 1, None)]
    copies(1, 0)
    with monkeypatch.context() as patch:
        patch.setattr(MaskedLM, "_logits", lambda *_: pytest.fail("BERT ran again"))
        assert [[copy.text for copy in group] for group in copies(0.3, 1)] == expected
    (shard,) = tmp_path.rglob("*.npy")
    shard.write_bytes(shard.read_bytes()[:1000])
    assert [[copy.text for copy in group] for group in copies(0.3, 1)] == expected


def test_nlpaug_is_seeded_and_leaves_the_global_generator_alone():
    random.seed(5)
    state = random.getstate()
    copies = augment(SENTENCES, model=TINY_BERT, engine="nlpaug", p=0.3)
    assert random.getstate() == state
    assert all(original != copy for original, copy in copies)
    assert augment(SENTENCES[::-1], model=TINY_BERT, engine="nlpaug", p=0.3) == copies[::-1]
    assert augment(SENTENCES, model=TINY_BERT, engine="nlpaug", p=0.3, seed=1) != copies


@pytest.mark.parametrize(
    ("caption", "word", "first"),
    [
        ("two cars wait", "cars", "automobiles"),
        ("the children play", "children", "kids"),
        ("a man is jumping", "jumping", "leaping"),
        ("a dog jumps", "jumps", "leaps"),
        ("a tall building", "building", "edifice"),
        ("a pile of leaves", "leaves", "foliages"),
        ("a boy balances on a log", "balances", "equilibrates"),
        ("they bought it", "bought", "purchased"),
    ],
)
def test_synonyms_keep_part_of_speech_and_inflection(caption, word, first):
    assert first in Synonyms(Augment(method="synonym")).ranked(word_in(caption, word))[:3]


@pytest.mark.parametrize(
    ("lemma", "part", "form", "expected"),
    [
        ("woman", "n", "plural", "women"),
        ("bench", "n", "plural", "benches"),
        ("sit", "v", "ing", "sitting"),
        ("ride", "v", "ing", "riding"),
        ("carry", "v", "third", "carries"),
        ("take", "v", "participle", "taken"),
        ("sing", "v", "past", "sang"),
        ("big", "a", "er", "bigger"),
        ("beautiful", "a", "er", None),
    ],
)
def test_inflection(lemma, part, form, expected):
    assert wordnet().inflector.inflect(lemma, part, form) == expected


def test_function_words_are_left_alone():
    text = "It is in front of a can, and they are at the back"
    assert augment([text], "synonym", p=1) == [[text, text]]


def test_a_users_thesaurus_is_drawn_by_rank_and_inflected(tmp_path):
    (tmp_path / "words.txt").write_text("# pets\ndog: hound, puppy\n")
    copies = augment(["two Dogs"] * 3000, "synonym", p=1, q=0.6, draw="full", thesaurus=tmp_path / "words.txt")
    shares = {text: count / 3000 for text, count in Counter(copy for _, copy in copies).items()}
    assert shares == pytest.approx({"two Hounds": 0.6, "two Puppies": 0.24, "two Dogs": 0.16}, abs=0.03)


def test_only_training_captions_are_augmented():
    corpus = pd.DataFrame(
        {"id": list("abc"), "split": ["val", "train", "test"], "caption": ["a car", "a car", "a boat"]}
    )
    settings = Augment(method="synonym", d=3)
    table = augment_corpus(corpus, settings, 0)
    assert table[["id", "source", "copy"]].to_numpy().tolist() == [["b", 1, copy] for copy in range(3)]
    assert summarise(corpus, table, settings)["edit_rate"] == 0.5


def test_without_the_original_every_copy_is_generated():
    ((first, second),) = augment(["a car"], "synonym", p=1, draw="top_k", keep_original=False)
    assert "a car" not in (first, second)


@pytest.mark.parametrize(
    ("captions", "options", "message"),
    [
        ("a dog", {}, "list of texts"),
        ([None], {}, "caption 0"),
        (["a"], {"p": 1.5}, "p: "),
        (["a"], {"d": 0}, "d: "),
        (["a"], {"method": "gpt"}, "method: "),
        (["a"], {"model": "./no-such-folder"}, "does not exist"),
        (["a"], {"method": "synonym", "thesaurus": "absent.txt"}, "absent.txt"),
    ],
)
def test_bad_arguments_are_named(captions, options, message):
    with pytest.raises(InputError, match=message):
        augment(captions, **options)
