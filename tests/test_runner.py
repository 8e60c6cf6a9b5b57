"""The runner's decisions, with stand-in notebooks that take a second each."""

import json
import os
import signal
import threading
from pathlib import Path

import nbformat
import pytest
from filelock import FileLock

from bertcap.config.locations import HOME
from bertcap.study import execution, runner
from bertcap.study.cli import main
from bertcap.study.code_hashes import code_used
from bertcap.study.execution import Options, Outcome
from bertcap.study.machine import share_of_machine
from bertcap.study.plan import Stage
from bertcap.study.publish import shareable

pytestmark = pytest.mark.slow
STUDY = """
threads: 1
image:
  data: {layout: table, folder: ., captions: c.csv}
  features: {regions: c.csv}
  evaluate: {metrics: [CIDEr], tokenizer: bertcap}
  arms:
    one: {train: {epochs: 1}}
    two: {train: {epochs: 2}}
"""
PREPARE = "Path(output, 'x').write_text(Path(data_folder, 'c.csv').read_text().strip())"
TRAIN = "Path(output, 'weights').write_text(Path(prepared, 'x').read_text() * settings['epochs'])"


def write_notebook(number, body):
    log = f"from pathlib import Path\nopen('ran.txt', 'a').write('{number} ')"
    cells = [
        nbformat.v4.new_code_cell("", metadata={"tags": ["parameters"]}),
        *map(nbformat.v4.new_code_cell, [log, body]),
    ]
    elsewhere = {"kernelspec": {"name": "another-machines-kernel", "display_name": "?", "language": "python"}}
    elsewhere["bertcap"] = nbformat.read(next(HOME.glob(f"notebooks/{number}*")), 4).metadata["bertcap"]
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata=elsewhere),
        f"notebooks/{next(HOME.glob(f'notebooks/{number}*')).name}",
    )
    code_used.cache_clear()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the study up to training, and returns the exit status and the notebooks that ran."""
    monkeypatch.chdir(tmp_path)
    for folder in ("params", "notebooks", "data"):
        Path(folder).mkdir()
    Path("params/s.yml").write_text(STUDY)
    Path("data/c.csv").write_text("data")
    write_notebook("01", PREPARE)
    write_notebook("03", TRAIN)

    def run(*arguments):
        Path("ran.txt").write_text("")
        return main(["s", "--only", "train", "--jobs", "2", *arguments]), sorted(Path("ran.txt").read_text().split())

    return run


def records():
    return [json.loads(path.read_text()) for path in Path("results/s/work").glob("train-*/record.json")]


def weights():
    return sorted(path.read_text() for path in Path("results/s/work").glob("train-*[0-9a-f]/weights"))


def test_a_stage_reruns_when_its_parameters_inputs_or_code_change_and_only_then(run):
    assert run() == (0, ["01", "03", "03"])
    assert {"versions", "commit", "parameters"} <= records()[0].keys()
    os.utime("data/c.csv", (1, 1))
    assert run() == (0, [])
    Path("data/c.csv").write_text("data\n")  # other bytes in, the same bytes out
    assert run() == (0, ["01"])
    Path("data/c.csv").write_text("new")
    assert run() == (0, ["01", "03", "03"])
    assert run("--set", "image.arms.two.train.epochs=3") == (0, ["03"])
    assert weights() == ["new", "newnew", "newnewnew"]

    write_notebook("03", f"{TRAIN}\nharmless = 1")
    assert run("--accept-code-change") == (0, [])
    assert run() == (0, [])
    accepted = [change["changed"] for record in records() for change in record["accepted_code_changes"]]
    assert accepted == [["03_train_image_captioner.ipynb"]] * 2
    write_notebook("03", f"{TRAIN}\nharmless = 2")
    assert run("--set", "arms=one") == (0, ["03"])
    assert run("--set", "arms=one", "--force") == (0, ["03"])
    next(path for path in Path().rglob("weights") if path.read_text() == "new").write_text("n")
    assert run("--set", "arms=one") == (0, ["03"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "cell [3]: ZeroDivisionError"),
        ("__import__('os').kill(__import__('os').getpid(), 9)", "cell [3]: the kernel died"),
        pytest.param(
            "Path('/dev/full').write_text('x')",
            "The disk is full",
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="no full device to write to"),
        ),
    ],
    ids=["error", "killed", "full disk"],
)
def test_a_failure_is_named_spares_the_others_and_keeps_the_last_good_result(run, capsys, fault, message):
    assert run("--set", "arms=one")[0] == 0
    write_notebook(
        "03",
        f"{TRAIN} and None\nif settings['epochs'] == 1:\n    Path(output, 'weights').write_text('half')\n    {fault}",
    )
    assert run() == (1, ["03", "03"])
    error = capsys.readouterr().err
    assert "train image one, seed 0: 03_train_image_captioner.ipynb" in error
    assert message in error
    assert all(Path(line.split()[1]).is_file() for line in error.splitlines() if line.startswith(("log:", "notebook:")))
    assert weights() == ["data", "datadata"]


def test_force_does_not_resume_and_a_failed_try_otherwise_does(run):
    count = "mark = Path(output, 'tries'); mark.write_text(mark.read_text() + '|' if mark.exists() else '|'); 1 / 0"
    write_notebook("03", count)
    tries = []
    for flags in ([], [], ["--force"]):
        assert run("--set", "arms=one", *flags)[0] == 1
        tries.append(next(Path().rglob("tries")).read_text())
    assert tries == ["|", "||", "|"]


def test_a_changed_default_of_a_setting_outside_the_key_reruns_the_stage(run):
    assert run("--set", "arms=one")[0] == 0
    (path,) = Path("results/s/work").glob("train-*/record.json")
    record = json.loads(path.read_text())
    del record["parameters"]["settings"]["hide_words"]  # as if the setting were new
    path.write_text(json.dumps(record))
    assert run("--set", "arms=one") == (0, [])
    record["parameters"]["settings"]["hide_words"] = 0.5
    path.write_text(json.dumps(record))
    assert run("--set", "arms=one") == (0, ["03"])


def test_a_kernel_inherits_nothing_from_the_one_before(run):
    write_notebook(
        "03",
        "import json, os\nassert not hasattr(json, 'm') and 'M' not in os.environ\njson.m = os.environ['M'] = 'x'",
    )
    assert run("--jobs", "1") == (0, ["01", "03", "03"])


def test_runs_go_seed_by_seed(run):
    write_notebook("03", "open('order.txt', 'a').write(f\"{seed}{settings['epochs']} \")")
    assert run("--set", "seeds=[5, 3, 4]", "--jobs", "1")[0] == 0
    assert Path("order.txt").read_text().split() == ["51", "52", "31", "32", "41", "42"]


def test_a_core_trains_rather_than_wait_for_another_stages_bert_predictions(tmp_path, monkeypatch):
    def stage(kind, name):
        return Stage(kind, name, tmp_path, tmp_path, {"settings": {"method": "bert"}, "name": name})

    def run_stage(stage, _options):
        if stage.title == "first":
            assert trained.wait(60)
        ended.append(stage.title)
        if stage.title == "train":
            trained.set()
        return Outcome("done")

    trained, ended = threading.Event(), []
    monkeypatch.setattr(execution, "run_stage", run_stage)
    stages = [stage("augment", "first"), stage("augment", "second"), stage("train", "train")]
    assert len(execution.run_graph(stages, {}, Options(jobs=2), lambda *_: None)) == 3
    assert ended[0] == "train"


def test_only_the_main_thread_takes_stop_signals_and_kernels_still_hear_them(run, monkeypatch):
    blocked, run_stage = [], execution.run_stage

    def watched(*arguments):
        blocked.append(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        return run_stage(*arguments)

    monkeypatch.setattr(execution, "run_stage", watched)
    write_notebook("01", f"{PREPARE}\nimport signal\nassert not signal.pthread_sigmask(signal.SIG_BLOCK, [])")
    assert run("--only", "prepare") == (0, ["01"])
    assert blocked == [{signal.SIGINT, signal.SIGTERM}]


def test_filling_in_records_each_run_as_it_ends_though_a_later_one_fails(run):
    write = "from bertcap.system.storage import write_json\n"
    write += "for name in names: write_json(Path(output, f'{name}.json'), name, "
    write_notebook("01", f"{PREPARE}\nnames = 'features', 'audit'\n{write} {{'about': {{'source': 'regions'}}}})")
    write_notebook("03", "assert settings['epochs'] == 1")
    write_notebook("05", f"names = ['evaluation']\n{write} {{}})")
    assert main(["s", "--fill-in"]) == 1
    arms = json.loads(Path("results/s/study.json").read_text())["arms"]
    assert [(arm["seeds"], arm["runs"]) for arm in arms] == [([0], {"image-one-seed0": 0}), ([0], {})]
    assert [path.name for path in Path("results/s/runs").iterdir()] == ["image-one-seed0"]


def test_a_second_run_on_the_same_folder_is_refused(run, capsys, monkeypatch):
    monkeypatch.setattr(runner, "WAIT_SECONDS", 0.1)
    with FileLock("results/s/work/locks/study"):
        assert run() == (1, [])
    assert "another run is using" in capsys.readouterr().err


def test_a_tag_added_after_a_run_still_withholds_its_output(tmp_path):
    cell = nbformat.v4.new_code_cell("corpus", outputs=[nbformat.v4.new_output("stream", text="A secret")])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "ran.ipynb")
    cell.metadata.tags = ["shows-data"]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "source.ipynb")
    assert b"A secret" in shareable(tmp_path / "ran.ipynb")
    assert b"A secret" not in shareable(tmp_path / "ran.ipynb", tmp_path / "source.ipynb")


@pytest.mark.parametrize(("flags", "used"), [("avx2 avx512_bf16", "bf16"), ("avx2 avx512f", "fp32")])
def test_bf16_is_used_where_the_processor_has_it_and_the_record_says_which(run, monkeypatch, capsys, flags, used):
    Path("cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr("bertcap.study.machine.CPU_INFO", Path("cpuinfo"))
    write_notebook("03", "import os; Path(output, 'weights').write_text(os.environ['BERTCAP_CPU_PRECISION'])")
    assert run("--set", "cpu_precision=bf16")[0] == 0
    assert weights() == [record["cpu_precision"] for record in records()] == [used, used]
    assert ("no bf16 instructions" in capsys.readouterr().out) == (used == "fp32")


def test_each_stage_gets_its_own_gpu(monkeypatch):
    monkeypatch.setattr("bertcap.study.machine.gpus", lambda: ["2", "5"])
    with share_of_machine(1, 2, "auto", "fp32") as first:
        with share_of_machine(1, 2, "auto", "fp32") as second:
            assert (first["CUDA_VISIBLE_DEVICES"], second["CUDA_VISIBLE_DEVICES"]) == ("2", "5")
        with share_of_machine(1, 2, "auto", "fp32") as third:
            assert third["CUDA_VISIBLE_DEVICES"] == "5"
