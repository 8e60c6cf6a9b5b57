"""From a run's published folder, results/<study>/runs/<run>, to what it learnt from and what it wrote."""

import os
from pathlib import Path

import pandas as pd

from bertcap.config.locations import SHIPPED
from bertcap.data.corpus import load_corpus
from bertcap.errors import InputError
from bertcap.system.storage import RUN_SCORES, read_json


def _folders(run: Path) -> dict[str, str]:
    if not (run / RUN_SCORES).exists():
        names = " and ".join(sorted(path.name for path in SHIPPED.iterdir() if path.is_dir()))
        raise InputError(
            f"{run} is not a run's folder; those are under results/<study>/runs/, and bertcap ships {names}"
        )
    return read_json(run / "record.json", "record")["folders"]


def stage_folder(run: Path, stage: str) -> Path:
    """The work folder of one of the run's stages. A training stage's own folder stands for itself.

    So does the name of a captioner that ships with bertcap, unless there is a folder of that name.
    """
    if not run.exists() and len(run.parts) == 1 and (SHIPPED / run).is_dir():
        run = SHIPPED / run
    if stage == "train" and (run / "captioner.json").exists():
        return run
    if not (folder := run / _folders(run)[stage]).is_dir():
        raise InputError(f"{run} has its scores, but not its weights and data, which stay in work/; run the study here")
    return folder


def run_captions(run_folder: str | os.PathLike[str], which: str) -> pd.DataFrame:
    """Columns id, file, split and caption, ready for `export_captions`.

    `training`: the whole data set, with this run's augmented training captions. `predictions`: its test captions,
    which are also there on a clone, without the column file.
    """
    if which not in ("training", "predictions"):
        raise InputError(f"which must be 'training' or 'predictions', not {which!r}")
    run = Path(run_folder)
    at_hand = (run / _folders(run)["prepare"]).is_dir()
    if which == "predictions":
        evaluation = read_json(run / RUN_SCORES, "evaluation")
        items = pd.DataFrame({"id": evaluation["ids"], "split": "test"})
        if at_hand:
            files = load_corpus(stage_folder(run, "prepare")).drop_duplicates("id").set_index("id")["file"]
            items.insert(1, "file", items["id"].map(files))
        return items.assign(caption=list(evaluation["phases"].values())[-1]["captions"])
    corpus = load_corpus(stage_folder(run, "prepare"))[["id", "file", "split", "caption"]]
    if "augment" not in _folders(run):
        return corpus
    copies = read_json(stage_folder(run, "augment") / "augmented.json", "augmented")["columns"]
    train = corpus.iloc[copies["source"]].assign(caption=copies["caption"])
    return pd.concat([train, corpus[corpus["split"] != "train"]], ignore_index=True)
