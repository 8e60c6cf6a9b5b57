import json
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from bertcap import InputError
from bertcap.config.models import SIZES, M2Size
from bertcap.config.settings import Train
from bertcap.data.store import write_store
from bertcap.models.bert_decoder import BertCaptioner, BertShape
from bertcap.models.cnn10 import CNN10
from bertcap.system.tensorfiles import load_tensors
from bertcap.training.batches import CaptionSet, prefetched
from bertcap.training.examples import Inputs, training_captions, with_lengths
from bertcap.training.losses import Reward
from bertcap.training.models import model_for
from bertcap.training.run import Run
from bertcap.training.schedules import learning_rate, sampling_probability
from bertcap.training.validation import Scored, Validation
from bertcap.training.vocabulary import Words
from toys import CAPTIONERS, SENTENCES, toy_model, toy_task, train


class Stop(Exception):
    pass


def stop_after(monkeypatch, updates):
    step, count = Run.step, iter(range(updates))

    def counted(*arguments, lr):
        if next(count, None) is None:
            raise Stop
        step(*arguments, lr=lr)

    monkeypatch.setattr(Run, "step", counted)
    monkeypatch.setattr("bertcap.training.run.SAVE_SECONDS", 0)


@pytest.mark.parametrize("name", [*CAPTIONERS, "cnn10"])
def test_stopping_and_resuming_equals_a_straight_run(name, tmp_path, monkeypatch):
    own = {
        key: value
        for key, value in (SIZES[name].recipe if name in SIZES else {}).items()
        if key.startswith(("scst", "betas", "sampling_i"))
    }
    schedule = {"epochs": 3, "scst_epochs": 2, "scst_batch_items": 3, "lr": 1e-2, "scst_lr": 1e-3, "sampling_every": 1}
    settings, captions, validate = toy_task(tmp_path, **own | schedule)
    if name == "cnn10":
        ids = list(captions.inputs.store.spans)
        clips = ((i, np.random.default_rng(n).normal(size=(32 + n, 64))) for n, i in enumerate(ids))
        captions.inputs.store = write_store(tmp_path / "clips", ids, lambda _: clips, {})

    def run(folder):
        torch.manual_seed(0)
        words = len(validate.vocabulary)
        model = (
            BertCaptioner(BertShape(words, 1, 16, 2, 16), 64, CNN10(2)) if name == "cnn10" else toy_model(name, words)
        )
        return train(model, captions, validate, settings, tmp_path / folder), model.state_dict()

    straight, weights = run("straight")
    for updates in (3, 3, 1, 1):  # within an epoch, at the change of phase, and within the second phase
        with monkeypatch.context() as patch:
            stop_after(patch, updates)
            with pytest.raises(Stop):
                run("resumed")
    resumed, resumed_weights = run("resumed")
    assert resumed == straight
    torch.testing.assert_close(resumed_weights, weights, atol=0, rtol=0)
    assert sorted(path.name for path in (tmp_path / "resumed").iterdir()) == [
        "scst.safetensors",
        "training.json",
        "xe.safetensors",
    ]
    assert list(load_tensors(tmp_path / "resumed/scst.safetensors")[0]) == ["model"]


def test_a_checkpoint_of_another_run_is_refused_and_a_damaged_one_is_rebuilt(tmp_path, monkeypatch):
    settings, captions, validate = toy_task(tmp_path, epochs=2)

    def run(name="m2", folder="run"):
        return train(toy_model(name, len(validate.vocabulary)), captions, validate, settings, tmp_path / folder)

    with monkeypatch.context() as patch:
        stop_after(patch, 3)
        with pytest.raises(Stop):
            run()
    with pytest.raises(InputError, match="another model"):
        run("aoanet")
    checkpoint = tmp_path / "run/checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert run() == run(folder="straight")


def test_a_write_that_runs_out_of_room_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    settings, captions, validate = toy_task(tmp_path, epochs=2)

    def run(folder="run"):
        return train(toy_model("m2", len(validate.vocabulary)), captions, validate, settings, tmp_path / folder)

    with monkeypatch.context() as patch:
        stop_after(patch, 1)
        with pytest.raises(Stop):
            run()
    before, limits = (tmp_path / "run/checkpoint.safetensors").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"checkpoint\.safetensors could not be written"):
            run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in (tmp_path / "run").iterdir()] == [before]
    assert run() == run("straight")


def test_the_best_validation_epoch_is_kept_and_patience_ends_a_phase(tmp_path):
    settings, captions, validate = toy_task(tmp_path, epochs=9, patience=2)
    model, scores, seen = toy_model("m2", len(validate.vocabulary)), iter([1.0, 5.0, 4.0, 3.0]), []

    def scripted(model):
        seen.append(model.output.weight.clone())
        return SimpleNamespace(model=model, scored=lambda: Scored({"CIDEr": next(scores)}, []))

    trained = train(model, captions, scripted, settings, tmp_path)
    assert (len(trained.history), trained.chosen["xe"]["epoch"]) == (4, 2)
    assert torch.equal(model.output.weight, seen[1])


@given(st.lists(st.integers(1, 7), min_size=1, max_size=9), st.integers(1, 3), st.integers(1, 4))
def test_the_papers_epoch_shows_every_caption_once_with_copies_in_different_passes(counts, d, batch_items):
    sources = [str(item) for item, count in enumerate(counts) for _ in range(count)]
    table = pd.DataFrame(
        [(item, copy, "a") for item in sources for copy in range(d)], columns=["id", "copy", "caption"]
    )
    plans = CaptionSet(table, Words(["a"]), None, Train(copies_add_updates=True)).epoch(
        batch_items, np.random.default_rng(0)
    )
    shown = []
    for number in range(d):
        groups = np.concatenate(plans[number * len(plans) // d : (number + 1) * len(plans) // d])
        assert groups.shape[1] == 1 + min(5, max(counts))
        rows = [(item, row) for item, *rows in groups.tolist() for row in rows if row >= 0]
        assert all(table["id"][row] == str(item) for item, row in rows)
        assert sorted(row // d for _, row in rows) == list(range(len(sources)))
        shown += [row for _, row in rows]
    assert sorted(shown) == list(range(len(table)))


def test_rare_words_are_unknown_and_long_captions_are_cut():
    vocabulary = Words.counted(["b a"] * 5 + ["c"] * 4 + ["z"] * 6, 5)
    assert vocabulary.tokens[4:] == ["z", "a", "b"]
    table = pd.DataFrame({"id": ["x"], "copy": [0], "caption": ["c " + "a " * 30]})
    assert CaptionSet(table, vocabulary, None, Train(max_words=16)).tokens[0].tolist() == [0] + [5] * 15 + [3]


@pytest.mark.parametrize("end_token", [True, False])
def test_the_reward_is_pycocoevalcaps_cider_with_the_end_token_as_a_word(tmp_path, end_token):
    settings, captions, validate = toy_task(tmp_path, scst_end_token=end_token)
    guesses = ["a dog runs on the", "two cats sleep", "a car", "the bird sings", "rain on the roof", "an apple"]
    tokens = torch.tensor([[([*validate.vocabulary.encode(text), 3] + [1] * 9)[:9]] for text in guesses])
    end = " <end>" * end_token
    _, expected = Cider().compute_score(
        *({n: [text + end] for n, text in enumerate(side)} for side in (SENTENCES, guesses))
    )
    np.testing.assert_allclose(Reward(captions, settings)(tokens, np.arange(6))[:, 0], expected, atol=1e-5)


def test_each_models_schedule_by_hand():
    m2, aoanet, xlan, bert = (Train(**SIZES[name].recipe) for name in CAPTIONERS)
    for update in (1, 10_000, 40_000):
        assert learning_rate(m2, 0, update, 1) == pytest.approx(512**-0.5 * min(update**-0.5, update * 10_000**-1.5))
    assert learning_rate(xlan, 0, 10_000, 1) == pytest.approx(3.125e-4)
    assert [learning_rate(aoanet, e, 1, 1) for e in (0, 2, 3, 6)] == pytest.approx([2e-4, 2e-4, 1.6e-4, 1.28e-4])
    assert [learning_rate(bert, e - 1, 1, 1) for e in (1, 5, 14, 15, 25)] == pytest.approx(
        [1e-4, 5e-4, 5e-4, 5e-5, 5e-6]
    )
    assert [sampling_probability(aoanet, e) for e in (4, 5, 99)] == [0, 0.05, 0.5]
    assert [sampling_probability(xlan, e) for e in (0, 11, 12, 17)] == [0, 0, 0.05, 0.1]


def test_controls_and_absent_features(tmp_path):
    _, captions, _ = toy_task(tmp_path)
    store = captions.inputs.store
    corpus = pd.DataFrame({"id": list(store.spans), "split": [i[:-1] for i in store.spans], "caption": "a"})
    instead = Inputs(store, corpus, Train(shuffle_inputs=True), 0).instead
    assert sorted(instead.values()) == sorted(store.spans)
    assert all(ours != theirs and ours[:-1] == theirs[:-1] for ours, theirs in instead.items())
    third, half = (set(training_captions(corpus, None, Train(train_fraction=f), 0)["id"]) for f in (1 / 3, 0.5))
    assert (len(third), len(half), third < half) == (2, 3, True)
    with pytest.raises(InputError, match="no features: 'ghost'"):
        Inputs(store, corpus.replace("val3", "ghost"), Train(), 0)


def test_a_diverging_run_stops_with_advice(tmp_path):
    settings, captions, validate = toy_task(tmp_path)
    model = toy_model("m2", len(validate.vocabulary))
    model.output.weight.data[0, 0] = math.inf
    with pytest.raises(InputError, match="lower the learning rate"):
        train(model, captions, validate, settings, tmp_path)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    settings, captions, validate = toy_task(tmp_path)
    (tmp_path / "training.json").write_text(text := json.dumps({"kind": "training", "format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        train(toy_model("m2", 30), captions, validate, settings, tmp_path)
    assert (tmp_path / "training.json").read_text() == text


def test_an_edited_loop_that_skips_a_step_says_so(tmp_path):
    settings, captions, validate = toy_task(tmp_path, epochs=1, scst_epochs=1)
    model = toy_model("m2", len(validate.vocabulary))
    run = Run(model, captions, settings, tmp_path)
    with pytest.raises(InputError, match="every epoch must end with"):
        list(run.epochs("xe"))
    with pytest.raises(InputError, match="epochs have not all run"):
        run.finish()


def test_prefetching_keeps_the_order():
    assert list(prefetched(lambda n: n * n, range(7))) == [n * n for n in range(7)]


@pytest.mark.parametrize("name", CAPTIONERS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_both_phases_run_in_mixed_precision(name, device, tmp_path, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    if device == "cpu":  # the same casts as on a GPU
        monkeypatch.setenv("BERTCAP_CPU_PRECISION", "bf16")
    baseline = "beam_mean" if name == "m2" else "greedy"
    settings, captions, validate = toy_task(tmp_path, epochs=4, lr=1e-2, scst_epochs=1, scst_baseline=baseline)
    history = train(
        toy_model(name, len(validate.vocabulary)).to(device), captions, validate, settings, tmp_path
    ).history
    assert history[3]["val_loss"] < history[0]["val_loss"]
    assert math.isfinite(history[4]["reward"])


def test_a_long_caption_is_learnt_and_written_whole(tmp_path):
    _, toy, _ = toy_task(tmp_path)
    toy.inputs.store.about = {"source": "vectors"}
    long = " ".join(f"w{n}" for n in range(60))
    corpus = toy.inputs.corpus.assign(caption=lambda table: table["caption"].replace(SENTENCES[0], long))
    settings = Train(min_count=1, epochs=1, updates=150, validations=1, lr=1e-2, schedule="one_cycle", beams=(1,))
    table = training_captions(corpus, None, settings, 0)
    words = Words.counted(table["caption"], 1)
    settings = with_lengths(settings, corpus, table, words)
    size = M2Size(width=32, heads=2, encoder_layers=1, decoder_layers=1, dropout=0)
    model = model_for(size, words, toy.inputs.store, settings, 0)
    validate = Validation(corpus, words, toy.inputs, settings)
    train(model, CaptionSet(table, words, toy.inputs, settings), validate, settings, tmp_path)
    assert validate.written[-1]["val0"] == long
    with pytest.raises(InputError, match="past the limit of 500"):
        with_lengths(Train(), corpus.assign(caption="w1 " * 501), table, words)
