"""The end of an epoch: its validation enters the history, and the best epoch's weights are kept."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from bertcap.config.settings import Train
from bertcap.metrics.scores import WITHOUT_JAVA
from bertcap.system.tensorfiles import Tensors
from bertcap.training.checkpoints import Run
from bertcap.training.validation import Validated, Validation


class Selection:
    """A metric that needs Java is scored in the `background` during the next epoch, so that a GPU does not wait.

    That is done only where no score steers the training, so the same epoch is chosen either way.
    """

    def __init__(
        self, run: Run, validate: Validation, settings: Train, patience: int | None, background: ThreadPoolExecutor
    ) -> None:
        self.run, self.validate, self.settings, self.background = run, validate, settings, background
        steers = patience or (run.standing.phase == "scst" and settings.scst_decay < 1)
        self.overlaps = settings.select_on not in WITHOUT_JAVA and not steers
        self.waiting: tuple[dict[str, Any], Future[Validated], Tensors] | None = None

    def end_epoch(self) -> None:
        run, at = self.run, self.run.standing
        if self.overlaps:
            self.save()  # a run that resumes from here validates this epoch again
        measure = "reward" if at.phase == "scst" else "train_loss"
        row = {"phase": at.phase, "epoch": len(at.history) + 1, "updates": at.updates}
        row[measure] = at.totals[0] / at.totals[1]
        at.epoch, at.batch, at.totals = at.epoch + 1, 0, [0.0, 0.0]
        if self.overlaps:
            self.waiting = row, self.background.submit(self.validate.begin(run.model)), run.weights()
        else:
            self._enter(row, *self.validate(run.model))
            run.save()

    def save(self) -> None:
        """A checkpoint, once every finished epoch has its scores."""
        if self.waiting:
            (row, scoring, weights), self.waiting = self.waiting, None
            self._enter(row, *scoring.result(), weights)
        self.run.save()

    def _enter(
        self, row: dict[str, Any], scores: dict[str, float], items: list[float], weights: Tensors | None = None
    ) -> None:
        at, settings = self.run.standing, self.settings
        at.history.append(row := row | scores)
        if at.phase == "xe":
            at.item_scores.append(items)
        at.stale += 1
        if at.phase not in at.chosen or row[settings.select_on] > at.chosen[at.phase][settings.select_on]:
            at.chosen[at.phase], at.chosen_items[at.phase], at.stale = row, items, 0
            self.run.best = weights or self.run.weights()
        elif at.phase == "scst" and at.stale % settings.scst_decay_patience == 0:
            at.scst_scale *= settings.scst_decay
