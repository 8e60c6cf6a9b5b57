"""The script that scores recorded captions again without the endings of their words."""

import pytest

import bertcap
from word_endings import CiderOfStems, in_stems, with_ing

REFERENCES = {"a": ["Two dogs barking loudly"], "b": ["Some bells are ringing"], "c": ["The wind blowing hard"]}
OTHER_ENDINGS = {"a": "two dog barks loud", "b": "some bell are rings", "c": "the winds blows hard"}


def test_forms_of_one_word_have_one_stem():
    assert in_stems("Dogs barking, a man speaks.") == in_stems("dog barks a man speaking") == "dog bark a man speak"


def test_a_caption_counts_once_and_only_for_the_end_of_a_word():
    assert with_ing(["Bells ringing and dogs barking", "Rain FALLING.", "a finger snaps", "a bell rings"]) == 50


def test_captions_that_differ_only_in_their_endings_get_the_highest_score():
    assert bertcap.score(OTHER_ENDINGS, REFERENCES, metrics="CIDEr").corpus["CIDEr"] < 200
    assert CiderOfStems(REFERENCES)([OTHER_ENDINGS]) == pytest.approx(1000)


def test_the_score_is_the_mean_of_the_draws():
    unrelated = dict.fromkeys(REFERENCES, "nothing but silence here")
    assert CiderOfStems(REFERENCES)([OTHER_ENDINGS, unrelated]) == pytest.approx(500)
