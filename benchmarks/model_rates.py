"""How much of the processor's matrix-product rate each model's training reaches, and what the papers would cost."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bertcap.config.arms import Arm
from bertcap.config.locations import study_files
from bertcap.config.models import BertSize
from bertcap.config.reader import load_study
from bertcap.models.cnn10 import CNN10
from bertcap.system.hub import model_folder
from bertcap.training.batches import Batch
from bertcap.training.losses import cross_entropy
from bertcap.training.models import new_captioner
from bertcap.training.vocabulary import Pieces
from workload import Workload, print_table

# study: the shape of an item's features, a word model's vocabulary, training items, the models to time
STUDIES = {
    "paper_image": ((50, 2048), 10_201, 113_287, ["m2", "aoanet", "xlan"]),
    "paper_audio": ((626, 64), 0, 49_274, ["bert_tiny", "bert_base"]),
    "flickr8k": ((10, 768), 2_550, 6_000, ["m2", "aoanet", "xlan", "bert_tiny"]),
}
# Assumptions, not measurements. Batches this small leave a large GPU waiting on kernel launches.
GPU_TFLOPS, LEAST_UPDATE_SECONDS, SELF_CRITICAL_COST = 30, 0.04, 5


def measure(work: Workload, study: str, arm: Arm) -> tuple[float, float, float]:
    """Per item: the seconds and GFLOP of a cross-entropy update. Then the model's millions of parameters."""
    shape, words, _, _ = STUDIES[study]
    audio = arm.modality == "audio"
    settings = arm.train.model_copy(update={"captions_per_item": 1 if audio else 5})
    items = 8 if audio else 10
    size = arm.size
    vocabulary = (
        Pieces.from_folder(model_folder(size.source, weights=False))
        if isinstance(size, BertSize)
        else work.words(words)
    )
    model = new_captioner(size, vocabulary.names, shape[1], trunk=CNN10() if audio else None)
    optimiser = torch.optim.Adam(model.parameters(), 1e-7, fused=True)

    def update(batch: Batch) -> None:
        optimiser.zero_grad()
        cross_entropy(model, batch, settings.label_smoothing)[0].backward()
        optimiser.step()

    with tempfile.TemporaryDirectory() as folder:
        captions = work.caption_set(200, shape, vocabulary, settings, Path(folder))
        plans = captions.epoch(items, np.random.default_rng(0))[: 10 if study == "flickr8k" else 1]
        seconds = work.median(lambda: list(map(update, map(captions.batch, plans))))
        # The counter knows only PyTorch's plain kernels.
        counter = FlopCounterMode(display=False)
        with patch("bertcap.system.cpu_kernels.onednn_from", lambda: np.inf), sdpa_kernel(SDPBackend.MATH), counter:
            list(map(update, map(captions.batch, plans)))
    count = items * len(plans)
    return seconds / count, counter.get_total_flops() / count / 1e9, sum(p.numel() for p in model.parameters()) / 1e6


def gpu_hours(study: str, arms: list[Arm], gflop: dict[str, float]) -> float:
    """Training only. A model that was not timed counts as the costliest that was."""
    total = 0.0
    for arm in arms:
        train, each = arm.train, gflop.get(arm.model, max(gflop.values())) / (1000 * GPU_TFLOPS)
        passes = train.epochs * (1 if arm.augment.method == "none" else arm.augment.d)
        per_item = passes * max(each, LEAST_UPDATE_SECONDS / train.batch_items)
        per_item += train.scst_epochs * SELF_CRITICAL_COST * max(each, LEAST_UPDATE_SECONDS / train.scst_batch_items)
        total += len(arm.seeds) * STUDIES[study][2] * per_item / 3600
    return total


def report(work: Workload) -> None:
    estimates = []

    def rows() -> Iterator[list[str]]:
        for study in (name for name in STUDIES if work.match in name):
            arms, gflop = load_study(study_files()[study])[1], {}
            for name in STUDIES[study][3]:
                seconds, gflop[name], millions = measure(work, study, next(arm for arm in arms if arm.model == name))
                shares = [f"{gflop[name] / seconds / rate:.0%}" for rate in work.gflops]
                yield [
                    f"{study}: {name}",
                    f"{millions:.1f} M",
                    f"{1 / seconds:.1f}",
                    f"{gflop[name] / seconds:.0f}",
                    *shares,
                ]
            if study.startswith("paper"):
                estimates.append(f"{study} about {gpu_hours(study, arms, gflop):.0f}")

    print_table(
        ["Cross-entropy training", "Parameters", "Items/s", "GFLOP/s", "Of PyTorch's product", "Of ours"], rows()
    )
    if estimates:
        print(f"\nEstimated GPU-hours of training, not measured: {'; '.join(estimates)}.")
