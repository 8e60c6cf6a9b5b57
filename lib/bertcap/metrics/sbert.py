"""SBERT: a caption's nearness in meaning to its references, by sentence vectors (Reimers and Gurevych 2019)."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from bertcap.system.arrayfiles import load_arrays, save_arrays
from bertcap.system.cpu_kernels import use_fast_linear
from bertcap.system.devices import choose_device
from bertcap.system.hub import folder_identity, model_folder
from bertcap.system.storage import digest

MOST_TOKENS = 256  # where sentence-transformers cuts a text for this model
BATCH_TOKENS = 1_024


class TextEncoder:
    """A BERT's last layer, in fp32. `sizes` may ask for fewer layers."""

    def __init__(self, folder: Path, most_tokens: int, **sizes: int) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.most_tokens, self.device = most_tokens, choose_device()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = use_fast_linear(transformers.BertModel.from_pretrained(folder, **sizes).eval()).to(self.device)

    def __call__(self, texts: Iterable[str]) -> Iterator[tuple[list[str], Tensor]]:
        """Each different text once, in batches of one length, so that nothing is padded: (texts, tokens, width)."""
        distinct = list(dict.fromkeys(texts))
        rows = self.tokenizer(distinct, truncation=True, max_length=self.most_tokens)["input_ids"] if distinct else []
        by_length = sorted(range(len(distinct)), key=lambda n: len(rows[n]))
        for length, group in groupby(by_length, key=lambda n: len(rows[n])):
            equal, size = list(group), max(1, BATCH_TOKENS // length)
            for batch in (equal[start : start + size] for start in range(0, len(equal), size)):
                with torch.no_grad():
                    states = self.model(torch.tensor([rows[n] for n in batch], device=self.device)).last_hidden_state
                yield [distinct[n] for n in batch], states


class SentenceVectors:
    """The mean of the last layer over a text's tokens, scaled to length 1. Each text is read once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.encoder = folder, TextEncoder(folder, MOST_TOKENS)
        self.known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        for batch, states in self.encoder(text for text in texts if text not in self.known):
            self.known.update(zip(batch, torch.nn.functional.normalize(states.mean(1)).cpu().numpy(), strict=True))
        return np.array([self.known[text] for text in texts])

    def share(self, texts: Sequence[str], cache_folder: Path) -> None:
        """Keep these texts' vectors on disk, since every run of a study has the same references."""
        path = cache_folder / f"sentences-{digest([texts, folder_identity(self.folder)])}.safetensors"
        if path.exists():
            self.known.update(zip(texts, load_arrays(path, "sentences")[0]["vectors"], strict=True))
        elif not self.known.keys() >= set(texts):
            save_arrays(path, "sentences", {"vectors": self(texts)})


@cache
def sentence_vectors(folder: Path) -> SentenceVectors:
    return SentenceVectors(folder)


def sbert(
    model: str, systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]], cache_folder: Path | None
) -> list[np.ndarray]:
    """For each system, each item's mean cosine with its references."""
    vectors = sentence_vectors(model_folder(model, reads="text"))
    texts = [text for group in references for text in group]
    if cache_folder:
        vectors.share(texts, cache_folder)
    sizes = np.array(list(map(len, references)))
    means = np.add.reduceat(vectors(texts), sizes.cumsum() - sizes) / sizes[:, None]
    vectors([text for system in systems for text in system])  # together, which fills the batches
    return [(vectors(system) * means).sum(1) for system in systems]
