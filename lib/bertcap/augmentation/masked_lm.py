"""Replacing a word by a draw from a masked language model, given the rest of the original caption."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from bertcap.augmentation.edits import Candidates, Edit, Pick, Word, draw_position, edit_for, is_word
from bertcap.config.settings import Augment
from bertcap.errors import InputError
from bertcap.system.cpu_kernels import largest, use_fast_linear
from bertcap.system.devices import autocast, choose_device, working_dtype
from bertcap.system.hub import check_masked_lm, folder_identity, model_config, model_folder, model_type
from bertcap.system.storage import replacing

# A masked language model's products in 8-bit integers, which some processors do four times as fast.

LEVELS = 127


def int8_is_faster(device: str = "auto") -> bool:
    """Only on a processor with AVX-512 VNNI. Elsewhere the rounding costs more than it saves."""
    return choose_device(device).type == "cpu" and torch.cpu._is_vnni_supported()


def _rounded(x: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers and a scale for each row, so that no row depends on the others in its batch."""
    scale = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_(min=1e-12) / LEVELS
    return (x / scale).round_(), scale


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        whole, scale = _rounded(layer.weight.detach())
        self.whole, self.scale, self.bias = whole.to(torch.int8), scale[:, 0], layer.bias

    def forward(self, x: Tensor) -> Tensor:
        whole, scale = _rounded(x.flatten(0, -2))
        product = torch._int_mm(whole.to(torch.int8), self.whole.T)
        result = product.float().mul_(scale)
        result = (
            result.mul_(self.scale) if self.bias is None else torch.addcmul(self.bias, result, self.scale, out=result)
        )
        return result.unflatten(0, x.shape[:-1])


def use_int8(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))


# A Hugging Face masked language model, asked what could stand in one word's place.


@lru_cache(maxsize=2)
def masked_lm(name: str, device: str = "auto", int8: bool = False, exact: bool = False) -> "MaskedLM":
    return MaskedLM(name, device, int8, exact)


class MaskedLM:
    def __init__(self, name: str, device: str, int8: bool = False, exact: bool = False) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.folder, self.device = name, model_folder(name, reads="text"), choose_device(device)
        self.int8 = int8 and int8_is_faster(device)
        rounds = self.device.type == "cpu" and not (self.int8 or exact)  # a GPU has no need to
        self.precision = "auto" if rounds else "fp32"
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


# The top predictions for each masked word, kept on disk: they are the same for every arm and seed.

FORMAT = 1
Predict = Callable[[list[Word]], np.ndarray]


def row_type(top_k: int) -> np.dtype:
    return np.dtype([("key", "<u8"), ("tokens", "<i4", top_k), ("probabilities", "<f4", top_k)])


def _key(word: Word) -> int:
    text = f"{word.caption[: word.start]}\0{word.caption[word.end :]}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


class PredictionCache:
    """Append-only, memory-mapped shards of rows sorted by key. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, top_k: int) -> None:
        self.folder = folder and folder / f"top{top_k}-format{FORMAT}"
        self.dtype = row_type(top_k)
        self.keys: dict[Path, np.ndarray] = {}

    def rows(self, words: Sequence[Word], predict: Predict) -> np.ndarray:
        """One row per word. `predict` is called for those that no shard holds, each context once."""
        all_keys = np.array([_key(word) for word in words], dtype=np.uint64)
        keys, first, inverse = np.unique(all_keys, return_index=True, return_inverse=True)
        rows = np.zeros(len(keys), self.dtype)
        if self.folder is None:
            return predict([words[n] for n in first])[inverse]
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # a second stage waits, then finds what this one computed
            absent = self._fill(rows, keys, self.folder)
            if len(absent):
                rows[absent] = predict([words[n] for n in first[absent]])
                rows["key"] = keys
                with replacing(self.folder / f"{uuid.uuid4().hex}.npy") as temporary:
                    np.save(temporary, rows[absent])
        return rows[inverse]

    def _fill(self, rows: np.ndarray, keys: np.ndarray, folder: Path) -> np.ndarray:
        absent = np.arange(len(keys))
        for path in sorted(folder.glob("[!.]*.npy")):
            try:
                if path not in self.keys:
                    self.keys[path] = np.array(np.load(path, mmap_mode="r", allow_pickle=False)["key"])
            except (ValueError, EOFError, IndexError):  # cut short: its words are predicted again
                path.unlink()
                continue
            held = self.keys[path]
            at = np.minimum(held.searchsorted(keys[absent]), len(held) - 1)
            hit = held[at] == keys[absent]
            if hit.any():
                rows[absent[hit]] = np.load(path, mmap_mode="r", allow_pickle=False)[at[hit]]
                absent = absent[~hit]
        return absent


# Drawing the replacements


class Contextual:
    def __init__(
        self, settings: Augment, cache: Path | None, batch_size: int, device: str, exact: bool = False
    ) -> None:
        self.settings, self.batch_size = settings, batch_size
        self.lm = masked_lm(settings.model, device, settings.int8, exact)
        self.spellings = self.lm.words
        self.top_k = min(settings.top_k, len(self.lm.words))
        rounded = "" if working_dtype(self.lm.device, self.lm.precision) == torch.float32 else "-bf16"
        rounded = "-int8" if self.lm.int8 else rounded
        self.cache = PredictionCache(cache and cache / f"{folder_identity(self.lm.folder)}{rounded}", self.top_k)
        self.numbers: dict[str, int] = {}  # one number for all the tokens that spell a word
        self.spelling = np.array(
            [self.numbers.setdefault(word.casefold(), len(self.numbers)) for word in self.lm.words]
        )

    def can_replace(self, word: Word) -> bool:
        return True

    def candidates(self, words: list[Word]) -> Iterator[Candidates]:
        """The top_k predictions, less the word itself."""
        rows = self.cache.rows(words, self._top_predictions)
        for word, tokens, probabilities in zip(words, rows["tokens"], rows["probabilities"], strict=True):
            differs = self.spelling[tokens] != self.numbers.get(word.text.casefold(), -1)
            yield self._whole_words(word, tokens, probabilities * differs)

    def replace(self, picks: list[Pick]) -> list[Edit | None]:
        words = [pick.word for pick in picks]
        if self.settings.draw == "top_k":
            return list(map(self._draw, picks, self.candidates(words)))
        edits: list[Edit | None] = [None] * len(picks)
        vocabulary = np.arange(len(self.lm.words))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            for n, probabilities in zip(batch, distributions.cpu().numpy(), strict=True):
                edits[n] = self._draw(picks[n], self._whole_words(words[n], vocabulary, probabilities))
        return edits

    def _top_predictions(self, words: list[Word]) -> np.ndarray:
        rows = np.zeros(len(words), row_type(self.top_k))
        for batch, distributions in self.lm.distributions(words, self.batch_size):
            probabilities, tokens = largest(distributions, self.top_k)
            tokens, order = tokens.sort(-1)  # by token, so that rounding cannot reorder near ties
            rows["tokens"][batch] = tokens.cpu().numpy()
            rows["probabilities"][batch] = probabilities.gather(-1, order).cpu().numpy()
        return rows

    def _whole_words(self, word: Word, tokens: np.ndarray, probabilities: np.ndarray) -> Candidates:
        return Candidates(tokens, probabilities * self.lm.whole[word.caption[: word.start][-1:].isspace()][tokens])

    def _draw(self, pick: Pick, among: Candidates) -> Edit | None:
        """With no candidate, the word stays."""
        drawn = draw_position(among.weights.cumsum(dtype=np.float64), among.barred, pick.chance)
        return edit_for(pick.word, self.spellings[among.numbers[drawn[0]]], drawn[1]) if drawn else None
