"""A study as a graph of notebook runs: prepare → augment → train → evaluate, with the searches before the runs."""

import glob
from collections.abc import Container, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bertcap.config.arms import Arm, recorded_arm
from bertcap.config.baselines import Baselines
from bertcap.config.keys import DESCRIPTIVE, PATHS, keyed
from bertcap.config.locations import PACKAGE, SHIPPED, find_notebook, slug
from bertcap.config.models import NeighboursSize, OwnSize, admits_copies
from bertcap.config.schema import Study, resolve_claims
from bertcap.config.settings import Augment, Evaluate, ImageFeatures, Settings
from bertcap.data.files import SUFFIXES
from bertcap.data.sources import (
    CLASSES,
    SEGMENTS,
    SOURCES,
    Source,
    data_folder,
    region_source,
    table_patterns,
    vector_source,
)
from bertcap.errors import InputError
from bertcap.study.stage import KINDS, Stage
from bertcap.system.storage import RUN_SCORES, TRIAL_SCORES, TRUNK

RUNS = {"init": "train.init", "trunk": "features.trunk"}  # the settings that name a finished run
CODE = {"function": "augment.function", "loss": "train.loss", "architecture": "architecture"}  # those that name code
FEATURE_FILES = ["*.npy", "*.npz", "*.tsv*", "*.tfrecord"]  # where the data folder itself is that of the features


@dataclass(eq=False)
class PlannedRun:
    arm: Arm
    seed: int
    last: Stage  # its evaluation
    not_run: str | None = None  # why an optional arm is left out
    recorded: dict[str, Any] | None = None  # its published record, if that is kept instead of running it
    recorded_as: str = ""  # the name that it was published under
    files: dict[str, bytes] = field(default_factory=dict)  # what it publishes, once that has been read

    @property
    def name(self) -> str:
        return f"{self.arm.modality}-{slug(self.arm.name)}-seed{self.seed}"

    @property
    def scores(self) -> Path:
        """Where its scores are published, within the study's results. Its record stands beside them."""
        return Path("runs", self.name, RUN_SCORES)

    @property
    def train(self) -> Stage:
        return self.last.inputs.get("trained", self.last)

    @property
    def stages(self) -> list[Stage]:
        return list(dict.fromkeys([*self.train.inputs.values(), self.train, self.last]))

    @property
    def pending(self) -> bool:
        """Its arm's search has not chosen yet, so its stages are only a guess."""
        return bool(self.arm.candidates) and not self.arm.chosen


class Trial(PlannedRun):
    """A run of one candidate of a search. It ends with training, so it never sees the test split."""

    @property
    def name(self) -> str:
        return self.train.key

    @property
    def scores(self) -> Path:
        return Path("tuning", self.name, TRIAL_SCORES)


class Plan:
    def __init__(self, file: Path, study: Study, arms: list[Arm], data: Path, work: Path) -> None:
        self.file, self.study, self.arms, self.data, self.work = file, study, list(arms), data, work
        self.claims = resolve_claims(study)
        self.problems: list[str] = []
        self.revisions: dict[str, str] = {}  # of Hugging Face models, by name; every stage reads this one
        self._known: dict[str, Stage] = {}
        self.prepared = {m: self._prepare(m, data) for m in study.parts if any(arm.modality == m for arm in arms)}
        self.baselines = Baselines(Path(study.baselines)) if study.baselines else None
        self.trials = [
            Trial(tried, seed, self._train(_as_tried(tried), seed, trial=True))
            for seed in study.tune_seeds
            for arm in arms
            for tried in map(arm.using, arm.candidates)
        ]
        turns = sorted(((turn, arm, seed) for arm in arms for turn, seed in enumerate(arm.seeds)), key=lambda t: t[0])
        self.runs = [PlannedRun(arm, seed, self._evaluate(arm, seed)) for _, arm, seed in turns]

    @property
    def compared(self) -> list[Arm]:
        """Its own arms, and its baselines."""
        return [*self.arms, *map(recorded_arm, self.baselines.beside(self.arms) if self.baselines else [])]

    def take_trunk(self, recorded: Path) -> None:
        """Hear the sounds through the CNN10 that a recorded study pre-trained, if it has one."""
        if "audio" in self.prepared and (recorded / TRUNK).exists():
            self.prepared["audio"].given = [recorded / TRUNK]

    def downloads(self, modality: str) -> list[tuple[Source, Path]]:
        """What --download would fetch, and into which folder. Photos are left out where region features serve."""
        part, places = self.study.parts[modality], self.prepared[modality].places
        data, found = part.data, places["data_folder"]
        if data.folder is None or (found and data.layout == "soundscapes") or places["vectors"]:
            return []
        folder = Path(found or self.data / data.folder)
        regions = isinstance(part.features, ImageFeatures) and part.features.regions
        served = regions and (regions != "auto" or region_source(regions, folder))
        wanted = (source for source in SOURCES.get(data.layout, []) if not (source.photos and served))
        return [(source, folder) for source in wanted if source.lacking_in(folder)]

    def trials_of(self, arm: Arm, candidate: Arm | None = None) -> list[Trial]:
        own = [trial for trial in self.trials if (trial.arm.modality, trial.arm.name) == (arm.modality, arm.name)]
        return [trial for trial in own if candidate is None or trial.arm.chosen is candidate]

    def choose(self, arm: Arm, candidate: Arm) -> None:
        """Give the arm's runs the settings that its search found best."""
        chosen = arm.using(candidate)
        self.arms = [chosen if other is arm else other for other in self.arms]
        for run in self.runs:
            if run.arm is arm:
                run.arm, run.last = chosen, self._evaluate(chosen, run.seed)

    def possible(self, run: PlannedRun) -> list[list[Stage]]:
        """The stages that a run would have with each candidate of its search."""
        arms = map(run.arm.using, run.arm.candidates)
        return [PlannedRun(arm, run.seed, self._evaluate(arm, run.seed)).stages for arm in arms]

    def stages(self, last: str = "evaluate", runs: Sequence[PlannedRun] | None = None) -> list[Stage]:
        """The stages of `runs`, or of all, up to the kind `last`: seed by seed, and each after its inputs."""
        runs = [*self.trials, *self.runs] if runs is None else runs
        ordered = dict.fromkeys(s for r in runs if not (r.not_run or r.recorded or r.pending) for s in r.stages)
        return [stage for stage in ordered if KINDS.index(stage.kind) <= KINDS.index(last)]

    def done(self, waiting: Container[Stage]) -> list[PlannedRun]:
        """The trials and runs that have scores while these stages are still to come."""
        every = [*self.trials, *self.runs]
        return [run for run in every if run.recorded or not (run.not_run or run.pending or run.last in waiting)]

    def _add(self, kind: str, title: str, number: str, settings: dict[str, Any], **rest: Any) -> Stage:
        stage = Stage(
            kind, title, find_notebook(number, self.file), self.work, dict(settings), pinned=self.revisions, **rest
        )
        for name, value in settings.items():
            if isinstance(value, Settings):
                stage.parameters[name] = value.model_dump(mode="json", exclude=DESCRIPTIVE)
                stage.keyed[name] = keyed(value)
                for key in _paths_of(value):
                    if written := stage.parameters[name].get(key):
                        self._locate(stage, name, key, written)
        if "augmenters" in settings:
            self._list_augmenters(stage, settings["augmenters"])
        stage.teaching = self.study.teaching and all(other.notebook != stage.notebook for other in self._known.values())
        return self._known.setdefault(stage.key, stage)

    def _list_augmenters(self, stage: Stage, augmenters: Sequence[Augment]) -> None:
        stage.parameters["augmenters"] = [
            augment.model_dump(include={"method", *augment.changed()}) for augment in augmenters
        ]
        located = deepcopy(stage.parameters["augmenters"])
        for values in located:
            for key in values.keys() & PATHS:
                if found := _found(values[key], [self.file.parent, Path()]):
                    values[key] = str(found)
                    stage.sources.append(found)
        stage.places = stage.places | {"augmenters": located}

    def _locate(self, stage: Stage, parameter: str, key: str, written: str) -> None:
        """A local file is sought beside the study file, then in the current folder; copies also beside the data."""
        name, colon, function = written.rpartition(":") if key in CODE else (written, "", "")
        folders = [self.file.parent, Path()]
        if key in RUNS:
            folders.append(SHIPPED)
        if key == "file" and (data := stage.inputs["prepared"].places["data_folder"]):
            folders.append(Path(data))
        if key in CODE and not (name.endswith(".py") and function.isidentifier()):
            self.problems.append(f"{CODE[key]} should read FILE.py:NAME, not {written!r}")
        elif found := _found(name, folders):
            found = self._trained(stage, key, found) if key in RUNS else found
            stage.local.setdefault(parameter, {})[key] = f"{found}{colon}{function}"
            (stage.scripts if key in CODE else stage.sources).append(found)
        elif key in ("file", *CODE, *RUNS):
            setting = (CODE | RUNS).get(key, "augment.file")
            self.problems.append(f"{setting}: {name} is in none of {', '.join(dict.fromkeys(map(str, folders)))}")

    def _trained(self, stage: Stage, key: str, run: Path) -> Path:
        """The folder of the weights of a run that `stage` starts from."""
        from bertcap.training.finished import stage_folder  # which brings pandas

        try:
            run = stage_folder(run, "train").resolve()
        except InputError as error:
            self.problems.append(f"{RUNS[key]}: {error}")
        if key == "trunk" and not (run / TRUNK).exists():
            self.problems.append(f"features.trunk: {run} has no frozen CNN10")
        stage.reads[run] = [TRUNK] if key == "trunk" else ["*.safetensors", "captioner.json"]
        return run

    def _prepare(self, modality: str, root: Path) -> Stage:
        part, folder, regions, vectors = self.study.parts[modality], None, None, None
        try:
            folder = data_folder(part.data, root)
            vectors = vector_source(part.features.vectors, part.data.layout, folder, [self.file.parent, Path(), root])
            if isinstance(part.features, ImageFeatures):
                regions = region_source(part.features.regions, folder)
        except InputError as error:
            self.problems.append(str(error))
        named = [
            path
            for path in (folder / part.data.captions if folder and part.data.captions else None, regions, vectors)
            if path
        ]
        reads = {vectors: [CLASSES, SEGMENTS]} if vectors and part.data.layout == "audiocaps_labels" else {}
        if folder:
            patterns = table_patterns(part.data) + [f"*{end}" for end in SUFFIXES[modality] if not (regions or vectors)]
            for path in filter(lambda path: _within(path, folder), named):
                inside = glob.escape(path.resolve().relative_to(folder.resolve()).as_posix())
                patterns += reads.get(path) or [inside, f"{inside}/*", *FEATURE_FILES * (inside == ".")]
            sidecars = part.data.captions and (folder / part.data.captions).is_dir()
            reads[folder] = [*patterns, "*.txt"] if sidecars else patterns
        places = {"data_folder": folder, "regions": regions, "vectors": vectors and vectors.absolute()}
        return self._add(
            "prepare",
            modality,
            "01",
            {"modality": modality, "data": part.data, "features": part.features},
            alone=len({arm.modality for arm in self.arms}) == 1,
            sources=[*filter(None, [folder]), *(path for path in named if not _within(path, folder))],
            reads=reads,
            places={name: path and str(path) for name, path in places.items()},
        )

    def _augment(self, arm: Arm, seed: int, title: str) -> Stage:
        """Seeds share the stage where it draws nothing that training uses, and sees the same captions."""
        given, train = arm.augment, arm.train
        seedless = given.method in ("repeat", "file") or given.fresh
        settings: dict[str, Any] = {"settings": given, "seed": 0 if seedless else seed}
        # Stored copies of single captions are made once for all the data, and each run takes its part.
        whole = given.method in ("repeat", "bert", "synonym") and not given.fresh
        if not whole and (amounts := train.changed() & {"train_fraction", "keep_items", "keep_captions"}):
            settings["subset"] = train.model_dump(include=amounts) | {"seed": seed}
        table = [PACKAGE / "augmentation/wordnet.tsv.gz"] if given.method == "synonym" else []
        inputs = {"prepared": self.prepared[arm.modality]}
        return self._add("augment", title, "02", settings, inputs=inputs, sources=table, places=self._cache)

    def _train(self, arm: Arm, seed: int, trial: bool = False) -> Stage:
        tried = "".join(f", {key} {value}" for key, value in arm.chosen.tuned.items()) if trial and arm.chosen else ""
        title, inputs = f"{arm.modality} {arm.name}{tried}, seed {seed}", {"prepared": self.prepared[arm.modality]}
        if arm.augment.method != "none":
            inputs["augmented"] = self._augment(arm, seed, f"{arm.modality} {arm.name}, seed {seed}")
        settings: dict[str, Any] = {"size": arm.size, "settings": arm.train, "seed": seed}
        if arm.augmenters and admits_copies(arm.size, arm.train):
            settings["augmenters"] = arm.augmenters
        number = "09" if isinstance(arm.size, NeighboursSize) else {"image": "03", "audio": "04"}[arm.modality]
        places, scripts = self._cache, []
        if arm.augment.method == "function" and arm.augment.fresh:  # training calls it again
            places["function"], scripts = inputs["augmented"].located["settings"], [*inputs["augmented"].scripts]
        return self._add("train", title, number, settings, inputs=inputs, places=places, scripts=scripts)

    def _evaluate(self, arm: Arm, seed: int) -> Stage:
        inputs = {"prepared": self.prepared[arm.modality], "trained": self._train(arm, seed)}
        settings = {"settings": self.study.parts[arm.modality].evaluate, "seed": seed}
        title = f"{arm.modality} {arm.name}, seed {seed}"
        places, scripts = self._cache, []
        if own := inputs["trained"].local.get("size", {}).get("architecture"):
            places["code"] = own.rpartition(":")[0]
            scripts.append(Path(places["code"]))
        stage = self._add("evaluate", title, "05", settings, inputs=inputs, places=places, scripts=scripts)
        stage.claims = self.claims_beside(arm)
        return stage

    def claims_beside(self, arm: Arm) -> list[dict[str, Any]]:
        """Those on other arms too, since they share the correction even if they are dropped before they run."""
        return [claim.model_dump(mode="json") for claim in self.claims[arm.modality].values()]

    @property
    def _cache(self) -> dict[str, Any]:
        return {"cache": str(self.work / "cache")}


def _paths_of(settings: Settings) -> tuple[str, ...]:
    """Those of its keys that may name a local file."""
    if isinstance(settings, OwnSize):  # the others are its own business
        return "architecture", "checkpoint"
    return () if isinstance(settings, Evaluate) else tuple(key for key in PATHS if key != "architecture")


def _as_tried(arm: Arm) -> Arm:
    """With `tuned_at`, a candidate is tried at another point of the sweep, and so shares that point's stage."""
    there = arm.chosen and arm.chosen.tried_as
    return replace(arm.using(there), name=there.name) if there else arm


def _found(name: str, folders: list[Path]) -> Path | None:
    paths = (folder / Path(name).expanduser() for folder in folders)
    return next((path.resolve() for path in paths if path.exists()), None)


def _within(path: Path, folder: Path | None) -> bool:
    return folder is not None and path.resolve().is_relative_to(folder.resolve())
