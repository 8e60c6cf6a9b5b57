"""`schedule: averaged`: one run that gives every length of training."""

from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bertcap import InputError
from bertcap.config.settings import Train, train_settings
from bertcap.training.run import Run
from bertcap.training.schedules import learning_rate, updates_before
from bertcap.training.validation import Scored
from test_training import Stop, stop_after
from toys import CAPTIONERS, toy_model, toy_task, train

AVERAGED = {"schedule": "averaged", "warmup_updates": 3, "lr": 1e-2}


def test_the_rate_is_constant_after_a_short_warm_up_which_is_the_default():
    settings = train_settings({"schedule": "averaged", "lr": 1})
    assert [learning_rate(settings, 0, update, 9) for update in (1, 25, 50, 3999)] == [0.02, 0.5, 1, 1]
    assert (settings.updates, settings.patience) == (4000, 2)
    assert train_settings({"schedule": "averaged", "scst_epochs": 3}).patience is None


@given(st.integers(1, 40), st.integers(0, 5000))
def test_validations_follow_one_another_and_the_last_is_at_the_cap(validations, more):
    settings = Train(schedule="averaged", updates=validations + more, validations=validations)
    places = [updates_before(settings, n) for n in range(validations + 1)]
    assert (places[0], places[-1]) == (0, settings.updates)
    assert places == sorted(set(places))


def test_the_model_that_is_kept_is_the_hand_worked_average(tmp_path, monkeypatch):
    settings, captions, validate = toy_task(tmp_path, **AVERAGED, updates=13, validations=1)
    model, step, seen = toy_model("m2", len(validate.vocabulary)), Run.step, []

    def watched(run, *arguments, lr):
        step(run, *arguments, lr=lr)
        seen.append(model.output.weight.detach().clone())

    monkeypatch.setattr(Run, "step", watched)
    train(model, captions, validate, settings, tmp_path)
    average = seen[0]
    for weights, share in zip(seen[4::4], (5 / 6, 5 / 7, 5 / 8), strict=True):
        average = (1 - share) * average + share * weights
    torch.testing.assert_close(model.output.weight, average)
    assert not torch.allclose(average, seen[-1])


@pytest.mark.parametrize(
    ("losses", "validations", "best"), [([3] * 9, 3, 1), ([5, 4, 3, 2, 2, 2, 2, 2, 2], 7, 5)], ids=["flat", "falling"]
)
def test_it_stops_when_neither_the_score_nor_the_loss_improves(tmp_path, losses, validations, best):
    settings, captions, validate = toy_task(tmp_path, **AVERAGED, updates=40, validations=9, patience=2)
    rows = iter(zip([1, 1, 0, 0, 8, 7, 7, 9, 9], losses, strict=True))

    def scripted(model):
        return SimpleNamespace(
            model=model, scored=lambda: Scored(dict(zip(["CIDEr", "val_loss"], next(rows), strict=True)), [])
        )

    trained = train(toy_model("m2", len(validate.vocabulary)), captions, scripted, settings, tmp_path)
    assert (len(trained.history), trained.chosen["xe"]["epoch"]) == (validations, best)


@pytest.mark.parametrize("name", CAPTIONERS)
def test_resuming_is_exact_and_self_critical_training_starts_from_the_average(name, tmp_path, monkeypatch):
    more = {"updates": 14, "validations": 3, "scst_epochs": 1, "scst_batch_items": 3, "decode": "consensus"}
    settings, captions, validate = toy_task(tmp_path, **AVERAGED, **more, consensus_samples=3)

    def run(folder):
        model = toy_model(name, len(validate.vocabulary))
        return train(model, captions, validate, settings, tmp_path / folder), model.state_dict()

    straight, weights = run("straight")
    for updates in (2, 5, 7, 1):
        with monkeypatch.context() as patch:
            stop_after(patch, updates)
            with pytest.raises(Stop):
                run("resumed")
    resumed, resumed_weights = run("resumed")
    assert resumed == straight
    torch.testing.assert_close(resumed_weights, weights, atol=0, rtol=0)


def test_a_loop_that_validates_the_raw_weights_is_told_so(tmp_path):
    settings, captions, validate = toy_task(tmp_path, **AVERAGED, updates=4, validations=1)
    model = toy_model("m2", len(validate.vocabulary))
    with pytest.raises(InputError, match=r"run\.judged"):
        train(model, captions, lambda _: validate(model), settings, tmp_path)
