"""The attention-LSTM decoder that AoANet and X-LAN share. They differ in what the LSTM's output attends to."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bertcap.models.interface import Captioner, Memory, Slots, State
from bertcap.system.cpu_kernels import Dropout, Linear, draw_tokens


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """(B, N, width) → (B, width), over the real regions."""
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class RecurrentCaptioner(Captioner):
    """Memory is the mask, the image's global vector, and whatever `look` needs."""

    def __init__(self, width: int, vocab_size: int, activation: nn.Module, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(vocab_size, width), activation, Dropout(dropout))
        # An LSTM cell, with its weights split so that the words' share is computed for all steps at once.
        self.from_word, self.from_state = Linear(width, 4 * width), Linear(2 * width, 4 * width)
        for parameter in (*self.from_word.parameters(), *self.from_state.parameters()):
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)
        self.gate, self.output, self.drop = Linear(2 * width, 2 * width), Linear(width, vocab_size), Dropout(dropout)

    def look(self, memory: Memory, h: Tensor) -> Tensor:
        """What the (B, K, width) LSTM outputs find in their image."""
        raise NotImplementedError

    @property
    def word_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.output.weight, self.output.bias

    def before_words(self, context: Tensor) -> Tensor:
        return self.drop(context)

    def logits(self, context: Tensor) -> Tensor:
        return self.output(self.before_words(context))

    def cell(self, memory: Memory, state: State, word: Tensor) -> Tensor:
        h, m, context = state.per_beam
        gates = word + self.from_state(torch.cat([memory[1][:, None] + self.drop(context), h], -1))
        enter, forget, candidate, leave = gates.chunk(4, -1)
        m = forget.sigmoid() * m + enter.sigmoid() * candidate.tanh()
        h = leave.sigmoid() * m.tanh()
        context = F.glu(self.gate(torch.cat([self.look(memory, h), h], -1)))
        state.per_beam = [h, m, context]
        state.step += 1
        return context

    def start(self, memory: Memory, beams: int, steps: int) -> State:
        items, width = memory[1].shape
        return State([memory[1].new_zeros(items, beams, width)] * 3)

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> Tensor:
        return self.logits(self.cell(memory, state, self.from_word(self.embed(tokens))))

    def outputs(self, memory: Memory, tokens: Tensor, slots: Slots, sampling: float = 0.0) -> Tensor:
        state = self.start(memory, *tokens.shape[1:])
        if not sampling:
            words = slots.spread(self.from_word(self.embed(slots.pack(tokens))))
            contexts = [self.cell(memory, state, word) for word in words.unbind(2)]
        else:
            contexts = []
            for given in tokens.unbind(2):
                word = self._scheduled(given, contexts[-1], sampling) if contexts else given
                contexts.append(self.cell(memory, state, self.from_word(self.embed(word))))
        return self.before_words(slots.pack(torch.stack(contexts, 2)))

    @torch.no_grad()
    def _scheduled(self, given: Tensor, context: Tensor, sampling: float) -> Tensor:
        """With probability `sampling`, a word from the model's last prediction instead of the given one."""
        own = torch.rand(given.shape, device=given.device) < sampling
        return given.masked_scatter(own, draw_tokens(self.logits(context[own])))
