"""The self-critical advantage and gradient, on a case that is worked by hand."""

import numpy as np
import pytest
import torch
from torch import nn

from bertcap.config.settings import Train
from bertcap.models.interface import Captioner
from bertcap.training import losses
from bertcap.training.batches import Batch
from bertcap.training.vocabulary import Words

WORDS = Words(["dog", "cat"])  # <UNK>, <pad>, <start>, <end>, dog, cat
CAPTIONS = torch.tensor([[[4, 3, 1], [5, 3, 1], [4, 5, 3]]])  # "dog", "cat" and "dog cat"
GREEDY = torch.tensor([[[5, 5, 3]]])  # "cat cat"
REWARDS = {"dog": 6.0, "cat": 0.0, "dog cat": 3.0, "cat cat": 1.0}


class Unigram(Captioner):
    """Every token has the same six logits, wherever it stands."""

    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(6))

    def encode(self, features, mask):
        return [mask]

    def read(self, memory, tokens, slots, sampling=0.0):
        return self.logits.expand(len(slots.pack(tokens)), -1)


def reward(tokens, _items):
    return torch.tensor([[REWARDS[WORDS.decode(ids)] for ids in tokens[0].tolist()]])


@pytest.mark.parametrize(
    ("baseline", "advantages", "divisor"),
    [
        ("beam_mean", [3, -3, 0], 9),  # the mean is 3; three captions times the length limit
        ("other_samples", [4.5, -4.5, 0], 7),  # 6 − (0 + 3) / 2, and so on; the captions have 7 tokens
        ("greedy", [5, -1, 2], 7),
    ],
)
def test_each_token_is_pushed_by_its_captions_advantage(monkeypatch, baseline, advantages, divisor):
    monkeypatch.setattr(losses, "sample", lambda *_: CAPTIONS)
    monkeypatch.setattr(losses, "beam_search", lambda *_, all_beams=False: CAPTIONS if all_beams else GREEDY)
    monkeypatch.setattr(reward, "vocabulary", WORDS, raising=False)
    model, batch = Unigram(), Batch(np.array([0]), torch.zeros(1, 1, 1), torch.ones(1, 1), None)
    settings = Train(scst_baseline=baseline, scst_samples=3, max_length=3)
    loss, totals = losses.self_critical(model, batch, reward, settings)
    loss.backward()
    # Each token has probability 1/6. The gradient of its −log p is 1/6 at every logit, less 1 at its own.
    a, b, c = advantages
    tokens, own = 2 * a + 2 * b + 3 * c, np.array([0, 0, 0, a + b + c, a + c, b + c])
    assert loss.item() == pytest.approx(tokens * np.log(6) / divisor, abs=1e-6)
    assert model.logits.grad.tolist() == pytest.approx((tokens / 6 - own) / divisor, abs=1e-6)
    assert totals.tolist() == [9, 3]
