"""Beam search and sampling, batched over items, for any captioner.

All return (B, K, steps) tokens: each caption with its end token, unless it ran into the limit, then padding.
A GPU falls idle whenever Python reads one of its values, so `beam_search` and `sample` do that only every few steps.
"""

import torch
from torch import Tensor

from bertcap.models.interface import Captioner, Memory, Slots, Special
from bertcap.system.cpu_kernels import draw_tokens, largest

GPU_STRIDE = 8


def stride(device: torch.device) -> int:
    """The steps between two looks at which captions have ended. It changes the time, and never the captions."""
    return 1 if device.type == "cpu" else GPU_STRIDE


@torch.no_grad()
def beam_search(
    model: Captioner,
    memory: Memory,
    special: Special,
    beams: int,
    steps: int,
    style: str = "frozen",
    *,
    all_beams: bool = False,
) -> Tensor:
    """The best caption of each item, or with `all_beams` (style `frozen` only) all of them, the best first.

    frozen:     a finished caption keeps its slot and its score (M2).
    pool:       a finished caption leaves for a pool, and its slot is refilled (AoANet, X-LAN).
    normalised: as `pool`, but by score per token, stopping once `beams` captions have ended (the audio paper).
    """
    count, device = len(memory[0]), memory[0].device
    state = model.start(memory, beams, steps)
    results = torch.full((count, beams if all_beams else 1, steps), special.pad, device=device)
    tokens = torch.full((count, beams, steps), special.pad, device=device)
    last = torch.full((count, beams), special.start, device=device)
    scores = torch.full((count, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # the first step expands one hypothesis
    finished = torch.zeros_like(last, dtype=torch.bool)
    items = torch.arange(count, device=device)  # the items that are still in the batch
    done, pooled = torch.zeros_like(items, dtype=torch.bool), torch.zeros_like(items)
    best = torch.full((count,), -torch.inf, device=device)
    banned = torch.tensor(special.banned, dtype=torch.long).to(device, non_blocking=True)

    for step in range(steps):
        log_probabilities = model.advance(memory, state, last).float().log_softmax(-1)  # (B, K, V)
        log_probabilities.index_fill_(-1, banned, -torch.inf)
        gains, words = largest(log_probabilities, min(beams, log_probabilities.shape[-1]))
        if style == "frozen":  # a finished caption has one continuation: padding, for free
            gains = gains.masked_fill(finished[..., None], -torch.inf)
            gains[..., 0].masked_fill_(finished, 0)
            words = words.masked_fill(finished[..., None], special.pad)
        scores, chosen = (scores[..., None] + gains).flatten(1).topk(beams)
        parents, last = chosen // gains.shape[-1], words.flatten(1).gather(1, chosen)
        state.reorder(parents)
        tokens = tokens.gather(1, parents[..., None].expand_as(tokens))
        tokens[..., step] = last
        ended = (last == special.end) | (step == steps - 1)

        if style == "frozen":
            finished = finished.gather(1, parents) | ended
            # Scores only fall, so a finished caption in the lead stays there.
            now_done = (finished.all(1) if all_beams else finished[:, 0]) & ~done
            taken, found = now_done, tokens[:, : results.shape[1]]
        else:
            ended &= scores.isfinite() & ~done[:, None]
            merit, slot = (scores / (step + 1 if style == "normalised" else 1)).masked_fill(~ended, -torch.inf).max(1)
            taken, found = merit > best, tokens.gather(1, slot[:, None, None].expand(-1, 1, steps))
            best, pooled, scores = best.maximum(merit), pooled + ended.sum(1), scores.masked_fill(ended, -torch.inf)
            now_done = pooled >= beams if style == "normalised" else best >= scores.amax(1)
        results[items] = torch.where(taken[:, None, None], found, results[items])
        done = done | now_done
        if (step + 1) % stride(device):
            continue
        left = int((~done).sum())
        if not left:
            break
        if 4 * left <= 3 * len(done):  # worth copying the caches to drop the other items
            live = done.byte().argsort(stable=True)[:left]
            state.keep(live)
            memory = [x[live] for x in memory]
            items, done, pooled, best, tokens, last, scores, finished = (
                x[live] for x in (items, done, pooled, best, tokens, last, scores, finished)
            )
    return results


@torch.no_grad()
def sample(model: Captioner, memory: Memory, special: Special, count: int, steps: int) -> Tensor:
    """`count` captions per item, drawn from the model's distribution."""
    tokens = torch.full((len(memory[0]), count, steps), special.pad, device=memory[0].device)
    last = torch.full_like(tokens[..., 0], special.start)
    state, finished = model.start(memory, count, steps), torch.zeros_like(last, dtype=torch.bool)
    for step in range(steps):
        logits = model.advance(memory, state, last)
        for token in (special.start, special.pad):
            logits[..., token].fill_(-torch.inf)
        tokens[..., step] = last = draw_tokens(logits).masked_fill(finished, special.pad)
        finished |= last == special.end
        if not (step + 1) % stride(tokens.device) and finished.all():
            break
    return tokens


@torch.no_grad()
def sample_likeliest(
    model: Captioner, memory: Memory, special: Special, chances: Tensor, top_k: int, temperature: float
) -> Tensor:
    """K captions per item, each word drawn from the `top_k` likeliest by its uniform number in (B, steps, K) `chances`.

    Captions that agree so far share one computation, that of their leader. Finished ones need none.
    """
    (size, steps, count), device = chances.shape, memory[0].device
    tokens = torch.full((size, count, steps), special.pad, device=device)
    state, last = model.start(memory, count, steps), torch.full((size, count), special.start, device=device)
    leaders, live = torch.zeros_like(last), torch.ones_like(last, dtype=torch.bool)
    items, own = torch.arange(size, device=device), torch.arange(count, device=device)
    for step in range(steps):
        slots = Slots.covering((live & (leaders == own))[..., None])
        logits = model.advance_some(memory, state, last, slots)  # (n, V)
        state.reorder(leaders)
        logits[:, list(special.banned)] = -torch.inf
        best, words = largest(logits, min(top_k, logits.shape[1]))
        totals = (best.float() / temperature).softmax(-1).cumsum(-1)
        rows = slots.spread(torch.arange(len(logits), device=device))[..., 0].gather(1, leaders)  # (B, K)
        ranks = (totals[rows] < chances[items, step, :, None] * totals[rows, -1:]).sum(-1)
        tokens[items, :, step] = last = words[rows, ranks].masked_fill(~live, special.pad)
        live &= last != special.end
        paths = leaders * logits.shape[1] + last
        leaders = (paths[:, :, None] == paths[:, None]).byte().argmax(-1)
        going = live.any(1).nonzero()[:, 0]
        if not len(going):
            break
        if 2 * len(going) <= len(items):  # worth copying the caches to drop the other items
            state.keep(going)
            memory = [x[going] for x in memory]
            items, last, leaders, live = (x[going] for x in (items, last, leaders, live))
    return tokens
