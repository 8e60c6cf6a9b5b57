"""One execution of a notebook: what it computes, what it reads, and where it works."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bertcap.config.models import BertSize
from bertcap.config.settings import Augment
from bertcap.metrics.catalogue import METRICS
from bertcap.system.hub import Reads
from bertcap.system.storage import digest

KINDS = ("prepare", "augment", "train", "evaluate", "report")


@dataclass(eq=False)
class Stage:
    kind: str
    title: str
    notebook: Path
    work: Path
    parameters: dict[str, Any]  # what it computes
    inputs: dict[str, "Stage"] = field(default_factory=dict)  # earlier stages; the notebook is given their folders
    sources: list[Path] = field(default_factory=list)  # files and folders that it reads, from outside the study
    places: dict[str, Any] = field(default_factory=dict)  # parameters that only say where things are
    facts: dict[str, Any] = field(default_factory=dict)  # about this machine; the result depends on them
    given: list[Path] = field(default_factory=list)  # files of its own that it starts with, from an earlier execution
    alone: bool = False  # every other stage waits for it, so it may take all the cores
    teaching: bool = False  # its notebook's cells with that tag are run too; they change no result
    keyed: dict[str, Any] = field(default_factory=dict)  # the parameters that are settings, as they count in its key
    local: dict[str, dict[str, str]] = field(default_factory=dict)  # by parameter and setting: where its file was found
    reads: dict[Path, list[str]] = field(default_factory=dict)  # for a folder of `sources`: only these patterns
    scripts: list[Path] = field(default_factory=list)  # the user's Python files that it runs
    pinned: dict[str, str] = field(default_factory=dict)  # the study's revision of each Hugging Face model
    claims: list[dict[str, Any]] = field(default_factory=list)  # the study's, as they stand before it runs

    @cached_property
    def key(self) -> str:
        """Names what is computed, whatever the arm is called and wherever the project is: equal stages are one."""
        inputs, counted = {name: stage.key for name, stage in self.inputs.items()}, self.parameters | self.keyed
        portable, first = (f"{self.kind}-{digest([p, inputs])[:12]}" for p in (counted, self._with_local(counted)))
        return first if (self.work / first).exists() else portable  # record format 1 counted absolute paths

    @property
    def located(self) -> dict[str, Any]:
        """The parameters as the notebook gets them."""
        return self._with_local(self.parameters)

    def _with_local(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return parameters | {name: parameters[name] | paths for name, paths in self.local.items()}

    @property
    def revisions(self) -> dict[str, str]:
        return {model.name: self.pinned[model.name] for model in models_needed(self) if model.name in self.pinned}

    @property
    def folder(self) -> Path:
        return self.work / self.key

    @property
    def partial(self) -> Path:
        """Where it runs. Only a stage that succeeds takes the place of `folder`."""
        return self.work / f"{self.key}.partial"

    @property
    def shares_predictions(self) -> bool:
        """Such stages take turns at one cache, so a second at the same time would mostly wait."""
        return self.kind == "augment" and self.parameters["settings"]["method"] == "bert"

    def __str__(self) -> str:
        return f"{self.kind} {self.title}"


class Model(NamedTuple):
    name: str  # on Hugging Face, or a folder
    weights: bool
    reads: Reads


def models_needed(stage: Stage) -> list[Model]:
    given = stage.located
    if stage.kind == "prepare" and not (stage.places["regions"] or given["features"]["vectors"]):
        return [Model(name, True, "media") for name in [given["features"]["backbone"]] if name]
    if stage.kind == "augment" and given["settings"]["method"] == "bert":
        return [Model(given["settings"]["model"], True, "text")]
    if stage.kind == "evaluate":
        return _of_metrics(given["settings"]["metrics"])
    if stage.kind != "train":
        return []
    augmenters = (Augment(**values) for values in stage.places.get("augmenters", []))
    models = [Model(augment.model, True, "text") for augment in augmenters if augment.method == "bert"]
    if given["size"]["architecture"] == "bert":
        size = BertSize(**given["size"])
        models.append(Model(size.source, bool(size.pretrained), "text"))
    return models + _of_metrics([given["settings"]["select_on"]])


def _of_metrics(metrics: list[str]) -> list[Model]:
    return [Model(model, True, "text") for name in metrics if (model := METRICS[name].model)]
