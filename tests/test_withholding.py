"""Under `redistribute: false` no human caption leaves work/, and the published runs can still be scored."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bertcap
from bertcap import InputError
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.config.settings import Data
from bertcap.data.export import LOST, human_markers, is_withheld, marker, restored, withhold
from bertcap.data.layouts import layout_captions
from bertcap.metrics.tokenizer import tokenize
from bertcap.study.cli import main

ON_HUMAN_CAPTIONS = {
    **dict.fromkeys(["flickr8k", "flickr8k_best", "flickr8k_fair", "flickr8k_m2"], "flickr8k/Flickr8k.token.txt"),
    **dict.fromkeys(["audiocaps_labels", "audiocaps_large"], "audiocaps/test.csv"),
    "musiccaps": "musiccaps/musiccaps-public.csv",
}
STUDY = """
threads: 1
image:
  data: {layout: table, folder: own, captions: captions.csv, redistribute: false}
  features: {vectors: v.npz}
  models: {m2: {width: 32, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0, dropout: 0}}
  train: {updates: 80, validations: 2, schedule: one_cycle, lr: 1e-2, scst_epochs: 0, min_count: 1, beams: [1]}
  evaluate: {metrics: [CIDEr], tokenizer: bertcap}
  arms: {none: }
"""


def test_a_recited_caption_is_withheld_without_its_brackets_and_hyphens_too():
    human, recited = ["A kettle (copper) hums, high-pitched."], "a kettle copper hums high pitched"
    (shared,) = withhold({"phases": {"xe": {"captions": [recited]}}}, human_markers(human))["phases"]["xe"]["captions"]
    assert is_withheld(shared)
    assert tokenize(restored({0: shared}, human)[0]) == recited.split()


def test_a_caption_with_a_human_captions_words_is_withheld_and_found_again():
    phase = {"captions": ["a kettle hums twice", "a kettle hums"], "items": {"CIDEr": [80.25, 3.5]}}
    shared = withhold({"phases": {"xe": phase}}, {marker("A kettle  hums, twice.")})["phases"]["xe"]
    assert (list(map(is_withheld, shared["captions"])), shared["items"]) == ([True, False], phase["items"])
    captions = dict(enumerate(shared["captions"]))
    assert restored(captions, ["A pot.", "A kettle hums twice."]) == {0: "a kettle hums twice", 1: "a kettle hums"}
    with pytest.raises(InputError, match="1 of these predictions are withheld"):
        restored(captions, ["A pot."])
    with pytest.raises(InputError, match="cannot be scored again"):
        restored({0: LOST}, ["A kettle hums twice."])


@pytest.mark.slow
def test_a_study_publishes_no_caption_that_its_model_recites(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("data/own").mkdir(parents=True)
    things, rng = ["kettle", "lantern", "walrus"], np.random.default_rng(0)
    splits = ["train"] * 9 + ["val"] * 3 + ["test"] * 3
    table = pd.DataFrame({"id": [f"p{n}" for n in range(15)], "split": splits})
    table["caption"] = [f"A {things[n % 3]} hums {'softly' if n < 9 else 'along'}." for n in range(15)]
    table.to_csv("data/own/captions.csv", index=False)
    np.savez("data/own/v.npz", **{f"p{n}": 5 * np.eye(12)[n % 3] + rng.normal(0, 0.1, 12) for n in range(15)})
    Path("s.yml").write_text(STUDY)
    for flags in ([], ["--only", "report", "--force"]):
        assert main(["s.yml", *flags]) == 0
        for path in (path for path in Path("results").rglob("*") if path.is_file() and "work" not in path.parts):
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            assert b"hums" not in content, path
    run, recorded = Path("results/s/runs/image-none-seed0"), bertcap.load_study("results/s").scores["CIDEr"][0]
    own = bertcap.run_captions(run, "predictions")["caption"].tolist()
    assert own == [f"a {thing} hums softly" for thing in things]
    shutil.rmtree("results/s/work")
    for predictions in (run, "results/s/predictions/image-none-seed0.csv"):
        assert bertcap.score(predictions, "data/own/captions.csv").corpus["CIDEr"] == pytest.approx(recorded)
        capsys.readouterr()
        assert main(["score", str(predictions), "data/own/captions.csv", "--metrics", "CIDEr", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["scores"]["CIDEr"] == pytest.approx(recorded)
        with pytest.raises(InputError, match="references lack"):
            bertcap.score(predictions, table[table["split"] == "test"])
    with pytest.raises(InputError, match="another scorer"):
        bertcap.export_captions(bertcap.run_captions(run, "predictions"), "r.json", "coco_results")
    found = bertcap.run_captions(run, "predictions", "data/own/captions.csv")["caption"]
    assert list(map(bertcap.tokenize, found)) == list(map(bertcap.tokenize, own))


@pytest.mark.parametrize("name", ON_HUMAN_CAPTIONS)
def test_no_recorded_run_holds_a_human_caption_and_each_scores_as_recorded(real_data, name):
    study = Results(HOME / "results" / name)
    (part,) = study.parts.values()
    captions = layout_captions(Data(**part["data"]), real_data / part["data"]["folder"])
    human = human_markers(captions)
    runs = [run for arm in study.all_arms for run in arm.runs.values()]
    written = {text for run in runs for found in run["phases"].values() for text in found["captions"] or []}
    assert len(written) > 100
    assert not human & set(map(marker, written))
    assert set(filter(is_withheld, written)) - {LOST} <= human
    arm = next(arm for arm in study.all_arms if arm.runs and LOST not in arm.finals()[0]["captions"])
    run = study.run_folder(arm, 0)
    scores = bertcap.score(run, real_data / ON_HUMAN_CAPTIONS[name], metrics=["CIDEr"], subset=True)
    assert scores.corpus["CIDEr"] == pytest.approx(arm.finals()[0]["corpus"]["CIDEr"], abs=0.02)


def test_recorded_arms_compare_alike_with_and_without_references_unless_their_captions_are_lost(real_data):
    large, references = HOME / "results/audiocaps_large", real_data / "audiocaps/test.csv"
    sides = [[large / f"runs/audio-{arm}-seed{seed}" for seed in range(3)] for arm in ("bert_tiny", "bert_tiny_random")]
    recorded, again = bertcap.compare(*sides), bertcap.compare(*sides, references)
    assert (again.mean, *again.interval) == pytest.approx((recorded.mean, *recorded.interval), abs=0.02)
    with pytest.raises(InputError, match="cannot be scored again"):
        bertcap.score(large / "runs/audio-bert_base-seed0", references)
