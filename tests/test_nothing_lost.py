"""A run never replaces a user's files, or results that it cannot make again."""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from bertcap.config.locations import HOME
from bertcap.study.cli import main
from bertcap.study.console import seconds_left
from releases import OUT, edit

pytestmark = pytest.mark.usefixtures("first_release")
STUDY = Path("params/toy.yml")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "record.json"}


def test_a_users_own_files_under_the_studys_name_are_refused(capsys):
    Path("mine/toy").mkdir(parents=True)
    Path("mine/toy/README.md").write_text("My notes")
    assert main(["toy", "--out", "mine", "--force"]) == 1
    assert "'README.md', which bertcap did not write" in capsys.readouterr().err
    assert contents(Path("mine")) == {Path("mine/toy/README.md"): b"My notes"}


def test_results_do_not_go_into_the_data_folder(capsys):
    assert main(["toy", "--out", "data"]) == 1
    assert "which holds the data" in capsys.readouterr().err
    assert not Path("data/toy/work").exists()


@pytest.mark.parametrize(
    ("file", "old", "new"), [(STUDY, "epochs: 6", "epochs: 5"), (Path("data/toy/captions.csv"), "dog", "fox")]
)
def test_runs_from_elsewhere_are_not_replaced_by_other_settings_or_data(capsys, file, old, new):
    shutil.move(OUT / "work", "away")
    assert main(["toy", "--dry-run", "--no-probe"]) == 0  # the same study may be run again
    edit(file, old, new)
    before = contents(OUT)
    for flags in ([], ["--dry-run", "--no-probe"]):
        assert main(["toy", *flags]) == 1
        assert "would replace 3 recorded runs" in capsys.readouterr().err
    assert contents(OUT) == before
    assert main(["toy", "--dry-run", "--no-probe", "--force"]) == 0
    shutil.move("away", OUT / "work")
    assert main(["toy", "--dry-run", "--no-probe"]) == 0  # one's own study may be edited


@pytest.mark.slow
def test_a_renamed_arm_keeps_its_recorded_runs():
    scores = pd.read_csv(OUT / "scores.csv")
    shutil.rmtree(OUT / "work")
    edit(STUDY, "decoder:", "renamed:")
    assert main(["toy", "--fill-in", "--accept-code-change"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(OUT / "scores.csv"), scores.replace("decoder", "renamed"))
    assert not list(OUT.glob("work/train-*"))


@pytest.mark.slow
def test_exploring_on_other_data_leaves_the_published_weights():
    edit(shutil.copytree(Path("data"), Path("other")) / "toy/captions.csv", "dog", "fox")
    before = contents(OUT)
    assert main(["toy", "--data", "other", "--set", "arms=none", "--only", "train"]) == 0
    assert before.items() <= contents(OUT).items()
    assert len(list(OUT.glob("work/explored/train-*"))) == 1


def test_the_documented_way_to_add_to_a_recorded_study_works_on_a_clone(real_data, monkeypatch, capsys):
    monkeypatch.setattr("bertcap.study.preflight.check_reachable", lambda *_, **__: None)
    monkeypatch.setattr("bertcap.study.preflight.decoder_config", lambda *_: None)
    shutil.copytree(HOME / "results/esc10", "results/esc10", ignore=shutil.ignore_patterns("work"))
    assert (
        main(["esc10", "--data", str(real_data), "--fill-in", "--accept-code-change", "--dry-run", "--no-probe"]) == 0
    )
    assert "34 of them are recorded" in capsys.readouterr().out


@pytest.mark.slow
def test_only_what_the_study_makes_now_stays_and_the_users_own_files():
    assert main(["toy", "--accept-code-change"]) == 0
    shutil.rmtree(OUT / "work")
    mine = [OUT / name for name in ("tables/image_mine.csv", "notebooks/notes.ipynb", "runs/notes.txt", "../beside")]
    for path in mine:
        path.write_text("mine")
    listed = json.loads((OUT / "written.json").read_text())
    (OUT / "written.json").write_text(json.dumps(listed | {"report": [*listed["report"], "../beside"]}))
    assert list(OUT.rglob("*-decoder-*"))
    assert list(OUT.rglob("verdicts.*"))
    edit(STUDY, "decoder:", "renamed:")
    STUDY.write_text(STUDY.read_text().partition("  claims:")[0])
    assert main(["toy", "--fill-in"]) == 0
    assert not [*OUT.rglob("*-decoder-*"), *OUT.glob("[tf]*/verdicts.*")]
    assert [path.read_text() for path in mine] == ["mine"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--fill-in"], ["--only", "report"]])
def test_published_files_that_are_cut_short_are_rebuilt_from_the_work_folder(flags):
    scores = pd.read_csv(OUT / "scores.csv")
    for name in ("study.json", "runs/image-none-seed0/record.json", "runs/image-decoder-seed0/evaluation.json.gz"):
        (OUT / name).write_bytes((OUT / name).read_bytes()[:100])
    assert main(["toy", "--accept-code-change", *flags]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(OUT / "scores.csv"), scores)


def test_a_dry_run_names_an_out_folder_that_cannot_be_written(capsys):
    Path("a_file").touch()
    assert main(["toy", "--dry-run", "--no-probe", "--out", "a_file/results"]) == 1
    assert "nothing can be written in" in capsys.readouterr().err


def test_the_time_left_follows_each_kind_of_stage_at_the_pace_so_far():
    spent = {"train": [50, 70], "evaluate": [20]}
    assert seconds_left(spent, ["train", "evaluate", "evaluate"], elapsed=70) == 50
    assert seconds_left({"train": [50]}, ["evaluate"], elapsed=50) is None


@pytest.mark.slow
def test_a_long_temporary_folder_is_no_obstacle(monkeypatch, tmp_path):
    (long := tmp_path / ("t" * 95)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    assert main(["toy", "--only", "prepare"]) == 0
