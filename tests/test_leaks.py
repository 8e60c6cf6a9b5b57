"""No run learns from what it is tested on, or from what the other arms are denied."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bertcap import InputError
from bertcap.augmentation.table import augment_corpus
from bertcap.config.locations import SHIPPED
from bertcap.config.settings import Augment, Data, Train
from bertcap.data.audit import audit_files
from bertcap.data.corpus import make_corpus
from bertcap.data.layouts import read_layout
from bertcap.data.subsets import Subset, refuse_seen, save_seen, seen_hashes
from bertcap.study.cli import main

TABLE = Data(layout="table", folder=".", captions="c.csv", held_out=0.2)
COLUMNS = ["id", "file", "split", "caption"]


def twice(folder, as_vectors):
    """Twenty items, each under two names."""
    names = [name for n in range(20) for name in (f"{n}.png", f"{n} (1).png")]
    for number, name in enumerate(names):
        Image.new("RGB", (8, 8), (number // 2, 0, 0)).save(folder / name)
    rows = {name: np.random.default_rng(number // 2).normal(size=16) for number, name in enumerate(names)}
    np.savez(folder / "v.npz", **rows)
    return pd.DataFrame({"file": names, "caption": "a thing"}), folder / "v.npz" if as_vectors else None


@pytest.mark.parametrize("as_vectors", [False, True])
def test_identical_items_share_our_split(tmp_path, as_vectors):
    table, vectors = twice(tmp_path, as_vectors)
    table.to_csv(tmp_path / "c.csv", index=False)
    corpus, _ = make_corpus(TABLE, "image", tmp_path, tmp_path, vectors)
    assert corpus["split"][::2].tolist() == corpus["split"][1::2].tolist()
    assert corpus["split"].value_counts().to_dict() == {"train": 24, "val": 8, "test": 8}
    assert audit_files(corpus, tmp_path, "image", vectors).problems.empty


@pytest.mark.parametrize("as_vectors", [False, True])
def test_under_a_users_split_the_less_held_out_copy_leaves(tmp_path, as_vectors):
    table, vectors = twice(tmp_path, as_vectors)
    splits = ["train", "test", "val", "train", "test", "val"] + ["val"] * 2 + ["train"] * 32
    table.assign(split=splits).to_csv(tmp_path / "c.csv", index=False)
    corpus, _ = make_corpus(TABLE, "image", tmp_path, tmp_path, vectors)
    kept = audit_files(corpus, tmp_path, "image", vectors).usable(corpus)
    assert set(corpus["file"]) - set(kept["file"]) == {"0.png", "1 (1).png", "2 (1).png"}


def test_identical_vectors_of_whole_numbers_are_found_too(tmp_path):
    table, vectors = twice(tmp_path, as_vectors=True)
    rows = {name: np.random.default_rng(n // 2).integers(256, size=32) for n, name in enumerate(table["file"])}
    np.savez(vectors, **{name: row.astype(np.uint8) for name, row in rows.items()})
    table.to_csv(tmp_path / "c.csv", index=False)
    corpus, _ = make_corpus(TABLE, "image", tmp_path, tmp_path, vectors)
    assert corpus["split"][::2].tolist() == corpus["split"][1::2].tolist()


def test_items_with_the_same_tags_are_not_taken_for_copies(tmp_path):
    table, vectors = twice(tmp_path, as_vectors=True)
    np.savez(vectors, **{name: np.eye(20)[number % 3] for number, name in enumerate(table["file"])})
    table.assign(split=["train", "train", "val", "test"] * 10).to_csv(tmp_path / "c.csv", index=False)
    corpus, _ = make_corpus(TABLE, "image", tmp_path, tmp_path, vectors)
    assert audit_files(corpus, tmp_path, "image", vectors).problems.empty


@pytest.mark.parametrize(
    ("file", "caption", "content", "seen"),
    [
        ("renamed.jpg", "Other words.", "c1", True),
        ("smaller/1.png", "a dog runs", "resized", True),
        ("1234567_0123abcdef.png", "Other words.", "resized", True),
        ("1.jpg", "Other words.", "another", False),
        ("2.jpg", "A red square.", "another", False),  # a caption that many items have
        ("4.jpg", "A bird sings.", "c4", False),  # it was only tested on
    ],
)
def test_a_run_knows_its_items_again(tmp_path, file, caption, content, seen):
    rows = [
        ("1", "1.jpg", "train", "A dog runs.", "c1"),
        ("2", "2.jpg", "train", "A red square.", "c2"),
        ("3", "1234567_0123abcdef.jpg", "train", "A red square.", "c3"),
        ("4", "4.jpg", "test", "A bird sings.", "c4"),
    ]
    first = pd.DataFrame(rows, columns=[*COLUMNS, "content"])
    save_seen(seen_hashes(first, Train(), 0, {}), tmp_path)
    other = pd.DataFrame([("9", "9.jpg", "train", "A fox.", "c9")], columns=first.columns)
    save_seen(seen_hashes(other, Train(init=str(tmp_path)), 0, {}), tmp_path / "second")  # it inherits them
    later = pd.DataFrame([("x", file, "test", caption, content)], columns=first.columns)
    for trained in (tmp_path, tmp_path / "second"):
        refuse_seen(later.assign(split="train"), trained, "train.init")
        if seen:
            with pytest.raises(InputError, match="was trained on 1 of"):
                refuse_seen(later, trained, "train.init")
        else:
            refuse_seen(later, trained, "train.init")


def test_the_shipped_captioners_know_their_training_items(real_data):
    photos, _ = make_corpus(Data(layout="flickr8k", folder="."), "image", real_data / "flickr8k", Path())
    refuse_seen(photos, SHIPPED / "flickr8k-photos", "train.init")
    with pytest.raises(InputError, match="trained on 6,000 of"):
        refuse_seen(photos.assign(split="test", caption="Other words."), SHIPPED / "flickr8k-photos", "train.init")
    sounds = pd.read_csv(real_data / "esc10/esc10.csv").assign(split="test", caption="A sound.")
    refuse_seen(sounds[sounds["fold"] > 3], SHIPPED / "esc10-sounds", "features.trunk")
    with pytest.raises(InputError, match="was trained on"):
        refuse_seen(sounds[sounds["fold"] <= 3], SHIPPED / "esc10-sounds", "features.trunk")


STUDY = """
threads: 1
image:
  data: {layout: table, folder: own, captions: captions.csv}
  features: {vectors: v.npz}
  models: {m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0}}
  train: {updates: 2, validations: 1, schedule: one_cycle, scst_epochs: 0, min_count: 1, beams: [1]}
  evaluate: {metrics: [CIDEr], tokenizer: bertcap}
  arms: {none: }
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/own").mkdir(parents=True)
    table = pd.DataFrame({"id": list("abcdefgh"), "split": ["train"] * 4 + ["val"] * 2 + ["test"] * 2})
    table.assign(caption="a thing").to_csv("data/own/captions.csv", index=False)
    np.savez("data/own/v.npz", ids=list("abcdefgh"), features=np.random.default_rng(0).normal(size=(8, 16)))
    Path("s.yml").write_text(STUDY)
    return table.assign(caption="a thing")


@pytest.mark.slow
def test_a_warm_start_that_has_seen_the_test_items_is_refused_before_any_work(project, capsys):
    assert main(["s.yml", "--out", "first"]) == 0
    shutil.copytree("data", "swapped")
    project.assign(split=project["split"].tolist()[::-1]).to_csv("swapped/own/captions.csv", index=False)
    warm = ["s.yml", "--set", "train.init=first/s/runs/image-none-seed0"]
    assert main([*warm, "--dry-run", "--no-probe"]) == 0
    assert main([*warm, "--data", "swapped"]) == 1
    assert "was trained on 4 of this study's validation and test items" in capsys.readouterr().err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("augment={method: file, file: captions.csv}", "include validation or test items"),
        ("features.vectors=few.npz", "has no vectors for 1 items"),
        ("features.vectors=twins.npz", "the val split has 0 usable items"),
        ("train.keep_items=5", "only 4 training items"),
    ],
)
def test_a_dry_run_finds_what_a_stage_would_stumble_over(project, capsys, setting, cause):
    np.savez("data/own/few.npz", ids=list("abcdefg"), features=np.ones((7, 16)))
    rows = np.random.default_rng(0).normal(size=(6, 16))
    np.savez("data/own/twins.npz", ids=list("abcdefgh"), features=rows[[0, 1, 2, 3, 4, 5, 4, 5]])
    assert main(["s.yml", "--dry-run", "--no-probe", "--set", setting]) == 1
    assert cause in capsys.readouterr().err


HUMAN = ["A brown dog runs along the sandy beach.", "The wet animal chases a gull near some waves."]
CORPUS = pd.DataFrame([("1", "1.jpg", "train", text) for text in HUMAN], columns=COLUMNS)
ONE = Subset(keep_captions=1)
(KEPT,) = ONE.rows(CORPUS)["caption"]
(DROPPED,) = set(HUMAN) - {KEPT}


def copies(tmp_path, rows, columns=("id", "caption")):
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "copies.csv", index=False)
    settings = Augment(method="file", file=str(tmp_path / "copies.csv"))
    return augment_corpus(CORPUS, settings, 0, subset=ONE)["caption"].tolist()


@pytest.mark.parametrize("copy", [DROPPED, DROPPED.upper().strip("."), f"Today {DROPPED}", " ".join(HUMAN)])
def test_a_copy_of_a_dropped_caption_is_refused(tmp_path, copy):
    with pytest.raises(InputError, match="keep_captions drops"):
        copies(tmp_path, [("1", copy)])


def test_resplit_sets_the_datas_own_split_aside(tmp_path):
    rows = [f"v{n:010},A song,{n < 30}" for n in range(40)]
    (tmp_path / "musiccaps.csv").write_text("\n".join(["ytid,caption,is_audioset_eval", *rows]))
    own, anew = (
        read_layout(Data(layout="musiccaps", folder=".", held_out=0.2, resplit=resplit), tmp_path, "audio")
        for resplit in (False, True)
    )
    assert own["split"].value_counts().to_dict() == {"test": 30, "train": 8, "val": 2}
    assert anew["split"].value_counts().to_dict() == {"train": 24, "test": 8, "val": 8}


def test_a_function_cannot_hand_back_the_dropped_captions_either(tmp_path):
    (tmp_path / "mine.py").write_text(f"def copies(table):\n    return {{1: {HUMAN}}}\n")
    with pytest.raises(InputError, match="keep_captions drops"):
        augment_corpus(CORPUS, Augment(method="function", function=f"{tmp_path}/mine.py:copies"), 0, subset=ONE)


def test_copies_of_kept_captions_are_used(tmp_path):
    assert copies(tmp_path, [("1", f"Today {KEPT}")]) == [KEPT, f"Today {KEPT}"]
    rows = [("1", f"Today {text}", text) for text in HUMAN] + [("1", "A pet outside.", "")]
    assert copies(tmp_path, rows, ("id", "caption", "original")) == [KEPT, f"Today {KEPT}", "A pet outside."]
    with pytest.raises(InputError, match="is not a caption of"):
        copies(tmp_path, [("1", "A pet.", "Unknown words.")], ("id", "caption", "original"))


@pytest.mark.slow
def test_an_edit_to_a_caption_file_or_to_what_a_function_reads_reruns(project, capsys):
    items = [{"id": row["id"], "split": row["split"], "caption": "a thing"} for row in project.to_dict("records")]
    Path("data/own/captions.yml").write_text(str(items))
    Path("ending.txt").write_text("here")
    Path("mine.py").write_text(
        "def copies(table):\n    return table.assign(caption=table['caption'] + ' ' + open('ending.txt').read())\n"
    )
    study = STUDY.replace("captions.csv", "captions.yml")
    Path("s.yml").write_text(
        study.replace("{none: }", "{mine: {augment: {method: function, function: 'mine.py:copies'}}}")
    )
    assert main(["s.yml", "--only", "augment"]) == 0

    def plan():
        capsys.readouterr()
        assert main(["s.yml", "--only", "augment", "--dry-run", "--no-probe"]) == 0
        return capsys.readouterr().out

    assert "to run" not in plan()
    Path("ending.txt").write_text("there")
    assert "augment   1 to run" in plan()
    Path("data/own/captions.yml").write_text(str(items).replace("thing", "stone"))
    assert "prepare   1 to run" in plan()
