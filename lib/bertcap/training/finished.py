"""From a run's published folder, results/<study>/runs/<run>, to what it learnt from and what it wrote."""

import os
from pathlib import Path

import pandas as pd

from bertcap.config.arms import final_phase
from bertcap.config.locations import SHIPPED
from bertcap.data.captions import caption_rows, other_splits
from bertcap.data.corpus import load_corpus
from bertcap.data.export import restored
from bertcap.errors import InputError
from bertcap.system.storage import RUN_SCORES, read_json, read_run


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
    folder = run / _folders(run)[stage]
    if not folder.is_dir():
        raise InputError(f"{run} has its scores, but not its weights and data, which stay in work/; run the study here")
    return folder


def run_captions(
    run_folder: str | os.PathLike[str], which: str, references: str | os.PathLike[str] | None = None
) -> pd.DataFrame:
    """Columns id, file, split and caption, ready for `export_captions`.

    `training`: the whole data set, with this run's augmented training captions. `predictions`: the test captions of
    its first draw, which are also there on a clone, without the column file, unless the study was thinned. There, those
    that equal a human caption are withheld, unless `references` names a caption file that has them.
    """
    if which not in ("training", "predictions"):
        raise InputError(f"which must be 'training' or 'predictions', not {which!r}")
    run = Path(run_folder)
    if which == "predictions":
        return run_draws(run, references)[0]
    if references:
        raise InputError("references serve to restore predictions, and the training captions need none")
    corpus = load_corpus(stage_folder(run, "prepare"))[["id", "file", "split", "caption"]]
    if "augment" not in _folders(run):
        return corpus
    copies = read_json(stage_folder(run, "augment") / "augmented.json", "augmented")["columns"]
    train = corpus.iloc[copies["source"]].assign(caption=copies["caption"])
    return pd.concat([train, corpus[corpus["split"] != "train"]], ignore_index=True)


def run_draws(run: Path, references: str | os.PathLike[str] | None = None) -> list[pd.DataFrame]:
    """The final model's test captions, as a table for each draw."""
    folders, evaluation = _folders(run), read_run(run)
    work = run / folders["evaluate"] / "evaluation.json"
    if work.exists():
        own = read_json(work, "evaluation")
        if final_phase(own)["items"] == final_phase(evaluation)["items"]:
            evaluation = own  # nothing is withheld in the work folder
    final, table = final_phase(evaluation), pd.DataFrame({"id": evaluation["ids"], "split": "test"})
    if final["captions"] is None:
        raise InputError(
            f"{run} has its scores, but not its captions, which its study keeps only for each arm's first seeds; "
            "name those runs' folders instead, joined by + for compare"
        )
    prepared = run / folders["prepare"]
    if prepared.is_dir():
        files = load_corpus(prepared).drop_duplicates("id").set_index("id")["file"]
        table.insert(1, "file", table["id"].map(files))
    draws = [final["captions"], *map(list, zip(*final.get("further_draws", []), strict=True))]
    if references:
        human = [*caption_rows(Path(references), scoring=True)["caption"], *other_splits(Path(references))]
        draws = [list(restored(dict(enumerate(captions)), human).values()) for captions in draws]
    return [table.assign(caption=captions) for captions in draws]
