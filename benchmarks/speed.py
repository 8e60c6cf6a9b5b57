"""bertcap beside the usual tools, on the same work in the same process."""

import contextlib
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from bertcap import augment, build_model, score, tokenize
from bertcap.augmentation.edits import words_of
from bertcap.augmentation.masked_lm import masked_lm
from bertcap.augmentation.nlpaug_engine import library_augmenter
from bertcap.config.models import MODELS, M2Size, size_from
from bertcap.config.settings import Augment, Train
from bertcap.metrics import tokenizer
from bertcap.models.interface import Special
from bertcap.models.search import beam_search
from bertcap.system.hub import model_folder
from bertcap.training.losses import Reward, cross_entropy, self_critical
from workload import Workload, print_table

# The M2 authors' code is not run here. These rates were measured with it on two cores, where the
# 2048 × 2048 product ran at 119 GFLOP/s, and are scaled by PyTorch's product in this run.
AUTHORS_GFLOPS, AUTHORS_CAPTIONS, AUTHORS_IMAGES = 119, 10.4, 1.4
Rows = Iterator[list[str]]


def row(work: str, beside: str, unit: str, amount: int, times: list[list[float]]) -> list[str]:
    """`times` are theirs, then ours."""
    ratios = [a / b for a, b in zip(*times, strict=True)]
    rates = [f"{amount / statistics.median(side):,.1f} {unit}/s" for side in times]
    return [work, beside, *rates, f"{statistics.median(ratios):.1f} × ({min(ratios):.1f}–{max(ratios):.1f})"]


def augmentation(work: Workload) -> Rows:
    texts = [captions[0] for captions in work.items[:192]]
    library = library_augmenter(Augment(method="bert"), 32, "cpu")
    theirs, exact, rounded = work.seconds(
        lambda: library.augment(texts),
        lambda: augment(texts, selection="count", draw="top_k", device="cpu"),
        lambda: augment(texts, selection="count", draw="top_k", device="cpu", int8=True),
    )
    name = "BERT-base augmentation, p = 0.1, nothing cached"
    yield row(name, "nlpaug", "captions", len(texts), [theirs, exact])
    words = [(own := words_of(text)[0])[n % len(own)] for n, text in enumerate(texts)]
    models = (masked_lm("bert-base-uncased", "cpu", int8) for int8 in (False, True))
    a, b = (torch.cat([probabilities for _, probabilities in lm.distributions(words, 64)]) for lm in models)
    distance, same = (a - b).abs().sum(1) / 2, (a.argmax(1) == b.argmax(1)).float().mean()
    name = f"In int8: total variation {distance.mean():.3f} (at most {distance.max():.2f}), same best word {same:.0%}"
    yield row(name, "nlpaug", "captions", len(texts), [theirs, rounded])


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """The Java tokenizer reports its own speed on standard error."""
    kept = os.dup(2)
    with open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)


def scoring(work: Workload) -> Rows:
    references = dict(enumerate(work.references(5000)))
    candidates = {n: references[(n + n % 2) % 5000][0].lower() for n in references}  # half of them on topic
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # it calls plain `java`

    def theirs() -> None:
        with silenced():
            truth = PTBTokenizer().tokenize(
                {n: [{"caption": text} for text in texts] for n, texts in references.items()}
            )
            guesses = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in candidates.items()})
        Bleu(4).compute_score(truth, guesses, verbose=0)
        Rouge().compute_score(truth, guesses)
        Cider().compute_score(truth, guesses)

    def ours() -> None:
        tokenizer._chunk_tokens.cache_clear()
        score(candidates, references)

    yield row("Tokenise; BLEU, ROUGE-L, CIDEr; 5,000 items", "pycocoevalcap", "items", 5000, work.seconds(theirs, ours))


def m2(work: Workload) -> Rows:
    settings, vocabulary = Train.model_validate(M2Size.recipe | {"max_length": 20}), work.words(10_201)
    torch.manual_seed(0)
    model = build_model("m2", vocab_size=len(vocabulary))
    optimiser, scale = torch.optim.Adam(model.parameters(), 1e-7, fused=True), work.gflops[0] / AUTHORS_GFLOPS
    with tempfile.TemporaryDirectory() as folder:
        captions = work.caption_set(1000, (50, 2048), vocabulary, settings, Path(folder))
        reward, plans = Reward(captions, settings), captions.epoch(10, np.random.default_rng(0))

        def update(loss: torch.Tensor) -> None:
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

        fifty = np.concatenate(plans[:5])
        tokens = torch.from_numpy(captions.tokens[np.roll(fifty[:, 1:], 1, axis=0)]).long()[..., :20]
        texts = [[" ".join(tokenize(text)) for text in work.items[int(captions.ids[item])]] for item in fifty[:, 0]]
        truth = {n: texts[n // 5] for n in range(250)}
        guesses = {n: [" ".join(vocabulary.words(ids))] for n, ids in enumerate(tokens.flatten(0, 1).tolist())}
        times = work.seconds(lambda: Cider().compute_score(truth, guesses), lambda: reward(tokens, fifty[:, 0]))
        step = work.median(lambda: update(self_critical(model, captions.batch(plans[0]), reward, settings)[0]))
        share = work.median(lambda: reward(tokens[:10], fifty[:10, 0])) / step
        name = f"CIDEr-D reward, 50 images × 5 ({share:.2%} of an M2 self-critical step)"
        yield row(name, "pycocoevalcap", "samples", 250, times)

        (ours,) = work.seconds(
            lambda: list(map(update, (cross_entropy(model, captions.batch(plan))[0] for plan in plans[:6])))
        )
        theirs = [300 / (AUTHORS_CAPTIONS * scale)] * work.repeats
        yield row("M2 at paper size, cross-entropy", "the authors' code, scaled", "captions", 300, [theirs, ours])

        batch, endless = captions.batch(fifty), vocabulary.special._replace(banned=(1, 2, 3))
        with torch.no_grad():
            (ours,) = work.seconds(
                lambda: beam_search(model.eval(), model.encode(batch.features, batch.mask), endless, 5, 20)
            )
        theirs = [50 / (AUTHORS_IMAGES * scale)] * work.repeats
        yield row("M2 at paper size, beam 5, all 20 steps", "the authors' code, scaled", "images", 50, [theirs, ours])


@torch.no_grad()
def decoder(work: Workload, name: str, clips: int) -> list[str]:
    model: Any = build_model(name, feature_size=512).eval()
    folder = model_folder(size_from({"architecture": name}).model_dump()["checkpoint"])
    twin = transformers.AutoModelForCausalLM.from_pretrained(folder, is_decoder=True, add_cross_attention=True).eval()
    features, mask = torch.randn(clips, 39, 512), torch.ones(clips, 39, dtype=torch.bool)  # ten seconds each
    endless, start = Special(101, 102, 0, banned=(101, 102, 0)), torch.full((clips, 1), 101)

    def cache() -> Any:
        """Keeps cross-attention keys too. `generate` makes none for a decoder that stands alone."""
        return transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())

    options = {
        "use_cache": True,
        "num_beams": 5,
        "min_new_tokens": 20,
        "max_new_tokens": 20,
        "eos_token_id": 102,
        "pad_token_id": 0,
    }
    times = work.seconds(
        lambda: twin.generate(start, encoder_hidden_states=model.head(features), past_key_values=cache(), **options),
        lambda: beam_search(model, model.encode(features, mask), endless, 5, 20, "normalised"),
    )
    return row(
        f"{MODELS[name].label}, beam 5, 20 steps, {clips} clips", "Hugging Face `generate`", "clips", clips, times
    )


def decoders(work: Workload) -> Rows:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    yield decoder(work, "bert_tiny", 32)
    yield decoder(work, "bert_base", 16)


def report(work: Workload) -> None:
    parts = [part for part in (augmentation, scoring, m2, decoders) if work.match in part.__name__]
    print_table(["Work", "Beside", "Theirs", "Ours", "Ratio (range)"], (line for part in parts for line in part(work)))
