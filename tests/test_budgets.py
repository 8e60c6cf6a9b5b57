"""Equal updates, equal data and one vocabulary for every arm; and the options that regularise training."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from bertcap import InputError
from bertcap.config.settings import Train
from bertcap.data.subsets import Subset
from bertcap.training.batches import IGNORED, CaptionSet, noisy
from bertcap.training.losses import total_surprise
from bertcap.training.run import Run
from bertcap.training.schedules import learning_rate, position
from bertcap.training.validation import item_losses
from bertcap.training.vocabulary import Words, counted_captions
from test_training import Stop, stop_after
from toys import CAPTIONERS, toy_model, toy_task, train


def caption_set(versions):
    """One caption an item, each with so many versions."""
    rows = [(str(item), copy, "a") for item, count in enumerate(versions) for copy in range(count)]
    return CaptionSet(
        pd.DataFrame(rows, columns=["id", "copy", "caption"]), Words(["a"]), SimpleNamespace(seed=3), Train()
    )


@given(st.lists(st.integers(1, 5), min_size=1, max_size=9), st.integers(1, 4), st.integers(0, 30), st.integers(1, 30))
def test_arms_see_the_same_items_at_every_update_whatever_their_copies(versions, batch_items, start, count):
    plain, augmented = (
        caption_set(v).updates(0, start + count, batch_items, 3) for v in ([1] * len(versions), versions)
    )
    assert [plan[:, 0].tolist() for plan in plain] == [plan[:, 0].tolist() for plan in augmented]
    rest = caption_set(versions).updates(start, start + count, batch_items, 3)
    assert [plan.tolist() for plan in rest] == [plan.tolist() for plan in augmented[start:]]
    assert len(rest) == count


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_items_weigh_the_same_and_each_goes_through_all_its_copies(versions):
    captions = caption_set(versions)
    shown = Counter(np.concatenate(captions.updates(0, 12, len(versions), 0))[:, 1].tolist())
    assert [shown[row] for row in range(sum(versions))] == [12 // count for count in versions for _ in range(count)]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=9), st.integers(1, 4))
def test_by_default_an_epoch_has_the_same_items_and_updates_whatever_the_copies(versions, batch_items):
    def epochs(captions):
        return [plan for n in range(12) for plan in captions.epoch(batch_items, np.random.default_rng(n), n)]

    plain, augmented = epochs(caption_set([1] * len(versions))), epochs(caption_set(versions))
    assert [plan[:, 0].tolist() for plan in plain] == [plan[:, 0].tolist() for plan in augmented]
    shown = Counter(np.concatenate(augmented)[:, 1].tolist())
    assert [shown[row] for row in range(sum(versions))] == [12 // count for count in versions for _ in range(count)]


def test_a_budget_is_spent_exactly_and_resumes_exactly(tmp_path, monkeypatch):
    options = {"hide_words": 0.2, "feature_noise": 0.3, "weight_decay": 0.1, "decoupled_decay": True}
    settings, captions, validate = toy_task(tmp_path, updates=11, validations=3, patience=1, lr=1e-9, **options)

    def run(folder):
        return train(toy_model("m2", len(validate.vocabulary)), captions, validate, settings, tmp_path / folder)

    with monkeypatch.context() as patch:
        stop_after(patch, 5)
        with pytest.raises(Stop):
            run("resumed")
    assert (straight := run("straight")) == run("resumed")
    assert [row["updates"] for row in straight.history] == [3, 7, 11]


def test_a_schedule_is_stretched_over_the_budget():
    def rates(**given):
        settings = Train(updates=40, lr=1, **given)
        places = (position(settings, 0, update, 999) for update in range(1, 41))
        return [learning_rate(settings, epoch, n, length) for n, (epoch, length) in enumerate(places, 1)]

    assert rates(epochs=4, decay=0.5) == [rate for rate in (1, 0.5, 0.25, 0.125) for _ in range(10)]
    cycle = rates(schedule="one_cycle")
    assert [*cycle[:4], cycle[21] + cycle[22]] == pytest.approx([0.125, 0.375, 0.625, 0.875, 1])
    assert cycle[-1] < 1e-3


@given(st.integers(0, 100))
def test_kept_items_and_captions_are_nested_and_ignore_the_order_of_the_rows(seed):
    rows = [(f"i{item}", "val" if item > 5 else "train", f"text {n}") for item in range(8) for n in range(1 + item % 4)]
    corpus = pd.DataFrame(rows, columns=["id", "split", "caption"])
    small, large = Subset(1, 3, 1, seed).rows(corpus), Subset(1, 5, 2, seed).rows(corpus)
    assert (len(small), small["id"].nunique(), large["id"].nunique()) == (3, 3, 5)
    assert set(small.index) < set(large.index) <= set(corpus.index[corpus["split"] == "train"])
    assert large["id"].value_counts().to_dict() == {item: min(2, 1 + int(item[1]) % 4) for item in large["id"]}
    assert set(Subset(1, 5, 2, seed).rows(corpus[::-1]).index) == set(large.index)
    with pytest.raises(InputError, match="only 6 training items"):
        Subset(keep_items=7).rows(corpus)


def test_the_human_vocabulary_ignores_the_copies_even_if_no_original_is_kept():
    table = pd.DataFrame({"copy": [0, 1], "caption": ["a cat", "a cow"], "original": "a dog"})
    counted = [
        Words.counted(counted_captions(None, table, Train(vocabulary=v)), 1).tokens[4:] for v in ("human", "all")
    ]
    assert counted == [["a", "dog"], ["a", "cat", "cow"]]


def test_noise_changes_what_is_read_and_not_what_is_predicted(tmp_path):
    _, captions, _ = toy_task(tmp_path)
    batch = captions.batch(np.tile(captions.groups, (300, 1)))
    assert noisy(batch, Train(), 0) is batch
    torch.manual_seed(0)
    changed = noisy(batch, Train(hide_words=0.25, feature_noise=0.5), 0)
    hidden = changed.captions.tokens != batch.captions.tokens
    assert (hidden[..., 1:].float().mean(), (changed.features - batch.features).std()) == pytest.approx(
        (0.25, 0.5), abs=0.02
    )
    assert not hidden[..., 0].any()
    assert not changed.captions.tokens[hidden].any()
    assert changed.captions.targets is batch.captions.targets


@pytest.mark.parametrize(("decay", "left"), [(0.5, 0.95), (2, 0.8)])
def test_decoupled_decay_shrinks_a_weight_by_the_rate_whatever_its_gradient(tmp_path, decay, left):
    settings, captions, _ = toy_task(tmp_path, weight_decay=decay, decoupled_decay=True)
    model = toy_model("m2", 9)
    run, before = Run(model, captions, settings, tmp_path), model.output.weight.clone()
    model.output.weight.grad = torch.zeros_like(before)
    run.optimiser.param_groups[0]["lr"] = 0.1
    run.optimiser.step()
    torch.testing.assert_close(model.output.weight, left * before)


@pytest.mark.parametrize("name", CAPTIONERS)
def test_each_items_loss_is_that_of_its_caption_alone(tmp_path, name):
    settings, captions, validate = toy_task(tmp_path)
    model, expected = toy_model(name, len(validate.vocabulary)).eval(), []
    for item, text in zip(captions.ids, captions.table["caption"], strict=True):
        tokens = torch.tensor([2, *validate.vocabulary.encode(text), 3])
        expected.append(F.cross_entropy(model(captions.inputs([item])[0], tokens[None, :-1])[0], tokens[1:]).item())
    assert np.divide(*item_losses(model, captions, settings)).tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("rounded", "tolerance"), [(False, 1e-5), (True, 2e-2)])
@pytest.mark.parametrize("words", [7, 3000])
def test_the_fused_word_layer_has_pytorchs_loss_and_gradients(words, rounded, tolerance):
    torch.manual_seed(0)
    inputs = [(0.3 * torch.randn(shape)).requires_grad_() for shape in ((40, 32), (words, 32), (words,))]
    targets = torch.randint(words, (40,)).index_fill(0, torch.tensor([3, 39]), IGNORED)
    with torch.autocast("cpu", enabled=rounded):
        ours = total_surprise(*inputs, targets) / 38
    theirs = F.cross_entropy(F.linear(*inputs), targets, ignore_index=IGNORED)
    for a, b in zip(
        (ours, *torch.autograd.grad(ours, inputs)), (theirs, *torch.autograd.grad(theirs, inputs)), strict=True
    ):
        assert (a - b).norm() < tolerance * b.norm()


@pytest.mark.parametrize("name", CAPTIONERS)
def test_a_folder_refuses_a_model_that_differs_only_in_its_dropout(tmp_path, name):
    settings, captions, validate = toy_task(tmp_path, epochs=1)
    model = toy_model(name, len(validate.vocabulary))
    assert train(model, captions, validate, settings, tmp_path) == train(model, captions, validate, settings, tmp_path)
    with pytest.raises(InputError, match="another model"):
        train(toy_model(name, len(validate.vocabulary), dropout=0.3), captions, validate, settings, tmp_path)


def test_a_folder_refuses_the_random_twin_of_its_pretrained_decoder(tmp_path):
    from bertcap import build_model

    settings, captions, validate = toy_task(tmp_path, epochs=1)
    pretrained, random = (build_model("bert_tiny", feature_size=12, pretrained=flag) for flag in (True, False))
    for model in (pretrained, random):
        model.decoder.keep_words(range(len(validate.vocabulary)))
    train(pretrained, captions, validate, settings, tmp_path)
    with pytest.raises(InputError, match="another model"):
        train(random, captions, validate, settings, tmp_path)
