"""One suite for all four captioners."""

import itertools

import numpy as np
import pytest
import torch

from bertcap import InputError, build_model
from bertcap.models.interface import Slots, Special
from bertcap.models.search import beam_search, sample
from bertcap.training.decoding import caption_text, decode_tokens
from bertcap.training.losses import Reward, self_critical
from toys import CAPTIONERS, SENTENCES, WIDTH, toy_model, toy_task, train

SPECIAL = Special(start=2, end=3, pad=1, banned=(1, 2))
STYLES = ["frozen", "pool", "normalised"]
every_captioner = pytest.mark.parametrize("name", CAPTIONERS)


def opinionated(name, vocab_size=9, items=5):
    """A model whose predictions depend strongly on its input, and a padded batch for it."""
    model = toy_model(name, vocab_size).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.add_(0.25 * torch.randn_like(parameter))
    features = torch.randn(items, 4, WIDTH)
    return model, features, torch.arange(4) < torch.tensor([4, 2, 3, 1, 4, 4, 3, 2])[:items, None]


def log_probabilities(model, features, mask, captions):
    """Of (B, K, T) captions, without any cache."""
    inputs = torch.nn.functional.pad(captions[..., :-1], (1, 0), value=SPECIAL.start)
    each = model(features, inputs, mask).log_softmax(-1).gather(-1, captions[..., None])[..., 0]
    return (each * (captions != SPECIAL.pad)).sum(-1)


@pytest.mark.parametrize(
    ("name", "vocab_size", "expected"),
    [("m2", 10_201, 38_411_264), ("aoanet", 10_370, 87_369_858), ("xlan", 9_488, 75_189_781)],
)
def test_paper_size(name, vocab_size, expected):
    with torch.device("meta"):
        model = build_model(name, vocab_size=vocab_size)
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == expected


@pytest.mark.parametrize("options", [{"name": "m3"}, {"name": "m2", "widht": 8}, {"name": "xlan", "width": 30}])
def test_bad_models_are_refused(options):
    with pytest.raises(InputError):
        build_model(vocab_size=10, **options)


@every_captioner
def test_cached_equals_uncached_when_beams_are_reordered(name):
    model, features, mask = opinionated(name)
    memory, tokens = model.encode(features, mask), torch.zeros(5, 3, 0, dtype=torch.long)
    state = model.start(memory, 3, 6)
    for _ in range(6):
        tokens = torch.cat([tokens, torch.randint(9, (5, 3, 1))], -1)
        cached = model.advance(memory, state, tokens[..., -1])
        torch.testing.assert_close(cached, model(features, tokens, mask)[:, :, -1], atol=1e-4, rtol=1e-4)
        parents = torch.randint(3, (5, 3))
        state.reorder(parents)
        tokens = tokens[torch.arange(5)[:, None], parents]


@every_captioner
def test_padding_and_the_future_change_nothing(name):
    model, features, mask = opinionated(name)
    tokens = torch.randint(9, (5, 4, 8))
    real = torch.arange(8) < torch.randint(1, 6, (5, 4, 1))
    slots = Slots.covering(real)
    packed = slots.spread(model.read(model.encode(features, mask), tokens, slots))
    for item, caption in itertools.product(range(5), range(4)):
        length = real[item, caption].sum()
        alone = model(features[item, mask[item]][None], tokens[item, caption, :length][None])[0]
        torch.testing.assert_close(packed[item, caption, :length], alone, atol=1e-4, rtol=1e-4)


@every_captioner
@pytest.mark.parametrize("style", STYLES)
def test_beam_one_is_greedy(name, style):
    model, features, mask = opinionated(name)
    tokens, ended = torch.full((5, 1), SPECIAL.start), torch.zeros(5, dtype=torch.bool)
    for _ in range(7):
        logits = model(features, tokens, mask)[:, -1]
        logits[:, list(SPECIAL.banned)] = -torch.inf
        tokens = torch.cat([tokens, logits.argmax(-1).masked_fill(ended, SPECIAL.pad)[:, None]], 1)
        ended |= tokens[:, -1] == SPECIAL.end
    assert (
        beam_search(model, model.encode(features, mask), SPECIAL, 1, 7, style)[:, 0].tolist() == tokens[:, 1:].tolist()
    )


@every_captioner
@pytest.mark.parametrize("style", STYLES)
def test_a_wide_beam_is_brute_force(name, style):
    model, features, mask = opinionated(name, vocab_size=6)
    ended = [[*words, 3] + [1] * (3 - n) for n in range(4) for words in itertools.product([0, 4, 5], repeat=n)]
    captions = torch.tensor(ended + list(itertools.product([0, 4, 5], repeat=4))).expand(5, -1, -1)
    scores = log_probabilities(model, features, mask, captions)
    scores /= (captions != SPECIAL.pad).sum(-1) if style == "normalised" else 1
    found = beam_search(model, model.encode(features, mask), SPECIAL, 128, 4, style)
    assert found[:, 0].tolist() == captions[0, scores.argmax(1)].tolist()


def plain_beam_search(model, features, width, steps, style):
    """One item, with lists and without a cache or an early stop."""
    beams, pool = [(0.0, [])], []
    for step in range(steps):
        extended = [beam for beam in beams if beam[1][-1:] == [SPECIAL.end]]
        for score, words in (beam for beam in beams if beam not in extended[:width]):
            following = model(features[None], torch.tensor([[SPECIAL.start, *words]]))[0, -1].log_softmax(-1).tolist()
            extended += [(score + p, [*words, w]) for w, p in enumerate(following) if w not in SPECIAL.banned]
        beams = sorted(extended, reverse=True)[:width]
        if style != "frozen":
            over = [beam for beam in beams if beam[1][-1] == SPECIAL.end or step == steps - 1]
            pool += [(score / (len(words) if style == "normalised" else 1), words) for score, words in over]
            beams = [beam for beam in beams if beam not in over]
            if style == "normalised" and len(pool) >= width:
                break
    return [words + [SPECIAL.pad] * (steps - len(words)) for _, words in sorted(pool or beams, reverse=True)]


@every_captioner
@pytest.mark.parametrize("style", STYLES)
def test_a_batched_narrow_beam_equals_a_plain_one(name, style):
    model, features, mask = opinionated(name, vocab_size=7, items=8)
    expected = [plain_beam_search(model, x[real], 3, 6, style) for x, real in zip(features, mask, strict=True)]
    memory = model.encode(features, mask)
    assert beam_search(model, memory, SPECIAL, 3, 6, style)[:, 0].tolist() == [beams[0] for beams in expected]
    if style == "frozen":
        assert beam_search(model, memory, SPECIAL, 3, 6, all_beams=True).tolist() == expected


def test_samples_follow_the_model():
    model, features, mask = opinionated("aoanet", items=1)
    drawn = sample(model, model.encode(features, mask), SPECIAL, 4000, 1).flatten()
    logits = model(features, torch.tensor([[SPECIAL.start]]), mask)[0, 0]
    logits[list(SPECIAL.banned)] = -torch.inf
    torch.testing.assert_close(drawn.bincount(minlength=9) / 4000, logits.softmax(-1), atol=0.03, rtol=0)


@every_captioner
def test_it_overfits_a_few_items(name, tmp_path):
    settings, captions, validate = toy_task(tmp_path, epochs=60, batch_items=6, lr=1e-2, schedule="one_cycle")
    model = toy_model(name, len(validate.vocabulary), dropout=0)
    train(model, captions, validate, settings, tmp_path)
    (found,) = decode_tokens(model, validate.vocabulary, captions.inputs.arrays(captions.ids), settings, [2])[2]
    assert [caption_text(tokens, validate.vocabulary, settings) for tokens in found] == SENTENCES


@pytest.mark.parametrize(
    ("name", "baseline"), [("m2", "beam_mean"), ("aoanet", "greedy"), ("xlan", "greedy"), ("bert", "other_samples")]
)
def test_self_critical_training_raises_the_reward(name, baseline, tmp_path):
    settings, captions, validate = toy_task(
        tmp_path, epochs=8 if name == "m2" else 28, lr=5e-3, batch_items=6, scst_baseline=baseline, scst_samples=20
    )
    model = toy_model(name, len(validate.vocabulary), dropout=0)
    train(model, captions, validate, settings, tmp_path)
    reward, optimiser = Reward(captions, settings), torch.optim.Adam(model.parameters(), 1e-3)
    batch, rewards = captions.batch(captions.groups), []
    for _ in range(90):  # AoANet's reward is flat for the first 30
        loss, totals = self_critical(model.train(), batch, reward, settings)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rewards.append(totals[0] / totals[1])
    assert np.mean(rewards[-8:]) > 1.2 * np.mean(rewards[:8])


@pytest.mark.parametrize("name", ["aoanet", "xlan"])
def test_scheduled_sampling_replaces_the_given_words(name):
    model, features, mask = opinionated(name)
    memory, slots, results = model.encode(features, mask), Slots((5, 1, 6)), []
    for word, sampling in [(4, 1.0), (5, 1.0), (4, 1e-9)]:
        torch.manual_seed(0)
        results.append(model.read(memory, torch.tensor([[[2] + [word] * 5]] * 5), slots, sampling))
    torch.testing.assert_close(results[0], results[1])
    torch.testing.assert_close(
        results[2], model.read(memory, torch.tensor([[[2] + [4] * 5]] * 5), slots), atol=1e-4, rtol=1e-4
    )
