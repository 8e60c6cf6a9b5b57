"""A study as a graph of notebook runs: prepare → augment → train → evaluate."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bertcap.config.locations import PACKAGE, find_notebook, slug
from bertcap.config.schema import ResolvedArm, Study
from bertcap.config.settings import BertSize, ImageFeatures, Settings
from bertcap.data.markers import data_folder, region_source
from bertcap.errors import InputError
from bertcap.system.storage import digest

KINDS = ("prepare", "augment", "train", "evaluate", "report")
PATH_KEYS = ("backbone", "weights", "model", "thesaurus", "checkpoint", "tokenizer")  # may name a local file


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

    @cached_property
    def key(self) -> str:
        """Names what is computed, whatever the arm is called: equal stages are one stage."""
        inputs = {name: stage.key for name, stage in self.inputs.items()}
        return f"{self.kind}-{digest([self.parameters, inputs])[:12]}"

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


@dataclass(eq=False)
class PlannedRun:
    arm: ResolvedArm
    seed: int
    evaluate: Stage
    not_run: str | None = None  # why an optional arm is left out
    recorded: dict[str, Any] | None = None  # its published record, if that is kept instead of running it

    @property
    def name(self) -> str:
        return f"{self.arm.modality}-{slug(self.arm.name)}-seed{self.seed}"

    @property
    def train(self) -> Stage:
        return self.evaluate.inputs["trained"]

    @property
    def stages(self) -> list[Stage]:
        return [*self.train.inputs.values(), self.train, self.evaluate]


class Plan:
    def __init__(self, file: Path, study: Study, arms: list[ResolvedArm], data: Path, work: Path) -> None:
        self.file, self.study, self.arms, self.work = file, study, arms, work
        self.problems: list[str] = []
        self._known: dict[str, Stage] = {}
        self.prepared = {m: self._prepare(m, data) for m in study.parts if any(arm.modality == m for arm in arms)}
        turns = sorted(((turn, arm, seed) for arm in arms for turn, seed in enumerate(arm.seeds)), key=lambda t: t[0])
        self.runs = [PlannedRun(arm, seed, self._evaluate(arm, seed)) for _, arm, seed in turns]

    def stages(self, last: str = "evaluate") -> list[Stage]:
        """Every stage up to the kind `last`: seed by seed, and each after its inputs."""
        ordered = dict.fromkeys(s for run in self.runs if not (run.not_run or run.recorded) for s in run.stages)
        return [stage for stage in ordered if KINDS.index(stage.kind) <= KINDS.index(last)]

    def done(self, waiting: Container[Stage]) -> list[PlannedRun]:
        """The runs that have scores while these stages are still to come."""
        return [run for run in self.runs if run.recorded or not (run.not_run or run.evaluate in waiting)]

    def _add(self, kind: str, title: str, number: str, settings: dict[str, Any], **rest: Any) -> Stage:
        stage = Stage(kind, title, find_notebook(number, self.file), self.work, {}, **rest)
        for name, value in settings.items():
            stage.parameters[name] = self._located(value, stage) if isinstance(value, Settings) else value
        return self._known.setdefault(stage.key, stage)

    def _located(self, settings: Settings, stage: Stage) -> dict[str, Any]:
        """The settings as plain data. A local model or thesaurus is sought beside the study file first."""
        values = settings.model_dump(mode="json", exclude={"name", "note", "redistribute"})
        for key in PATH_KEYS:
            if (name := values.get(key)) and stage.kind != "evaluate":
                path = Path(name).expanduser()
                if found := next((p for p in (self.file.parent / path, path) if p.exists()), None):
                    values[key] = str(found.resolve())
                    stage.sources.append(found.resolve())
        return values

    def _prepare(self, modality: str, root: Path) -> Stage:
        part, folder, regions = self.study.parts[modality], None, None
        try:
            folder = data_folder(part.data, root)
            if isinstance(part.features, ImageFeatures):
                regions = region_source(part.features.regions, folder)
        except InputError as error:
            self.problems.append(str(error))
        table = folder / part.data.captions if folder and part.data.captions else None
        outside = [path for path in (table, regions) if path and not _within(path, folder)]
        return self._add(
            "prepare",
            modality,
            "01",
            {"modality": modality, "data": part.data, "features": part.features},
            alone=len({arm.modality for arm in self.arms}) == 1,
            sources=[folder, *outside] if folder else outside,
            places={"data_folder": folder and str(folder), "regions": regions and str(regions)},
        )

    def _evaluate(self, arm: ResolvedArm, seed: int) -> Stage:
        title, cache = f"{arm.modality} {arm.name}, seed {seed}", {"cache": str(self.work / "cache")}
        inputs = prepared = {"prepared": self.prepared[arm.modality]}
        if arm.augment.method != "none":
            table = [PACKAGE / "augmentation/wordnet.tsv.gz"] if arm.augment.method == "synonym" else []
            settings = {"settings": arm.augment, "seed": 0 if arm.augment.method == "repeat" else seed}
            augmented = self._add("augment", title, "02", settings, inputs=prepared, sources=table, places=cache)
            inputs = prepared | {"augmented": augmented}
        number = "03" if arm.modality == "image" else "04"
        settings = {"size": arm.size, "settings": arm.train, "seed": seed}
        trained = self._add("train", title, number, settings, inputs=inputs, places=cache)
        settings = {"settings": self.study.parts[arm.modality].evaluate, "seed": seed}
        return self._add("evaluate", title, "05", settings, inputs=prepared | {"trained": trained}, places=cache)


def _within(path: Path, folder: Path | None) -> bool:
    return folder is not None and path.resolve().is_relative_to(folder.resolve())


def models_needed(stage: Stage) -> list[tuple[str, bool]]:
    """The Hugging Face models or folders that a stage loads, and whether it needs their weights."""
    given = stage.parameters
    if stage.kind == "prepare" and given["modality"] == "image" and not stage.places["regions"]:
        return [(given["features"]["backbone"], True)]
    if stage.kind == "augment" and given["settings"]["method"] == "bert":
        return [(given["settings"]["model"], True)]
    if stage.kind == "train" and given["size"]["architecture"] == "bert":
        size = BertSize(**given["size"])
        return [(size.source, size.pretrained)]
    return []
