"""A GPU is not kept waiting, and the results are the same for it."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from bertcap.models import search
from bertcap.models.interface import Special
from bertcap.training.losses import Reward, self_critical
from bertcap.training.run import Run
from bertcap.training.validation import Scored
from toys import CAPTIONERS, WIDTH, toy_model, toy_task, train

SPECIAL = Special(2, 3, 1, (1, 2))


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(search, "stride", lambda _: search.GPU_STRIDE)


@pytest.mark.parametrize("name", CAPTIONERS)
def test_looking_less_often_gives_the_same_captions(name, as_on_a_gpu):
    model = toy_model(name, 7).eval()
    memory = model.encode(3 * torch.randn(9, 4, WIDTH), torch.ones(9, 4, dtype=torch.bool))

    def captions():
        torch.manual_seed(0)
        found = [search.beam_search(model, memory, SPECIAL, 3, 20, style) for style in ("frozen", "pool", "normalised")]
        found += [search.beam_search(model, memory, SPECIAL, 3, 20, all_beams=True)]
        return [tokens.tolist() for tokens in (*found, search.sample(model, memory, SPECIAL, 2, 20))]

    at_every_step = captions()
    as_on_a_gpu()
    assert captions() == at_every_step


class Reads(TorchFunctionMode):
    """Counts the operations that need a value from the device, which here is `meta` and has none to give."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name == "pin_memory":
            return args[0]
        if name == "to" and args[0].is_cpu and torch.device("meta") in args[1:]:
            self.count += not (kwargs or {}).get("non_blocking")
        if name in ("cpu", "tolist", "item", "__bool__", "__int__") and args[0].is_meta:
            self.count += 1  # any other operation that depends on values fails on this device
            return {"cpu": torch.full(args[0].shape, 5), "__bool__": False, "__int__": 3}[name]
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("name", "baseline"), [("m2", "beam_mean"), ("aoanet", "greedy"), ("xlan", "greedy"), ("bert", "other_samples")]
)
def test_a_self_critical_update_waits_for_the_device_at_most_six_times(name, baseline, tmp_path):
    settings, captions, _ = toy_task(tmp_path, scst_baseline=baseline, max_length=20, scst_clip_value=0.1)
    model, reward = (
        toy_model(name, len(captions.vocabulary)).to("meta"),
        Reward(captions, settings),
    )
    model.self_critical = True
    batch = captions.batch(captions.each_item(3, np.random.default_rng(0))[0])
    with Reads() as reads:
        loss, totals = self_critical(model, batch.to(torch.device("meta")), reward, settings)
        loss.backward()
        torch.nn.utils.clip_grad_value_(model.parameters(), 0.1)
    assert totals.is_cpu  # so the loop reads them for nothing
    assert 1 <= reads.count <= 6


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_itself_counts_ten_waits_at_most(tmp_path):
    settings, captions, _ = toy_task(tmp_path, scst_baseline="greedy", max_length=20)
    run = Run(toy_model("aoanet", len(captions.vocabulary)).cuda(), captions, settings, tmp_path)
    reward = Reward(captions, settings)
    batch = captions.batch(captions.each_item(3, np.random.default_rng(0))[0]).to(run.device)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            run.step(*self_critical(run.model, batch, reward, settings), lr=1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) <= 10


class Stop(Exception):
    pass


def test_a_slow_metric_is_scored_during_the_next_epoch_and_picks_the_same_one(tmp_path, monkeypatch):
    settings, captions, validate = toy_task(tmp_path, epochs=4, lr=1e-2)
    by_updates, updates, went_on = {2: 1.0, 4: 9.0, 6: 3.0, 8: 2.0}, [], threading.Condition()
    step = Run.step

    def counted(run, *arguments, lr):
        if run.at.updates - 1 == stop_at:
            raise Stop
        step(run, *arguments, lr=lr)
        with went_on:
            updates.append(run.at.updates)
            went_on.notify_all()

    def slowly(model):
        validated, now = validate(model), updates[-1] // 2 * 2

        def score():
            if threading.current_thread() is not threading.main_thread():
                with went_on:  # it ends only if training goes on meanwhile
                    assert went_on.wait_for(lambda: updates[-1] > now or now == 8, 60)
                overlapped.append(now)
            row, items = validated.scored()
            return Scored(row | {"SPIDEr": by_updates[now]}, items)

        return SimpleNamespace(model=model, scored=score)

    def run(folder, patience):
        own = settings.model_copy(update={"select_on": "SPIDEr", "patience": patience})
        model = toy_model("m2", len(validate.vocabulary))
        return train(model, captions, slowly, own, tmp_path / folder), model.state_dict()

    monkeypatch.setattr(Run, "step", counted)
    stop_at, overlapped = None, []
    waited, weights = run("waiting", patience=9)
    assert (waited.chosen["xe"]["epoch"], overlapped) == (2, [])
    beside, beside_weights = run("beside", None)
    assert overlapped == [2, 4, 6, 8]
    stop_at = 6  # while the best epoch's score is still out
    with pytest.raises(Stop):
        run("resumed", None)
    stop_at = None
    resumed, resumed_weights = run("resumed", None)
    assert waited == beside == resumed
    torch.testing.assert_close([beside_weights, resumed_weights], [weights] * 2, atol=0, rtol=0)
