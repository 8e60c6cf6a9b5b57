import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bertcap import InputError
from bertcap.config.locations import HOME, slug, study_files
from bertcap.config.reader import load_study
from bertcap.study.cli import main
from bertcap.study.runner import Request, make_plan

DECODERS = "bert_tiny", "bert_mini", "bert_medium", "bert_base", "roberta_base"
STUDY = """
image:
  data: {layout: scenes, items: [4, 2, 2]}
  train: {lr: 5e-6, epochs: 3}
  models:
    xlan: {width: 64, train: {epochs: 4}}
  arms:
    no:
    bert: {augment: {method: bert}, seeds: [1, 2]}
    xlan: {model: xlan, augment: {method: bert}, seeds: [1], train: {batch_items: 7}}
"""


def arms_of(tmp_path, text=STUDY, *overrides):
    (tmp_path / "s.yml").write_text(text)
    return {arm.name: arm for arm in load_study(tmp_path / "s.yml", overrides)[1]}


@pytest.mark.parametrize("name", study_files())
def test_every_shipped_study_is_valid(name):
    assert load_study(study_files()[name])[1]


@pytest.mark.parametrize("name", ["my_data", "my_sounds"])
def test_a_template_is_a_fair_comparison(name):
    arms = load_study(study_files()[name])[1]
    *trained, lookup = arms
    assert (lookup.model, lookup.candidates) == ("neighbours", ())
    assert len({tuple(candidate.train.lr for candidate in arm.candidates) for arm in trained}) == 1
    protocol = {(a.train.schedule, a.train.vocabulary, a.train.consensus_draws, len(a.candidates)) for a in trained}
    assert protocol == {("averaged", "shared", 4, 3)}
    assert {arm.augment.method for arm in arms} == {"none", "bert", "random"}


def test_later_settings_win_and_values_have_their_types(tmp_path):
    arms = arms_of(tmp_path)
    assert (arms["no"].train.lr, arms["no"].train.epochs, arms["no"].train.schedule) == (5e-6, 3, "noam")
    assert (arms["xlan"].train.epochs, arms["xlan"].train.batch_items, arms["xlan"].train.clip_norm) == (4, 7, 0.5)


def test_set_reaches_every_arm(tmp_path):
    arms = arms_of(tmp_path, STUDY, "train.epochs=1", "image.train.collapse_repeats=false", "seeds=5", "arms=no,xlan")
    assert {name: (arm.train.epochs, arm.train.collapse_repeats, arm.seeds) for name, arm in arms.items()} == {
        "no": (1, False, (5,)),
        "xlan": (1, False, (5,)),
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs: 3", "epocs: 1", r"image\.train\.epocs: unknown key; did you mean image\.train\.epochs\?"),
        ("image:", "epocs: 1\nimage:", r"did you mean image\.train\.epochs"),
        ("batch_items", "batch_item", r"did you mean image\.arms\.xlan\.train\.batch_items"),
        ("width", "widht", r"did you mean image\.models\.xlan\.width"),
        ("xlan: {width", "xlam: {width", "no model 'xlam'"),
        ("epochs: 3", "epochs: true", "should be a number"),
        ("epochs: 3", "epochs: 3, epochs: 4", "line 4: 'epochs' stands twice"),
        ("  train: {lr", "\ttrain: {lr", "line 4.*spaces"),
        ("5e-6", "!!python/object/apply:os.getcwd []", "line 4: could not determine a constructor"),
        ("{method: bert}, seeds: [1, 2]", "{p: 0.3}", "give a method"),
        ("[1, 2]", "[1, 1]", "different numbers"),
        ("[1, 2]", str(list(range(2000))), "past the limit"),
        ("image:", "format: 2\nimage:", "format: should be 1"),
        ("  arms:", "  claims: {1: {says: x, arm: bert, over: non}}\n  arms:", "claim 1 names .?non.?, but the arms"),
        ("  arms:", "  claims: {1: {says: x, arm: bert, over: bert}}\n  arms:", "only once in a claim"),
        ("  arms:", "  claims: {1: {says: x, arm: bert, ovre: no}}\n  arms:", r"did you mean image\.claims\.1\.over"),
        ("scenes", "soundscapes", "does not hold image data"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        arms_of(tmp_path, STUDY.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_study_files_in_any_encoding(tmp_path, encoding):
    (tmp_path / "s.yml").write_bytes(f"title: Café{STUDY}".replace("\n", "\r\n").encode(encoding))
    assert load_study(tmp_path / "s.yml")[0].title == "Café"


def test_arms_that_augment_alike_share_the_stage(tmp_path):
    arms_of(tmp_path)
    kinds = [stage.kind for stage in make_plan(Request(tmp_path / "s.yml")).stages()]
    assert [kinds.count(kind) for kind in ("prepare", "augment", "train", "evaluate")] == [1, 2, 4, 4]


def test_the_paper_studies_have_the_papers_settings():
    image, audio = (load_study(study_files()[name])[1] for name in ("paper_image", "paper_audio"))
    assert {(arm.train.epochs, arm.train.scst_epochs, arm.train.beams, arm.train.max_words) for arm in image} == {
        (12, 7, (5,), 16)
    }
    assert {arm.model: arm.size.width for arm in image} == {"m2": 512, "aoanet": 1024, "xlan": 1024}
    assert {(arm.train.epochs, arm.train.max_length, arm.train.select_on, len(arm.seeds)) for arm in audio} == {
        (30, 50, "SPIDEr", 3)
    }
    assert len({(arm.model, arm.size.pretrained) for arm in audio}) == 10


@pytest.mark.parametrize("name", ["flickr8k", "esc10", "paper_image", "paper_audio"])
def test_a_claim_quotes_the_difference_in_the_papers_table(name):
    ((modality, part),) = load_study(study_files()[name])[0].parts.items()
    rows = {
        "image": "none bert bert_p3 bert_p5 bert_d3 synonym - - aoanet_none aoanet_bert xlan_none xlan_bert".split(),
        "audio": [*"------", *DECODERS, *"--", *(f"{decoder}_random" for decoder in DECODERS)],
    }[modality]
    column = pd.read_csv(HOME / f"params/published/{modality}.csv", dtype=str)["CIDEr"]
    cider = pd.Series([float(text.split()[0]) for text in column], rows)
    spread = dict(zip(rows, column.str.extract(r"\((.*)\)")[0].astype(float), strict=True))
    quoting = [claim for claim in part.claims.values() if claim.paper is not None]
    assert len(quoting) > 6
    for claim in quoting:
        gained, baseline = (cider[list(side)].mean() for side in (claim.arm, claim.over))
        assert claim.paper.difference == pytest.approx(gained - baseline)
        assert claim.paper.baseline == pytest.approx(baseline, abs=0.051)
        if modality == "audio" and len(claim.arm + claim.over) == 2:  # Welch's interval, from three runs of each
            a, b = (spread[side[0]] for side in (claim.arm, claim.over))
            error = np.hypot(a, b) / 3**0.5 * stats.t.ppf(0.975, 2 * (a**2 + b**2) ** 2 / (a**4 + b**4))
            assert claim.paper.error == pytest.approx(error, abs=0.051)


def test_any_name_makes_a_safe_and_distinct_file_name():
    slugs = [slug(name) for name in ["../x", "x", "X", "<script>", "=1+1", "50%_a&b", "a/b", "a-b", "", "é" * 300]]
    assert len(set(slugs)) == len(slugs)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,70}", name) for name in slugs)


def test_a_dry_run_lists_everything_that_is_missing_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BERTCAP_JAVA", str(tmp_path / "no-java"))
    overrides = ["arms=bert_tiny", "features.weights=absent.pth", "models.bert_tiny.checkpoint=./absent"]
    arguments = ["paper_audio", "--dry-run", "--data", str(tmp_path), "--out", str(tmp_path)]
    assert main(arguments + [f"--set={override}" for override in overrides]) == 1
    error = capsys.readouterr().err
    for cause in (
        "audiocaps does not exist",
        "selects on SPIDEr, but no Java",
        "absent.pth do not exist",
        "./absent does not",
    ):
        assert cause in error
    assert not list(tmp_path.iterdir())


def test_all_says_what_the_other_studies_need(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bertcap.study.preflight.check_reachable", lambda *_, **__: None)
    assert main(["all", "--dry-run", "--no-probe", "--data", str(tmp_path), "--out", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert said.count("Nothing is missing") == 1
    assert all(f"{name} cannot run yet" in said for name in ("flickr8k", "esc10", "paper_image", "paper_audio"))


def test_all_passes_over_a_study_with_nothing_to_report_but_that_study_alone_fails(tmp_path, capsys):
    options = ["--only", "report", "--data", str(tmp_path), "--out", str(tmp_path)]
    assert main(["all", *options]) == 0
    assert f"{tmp_path / 'paper_image'} holds no scores" in capsys.readouterr().out
    assert main(["paper_image", *options]) == 1


def test_a_mistyped_key_is_one_message_without_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", HOME / "run_all.py", "smoke", "--set", "train.epocs=1"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert "did you mean image.train.epochs?" in result.stderr
    assert "Traceback" not in result.stderr
    assert "torch" not in result.stderr.split()


def test_init_copies_out_and_never_overwrites(tmp_path, capsys):
    assert main(["--init", str(tmp_path)]) == 0
    (tmp_path / "params/demo.yml").write_text(STUDY)
    assert main(["--init", str(tmp_path)]) == 1
    assert (tmp_path / "params/demo.yml").read_text() == STUDY
    notebooks = {stage.notebook.parent for stage in make_plan(Request(study_files(tmp_path)["demo"])).stages()}
    assert notebooks == {tmp_path / "notebooks"}
