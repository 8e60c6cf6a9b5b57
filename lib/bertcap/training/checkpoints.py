"""A run in progress: all that changes while it trains, saved as one file so that it resumes exactly."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from bertcap.config.settings import Train
from bertcap.errors import InputError
from bertcap.models.interface import Captioner
from bertcap.system.devices import working_dtype
from bertcap.system.tensorfiles import Tensors, load_checkpoint, optimiser_tensors, restore_optimiser, save_tensors

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Standing:
    phase: str = "xe"  # then "scst", then "done"
    epoch: int = 0  # finished epochs of this phase
    batch: int = 0  # finished batches of this epoch
    updates: int = 0
    totals: list[float] = field(default_factory=lambda: [0.0, 0.0])  # this epoch's sum, and what it is a sum over
    stale: int = 0  # epochs since this phase's best
    scst_scale: float = 1.0
    history: list[dict[str, Any]] = field(default_factory=list)
    chosen: dict[str, dict[str, Any]] = field(default_factory=dict)  # each phase's best row of the history
    item_scores: list[list[float]] = field(default_factory=list)  # validation CIDEr, by cross-entropy epoch and item
    chosen_items: dict[str, list[float]] = field(default_factory=dict)  # the same, at each phase's best


def check_same_run(saved: dict[str, Any], identity: str, origin: str, path: Path) -> None:
    """Files of format 1 have no origin, and are judged by their identity alone."""
    if (saved["identity"], saved.get("origin", origin)) != (identity, origin):
        raise InputError(f"{path} holds a run with another model, data or settings; use another folder")


class Run:
    """Picks up from the checkpoint in `folder`, if there is one and it has the same `identity` and `origin`."""

    def __init__(self, model: Captioner, settings: Train, folder: Path, identity: str, origin: str) -> None:
        self.model, self.path, self.identity, self.origin = model, folder / CHECKPOINT, identity, origin
        self.device = next(model.parameters()).device
        self.optimiser = torch.optim.Adam(
            model.parameters(),
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=settings.decoupled_decay,
            fused=True,
        )
        self.scaler = torch.GradScaler(
            self.device.type, enabled=working_dtype(self.device, settings.precision) == torch.float16
        )
        self.standing, self.saved_at = Standing(), time.monotonic()
        self.best: Tensors = {}
        if saved := load_checkpoint(self.path, identity):
            groups, notes = saved
            check_same_run(notes, identity, origin, self.path)
            model.load_state_dict(groups["model"])
            restore_optimiser(self.optimiser, groups.get("optimiser", {}))
            if notes["scaler"]:
                self.scaler.load_state_dict(notes["scaler"])
            self.standing, self.best = Standing(**notes["standing"]), groups.get("best", {})

    def weights(self) -> Tensors:
        """A copy of the model's, on the CPU."""
        return {name: x.detach().to("cpu", copy=True) for name, x in self.model.state_dict().items()}

    def save(self) -> None:
        groups = {"model": self.model.state_dict(), "optimiser": optimiser_tensors(self.optimiser), "best": self.best}
        notes = {
            "identity": self.identity,
            "origin": self.origin,
            "standing": asdict(self.standing),
            "scaler": self.scaler.state_dict(),
        }
        save_tensors(self.path, groups, notes)
        self.saved_at = time.monotonic()
