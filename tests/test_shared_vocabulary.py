"""One vocabulary for every arm and amount of data, which admits the copies."""

import pandas as pd
import pytest

from bertcap import read_captions
from bertcap.augmentation import offered
from bertcap.augmentation.table import augment_corpus
from bertcap.config.arms import source_of_words
from bertcap.config.models import size_from
from bertcap.config.settings import Augment, Train
from bertcap.data.subsets import Subset
from bertcap.study.runner import Request, make_plan
from bertcap.training.examples import split_captions
from bertcap.training.vocabulary import Words, unknown_share, vocabulary_for
from toys import SENTENCES, TINY_BERT

M2, DECODER = size_from({"architecture": "m2"}), size_from({"architecture": "bert_tiny"})
STUDY = """
image:
  data: {layout: scenes, items: [8, 2, 2]}
  sweep: {train.keep_items: [4, null]}
  arms:
    none:
    bert: {augment: {method: bert, model: some/model}}
    synonyms: {augment: {method: synonym}, at: {train.keep_items: 4}, optional: true}
"""


def corpus_of(captions):
    return pd.DataFrame({"id": list(map(str, range(len(captions)))), "split": "train", "caption": captions})


def share_unknown(corpus, augment, size, cache, vocabulary="shared"):
    table = augment_corpus(corpus, augment, 0, subset=Subset(keep_items=min(300, len(corpus))))
    table["original"] = corpus["caption"].to_numpy()[table["source"]]
    settings, sources = (
        Train(vocabulary=vocabulary, trim_pieces=True, min_count=2),
        [source_of_words(augment).model_dump()],
    )
    return unknown_share(table, vocabulary_for(size, corpus, table, settings, sources, cache))


@pytest.mark.parametrize("method", ["bert", "synonym", "random"])
@pytest.mark.parametrize("real", [False, True])
def test_under_a_twentieth_of_an_augmenters_words_are_unknown(request, tmp_path, method, real):
    if real:
        captions = read_captions(request.getfixturevalue("real_data") / "audiocaps/val.csv")["caption"].tolist()
    corpus = corpus_of(captions if real else SENTENCES)
    augment = Augment(method=method, model=TINY_BERT, p=0.5, d=3 if real else 100)
    assert max(share_unknown(corpus, augment, size, tmp_path) for size in (M2, DECODER)) < 0.05
    assert share_unknown(corpus, augment, M2, tmp_path, "human") > 0.05


def test_it_counts_the_training_split_whatever_a_run_keeps_and_never_the_others():
    corpus = corpus_of(["a dog", "a cat", "a secret"]).assign(split=["train", "train", "val"])
    few = split_captions(corpus[:1], "train")
    assert vocabulary_for(M2, corpus, few, Train(min_count=1)).tokens[4:] == ["a", "cat", "dog"]


def test_the_share_is_of_the_words_that_the_copies_bring():
    table = pd.DataFrame({"original": "a dog runs", "caption": ["a dog runs", "a cat runs", "A yak, yak hops."]})
    assert unknown_share(table, Words(["a", "cat"])) == 3 / 4
    assert unknown_share(table[:1], Words(["a"])) is None


def test_an_augmenters_words_are_found_once_and_again_if_its_thesaurus_changes(tmp_path, monkeypatch):
    thesaurus = tmp_path / "own.txt"
    augmenters = [Augment(method="synonym", thesaurus=str(thesaurus))]
    for word in ("hound", "mutt"):
        thesaurus.write_text(f"dog: {word}")
        assert offered.offered_words(SENTENCES, augmenters, tmp_path) == [word]
    monkeypatch.delattr(offered, "_likeliest")
    assert offered.offered_words(SENTENCES, augmenters, tmp_path) == ["mutt"]


def test_every_run_is_given_the_same_augmenters_whichever_arms_run_and_however_much_they_replace(tmp_path):
    def trained(text=STUDY, *overrides):
        (tmp_path / "s.yml").write_text(text)
        return {run.arm.name: run.train for run in make_plan(Request(tmp_path / "s.yml", overrides=overrides)).runs}

    stages = trained()
    expected = [{"method": "bert", "model": "some/model"}, {"method": "synonym"}]
    assert [stage.parameters["augmenters"] for stage in stages.values()] == [expected] * 5
    more = STUDY + "    more: {augment: {method: bert, model: some/model, p: 0.5, fresh: true}}\n"
    assert trained(STUDY, "arms=none")["none@all"].key == trained(more)["none@all"].key == stages["none@all"].key
