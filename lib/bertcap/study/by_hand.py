"""Where a notebook reads and writes. In a study the runner says so. By hand, each takes up what the last one wrote.

Work by hand goes to results/by_hand/, and the runs that notebook 05 scores there make up a study of that name.
"""

import inspect
import json
import linecache
import os
from pathlib import Path
from typing import Any, NamedTuple

from bertcap.config.arms import source_of_words
from bertcap.config.locations import HOME, examples_file, find_notebook
from bertcap.config.models import model_name, size_from
from bertcap.config.settings import Augment, Data
from bertcap.data.corpus import load_corpus
from bertcap.data.export import human_markers, withhold
from bertcap.errors import InputError
from bertcap.study.written import publish_files, put
from bertcap.system.storage import RUN_SCORES, as_gzip, as_json, digest, file_digest, read_json, write_json, write_text
from bertcap.training.finished import stage_folder

NAME, NOTE, CELL = "by_hand", "by_hand.json", "cell.txt"
NOTEBOOKS = {"prepare": "01", "augment": "02", "train": "03", "evaluate": "05"}
TAKEN_UP_BY = {
    "prepare": "Notebooks 02 to 04",
    "augment": "Notebooks 03 and 04",
    "train": "Notebook 05",
    "evaluate": "Notebook 06",
}
SOUNDS = {  # notebook 01's parameters, where notebook 04 is opened first
    "modality": "audio",
    "data": {"layout": "soundscapes", "items": [600, 40, 40], "seconds": 3},
    "features": {"channels": 8, "frozen": True, "tagging_epochs": 6},
}
Given = str | Path | None


def project() -> Path:
    return Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()


def _work() -> Path:
    return project() / "results" / NAME / "work"


def _shown(path: Path) -> str:
    return Path(os.path.relpath(path, project())).as_posix()


def _finished(kind: str) -> dict[Path, dict[str, Any]]:
    """The folders that notebooks of this kind have finished by hand, the oldest first, each with its note."""
    notes = sorted(_work().glob(f"{kind}-*/{NOTE}"), key=lambda path: int(path.parent.name.rpartition("-")[2]))
    return {path.parent: read_json(path, NAME) for path in notes}


def _newest(kind: str, defaults: dict[str, Any] | None = None, **wanted: Any) -> Path:
    """If there is none yet, its notebook is run now, as it stands or with these `defaults`."""

    def found() -> list[Path]:
        return [folder for folder, note in _finished(kind).items() if wanted.items() <= note.items()]

    if not found():
        from bertcap.study.kernels import execute

        notebook = find_notebook(NOTEBOOKS[kind], project() / "params/by_hand.yml")
        print(f"Running {notebook.name} first, since it has written nothing yet.")
        scratch = _new_folder("first")
        execute(
            notebook, scratch / "ran.ipynb", scratch / "log.txt", defaults or {}, {}, scratch / "lock", teaching=False
        )
    print(f"Reads {_shown(found()[-1])}.")
    return found()[-1]


def _new_folder(kind: str) -> Path:
    taken = [int(path.name.rpartition("-")[2]) for path in _work().glob(f"{kind}-*")]
    folder = _work() / f"{kind}-{max(taken, default=0) + 1}"
    folder.mkdir(parents=True)
    put(_work().parent / ".gitignore", b"*\n")
    return folder


def output_folder(kind: str, given: Given) -> Path:
    """By hand it is a new one each time, so that no earlier result can pass for that of an edited cell."""
    if not given:
        folder = _new_folder(kind)
        cell = linecache.getlines(inspect.stack(0)[1].filename)  # the calling one, which for a run holds its loop
        write_text(folder / CELL, "".join(cell))
        return folder
    Path(given).mkdir(parents=True, exist_ok=True)
    return Path(given)


def features(given: Given, modality: str | None = None) -> Path:
    """Notebook 01's output."""
    if given:
        return Path(given)
    if modality is None:
        return _newest("prepare")
    return _newest("prepare", SOUNDS if modality == "audio" else None, modality=modality)


def copies(given: Given | bool, prepared: Path) -> Path | None:
    """Notebook 02's newest output for these features, if they were made by hand. False asks for none."""
    if given is not None:
        return Path(str(given)) if given else None
    own = [folder for folder, note in _finished("augment").items() if Path(note["prepared"]) == prepared]
    if own and (prepared / NOTE).exists():
        print(f"Reads {_shown(own[-1])}. Set augmented = False to train without those copies.")
        return own[-1]
    return None


def fresh_function(given: dict[str, Any] | None, augmented: Path | None) -> Augment | None:
    """Notebook 02's settings, if it drew fresh copies by a function."""
    if not given and augmented and (augmented / NOTE).exists():
        given = read_json(augmented / NOTE, NAME)["settings"]
    rule = Augment(**given or {})
    return rule if rule.method == "function" and rule.fresh else None


def augmenters(given: list[dict[str, Any]] | None, prepared: Path) -> list[dict[str, Any]]:
    """Those that notebook 02 has run by hand on these features, so that all runs on them share their words."""
    if given is not None or not (prepared / NOTE).exists():
        return given or []
    own = _data_and_features(prepared)
    notes = (note for note in _finished("augment").values() if _data_and_features(Path(note["prepared"])) == own)
    sources = dict.fromkeys(source_of_words(Augment(**note["settings"])) for note in notes)
    return [source.model_dump() for source in sources if source]


def cache_folder(given: Given, prepared: Path) -> Path | None:
    if given:
        return Path(given)
    return _work() / "cache" if (prepared / NOTE).exists() else None


def run(trained: Given, prepared: Given) -> tuple[Path, Path]:
    """Notebook 03's or 04's output, and the features that it was trained on. A study's run folder serves too."""
    folder = Path(trained) if trained else _newest("train")
    if prepared:
        return stage_folder(folder, "train"), Path(prepared)
    if (folder / NOTE).exists():
        return folder, Path(read_json(folder / NOTE, NAME)["prepared"])
    return stage_folder(folder, "train"), stage_folder(folder, "prepare")


def study_folder(name: str, given: Given = None) -> Path:
    """The results of a study: this project's, or else those that come with a clone."""
    if given:
        return Path(given)
    if name == NAME:
        _newest("evaluate")
    places = [home / "results" / name for home in (project(), HOME)]
    for place in places:
        if (place / "study.json").exists():
            return place
    raise InputError(f"{places[0]} holds no results. Run that study, or use a clone, which has the recorded ones")


def wrote(folder: Path, **note: Any) -> None:
    """By hand: say what was written, and leave a `note` of what it was made from for the next notebook."""
    if folder.parent != _work():
        return
    kind = folder.name.rpartition("-")[0]
    if kind not in TAKEN_UP_BY:
        print(f"Wrote {_shown(folder)}.")
        return
    write_json(folder / NOTE, NAME, json.loads(json.dumps(note, default=lambda path: str(Path(path).absolute()))))
    if kind == "evaluate":
        _publish()
    print(f"Wrote {_shown(folder)}. {TAKEN_UP_BY[kind]} will take it up.")


def _data_and_features(prepared: Path) -> str:
    """The same for two executions of notebook 01 that made the same."""
    about = read_json(prepared / "features.json", "features")["about"]
    return digest([read_json(prepared / "audit.json", "audit")["hash"], about])


def _publish() -> None:
    """The study `by_hand`: for each modality, every scored run on the data and features of the last one."""
    scored = {
        folder: (Path(note["trained"]), Path(note["prepared"]))
        for folder, note in _finished("evaluate").items()
        if Path(note["trained"], NOTE).exists() and Path(note["prepared"], NOTE).exists()
    }
    modality_of = {prepared: read_json(prepared / NOTE, NAME)["modality"] for _, prepared in scored.values()}
    newest = {modality_of[prepared]: prepared for _, prepared in scored.values()}
    study: dict[str, Any] = {"name": NAME, "title": "The runs that you scored by hand", "note": None, "overrides": []}
    study |= {"parts": {}, "claims": {modality: {} for modality in newest}, "arms": []}
    files, examples = {}, {}
    for modality, prepared in newest.items():
        note = read_json(prepared / NOTE, NAME)
        data = Data(**note["data"])
        about = read_json(prepared / "features.json", "features")["about"]
        audit = read_json(prepared / "audit.json", "audit")
        study["parts"][modality] = {"data": data.model_dump(), "features": about, "audit": audit, "extractions": 1}
        examples[modality] = {"prepared": str(prepared), "media": note["media"], "augmented": {}}
        human = set() if data.redistribute else human_markers(load_corpus(prepared)["caption"])
        own = {folder: inputs for folder, inputs in scored.items() if modality_of[inputs[1]] == modality}
        alike = [folder for folder, (_, its) in own.items() if _data_and_features(its) == _data_and_features(prepared)]
        if len(alike) < len(own):
            print(f"Notebooks 06 and 07 leave out {len(own) - len(alike)} earlier scorings, on other data or features.")
        variants: list[_Variant] = []
        for folder in alike:
            trained = own[folder][0]
            made, arm = read_json(trained / NOTE, NAME), _arm(variants, modality, trained)
            name = f"{modality}-{arm['name']}-seed{made['seed']}"
            arm["runs"][name] = made["seed"]
            arm["seeds"] = sorted(arm["runs"].values())
            if made["augmented"]:
                examples[modality]["augmented"][arm["name"]] = made["augmented"]
            stages = {"prepare": own[folder][1], "augment": made["augmented"], "train": trained, "evaluate": folder}
            folders = {kind: f"../../work/{Path(path).name}" for kind, path in stages.items() if path}
            evaluation = withhold(read_json(folder / "evaluation.json", "evaluation"), human)
            files[f"runs/{name}/{RUN_SCORES}"] = as_gzip("evaluation", evaluation)
            files[f"runs/{name}/record.json"] = as_json("record", {"folders": folders}).encode()
        study["arms"] += [variant.entry for variant in variants]
    publish_files(files | {"study.json": as_json("study", study).encode()}, _work().parent, "runs")
    put(examples_file(_work().parent), json.dumps(examples).encode())


class _Variant(NamedTuple):
    made_by: str  # a hash of its settings, its copies' and its loop's cell
    histories: dict[int, str]  # hashes, by seed
    entry: dict[str, Any]  # of study.json


def _arm(variants: list[_Variant], modality: str, trained: Path) -> dict[str, Any]:
    """The entry of study.json that this run belongs to. A new one joins `variants`, and is numbered as its run is.

    Runs that were made alike are one arm. But where a seed gives another history than before, another cell was edited.
    """
    described, made = read_json(trained / "captioner.json", "captioner"), read_json(trained / NOTE, NAME)
    augmented = Path(made["augmented"]) if made["augmented"] else None
    copied = read_json(augmented / NOTE, NAME) if augmented and (augmented / NOTE).exists() else {}
    augment = Augment(**copied.get("settings", {}))
    settings = {"size": described["size"], "train": described["train"], "augment": augment.model_dump()}
    made_by = digest([settings, copied.get("subset"), described.get("vocab_size"), file_digest(trained / CELL)])
    history = digest(read_json(trained / "training.json", "training")["history"])
    for variant in reversed(variants):
        if variant.made_by == made_by and variant.histories.setdefault(made["seed"], history) == history:
            return variant.entry
    model = model_name(size_from(described["size"]))
    name = f"{model}_{augment.method}_{trained.name.rpartition('-')[2]}"
    edits = read_json(augmented / "summary.json", "augmented") if augmented else None
    entry = {"modality": modality, "name": name, "base": name, "model": model, "edits": edits, "runs": {}, "point": {}}
    entry |= settings | dict.fromkeys(["label", "not_run", "search", "planned"])
    variants.append(_Variant(made_by, {made["seed"]: history}, entry))
    return entry
