"""`baselines:` sets a user's arms among those of a recorded study, with that study's data, settings and search."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bertcap.config.arms import Arm, final_phase, item_scores, recorded_arm, resolve_arms
from bertcap.config.keys import DESCRIPTIVE, keyed, without_paths
from bertcap.config.locations import HOME
from bertcap.config.schema import Study, resolve_claims, validated
from bertcap.config.settings import Features
from bertcap.errors import InputError, listing
from bertcap.metrics.catalogue import METRICS
from bertcap.system.storage import read_json, read_run

Values = dict[str, Any]
NOT_INHERITED = {"title", "note", "arms", "teaching", "baselines"}
FIXED = ("data", "features", "model", "augment", "train", "evaluate", "tune", "sweep")  # of a section
ADDED_TO = ("arms", "models")
FREE = {"folder", *DESCRIPTIVE}  # of its data, which is checked by its hash
ABSENT: Any = object()


def inherited(study: Study) -> Values:
    """What study.json keeps of a study's file, for the studies that build on it."""
    values = study.model_dump(mode="json", exclude_unset=True, exclude=NOT_INHERITED)
    for modality in study.parts:
        values[modality].pop("claims", None)
    return without_paths(values)


def find_baselines(written: object, study_file: Path) -> Path:
    """The folder is sought beside the study file, in the current folder, and then in the clone."""
    places = [place / Path(str(written)).expanduser() for place in (study_file.parent, Path(), HOME)]
    for place in places:
        if (place / "study.json").is_file():
            return place
    raise InputError(
        f"baselines: {written} is not a study's results folder. Our recorded ones are under results/ in a clone of "
        "the repository; give the path to one, or to a study that you have run"
    )


class Baselines:
    def __init__(self, folder: Path) -> None:
        self.folder, self.recorded = folder, read_json(folder / "study.json", "study")
        self.name, self.values = self.recorded["name"], self.recorded.get("file", {})
        if not self.values:
            raise InputError(f"baselines: {folder} does not hold its settings; run its study once with --only report")
        if self.recorded.get("baselines"):
            raise InputError(f"baselines: {folder} has baselines itself; add your arm to that study's file instead")

    def merged(self, own: Values) -> Values:
        """The user's file on top of the recorded one. A section that it does not name is left out."""
        if absent := own.keys() & {"image", "audio"} - self.values.keys():
            raise InputError(f"{min(absent)}: {self.name} has no such section")
        sections = {m: self._section(m, own[m]) for m in ("image", "audio") if isinstance(own.get(m), dict)}
        if "seeds" in own:
            sections = {modality: _without_seeds_of_points(section) for modality, section in sections.items()}
        shared = {key: value for key, value in self.values.items() if key not in ("image", "audio")}
        return shared | own | sections | {"baselines": str(self.folder)}

    def _section(self, modality: str, own: Values) -> Values:
        theirs, data = self.values[modality], own.get("data")
        moved = {key: data[key] for key in data.keys() & FREE} if isinstance(data, dict) else {}
        theirs = theirs | {"data": theirs["data"] | moved}
        if other := differences({key: own[key] for key in FIXED if key in own}, theirs, modality):
            raise InputError(
                f"{other[0]}. Recorded runs are baselines only with their own data and settings; put what your arm "
                "does differently under that arm, and choose its amount of data with `at`"
            )
        self._check_metrics(modality, own.get("claims"))
        section = own | theirs
        for key in ADDED_TO:
            added = own.get(key) or {}
            if not isinstance(added, dict):
                raise InputError(f"{modality}.{key}: should be a section of `key: value` lines")
            if taken := added.keys() & theirs.get(key, {}).keys():
                raise InputError(f"{modality}.{key}: {self.name} has {listing(sorted(taken))}; give yours another name")
            section[key] = theirs.get(key, {}) | added
        return section

    def _check_metrics(self, modality: str, claims: Any) -> None:
        written = [claim for claim in claims.values() if isinstance(claim, dict)] if isinstance(claims, dict) else []
        runs = [name for entry in self.recorded["arms"] if entry["modality"] == modality for name in entry["runs"]]
        if not (written and runs):
            return
        run = read_run(self.folder / "runs" / runs[0])
        usable = [metric for metric in METRICS if item_scores(final_phase(run), metric)]
        for claim in written:
            if (metric := claim.get("metric")) and metric not in usable:
                raise InputError(
                    f"{modality}.claims: the runs of {self.name} allow claims in {listing(usable)}, not {metric!r}"
                )
            if claim.get("measure", "test") != "test" and not run["validation_items"]:
                raise InputError(f"{modality}.claims: the runs of {self.name} allow only `measure: test`")

    def own_arms(self, study: Study, arms: list[Arm], written: Values) -> list[Arm]:
        """Of the merged study's `arms`, those that the user has `written`. They get the recorded shared vocabulary."""
        theirs = validated(Study, self.values)
        if unrun := study.parts.keys() - self.recorded["parts"].keys():
            raise InputError(f"{min(unrun)}: {self.name} has no runs of this section")
        if study.tune_seeds != theirs.tune_seeds:
            raise InputError(f"tune_seeds: your arm has the search of {self.name}, on {listing(theirs.tune_seeds)}")
        then = resolve_arms(theirs)
        augmenters = {arm.modality: arm.augmenters for arm in then}
        own = [arm for arm in arms if arm.base not in theirs.parts[arm.modality].arms]
        if not own:
            raise InputError(f"there is no arm to set beside those of {self.name}; add one under arms")
        if unnamed := {name for arm in own for name in arm.code} - _texts(written):
            raise InputError(f"{self.name} would run {min(unnamed)} for your arm; if you trust it, name it yourself")
        for modality, part in study.parts.items():
            self._check_features(modality, part.features)
        for entry in self.beside(own):
            self._check_settings(entry, then)
        self._check_claims(study, own)
        return [replace(arm, augmenters=augmenters[arm.modality]) for arm in own]

    def beside(self, own: list[Arm]) -> list[Values]:
        """The entries of study.json for the recorded arms, at the points of the sweep where the `own` ones run."""
        points = [(arm.modality, arm.point) for arm in own]
        return [entry for entry in self.recorded["arms"] if (entry["modality"], entry["point"]) in points]

    def _check_features(self, modality: str, features: Features) -> None:
        """The stored settings are those of the study's file, which may have been edited after its runs."""
        ran, now = self.recorded["parts"][modality]["features"]["settings"], without_paths(features.model_dump())
        counted = features.changed() | (ran.keys() & Features.model_fields.keys() if features.vectors else ran.keys())
        if other := differences({key: now[key] for key in sorted(counted)}, ran, f"{modality}.features"):
            raise InputError(f"baselines: {self.name} did not run with the settings that it holds: {other[0]}")

    def _check_settings(self, entry: Values, then: list[Arm]) -> None:
        """A default that has changed since would reach the user's arm alone."""
        ran = _counted(recorded_arm(entry))
        arm = next((arm for arm in then if (arm.modality, arm.name) == (entry["modality"], entry["name"])), None)
        now = list(map(_counted, arm.candidates or [arm])) if arm else [{}]
        if ran not in now:
            nearest = min(([*differences(one, ran, ""), *differences(ran, one, "")] for one in now), key=len)
            raise InputError(
                f"baselines: the arm {entry['name']} of {self.name} would not have its recorded settings today, so "
                f"that study must be run again ({nearest[0].key} differs)"
            )

    def _check_claims(self, study: Study, own: list[Arm]) -> None:
        """Nobody should train for an hour towards a claim that can get no verdict."""
        mine = {(arm.modality, arm.name) for arm in own}
        short = {(e["modality"], e["name"]) for e in self.beside(own) if len(e["runs"]) < len(e["seeds"])}
        for modality, claims in resolve_claims(study).items():
            for name, claim in claims.items():
                named = {(modality, arm) for arm in claim.arm + claim.over}
                if named & mine and named & short:
                    lacking = listing(sorted(arm for _, arm in named & short))
                    raise InputError(f"{modality}.claims.{name}: {self.name} lacks runs of {lacking}")

    def check_data(self, modality: str, audit: Values, features: Values | None = None) -> None:
        """`audit` is as in audit.json, or has only some of its keys. `features` is a feature store's `about`."""
        part = self.recorded["parts"][modality]
        other = list(map(str, differences(_sizes(audit), _sizes(part["audit"]), "")))
        if features and features["source"] != part["features"]["source"]:
            other.append(f"the features are from {features['source']} here, not {part['features']['source']}")
        if not other and audit.get("hash", part["audit"]["hash"]) != part["audit"]["hash"]:
            other.append("it has as many items and captions, but their ids, their words or their files differ")
        if other:
            raise InputError(f"this is not the {modality} data of {self.name}: {'; '.join(other)}")


def _without_seeds_of_points(section: Values) -> Values:
    """They would take the place of the user's own."""
    if not isinstance(section.get("sweep"), list):
        return section
    points = [{key: value for key, value in point.items() if key != "seeds"} for point in section["sweep"]]
    return section | {"sweep": points}


def _sizes(audit: Values) -> Values:
    items = {f"the number of {split} items": counts["found"] for split, counts in audit["counts"].items()}
    return items | {f"the number of {split} captions": count for split, count in audit["captions"].items()}


def _counted(arm: Arm) -> Values:
    return without_paths({"model": keyed(arm.size), "augment": keyed(arm.augment), "train": keyed(arm.train)})


def _texts(values: Any) -> set[str]:
    """Every text that stands as a value in a study file, at any depth."""
    if isinstance(values, dict | list):
        return set().union(*map(_texts, values.values() if isinstance(values, dict) else values))
    return {values} if isinstance(values, str) else set()


class Differing(NamedTuple):
    key: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        recorded = "is not given" if self.theirs is ABSENT else f"is {self.theirs}"
        return f"{self.key} is {self.ours} here, and {recorded} in the recorded study"


def differences(ours: Any, theirs: Any, key: str) -> list[Differing]:
    """Each value that `ours` gives, and that `theirs` does not have."""
    if not (isinstance(ours, dict) and (theirs is ABSENT or isinstance(theirs, dict))):
        return [] if ours == theirs else [Differing(key, ours, theirs)]
    known: Values = {} if theirs is ABSENT else theirs
    found = []
    for name, value in ours.items():
        found += differences(value, known.get(name, ABSENT), f"{key}.{name}".lstrip("."))
    return found
