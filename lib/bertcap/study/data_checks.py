"""Reading a study's data before any kernel starts, to find what its stages would stumble over."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from bertcap.augmentation.table import augment_corpus
from bertcap.config.settings import Augment, Train
from bertcap.data.audioset import read_labels
from bertcap.data.audit import Audit, content_hashes, first_twins, without_leaks
from bertcap.data.corpus import make_corpus
from bertcap.data.files import files_under
from bertcap.data.subsets import Subset, refuse_seen
from bertcap.data.vectors import is_audioset_archive, read_vectors
from bertcap.errors import InputError, listing
from bertcap.study.plan import Plan
from bertcap.study.preflight import check_test_items
from bertcap.study.stage import Stage


def check_data(plan: Plan, todo: Collection[Stage]) -> list[str]:
    """Notes on each data set. What stands in the way of the stages `todo` is added to `plan.problems`."""
    notes = []
    for modality, prepared in plan.prepared.items():
        data = plan.study.parts[modality].data
        if data.items and data.layout in ("scenes", "soundscapes"):
            notes += check_test_items(plan, modality, data.items[2])
        elif prepared.places["data_folder"]:
            own = [stage for stage in todo if prepared in (stage, stage.inputs.get("prepared"))]
            try:
                for note in _notes(plan, prepared, own):  # those before a problem help to explain it
                    notes.append(note)
            except InputError as error:
                plan.problems.append(str(error))
    return notes


def _notes(plan: Plan, prepared: Stage, todo: list[Stage]) -> Iterator[str]:
    modality, folder = prepared.parameters["modality"], Path(prepared.places["data_folder"])
    data, vectors = plan.study.parts[modality].data, prepared.places["vectors"] and Path(prepared.places["vectors"])
    listed, _ = make_corpus(data, modality, folder, plan.work, vectors)
    items, ready = (
        listed.drop_duplicates("id"),
        prepared.places["regions"] or prepared.parameters["features"]["vectors"],
    )
    present = items["file"].isin(set(files_under(folder))) | bool(ready)
    states, twins = present.map({True: "found", False: "missing"}), first_twins(items, folder, vectors)
    audit = Audit(without_leaks(items.assign(state=states, detail="", sha256=twins.where(present, ""))))
    counts = []
    for split, row in audit.counts.iterrows():
        counts.append(f"{split} {row['found']:,}" + (f" of {row.sum():,}" if row["found"] < row.sum() else ""))
    yield f"{modality} items{'' if ready else ' whose file is there'}: {', '.join(counts)}"
    if reading := listed.attrs.get("reading"):
        yield reading.removesuffix(".")
    corpus = audit.usable(listed).assign(content="")
    if plan.baselines:
        sizes = {"counts": audit.counts.to_dict("index"), "captions": corpus["split"].value_counts().to_dict()}
        plan.baselines.check_data(modality, sizes)
    yield from check_test_items(plan, modality, int(audit.counts["found"]["test"]))
    lost = audit.problems["file"]
    if len(lost):
        yield f"{len(lost):,} items would be left out as missing or duplicate, such as {listing(lost[:3])}"
    if any(_earlier_run(stage) for stage in todo):
        contents = content_hashes(corpus[corpus["split"] != "train"], folder, vectors)
        corpus = corpus.assign(content=[contents.get(item, "")[:16] for item in corpus["id"]])
    tried = set()
    for stage in todo:
        try:
            asks = _what_it_asks(stage)
            if asks not in tried:
                tried.add(asks)
                _try(stage, corpus)
        except InputError as error:
            plan.problems.append(str(error))


def _earlier_run(stage: Stage) -> tuple[str, str] | None:
    """The setting that names a run whose weights the stage takes, and that run's folder."""
    for setting, group, key in (("train.init", "settings", "init"), ("features.trunk", "features", "trunk")):
        folder = stage.local.get(group, {}).get(key)
        if folder and Path(folder, "captioner.json").exists():
            return setting, folder
    return None


def _what_it_asks(stage: Stage) -> str:
    """Runs that start from the same weights and keep as many items need to be tried only once."""
    if stage.kind == "train":
        return str([_earlier_run(stage), stage.parameters["settings"]["keep_items"]])
    return stage.key


def _try(stage: Stage, corpus: pd.DataFrame) -> None:
    given = stage.located
    if earlier := _earlier_run(stage):
        refuse_seen(corpus, Path(earlier[1]), earlier[0])
    if stage.kind == "prepare" and stage.places["vectors"]:
        source, ids = Path(stage.places["vectors"]), corpus["id"].unique().tolist()
        if given["data"]["layout"] == "audiocaps_labels":
            read_labels(source, ids)
        elif not is_audioset_archive(source):  # that takes minutes to read
            next(read_vectors(source, corpus, ids))
    elif stage.kind == "augment" and stage.local.get("settings", {}).get("file"):
        augment_corpus(corpus, Augment(**given["settings"]), 0, subset=Subset(**given.get("subset", {})))
    elif stage.kind == "train":
        Subset(keep_items=Train(**given["settings"]).keep_items).rows(corpus)
