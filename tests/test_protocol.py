"""The fair protocol through the real command: defaults, averaged runs, draws, the floor, the ceiling and SBERT."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

import bertcap
from bertcap.study.cli import main

pytestmark = pytest.mark.slow
STUDY = """
threads: 1
image:
  data: {layout: table, folder: pets, captions: captions.csv, redistribute: false}
  features: {vectors: v.npz}
  models:
    m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0}
  train: {schedule: averaged, epochs: 12, warmup_updates: 3, lr: 2e-2, scst_epochs: 0, min_count: 1, beams: [1],
          decode: consensus, consensus_samples: 2, consensus_draws: 3}
  evaluate: {metrics: [CIDEr, SBERT], tokenizer: bertcap}
  arms:
    none:
    repeated: {augment: {method: repeat}}
    synonyms: {augment: {method: synonym, p: 0.3}, train: {keep_items: 12}}
    brief: {train: {epochs: 1}}
    lookup: {model: neighbours}
  claims:
    1: {says: Unchanged copies help, arm: repeated, over: none}
    2: {says: Training helps, arm: none, over: lookup, metric: SBERT, paper: {difference: 2, baseline: 50, error: 1}}
"""
SOUNDS = """
threads: 1
seeds: [3]
audio:
  data: {layout: soundscapes, items: [8, 2, 4], seconds: 2}
  features: {channels: 1, frozen: true, tagging_epochs: 1}
  model: m2
  models:
    m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1, memory_slots: 0}
  train: {updates: 1, validations: 1, scst_epochs: 0, min_count: 1, beams: [1], decode: consensus, consensus_samples: 8}
  evaluate: {metrics: [CIDEr], tokenizer: bertcap}
  arms:
    none:
"""
KINDS = [(animal, verb) for animal in ("dog", "cat", "bird") for verb in ("runs", "sleeps")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protocol")
    (folder / "pets").mkdir()
    splits = ["train"] * 24 + ["val"] * 6 + ["test"] * 12
    rows = [
        (f"p{n}", split, f"{start} {' '.join(KINDS[n % 6])}.")
        for n, split in enumerate(splits)
        for start in ("A", "One small", "The")
    ]
    pd.DataFrame(rows, columns=["id", "split", "caption"]).to_csv(folder / "pets/captions.csv", index=False)
    np.savez(folder / "pets/v.npz", ids=[f"p{n}" for n in range(42)], features=np.tile(np.eye(6), (7, 1)))
    (folder / "s.yml").write_text(STUDY)
    assert main([str(folder / "s.yml"), "--data", str(folder), "--out", str(folder / "results")]) == 0
    return folder


@pytest.fixture(scope="module")
def study(project):
    return bertcap.load_study(project / "results/s")


def test_unchanged_copies_change_nothing_and_every_arm_has_the_same_words(study):
    items = study.items.set_index("arm")
    assert items.loc["repeated", "CIDEr"].tolist() == items.loc["none", "CIDEr"].tolist()
    assert study.arms.query("not is_lookup")["vocab_size"].nunique() == 1
    unknown = study.phases.set_index("arm")["unknown %"].dropna()
    assert unknown.index.tolist() == ["synonyms"]
    assert unknown["synonyms"] < 10


def test_the_report_has_the_floor_the_ceiling_every_curve_and_the_run_that_its_cap_ended(project, study):
    out = project / "results/s"
    levels = pd.read_csv(out / "tables/image_floor_and_ceiling.csv")
    assert levels["label"].tolist() == ["Nearest captions", "A held-out human caption"]
    assert (levels["references"].iloc[1], study.phases.set_index("arm").loc["lookup", "recited %"]) == (2, 100)
    assert study.lengths.set_index("arm").loc["brief", "at_cap"]
    assert (out / "figures/image_curves.png").exists()
    verdict, scores = study.verdicts.iloc[1], study.scores.set_index("arm")["SBERT"]
    assert verdict["difference"] == pytest.approx(scores["none"] - scores["lookup"], abs=0.01)
    assert verdict["paper_here"] == pytest.approx(scores["lookup"] / 25, abs=0.01)
    assert np.isfinite(verdict["validation"])


@pytest.mark.parametrize("arm", ["none", "lookup"])
def test_no_draw_gives_a_human_caption_away_and_a_clone_scores_all_of_them(project, study, tmp_path, arm):
    clone = shutil.copytree(project / "results/s", tmp_path / "s", ignore=shutil.ignore_patterns("work"))
    run, references = clone / f"runs/image-{arm}-seed0", project / "pets/captions.csv"
    stored = gzip.decompress((run / "evaluation.json.gz").read_bytes()).decode()
    assert "withheld" in stored
    assert not [text for text in pd.read_csv(references)["caption"] if f'"{text.lower()[:-1]}"' in stored]
    recorded = study.scores.set_index("arm").loc[arm, ["CIDEr", "SBERT"]].to_dict()
    assert bertcap.score(run, references, metrics=recorded).corpus == pytest.approx(recorded, abs=1e-3)
    brief = clone / "runs/image-brief-seed0"
    assert bertcap.compare(run, brief, references).mean == pytest.approx(bertcap.compare(run, brief).mean, abs=0.01)


def test_items_with_the_same_features_have_their_own_luck_and_a_lookup_loads_like_any_run(project, study):
    captions = study.items.query("arm == 'brief'")["caption"].tolist()
    assert captions[:6] != captions[6:]
    found = bertcap.load_captioner(project / "results/s/runs/image-lookup-seed0").caption_features(np.eye(6))
    assert [tuple(caption.split()[-2:]) for caption in found] == KINDS


def test_a_file_and_a_copy_under_another_name_get_the_caption_that_the_study_gave_it(tmp_path):
    (tmp_path / "s.yml").write_text(SOUNDS)
    assert main([str(tmp_path / "s.yml"), "--out", str(tmp_path), "--jobs", "1"]) == 0
    run = tmp_path / "s/runs/audio-none-seed3"
    recorded = bertcap.run_captions(run, "predictions")
    media = next(tmp_path.glob("s/work/prepare-*/media"))
    files = [shutil.copyfile(media / name, tmp_path / f"other-{n}.wav") for n, name in enumerate(recorded["file"])]
    assert bertcap.load_captioner(run).caption(files[::-1]) == recorded["caption"].tolist()[::-1]
    assert recorded["caption"].is_unique
