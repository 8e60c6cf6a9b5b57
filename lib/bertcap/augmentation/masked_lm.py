"""A Hugging Face masked language model, asked what could stand in one word's place."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from bertcap.augmentation.edits import Word, is_word
from bertcap.augmentation.int8 import int8_is_faster, use_int8
from bertcap.errors import InputError
from bertcap.models.cpu_kernels import use_fast_linear
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import check_masked_lm, model_config, model_folder, model_type


@lru_cache(maxsize=2)
def masked_lm(name: str, device: str = "auto", int8: bool = False) -> "MaskedLM":
    return MaskedLM(name, device, int8)


class MaskedLM:
    def __init__(self, name: str, device: str, int8: bool = False) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.folder, self.device = name, model_folder(name, reads="text"), choose_device(device)
        self.int8 = int8 and int8_is_faster(device)
        self.precision = "auto" if self.device.type == "cpu" and not self.int8 else "fp32"  # a GPU has no need to round
        check_masked_lm(name)
        stated = model_config(name)
        self.config = transformers.AutoConfig.for_model(**stated | {"model_type": model_type(name, stated)})
        try:
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.folder, config=self.config)
        except (OSError, ValueError) as error:
            raise InputError(f"{name} has no tokenizer that can be loaded: {error}") from None
        if self.tokenizer.mask_token is None:
            raise InputError(f"{name} is not a masked language model: its tokenizer has no mask token")
        self._read_vocabulary()

    def _read_vocabulary(self) -> None:
        """`words[i]` is token i as text; `whole[after_space][i]` says whether it is a word by itself there."""
        pieces = self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))
        known = set(pieces)
        marker = next((m for m in "Ġ▁" if sum(piece.startswith(m) for piece in pieces) > len(pieces) / 10), "")
        as_text = self.tokenizer.convert_tokens_to_string
        self.words = [as_text([piece]).strip() if marker else piece for piece in pieces]
        usable = np.array([is_word(word) and (len(word) > 1 or word in "aAiI") for word in self.words])
        if not usable.any():  # transformers makes up an empty tokenizer where the files are absent
            raise InputError(f"{self.name} has no vocabulary; its folder needs the tokenizer's files")
        marked = np.array([piece.startswith(marker) for piece in pieces])
        # RoBERTa writes a text's first word without the marker, like a word ending.
        has_twin = np.array([marker == "Ġ" and marker + piece in known for piece in pieces])
        self.whole = {True: usable & marked, False: usable & (marked | has_twin)}

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForMaskedLM

        try:
            model, report = AutoModelForMaskedLM.from_pretrained(
                self.folder, config=self.config, dtype=torch.float32, output_loading_info=True
            )
        except Exception as error:  # transformers, safetensors and torch each have their own
            raise InputError(f"{self.name} cannot be loaded as a masked language model: {error}") from None
        if report["missing_keys"]:
            raise InputError(f"{self.name} has no trained weights for {sorted(report['missing_keys'])[0]}")
        use_fast_linear(model.eval().to(self.device))
        if self.int8:
            use_int8(model.base_model)  # the head sees one position in a dozen, and stays exact
        return model

    def distributions(self, words: Sequence[Word], batch_size: int) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Yield (positions in `words`, their probabilities over the vocabulary), batched by length."""
        if not words:
            return
        rows, places = self._masked(words)
        order = sorted(range(len(rows)), key=lambda n: len(rows[n]))
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            ids = torch.full((len(batch), len(rows[batch[-1]])), self.tokenizer.pad_token_id or 0)
            for row, n in zip(ids.numpy(), batch, strict=True):
                row[: len(rows[n])] = rows[n]
            real = torch.arange(ids.shape[1]) < torch.tensor([len(rows[n]) for n in batch])[:, None]
            logits = self._logits(ids, real, torch.tensor([places[n] for n in batch]))
            yield batch, logits[:, : len(self.words)].softmax(-1)

    def _masked(self, words: Sequence[Word]) -> tuple[list[list[int]], list[int]]:
        mask, mask_id = self.tokenizer.mask_token, self.tokenizer.mask_token_id
        texts = [w.caption[: w.start] + mask + w.caption[w.end :] for w in words]
        room = getattr(self.model.config, "max_position_embeddings", 512) - 4
        rows, places = [], []
        for word, ids in zip(words, self.tokenizer(texts, return_attention_mask=False)["input_ids"], strict=True):
            # The caption itself may spell out the mask token.
            place = [n for n, token in enumerate(ids) if token == mask_id][word.caption.count(mask, 0, word.start)]
            if len(ids) > room + 2:  # keep the stretch around the word
                start = min(max(1, place - room // 2), len(ids) - 1 - room)
                ids, place = [ids[0], *ids[start : start + room], ids[-1]], place - start + 1
            rows.append(ids)
            places.append(place)
        return rows, places

    @torch.inference_mode()
    def _logits(self, ids: torch.Tensor, real: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        def at_mask(hidden: torch.Tensor) -> torch.Tensor:
            return hidden if hidden.shape[1] == 1 else hidden[torch.arange(len(places)), places][:, None]

        def before_head(_module: Any, _inputs: Any, output: Any) -> None:
            output["last_hidden_state"] = at_mask(output["last_hidden_state"])

        # Only the masked position is read, so the head skips the others; in BERT and RoBERTa, so does
        # everything after the last attention.
        base = self.model.base_model
        hooks = [base.register_forward_hook(before_head)]
        if self.model.config.model_type in ("bert", "roberta"):
            last = base.encoder.layer[-1].attention.output
            hooks.append(last.register_forward_pre_hook(lambda _, inputs: tuple(map(at_mask, inputs))))
        try:
            with autocast(self.device, self.precision):
                output = self.model(input_ids=ids.to(self.device), attention_mask=real.to(self.device))
            return output.logits[:, 0].float()
        finally:
            for hook in hooks:
                hook.remove()
