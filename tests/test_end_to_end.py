"""The smoke study through the real command, notebooks and kernels."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from bertcap import InputError, load_captioner, load_study, run_captions, score
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME, PACKAGE, example_places
from bertcap.data.corpus import captions_by_item, item_files, load_corpus
from bertcap.report import widgets
from bertcap.report.attention import attention_figure
from bertcap.report.widgets import SAMPLES
from bertcap.study.cli import main
from bertcap.study.runner import Request, make_plan
from processes import alive, children_of, heed_ctrl_c, wait_for

pytestmark = pytest.mark.slow
COMMAND = [sys.executable, str(HOME / "run_all.py")]
NASTY = "<script>alert(1)</script> =1+1 50%_a&b ../x {y} $z$"


def bertcap(folder, *arguments, **variables):
    result = subprocess.run(
        [*COMMAND, *arguments], cwd=folder, capture_output=True, text=True, env=os.environ | variables
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    assert "Report: results/smoke/report.html" in bertcap(folder, "smoke")
    return folder / "results/smoke"


@pytest.fixture
def copy(smoke, tmp_path):
    return shutil.copytree(smoke, tmp_path / "results/smoke")


def forget_training(results):
    """Remove the work of the unaugmented image arm's training, and the scores."""
    run = results / "runs/image-none-seed0"
    trained = (run / json.loads((run / "record.json").read_text())["folders"]["train"]).resolve()
    shutil.rmtree(trained)
    (results / "scores.csv").unlink()
    shutil.rmtree(next(results.glob("work/report-*")))
    return trained


def test_it_writes_what_a_reader_opens(smoke):
    scores = pd.read_csv(smoke / "scores.csv")
    assert list(scores)[:6] == ["study", "modality", "arm", "model", "seed", "BLEU-1"]
    assert scores["arm"].tolist() == ["none", "bert", "bert_tiny"]
    table = pd.read_csv(smoke / "tables/image_table1.csv")  # without COCO's published rows, since this is not COCO
    assert table["CIDEr"].tolist() == scores["CIDEr"][:2].tolist()
    for name in ("figures/image_figure1_by_p.png", "figures/image_figure4_captions.svg", "tables/audio_table2.tex"):
        assert (smoke / name).stat().st_size
    assert "<audio controls" in (smoke / "report.html").read_text()
    assert all((smoke / link).exists() for link in re.findall(r"\]\(([^#)]+)\)", (smoke / "README.md").read_text()))
    verdicts = pd.read_csv(smoke / "tables/verdicts.csv")
    assert verdicts["verdict"].tolist() == ["no verdict"] * 2
    assert verdicts["difference"][0] == pytest.approx(scores["CIDEr"][1] - scores["CIDEr"][0], abs=0.01)
    run = Results(smoke).arms("image")[0].runs[0]
    assert [sum(items) / 6 for items in run["validation_items"]] == pytest.approx(
        [row["CIDEr"] for row in run["history"][:-1]], abs=0.05
    )
    for path in (smoke / "notebooks").iterdir():
        outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
        assert not [
            output for output in outputs if output.get("name") == "stderr" or output.get("text", "").count("\n") > 3
        ]


def test_a_second_run_does_nothing_and_needs_no_network(smoke):
    files = [path for path in smoke.rglob("*") if path.is_file() and "work" not in path.relative_to(smoke).parts]
    before = [path.stat().st_mtime_ns for path in files]
    assert "to run" not in bertcap(smoke.parents[1], "smoke", HF_HUB_OFFLINE="1")
    assert [path.stat().st_mtime_ns for path in files] == before


@pytest.mark.parametrize(("modality", "arm"), [("image", "bert"), ("audio", "bert_tiny")])
def test_a_loaded_run_captions_files_as_it_did_in_the_study(smoke, modality, arm):
    places, run = example_places(smoke)[modality], f"{modality}-{arm}-seed0"
    corpus = load_corpus(smoke / places["prepared"])
    predicted, files = (
        pd.read_csv(smoke / f"predictions/{run}.csv", keep_default_na=False),
        item_files(corpus, smoke / places["media"]),
    )
    captioner = load_captioner(smoke / "runs" / run)
    captions = captioner.caption([files[item] for item in predicted["id"]])
    assert captions == predicted["caption"].tolist()
    rescored = score(dict(zip(predicted["id"], captions, strict=True)), captions_by_item(corpus, "test"))
    assert rescored.corpus["CIDEr"] == pytest.approx(
        pd.read_csv(smoke / "scores.csv", index_col="arm")["CIDEr"][arm], abs=1e-3
    )
    words, weights = captioner.attention(next(captioner.encoder([files["test_0000"]])))
    assert weights.sum(1).tolist() == pytest.approx([1] * len(words), abs=1e-4)
    assert attention_figure(captioner, files["test_0000"]).axes
    with pytest.raises(InputError, match="cannot be read"):
        captioner.caption([smoke / "scores.csv"])


def test_a_folder_is_captioned_although_one_photo_is_damaged(smoke, tmp_path, capsys):
    run, media = smoke / "runs/image-bert-seed0", smoke / example_places(smoke)["image"]["media"]
    predictions = run_captions(run, "predictions")
    (tmp_path / "new").mkdir()
    for file in predictions["file"]:
        shutil.copy(media / file, tmp_path / "new")
    (tmp_path / "new/broken.jpg").write_text("not a photo")
    assert main(["caption", str(run), str(tmp_path / "new"), "--to", str(tmp_path / "new.csv")]) == 0
    assert "broken.jpg cannot be read" in capsys.readouterr().err
    assert (
        pd.read_csv(tmp_path / "new.csv", keep_default_na=False)["caption"].tolist() == predictions["caption"].tolist()
    )
    with pytest.warns(UserWarning, match="broken.jpg"):
        assert load_captioner(run).caption(tmp_path / "new") == ["", *predictions["caption"]]


def test_a_runs_captions_can_be_taken_elsewhere(smoke):
    plain, augmented = (run_captions(smoke / f"runs/image-{arm}-seed0", "training") for arm in ("none", "bert"))
    assert augmented["split"].value_counts().to_dict() == {"train": 240, "val": 30, "test": 30}
    assert augmented["caption"][:240:2].tolist() + augmented["caption"][240:].tolist() == plain["caption"].tolist()
    predictions = run_captions(smoke / "runs/image-bert-seed0", "predictions")
    assert (
        predictions["caption"].tolist() == pd.read_csv(smoke / "predictions/image-bert-seed0.csv")["caption"].tolist()
    )


def test_the_report_is_rebuilt_from_recorded_scores_alone(smoke, copy, capsys):
    for name in ("work", "tables", "figures"):
        shutil.rmtree(copy / name)
    bertcap(copy.parents[1], "smoke", "--only", "report")
    assert all(path.read_text() == (copy / "tables" / path.name).read_text() for path in (smoke / "tables").iterdir())
    assert (copy / "figures/image_figure1_by_p.png").exists()
    assert not list(copy.glob("work/train-*"))
    assert "Captions for test items" in (copy / "README.md").read_text()
    withheld = (HOME / "params/smoke.yml").read_text().replace("data: {", "data: {redistribute: false, ")
    (copy.parent / "smoke.yml").write_text(withheld)
    assert main([str(copy.parent / "smoke.yml"), "--out", str(copy.parent), "--only", "report"]) == 1
    assert "still shows its data" in capsys.readouterr().err


def test_exploring_reuses_the_runs_keeps_text_as_text_and_leaves_the_record(smoke, copy):
    absent = {"optional": True, "model": "bert_base"}
    overrides = {
        "image.arms": {NASTY: {"label": f"={NASTY}"}, "bert": {"augment": {"method": "bert"}}},
        "image.claims": None,
        "audio.claims": {NASTY: {"says": f"={NASTY}", "arm": "bert_tiny", "over": "absent"}},
        "title": NASTY,
        "data.name": NASTY,
        "audio.arms.absent": absent,
    }
    overrides["audio.models.bert_base.checkpoint"] = "./no-such-model"
    said = bertcap(copy.parents[1], "smoke", *(f"--set={key}={json.dumps(value)}" for key, value in overrides.items()))
    assert "to run" not in said
    assert (copy / "scores.csv").read_text() == (smoke / "scores.csv").read_text()
    (explored,) = copy.glob("explore/*/")
    for name in ("report.html", "README.md", "tables/image_table1.md", "tables/verdicts.md"):
        assert "<script>" not in (explored / name).read_text()
    assert pd.read_csv(explored / "tables/verdicts.csv")[["says", "why_not"]].to_numpy().tolist() == [
        [f"'={NASTY}", "absent did not run"]
    ]
    assert r"=1+1 50\%\_a\&b ../x \{y\} \$z\$" in (explored / "tables/image_table1.tex").read_text()
    assert pd.read_csv(explored / "tables/image_table1.csv")["row"][0] == f"'={NASTY}"
    assert Results(explored).arms("image")[0].name == NASTY
    assert len(list(explored.glob("runs/*/record.json"))) == 3
    decoders = (explored / "tables/audio_table2.md").read_text()
    assert "| not run |" in decoders
    assert "its pre-trained weights were not available" in decoders


def test_data_that_may_not_be_redistributed_stays_out_of_what_is_published(smoke, copy):
    def leaks(results):
        paths = [path for path in results.rglob("*") if path.suffix not in ("", ".png", ".pdf", ".safetensors")]
        paths = [path for path in paths if path.relative_to(results).parts[0] != "work"]
        text = b" ".join((gzip.decompress if p.suffix == ".gz" else bytes)(p.read_bytes()) for p in paths).decode()
        assert str(smoke.parents[2]) not in text  # no path of this machine, either way
        written = text.count  # a model may happen to write a training caption, but not with its capital letter
        return [mark for mark in ["data:image/jpeg", "data:audio", "<del", "<image ", *captions] if written(mark)]

    corpora = [load_corpus(smoke / found["prepared"]) for found in example_places(smoke).values()]
    captions = [caption for corpus in corpora for caption in corpus["caption"]]
    assert all(caption[0].isupper() for caption in captions)
    assert len(leaks(smoke)) > 20
    study = (HOME / "params/smoke.yml").read_text().replace("data: {", "data: {redistribute: false, ")
    (copy.parents[1] / "smoke.yml").write_text(study)
    shutil.rmtree(copy / "work/published")
    assert "to run" not in bertcap(copy.parents[1], "smoke.yml", "--out", copy.parent)
    assert leaks(copy) == []
    assert not list(copy.glob("figures/image_figure[45]*"))
    assert "Captions for test items" in (copy / "README.md").read_text()


def test_filling_in_on_another_machine_runs_only_what_is_not_recorded(smoke, copy, monkeypatch, capsys):
    def fill_in(*arguments):
        return main(["smoke", "--fill-in", *arguments]), "".join(capsys.readouterr())

    monkeypatch.chdir(copy.parents[1])
    shutil.rmtree(copy / "work")
    path = copy / "runs/image-bert-seed0/record.json"
    record = json.loads(path.read_text())
    record["stages"]["train"]["code"]["bertcap.training.run"] = "older"
    path.write_text(json.dumps(record))
    status, said = fill_in()
    assert (status, "before edits to 'bertcap.training.run'" in said) == (1, True)
    study = (HOME / "params/smoke.yml").read_text().replace("    bert_tiny:", "    bert_tiny: {seeds: [0, 1]}")
    Path("params").mkdir()
    Path("params/smoke.yml").write_text(study)
    assert fill_in("--accept-code-change")[0] == 0
    assert len(list(copy.glob("work/train-*"))) == 1
    assert (copy / "scores.csv").read_text().splitlines()[:-1] == (smoke / "scores.csv").read_text().splitlines()
    (trunk,) = copy.glob("work/prepare-*/trunk.safetensors")
    assert trunk.read_bytes() == (smoke / "trunk.safetensors").read_bytes()
    assert not trunk.with_name("tagging.csv").exists()  # it was not trained again
    assert sorted(os.listdir(copy / "notebooks")) == sorted(os.listdir(smoke / "notebooks"))
    record = json.loads(path.read_text())
    assert record["stages"]["train"]["accepted_code_changes"][0]["changed"] == ["bertcap.training.run"]
    assert "4 of them are recorded" in fill_in("--dry-run")[1]
    record["stages"]["prepare"]["sources"] = "other"
    path.write_text(json.dumps(record))
    assert "made from another copy of" in fill_in()[1]


def test_the_runs_that_have_finished_can_be_recorded_and_reported(copy, monkeypatch):
    monkeypatch.chdir(copy.parents[1])
    forget_training(copy)
    shutil.rmtree(copy / "runs")
    assert main(["smoke", "--fill-in", "--only", "report"]) == 0
    assert pd.read_csv(copy / "scores.csv")["arm"].tolist() == ["bert", "bert_tiny"]
    assert "Under way: 2 of 3 runs" in (copy / "README.md").read_text()


def test_interrupted_twice_and_restarted_at_once_it_gives_the_same_scores(smoke, copy):
    trained, children = forget_training(copy), []
    checkpoint = trained.with_suffix(".partial") / "checkpoint.safetensors"
    for stop in (signal.SIGKILL, signal.SIGINT):
        with subprocess.Popen(
            [*COMMAND, "smoke"], cwd=copy.parents[1], stdout=subprocess.DEVNULL, preexec_fn=heed_ctrl_c
        ) as process:
            if stop == signal.SIGKILL:
                wait_for(checkpoint.exists)
            else:  # once its own kernel runs, which must have waited for the orphan to end
                wait_for(partial(children_of, process))
                assert not alive(children)
            children += psutil.Process(process.pid).children(recursive=True)
            process.send_signal(stop)
            assert process.wait(60) == (130 if stop == signal.SIGINT else -signal.SIGKILL)
    assert checkpoint.exists()
    assert "interrupted earlier" in bertcap(copy.parents[1], "smoke")
    assert not alive(children)
    assert (copy / "scores.csv").read_text() == (smoke / "scores.csv").read_text()
    assert (trained / "scst.safetensors").read_bytes() == (
        smoke / "work" / trained.name / "scst.safetensors"
    ).read_bytes()


def test_a_cluster_that_loses_a_worker_gives_the_same_scores(smoke, copy, tmp_path):
    trained, address = forget_training(copy), tmp_path / "scheduler.json"
    (tmp_path / "elsewhere").mkdir()
    with ExitStack() as stack:

        def start(*arguments, cwd=tmp_path / "elsewhere"):
            variables = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
            process = stack.enter_context(
                subprocess.Popen(arguments, cwd=cwd, env=variables, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        local = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            address,
        ]
        start(sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", "0", *local)
        workers = [
            start(sys.executable, "-m", "distributed.cli.dask_worker", "--nthreads", "1", "--no-nanny", *local)
            for _ in "ab"
        ]
        wait_for(lambda: address.exists() and address.read_text().strip().endswith("}"))
        client = start(
            *COMMAND, "smoke", "--scheduler", json.loads(address.read_text())["address"], cwd=copy.parents[1]
        )
        wait_for((trained.with_suffix(".partial") / "checkpoint.safetensors").exists)
        (busy,) = [worker for worker in workers if children_of(worker)]
        busy.kill()
        assert client.wait(180) == 0
    assert (copy / "scores.csv").read_text() == (smoke / "scores.csv").read_text()
    assert (trained / "scst.safetensors").read_bytes() == (
        smoke / "work" / trained.name / "scst.safetensors"
    ).read_bytes()


def test_the_one_command_runs_every_notebook_and_leaves_a_recorded_study_as_it_is(smoke, tmp_path):
    def recorded():
        paths = [path for path in (tmp_path / "results/flickr8k_best").rglob("*.*") if path.is_file()]
        return {path: path.read_bytes() for path in paths if not {"work", "explore", "predictions"} & set(path.parts)}

    (tmp_path / "params").mkdir()
    shutil.copyfile(HOME / "params/smoke.yml", tmp_path / "params/demo.yml")  # it stands in for the larger demo
    shutil.copytree(smoke / "work", tmp_path / "results/demo/work")
    skipped = shutil.ignore_patterns("work", "explore")
    shutil.copytree(HOME / "results/flickr8k_best", tmp_path / "results/flickr8k_best", ignore=skipped)
    (tmp_path / "results/flickr8k_best/figures/image_by_model.svg").write_text("as another matplotlib draws it")
    before = recorded()
    (tmp_path / "results/flickr8k_best/tables/image_all.md").unlink()
    (tmp_path / "samples").mkdir()  # so that the tour fetches no recording
    shutil.copyfile(next(smoke.rglob("*.wav")), tmp_path / "samples" / Path(next(iter(SAMPLES["audio"].values()))).name)
    assert "all --data DIR --out mine" in bertcap(tmp_path, BERTCAP_CACHE=str(tmp_path))
    assert recorded() == before
    ran = {path.name[:2] for path in (tmp_path / "results/demo/notebooks").iterdir()}
    assert ran == {"00", "01", "02", "03", "04", "05", "07"}  # 06 is report.ipynb
    assert "flickr8k_best/README.md" in (tmp_path / "results/README.md").read_text()


def test_a_studys_runs_skip_the_worked_examples(smoke):
    tags = [
        {tag for cell in nbformat.read(path, 4).cells for tag in cell.metadata.get("tags", [])}
        for path in (smoke / "notebooks/03_train_image_captioner-image-none-seed0.ipynb", *HOME.glob("notebooks/03*"))
    ]
    assert ["teaching" in own for own in tags] == [False, True]
    teaching = [stage for stage in make_plan(Request(HOME / "params/demo.yml")).stages() if stage.teaching]
    assert sorted(stage.notebook.name[:2] for stage in teaching) == ["01", "02", "03", "04", "05"]


def test_the_tour_compares_a_studys_arms_or_says_why_it_cannot(smoke):
    pictures, _ = widgets.of_study(str(smoke)).children
    assert all(f"{label}:" in pictures.children[1].value for label in load_study(smoke).arms["label"][:2])
    assert "weights and data are not on this machine" in widgets.of_study(str(HOME / "results/flickr8k")).value
