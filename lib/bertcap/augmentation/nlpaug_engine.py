"""nlpaug, the library that the image paper's authors ran, behind our interface."""

import random
import warnings
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from bertcap.augmentation.edits import TOKEN, Copy, Edit, draws_for
from bertcap.augmentation.masked_lm import MaskedLM
from bertcap.config.settings import Augment
from bertcap.errors import InputError, Unavailable
from bertcap.system.cpu_kernels import use_fast_linear
from bertcap.system.devices import choose_device
from bertcap.system.progress import batches_of


def library_augmenter(settings: Augment, batch_size: int, device: str) -> Any:
    """nlpaug's ContextualWordEmbsAug, as it is but for two tokenizer methods that transformers 5 removed."""
    import transformers

    try:
        with warnings.catch_warnings(action="ignore"):
            from nlpaug.augmenter.word import ContextualWordEmbsAug
    except ImportError as error:
        raise Unavailable(f"engine nlpaug needs that package ({error}): pip install nlpaug") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    checked = MaskedLM(settings.model, device)  # nlpaug would make up any weights that are absent
    folder = checked.folder
    kind = checked.model.config.model_type
    if kind not in ("bert", "distilbert", "roberta"):
        raise InputError(f"nlpaug serves BERT, DistilBERT and RoBERTa models, and {settings.model} is a {kind}")
    tokenizers = type(transformers.AutoTokenizer.from_pretrained(folder))
    with patch.object(tokenizers, "_convert_token_to_id", tokenizers.convert_tokens_to_ids, create=True):
        augmenter = ContextualWordEmbsAug(
            model_path=str(folder),
            model_type="roberta" if kind == "roberta" else "bert",
            aug_p=settings.p,
            top_k=settings.top_k,
            batch_size=batch_size,
            device=str(choose_device(device)),
            force_reload=True,
        )
    tokenizer = augmenter.model.tokenizer
    tokenizer._convert_token_to_id = tokenizer.convert_tokens_to_ids
    tokenizer._convert_id_to_token = tokenizer.convert_ids_to_tokens
    return augmenter


def library_copies(
    texts: list[str], settings: Augment, seed: int, batch_size: int, device: str
) -> Iterator[list[Copy]]:
    """The generated copies of each text.

    nlpaug draws from the global generators and attends to padding. Batches are therefore formed from the
    sorted texts, and seeded one by one, so that the order of the input changes nothing.
    """
    augmenter = library_augmenter(settings, batch_size, device)
    use_fast_linear(augmenter.model.model)
    generated = settings.d - settings.keep_original
    copies = [[] if text.strip() else [Copy(text)] * generated for text in texts]
    order = sorted((n for n, text in enumerate(texts) if text.strip()), key=lambda n: (len(texts[n]), texts[n]))
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng():
            for number, batch in enumerate(batches_of(order, batch_size, "nlpaug")):
                for copy in range(generated):
                    batch_seed = draws_for(seed, "", number, copy).getrandbits(32)
                    for seeder in (random.seed, np.random.seed, torch.manual_seed):
                        seeder(batch_seed)
                    for n, text in zip(batch, augmenter.augment([texts[n] for n in batch]), strict=True):
                        copies[n].append(Copy(text, _differences(texts[n], text)))
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    yield from copies


def _differences(original: str, changed: str) -> list[Edit]:
    """nlpaug returns only the text, so its edits are recovered by alignment, ignoring the case that it drops."""
    old = list(TOKEN.finditer(original))
    new = TOKEN.findall(changed.replace(" - ", "-").replace(" ' ", "'").lower())
    edits = []
    for kind, i, j, k, m in SequenceMatcher(None, [t[0].lower() for t in old], new, autojunk=False).get_opcodes():
        if kind == "replace" and j - i == m - k:
            edits += [Edit(*t.span(), t[0], word, None) for t, word in zip(old[i:j], new[k:m], strict=True)]
        elif kind != "equal":
            start = old[i].start() if i < len(old) else len(original)
            end = old[j - 1].end() if j > i else start
            edits.append(Edit(start, end, original[start:end], " ".join(new[k:m]), None))
    return edits
