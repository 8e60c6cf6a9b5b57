"""The two objectives: cross-entropy, and self-critical training on a CIDEr-D reward (Rennie et al. 2017)."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bertcap.config.settings import Train
from bertcap.data.corpus import captions_by_item
from bertcap.errors import InputError
from bertcap.metrics.ngrams import Cider, References
from bertcap.metrics.tokenizer import tokenize
from bertcap.models.interface import Captioner
from bertcap.models.search import beam_search, sample
from bertcap.system.cpu_kernels import linear, linear_gradients
from bertcap.system.own_code import OwnCode
from bertcap.training.batches import IGNORED, Batch, Captions, CaptionSet, sent
from bertcap.training.examples import human_captions

# Cross-entropy over a large vocabulary, where most of a small model's time goes, in few passes over the logits.


class _TokenLosses(torch.autograd.Function):
    """Cross-entropy whose backward pass reuses the one (n, V) array, where PyTorch's makes two more."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        log_p = logits.log_softmax(-1)
        real, targets = targets != IGNORED, targets.clamp(min=0)[:, None]
        surprise = -log_p.gather(1, targets)[:, 0] * real
        each_other = smoothing / (log_p.shape[1] - 1)
        losses = surprise.clone()
        if smoothing:
            entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(each_other)
            losses = ((1 - smoothing - each_other) * surprise - each_other * log_p.sum(-1) - entropy) * real
        context.kept = log_p, real, targets, each_other, smoothing
        context.mark_non_differentiable(surprise)
        return losses, surprise

    @staticmethod
    def backward(context: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        log_p, real, targets, each_other, smoothing = context.kept
        del context.kept
        difference = log_p.exp_().sub_(each_other) if smoothing else log_p.exp_()  # prediction − target
        difference.scatter_add_(1, targets, difference.new_full(targets.shape, smoothing + each_other - 1))
        return difference.mul_((gradient * real)[:, None]), None, None


def token_losses(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
    """Per slot: the loss, and the plain negative log-likelihood. Both are 0 where the target is IGNORED.

    With `smoothing` the loss is the KL divergence from a target that spreads that much over the other words.
    """
    return _TokenLosses.apply(logits.float(), targets, smoothing)


class _Surprise(torch.autograd.Function):
    """The word layer and its softmax as one step: the probabilities, less 1 at the target, are the gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        ignored, places = (targets == IGNORED).nonzero()[:, 0], (torch.arange(len(x)), targets.clamp(min=0))
        difference = linear(x, weight, bias).softmax(-1)
        chance = difference[places].float().index_fill_(0, ignored, 1)
        difference[places] = (chance - 1).to(difference.dtype)  # `scatter_` would copy a bf16 array twice
        difference.index_fill_(0, ignored, 0)
        context.save_for_backward(x, weight, difference)
        return -chance.clamp(min=1e-37).log().sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, difference = context.saved_tensors
        of_x, of_weight = linear_gradients(difference, x, weight)  # these are scaled, since they are the smaller
        return of_x * scale, of_weight * scale, difference.sum(0) * scale if context.needs_input_grad[2] else None, None


def total_surprise(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """The summed negative log-likelihood of the targets, from the (n, width) input of the word layer."""
    if not x.is_cpu:
        return token_losses(linear(x, weight, bias), targets)[0].sum()
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    with torch.autocast("cpu", enabled=False):
        return _Surprise.apply(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), targets)


END = "<END>"  # no caption tokenises to this


def cross_entropy(
    model: Captioner, batch: Batch, smoothing: float = 0.0, sampling: float = 0.0, instead: OwnCode | None = None
) -> tuple[Tensor, Tensor]:
    """The mean loss, and for the curves (summed negative log-likelihood, number of tokens).

    With the user's own loss `instead`, the curves still show the likelihood, so that they compare between arms.
    """
    captions, memory = batch.captions, model.encode(batch.features, batch.mask)
    count = (captions.targets != IGNORED).sum()
    if smoothing or instead or not model.has_word_layer:
        logits = model.read(memory, captions.tokens, captions.slots, sampling)
        total, surprise = map(torch.sum, token_losses(logits, captions.targets, smoothing))
        loss = _own_loss(instead, logits, captions) if instead else total / count
    else:
        outputs = model.outputs(memory, captions.tokens, captions.slots, sampling)
        surprise = total_surprise(outputs, *model.word_layer, captions.targets)
        loss = surprise / count
    return loss, torch.stack([surprise.detach(), count])


def _own_loss(function: OwnCode, logits: Tensor, captions: Captions) -> Tensor:
    """It sees no padding: a row for each token that is to be predicted, caption after caption."""
    items, each, length = captions.tokens.shape
    numbers = torch.arange(items * each, device=logits.device).view(items, each, 1).expand(-1, -1, length)
    real = (captions.targets != IGNORED).nonzero()[:, 0]
    with torch.autocast(logits.device.type, enabled=False):
        loss = function(
            logits.index_select(0, real).float(), captions.targets[real], captions=captions.slots.pack(numbers)[real]
        )
    if not isinstance(loss, Tensor) or loss.dim() or not loss.requires_grad:
        raise InputError(f"{function.name} must return a single number, as a tensor that depends on the logits")
    return loss


class Reward:
    """CIDEr-D against an item's training captions, with document frequencies fixed from all of them.

    The end token counts as a word. Without it, a caption gains by stopping on "with a".
    """

    def __init__(self, captions: CaptionSet, settings: Train) -> None:
        self.captions, self.settings, self.vocabulary = captions, settings, captions.vocabulary
        self.end = [END] if settings.scst_end_token else []

    @cached_property
    def cider(self) -> Cider:
        """Counted at the first reward, so that a run without this phase pays nothing."""
        table = self.captions.table
        texts = captions_by_item(human_captions(table) if self.settings.scst_references == "human" else table)
        return Cider(References((tokenize(text) + self.end for text in texts[item]) for item in self.captions.ids))

    def __call__(self, tokens: Tensor, items: np.ndarray) -> Tensor:
        """(B, K, T) captions of the B `items` → (B, K) rewards."""
        end, words = self.vocabulary.special.end, self.vocabulary.words
        captions = [words(ids) + (self.end if end in ids else []) for ids in tokens.flatten(0, 1).tolist()]
        items = np.repeat(items, tokens.shape[1])
        rewards = self.cider(self.cider.references.overlaps(captions, items), np.array(list(map(len, captions))), items)
        return torch.from_numpy(rewards).float().view(tokens.shape[:2]).to(tokens.device)


def self_critical(model: Captioner, batch: Batch, reward: Reward, settings: Train) -> tuple[Tensor, Tensor]:
    """The policy-gradient loss, and for the curves (summed reward, number of captions).

    Captions are found without gradients and then scored in one teacher-forced pass, which draws new dropout masks.
    """
    special, count, steps = reward.vocabulary.special, settings.scst_samples, settings.steps
    memory = model.encode(batch.features, batch.mask)
    if settings.scst_baseline == "beam_mean":
        tokens = beam_search(model, memory, special, count, steps, all_beams=True)
    else:
        tokens = sample(model, memory, special, count, steps)
    if settings.scst_baseline == "greedy":
        with torch.no_grad():
            model.eval()
            greedy = beam_search(model, model.encode(batch.features, batch.mask), special, 1, steps)
            model.train()
        tokens = torch.cat([tokens, greedy], 1)
    device, tokens = tokens.device, tokens.cpu()  # the one wait for a GPU: rewards and layout are made on the CPU
    rewards = reward(tokens, batch.items)
    gains, captions = advantages(rewards, settings.scst_baseline), Captions.of(tokens[:, :count], special)
    weights = captions.slots.pack(gains[..., None].expand_as(captions.tokens))
    # M2 divides by the length limit, the others by the tokens that were generated.
    divisor = gains.numel() * steps if settings.scst_baseline == "beam_mean" else (captions.targets != IGNORED).sum()
    captions = captions.to(device)
    surprise, _ = token_losses(model.read(memory, captions.tokens, captions.slots), captions.targets)
    total = (sent(weights, device) * surprise).sum()
    return total / divisor, torch.stack([rewards[:, :count].contiguous().sum(), torch.tensor(float(gains.numel()))])


def advantages(rewards: Tensor, baseline: str) -> Tensor:
    """(B, K): how far each caption's reward lies above its baseline. For `greedy`, a last column holds that."""
    if baseline == "greedy":
        return rewards[:, :-1] - rewards[:, -1:]
    count = rewards.shape[1]
    return (rewards - rewards.mean(1, keepdim=True)) * (count / (count - 1) if baseline == "other_samples" else 1)
