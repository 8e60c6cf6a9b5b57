"""A model of your own: GPT-2 reads an item's vectors as if they were the first words of its caption."""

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
        self.gpt = GPT2Model.from_pretrained(checkpoint, resid_pdrop=dropout, embd_pdrop=dropout, attn_pdrop=0.0)
        # Token n of the study's vocabulary is the tokenizer's pieces[n].
        self.gpt.wte = nn.Embedding.from_pretrained(self.gpt.wte.weight.detach()[pieces], freeze=False)
        self.project = nn.Sequential(nn.LayerNorm(feature_size), nn.Linear(feature_size, self.gpt.config.n_embd))

    def forward(self, features: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        """(B, N, feature_size) vectors, (B, T) tokens and the (B, N) mask of real vectors → (B, T, vocab_size)."""
        return self.step(features, tokens, mask, [])[0]

    def step(self, features: Tensor, tokens: Tensor, mask: Tensor, cache: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Optional. As `forward`, for the tokens that follow those in the `cache`: each layer's keys and values."""
        (captions, new), vectors = tokens.shape, mask.shape[1]
        read = cache[0].shape[2] - vectors if cache else 0
        inputs, places = self.gpt.wte(tokens), 1 + read + torch.arange(new, device=tokens.device)
        if not cache:  # the vectors come first, and all have position 0
            inputs = torch.cat([self.project(features), inputs], 1)
            places = nn.functional.pad(places, (vectors, 0))
        result = self.gpt(
            inputs_embeds=inputs,
            position_ids=places.expand(captions, -1),
            attention_mask=nn.functional.pad(mask, (0, read + new), value=True),
            past_key_values=DynamicCache(zip(cache[::2], cache[1::2], strict=True)),
        )
        with torch.autocast(tokens.device.type, enabled=False):  # GPT-2's logits lie near −100, too coarse in bf16
            logits = result.last_hidden_state[:, -new:].float() @ self.gpt.wte.weight.T
        return logits, [x for layer in result.past_key_values.layers for x in (layer.keys, layer.values)]
