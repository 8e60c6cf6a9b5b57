"""Pre-training CNN10 where no PANNs weights are named: on tagging the study's own training sounds."""

import math
from collections import Counter
from pathlib import Path

import pandas as pd
import torch
from torch import nn

from bertcap.data.english import FUNCTION_WORDS
from bertcap.data.store import FeatureStore, pad_features
from bertcap.metrics.tokenizer import tokenize
from bertcap.models.cnn10 import CNN10
from bertcap.system.devices import choose_device
from bertcap.system.progress import Progress
from bertcap.system.storage import digest
from bertcap.system.tensorfiles import load_checkpoint, optimiser_tensors, restore_optimiser, save_tensors

MOST_TAGS, BATCH, PEAK_LR = 300, 16, 3e-3


def clip_tags(corpus: pd.DataFrame) -> pd.DataFrame:
    """Training clips × tags: the composer's events, or else the most frequent content words of the captions."""
    train = corpus[corpus["split"] == "train"]
    words: dict[str, set[str]] = {}
    for item, text in zip(train["id"], train["tags" if "tags" in train else "caption"], strict=True):
        words.setdefault(item, set()).update(set(tokenize(text)) - FUNCTION_WORDS)
    counts = Counter(word for clip in words.values() for word in sorted(clip))
    tags = [word for word, _ in counts.most_common(MOST_TAGS)]
    return pd.DataFrame([[tag in clip for tag in tags] for clip in words.values()], list(words), tags)


def pretrain_on_tags(trunk: CNN10, log_mels: FeatureStore, tags: pd.DataFrame, epochs: int, folder: Path) -> None:
    """Train `trunk` under the PANNs tagging head, and write each epoch's loss to tagging.csv."""
    device, checkpoint = choose_device(), folder / "tagging/checkpoint.safetensors"
    head = nn.Sequential(
        nn.Dropout(0.2), nn.Linear(trunk.width, trunk.width), nn.ReLU(), nn.Linear(trunk.width, tags.shape[1])
    )
    model = nn.ModuleList([trunk, head]).to(device).train()
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    ids, targets = list(tags.index), torch.tensor(tags.to_numpy(), dtype=torch.float32, device=device)
    identity, losses = digest([ids, list(tags), epochs]), []
    if saved := load_checkpoint(checkpoint, identity):
        model.load_state_dict(saved[0]["model"])
        restore_optimiser(optimiser, saved[0]["optimiser"])
        losses = saved[1]["losses"]
    with Progress("pre-training CNN10") as progress:
        for epoch in range(len(losses), epochs):
            torch.manual_seed(epoch)
            batches, total = torch.randperm(len(ids)).split(BATCH), 0.0
            for number, batch in enumerate(batches):
                elapsed = (epoch + (number + 0.5) / len(batches)) / epochs
                optimiser.param_groups[0]["lr"] = PEAK_LR * min(10 * elapsed, math.cos(math.pi / 2 * elapsed) ** 2)
                clips = pad_features([log_mels[ids[n]] for n in batch.tolist()])
                vectors, mask = trunk(*(torch.from_numpy(x).to(device) for x in clips))
                vectors = vectors * mask[..., None]  # never negative, so the maximum is unharmed
                pooled = vectors.amax(1) + vectors.sum(1) / mask.sum(1, keepdim=True)
                loss = nn.functional.binary_cross_entropy_with_logits(head(pooled), targets[batch])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += loss.item()
                progress.show(f"epoch {epoch + 1} of {epochs}, loss {total / (number + 1):.3f}")
            losses.append(total / len(batches))
            groups = {"model": model.state_dict(), "optimiser": optimiser_tensors(optimiser)}
            save_tensors(checkpoint, groups, {"identity": identity, "losses": losses})
    pd.DataFrame({"epoch": range(1, epochs + 1), "loss": losses}).to_csv(folder / "tagging.csv", index=False)
