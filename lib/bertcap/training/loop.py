"""The training loop: cross-entropy, then self-critical training from the best cross-entropy weights."""

import math
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bertcap.config.keys import keyed
from bertcap.config.settings import Train
from bertcap.errors import InputError
from bertcap.models.interface import Captioner
from bertcap.system.devices import autocast
from bertcap.system.progress import Progress
from bertcap.system.storage import digest, read_json, write_json
from bertcap.system.tensorfiles import load_weights, save_weights
from bertcap.training.batches import Batch, CaptionSet
from bertcap.training.checkpoints import CHECKPOINT, Run, Standing, check_same_run
from bertcap.training.losses import Reward, cross_entropy, self_critical
from bertcap.training.noise import noisy
from bertcap.training.schedules import learning_rate, position, sampling_probability
from bertcap.training.selection import Selection
from bertcap.training.validation import Validation

SAVE_SECONDS = 300  # between checkpoints within an epoch; every epoch ends with one
PHASES = {"xe": "cross-entropy", "scst": "self-critical"}


@dataclass(frozen=True)
class Trained:
    history: list[dict[str, Any]]  # one row per validation
    chosen: dict[str, dict[str, Any]]  # per phase, the row whose weights are in `<phase>.safetensors`


def train(
    model: Captioner, captions: CaptionSet, validate: Validation, settings: Train, seed: int, folder: Path
) -> Trained:
    """Train `model`, or go on from the checkpoint in `folder`. It ends with the last phase's best weights."""
    identity, origin = _identity(model, captions, settings, seed)
    summary = folder / "training.json"
    if not summary.exists():
        run = Run(model, settings, folder, identity, origin)
        while run.standing.phase != "done":
            _train_phase(run, captions, validate, settings, seed)
            _end_phase(run, settings, folder)
        if settings.decode == "consensus" and validate.weights:
            validate.weights.save(folder)
        kept = {name: getattr(run.standing, name) for name in ("history", "chosen", "item_scores", "chosen_items")}
        write_json(summary, "training", {"identity": identity, "origin": origin, **kept}, indent=None)
    done = read_json(summary, "training")
    check_same_run(done, identity, origin, folder)
    (folder / CHECKPOINT).unlink(missing_ok=True)  # with it goes the optimiser's state
    load_weights(model, folder / f"{list(done['chosen'])[-1]}.safetensors")
    return Trained(done["history"], done["chosen"])


def _identity(model: Captioner, captions: CaptionSet, settings: Train, seed: int) -> tuple[str, str]:
    """Hashes of the shapes, settings and text; and of what those leave out: the model's make, and the features."""
    shapes = {name: list(x.shape) for name, x in model.state_dict().items()}
    identity = digest([shapes, keyed(settings), seed, captions.ids, captions.table["caption"].tolist()])
    rates = [module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)]
    some = captions.ids[:: max(1, len(captions.ids) // 16)]
    features = [zlib.crc32(np.ascontiguousarray(x)) for x in captions.inputs.arrays(some)]
    return identity, digest([model.origin, rates, features, captions.fresh and keyed(captions.fresh.rule)])


def _plans(
    captions: CaptionSet, settings: Train, at: Standing, seed: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The batches up to the next validation: an epoch's, or an equal share of `updates`."""
    if at.phase == "scst":
        return captions.each_item(settings.scst_batch_items, rng)
    if not settings.updates:
        return captions.epoch(settings.batch_items, rng)
    start, stop = (settings.updates * n // settings.validations for n in (at.epoch, at.epoch + 1))
    return captions.updates(start, stop, settings.batch_items, seed)


def _train_phase(run: Run, captions: CaptionSet, validate: Validation, settings: Train, seed: int) -> None:
    at, model = run.standing, run.model
    model.self_critical = scst = at.phase == "scst"
    unit, epochs, patience = "epoch", settings.scst_epochs if scst else settings.epochs, settings.patience
    if settings.updates and not scst:  # a fixed budget is never cut short
        unit, epochs, patience = "round", settings.validations, None
    reward = Reward(captions, validate.vocabulary, settings) if scst else None
    if scst and not settings.scst_keep_moments:
        run.optimiser.param_groups[0].update(betas=(0.9, 0.999), eps=1e-8)
    with Progress(PHASES[at.phase]) as progress, ThreadPoolExecutor(1) as background:
        selection = Selection(run, validate, settings, patience, background)
        while at.epoch < epochs and at.stale != patience:
            # Every draw is keyed on where the run stands, so a resumed run needs no saved generator.
            rng = np.random.default_rng([seed, scst, at.epoch])
            plans = _plans(captions, settings, at, seed, rng)
            seeds = rng.integers(2**32, size=len(plans)).tolist()
            last = f", validation {settings.select_on} {at.history[-1][settings.select_on]:.1f}" if at.history else ""
            model.train()
            for batch in captions.batches(plans[at.batch :], run.device, at.updates):
                _seed(seeds[at.batch], run.device)
                at.batch, at.updates = at.batch + 1, at.updates + 1
                if reward:
                    objective = partial(self_critical, reward=reward, settings=settings)
                    update(run, objective, batch, settings.scst_lr * at.scst_scale, settings)
                else:
                    epoch, per_epoch = position(settings, at.epoch, at.updates, len(plans))
                    sampling = sampling_probability(settings, epoch)
                    objective = partial(cross_entropy, smoothing=settings.label_smoothing, sampling=sampling)
                    batch = noisy(batch, settings, captions.vocabulary.unknown)
                    update(run, objective, batch, learning_rate(settings, epoch, at.updates, per_epoch), settings)
                progress.show(f"{unit} {at.epoch + 1} of {epochs}, batch {at.batch:,} of {len(plans):,}{last}")
                if time.monotonic() - run.saved_at > SAVE_SECONDS:
                    selection.save()
            progress.show(f"{unit} {at.epoch + 1} of {epochs}, validating{last}", now=True)
            selection.end_epoch()
        if selection.waiting:
            selection.save()
        if best := at.chosen.get(at.phase):
            progress.show(
                f"best validation {settings.select_on} {best[settings.select_on]:.1f}, at {unit} {best['epoch']}"
            )


def _seed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)


def update(
    run: Run, objective: Callable[[Captioner, Batch], tuple[Tensor, Tensor]], batch: Batch, lr: float, settings: Train
) -> None:
    at, scst = run.standing, run.standing.phase == "scst"
    with autocast(run.device, settings.precision):
        loss, totals = objective(run.model, batch)
    run.optimiser.zero_grad()
    run.scaler.scale(loss).backward()
    run.scaler.unscale_(run.optimiser)
    if limit := settings.scst_clip_value if scst else settings.clip_value:
        torch.nn.utils.clip_grad_value_(run.model.parameters(), limit)
    if settings.clip_norm and not scst:
        torch.nn.utils.clip_grad_norm_(run.model.parameters(), settings.clip_norm)
    run.optimiser.param_groups[0]["lr"] = lr
    run.scaler.step(run.optimiser)
    run.scaler.update()
    at.totals = [so_far + more for so_far, more in zip(at.totals, totals.tolist(), strict=True)]
    if not math.isfinite(at.totals[0]):
        raise InputError(f"the loss stopped being finite at update {at.updates:,}; lower the learning rate")


def _end_phase(run: Run, settings: Train, folder: Path) -> None:
    at = run.standing
    run.model.load_state_dict(run.best)
    save_weights(run.model, folder / f"{at.phase}.safetensors")
    if not settings.scst_keep_moments:
        run.optimiser.state.clear()
    at.phase, at.epoch, at.stale = "scst" if at.phase == "xe" and settings.scst_epochs else "done", 0, 0
