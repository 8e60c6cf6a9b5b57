"""A model of your own: GPT-2 reads the mean of an item's vectors as if it were the first word of its caption."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, DynamicCache, GPT2Model


class Decoder(nn.Module):
    @staticmethod
    def tokenizer(checkpoint: str) -> Any:
        """Optional. Without it, the tokens are whole words, and there are no `pieces`."""
        return AutoTokenizer.from_pretrained(checkpoint)

    def __init__(
        self, vocab_size: int, feature_size: int, pieces: list[int], checkpoint: str, dropout: float = 0.1
    ) -> None:
        super().__init__()
        rates = {"resid_pdrop": dropout, "embd_pdrop": dropout, "attn_pdrop": 0.0}
        # This activation is GPT-2's own, in a faster form.
        self.gpt = GPT2Model.from_pretrained(checkpoint, activation_function="gelu_pytorch_tanh", **rates)
        # Token n of the study's vocabulary is the tokenizer's pieces[n].
        self.gpt.wte = nn.Embedding.from_pretrained(self.gpt.wte.weight.detach()[pieces], freeze=False)
        self.project = nn.Sequential(nn.LayerNorm(feature_size), nn.Linear(feature_size, self.gpt.config.n_embd))

    def forward(self, features: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        """(B, N, feature_size) vectors, (B, T) tokens and the (B, N) mask of real vectors → (B, T, vocab_size)."""
        return self.step(features, tokens, mask, [])[0]

    def step(self, features: Tensor, tokens: Tensor, mask: Tensor, cache: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Optional. As `forward`, for the tokens that follow those in the `cache`: each layer's keys and values."""
        inputs = self.gpt.wte(tokens)
        if not cache:  # the item comes first
            mean = (features * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            inputs = torch.cat([self.project(mean)[:, None], inputs], 1)
        past = DynamicCache(zip(cache[::2], cache[1::2], strict=True))
        result = self.gpt(inputs_embeds=inputs, past_key_values=past)
        with torch.autocast(tokens.device.type, enabled=False):  # GPT-2's logits lie near −100, too coarse in bf16
            logits = result.last_hidden_state[:, -tokens.shape[1] :].float() @ self.gpt.wte.weight.T
        return logits, [x for layer in result.past_key_values.layers for x in (layer.keys, layer.values)]
