"""What a notebook's training loop leaves out of sight: checkpoints, resuming, precision and the best weights.

run = Run(model, captions, settings, folder)
for _ in run.epochs("xe"):
    for batch in run.batches():
        run.step(*cross_entropy(model, batch), lr=run.learning_rate)
    run.keep_best(validate(run.judged))
trained = run.finish()
"""

import math
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from bertcap.config.keys import keyed
from bertcap.config.settings import Train
from bertcap.errors import InputError
from bertcap.metrics.catalogue import METRICS
from bertcap.models.interface import Captioner
from bertcap.system.devices import autocast, working_dtype
from bertcap.system.progress import Progress
from bertcap.system.storage import digest, read_json, write_json
from bertcap.system.tensorfiles import (
    Tensors,
    load_checkpoint,
    load_weights,
    optimiser_tensors,
    restore_optimiser,
    save_tensors,
    save_weights,
)
from bertcap.training.batches import Batch, CaptionSet
from bertcap.training.schedules import (
    AVERAGE_EVERY,
    learning_rate,
    loss_fell,
    move_average,
    position,
    sampling_probability,
    updates_before,
)
from bertcap.training.validation import Scored, Validated

CHECKPOINT, SUMMARY = "checkpoint.safetensors", "training.json"
SAVE_SECONDS = 300  # between checkpoints within an epoch; every epoch ends with one
PHASES = {"xe": "cross-entropy", "scst": "self-critical"}


@dataclass
class Standing:
    phase: str = "xe"  # then "scst", then "done"
    epoch: int = 0  # finished epochs of this phase
    batch: int = 0  # finished batches of this epoch
    updates: int = 0
    totals: list[float] = field(default_factory=lambda: [0.0, 0.0])  # this epoch's sum, and what it is a sum over
    stale: int = 0  # validations since the last one that improved
    scst_scale: float = 1.0
    history: list[dict[str, Any]] = field(default_factory=list)
    chosen: dict[str, dict[str, Any]] = field(default_factory=dict)  # each phase's best row of the history
    item_scores: list[list[float]] = field(default_factory=list)  # validation CIDEr, by cross-entropy epoch and item
    chosen_items: dict[str, list[float]] = field(default_factory=dict)  # the same, at each phase's best


@dataclass(frozen=True)
class Trained:
    history: list[dict[str, Any]]  # one row per validation
    chosen: dict[str, dict[str, Any]]  # per phase, the row whose weights are in `<phase>.safetensors`


class Run:
    """It goes on from the checkpoint in `folder`, if there is one, and then ends as it would have without the stop."""

    def __init__(self, model: Captioner, captions: CaptionSet, settings: Train, folder: Path) -> None:
        self.model, self.captions, self.settings, self.folder = model, captions, settings, folder
        self.seed, self.device = captions.inputs.seed, next(model.parameters()).device
        self.identity, self.origin = self._hashes()
        self.optimiser = torch.optim.Adam(
            model.parameters(),
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=settings.decoupled_decay,
            fused=True,
        )
        half = working_dtype(self.device, settings.precision) == torch.float16
        self.scaler = torch.GradScaler(self.device.type, enabled=half)
        self.at, self.saved_at = Standing(), time.monotonic()
        self.best: Tensors = {}
        self.average = deepcopy(model).requires_grad_(False) if settings.schedule == "averaged" else None
        self.per_epoch, self.status = 1, ""
        self.progress = Progress("training")
        self.waiting: tuple[dict[str, Any], Future[Scored], Tensors] | None = None  # an epoch that is being scored
        self._resume()

    # The loop's own steps

    def epochs(self, phase: Literal["xe", "scst"]) -> Iterator[int]:
        """Those of this phase that are still to do. After the last, the model has the phase's best weights."""
        at, settings = self.at, self.settings
        if at.phase != phase:
            return
        self.model.self_critical = phase == "scst"
        unit, count = "epoch", settings.scst_epochs if phase == "scst" else settings.epochs
        if settings.updates and phase == "xe":
            unit, count = "round", settings.validations
        if phase == "scst" and not settings.scst_keep_moments:
            self.optimiser.param_groups[0].update(betas=(0.9, 0.999), eps=1e-8)
        with Progress(PHASES[phase]) as self.progress:
            while at.epoch < count and at.stale != self._patience:
                self.status, before = f"{unit} {at.epoch + 1} of {count}", at.epoch
                yield at.epoch
                if at.epoch == before:
                    raise InputError("every epoch must end with run.keep_best(validate(run.judged))")
            if self.waiting:
                self.save()
            best = at.chosen[phase]
            self.progress.show(
                f"best validation {settings.select_on} {best[settings.select_on]:.1f}, at {unit} {best['epoch']}"
            )
        self._end_phase()

    def batches(self) -> Iterator[Batch]:
        """The rest of this epoch's. The loop's body runs in the working precision, with the model in training mode."""
        at, settings = self.at, self.settings
        # Every draw is keyed on where the run stands, so a resumed run needs no saved generator.
        rng = np.random.default_rng([self.seed, at.phase == "scst", at.epoch])
        plans = self._plans(rng)
        seeds, self.per_epoch = rng.integers(2**32, size=len(plans)).tolist(), len(plans)
        last = f", validation {settings.select_on} {at.history[-1][settings.select_on]:.1f}" if at.history else ""
        self.model.train()
        for batch in self.captions.batches(plans[at.batch :], self.device, at.updates):
            torch.default_generator.manual_seed(seeds[at.batch])
            if self.device.type != "cpu":
                torch.manual_seed(seeds[at.batch])
            at.batch, at.updates = at.batch + 1, at.updates + 1
            with autocast(self.device, settings.precision):
                yield batch
            self.progress.show(f"{self.status}, batch {at.batch:,} of {len(plans):,}{last}")
            if time.monotonic() - self.saved_at > SAVE_SECONDS:
                self.save()
        self.progress.show(f"{self.status}, validating{last}", now=True)

    @property
    def judged(self) -> Captioner:
        """The model to validate: under `schedule: averaged` the running average of the weights, or else the model."""
        return self.average if self.average and self.at.phase == "xe" else self.model

    @property
    def learning_rate(self) -> float:
        """For this update, by the recipe's schedule."""
        if self.at.phase == "scst":
            return self.settings.scst_lr * self.at.scst_scale
        epoch, per_epoch = position(self.settings, self.at.epoch, self.at.updates, self.per_epoch)
        return learning_rate(self.settings, epoch, self.at.updates, per_epoch)

    @property
    def sampling(self) -> float:
        """For this update, the chance that an LSTM reads its own last word in place of the true one."""
        epoch, _ = position(self.settings, self.at.epoch, self.at.updates, self.per_epoch)
        return sampling_probability(self.settings, epoch)

    def step(self, loss: Tensor, totals: Tensor, lr: float) -> None:
        """One step of Adam down the clipped gradient. `totals` are a sum and its count, for the training curve."""
        at, settings, scst = self.at, self.settings, self.at.phase == "scst"
        with torch.autocast(self.device.type, enabled=False):
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.unscale_(self.optimiser)
            limit = settings.scst_clip_value if scst else settings.clip_value
            if limit:
                torch.nn.utils.clip_grad_value_(self.model.parameters(), limit)
            if settings.clip_norm and not scst:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip_norm)
            self.optimiser.param_groups[0]["lr"] = lr
            self.scaler.step(self.optimiser)
            self.scaler.update()
        if self.average and not scst and (at.updates - 1) % AVERAGE_EVERY == 0:
            move_average(self.average, self.model, at.updates)
        at.totals = [so_far + more for so_far, more in zip(at.totals, totals.tolist(), strict=True)]
        if not math.isfinite(at.totals[0]):
            raise InputError(f"the loss stopped being finite at update {at.updates:,}; lower the learning rate")

    def keep_best(self, validated: Validated) -> None:
        """End the epoch: its scores enter the history, and its weights are kept if they are the phase's best.

        A metric that needs Java is scored during the next epoch, so that a GPU does not wait. That is done only where
        no score steers the training, so the same epoch is chosen either way.
        """
        at, settings = self.at, self.settings
        if validated.model is not self.judged:
            raise InputError("this run keeps the average of its weights, so call validate(run.judged)")
        steers = self._patience or (at.phase == "scst" and settings.scst_decay < 1)
        overlaps = METRICS[settings.select_on].program and not steers
        if overlaps:
            self.save()  # a run that resumes from here validates this epoch again
        row = {"phase": at.phase, "epoch": len(at.history) + 1, "updates": at.updates}
        row["reward" if at.phase == "scst" else "train_loss"] = at.totals[0] / at.totals[1]
        at.epoch, at.batch, at.totals = at.epoch + 1, 0, [0.0, 0.0]
        if overlaps:
            background = ThreadPoolExecutor(1)
            self.waiting = row, background.submit(validated.scored), self._weights()
            background.shutdown(wait=False)
        else:
            self._enter(row, validated.scored())
            self.save()

    def finish(self) -> Trained:
        """Write training.json, and leave the model with the last phase's best weights."""
        if self.at.phase != "done":
            raise InputError(f"the recipe's {PHASES[self.at.phase]} epochs have not all run")
        if not (self.folder / SUMMARY).exists():
            kept = {name: getattr(self.at, name) for name in ("history", "chosen", "item_scores", "chosen_items")}
            summary = {"identity": self.identity, "origin": self.origin, **kept}
            write_json(self.folder / SUMMARY, "training", summary, indent=None)
        (self.folder / CHECKPOINT).unlink(missing_ok=True)  # with it goes the optimiser's state
        load_weights(self.model, self.folder / f"{list(self.at.chosen)[-1]}.safetensors")
        return Trained(self.at.history, self.at.chosen)

    # Behind them

    @property
    def _patience(self) -> int | None:
        """Other schedules spread their rates over a fixed number of updates, which is never cut short."""
        fixed = self.settings.updates and self.at.phase == "xe" and not self.average
        return None if fixed else self.settings.patience

    def _plans(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The batches up to the next validation: an epoch's, or a share of `updates`."""
        at, settings = self.at, self.settings
        if at.phase == "scst":
            return self.captions.each_item(settings.scst_batch_items, rng)
        if not settings.updates:
            return self.captions.epoch(settings.batch_items, rng, at.epoch)
        start, stop = updates_before(settings, at.epoch), updates_before(settings, at.epoch + 1)
        return self.captions.updates(start, stop, settings.batch_items, self.seed)

    def _enter(self, row: dict[str, Any], scored: Scored, weights: Tensors | None = None) -> None:
        at, settings = self.at, self.settings
        row = row | scored.row
        at.history.append(row)
        if at.phase == "xe":
            at.item_scores.append(scored.items)
        at.stale += 1
        if at.phase not in at.chosen or row[settings.select_on] > at.chosen[at.phase][settings.select_on]:
            at.chosen[at.phase], at.chosen_items[at.phase], at.stale = row, scored.items, 0
            self.best = weights or self._weights()
        elif self.judged is self.average and loss_fell(at.history):
            at.stale = 0
        elif at.phase == "scst" and at.stale % settings.scst_decay_patience == 0:
            at.scst_scale *= settings.scst_decay

    def _end_phase(self) -> None:
        at = self.at
        self.model.load_state_dict(self.best)
        save_weights(self.model, self.folder / f"{at.phase}.safetensors")
        if not self.settings.scst_keep_moments:
            self.optimiser.state.clear()
        at.phase = "scst" if at.phase == "xe" and self.settings.scst_epochs else "done"
        at.epoch, at.stale = 0, 0

    def _weights(self) -> Tensors:
        return {name: x.detach().to("cpu", copy=True) for name, x in self.judged.state_dict().items()}

    def save(self) -> None:
        """A checkpoint, once every finished epoch has its scores."""
        if self.waiting:
            (row, scoring, weights), self.waiting = self.waiting, None
            self._enter(row, scoring.result(), weights)
        groups = {"model": self.model.state_dict(), "optimiser": optimiser_tensors(self.optimiser), "best": self.best}
        if self.average:
            groups["average"] = self.average.state_dict()
        notes = {"identity": self.identity, "origin": self.origin, "standing": asdict(self.at)}
        save_tensors(self.folder / CHECKPOINT, groups, notes | {"scaler": self.scaler.state_dict()})
        self.saved_at = time.monotonic()

    def _resume(self) -> None:
        if (self.folder / SUMMARY).exists():
            done = read_json(self.folder / SUMMARY, "training")
            self._check_same(done)
            self.at = Standing("done", history=done["history"], chosen=done["chosen"])
            print("This folder holds the finished run, so nothing is trained.")
        elif saved := load_checkpoint(self.folder / CHECKPOINT, self.identity):
            groups, notes = saved
            self._check_same(notes)
            self.model.load_state_dict(groups["model"])
            if self.average:
                self.average.load_state_dict(groups["average"])
            restore_optimiser(self.optimiser, groups.get("optimiser", {}))
            if notes["scaler"]:
                self.scaler.load_state_dict(notes["scaler"])
            self.at, self.best = Standing(**notes["standing"]), groups.get("best", {})

    def _check_same(self, saved: dict[str, Any]) -> None:
        """Files of format 1 have no origin, and are judged by their identity alone."""
        if (saved["identity"], saved.get("origin", self.origin)) != (self.identity, self.origin):
            raise InputError(f"{self.folder} holds a run with another model, data or settings; use another folder")

    def _hashes(self) -> tuple[str, str]:
        """Of the shapes, settings and text; and of what those leave out: the model's make, and the features."""
        model, captions = self.model, self.captions
        shapes = {name: list(x.shape) for name, x in model.state_dict().items()}
        identity = digest([shapes, keyed(self.settings), self.seed, captions.ids, captions.table["caption"].tolist()])
        rates = [module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)]
        some = captions.ids[:: max(1, len(captions.ids) // 16)]
        features = [zlib.crc32(np.ascontiguousarray(x)) for x in captions.inputs.arrays(some)]
        return identity, digest([model.origin, rates, features, captions.fresh and keyed(captions.fresh.rule)])
