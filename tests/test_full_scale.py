"""What a user with a GPU, COCO or a cluster meets first, tried with stand-ins for the GPU, the hub and Slurm."""

import base64
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bertcap import InputError, build_model
from bertcap.analysis.planning import usual_resolution
from bertcap.config.locations import HOME
from bertcap.config.reader import load_study
from bertcap.data import sources
from bertcap.data.sources import region_source
from bertcap.data.store import FeatureStore, pad_features, write_store
from bertcap.data.vectors import read_regions
from bertcap.metrics.java import why_no_java
from bertcap.study import machine
from bertcap.study.cli import main
from bertcap.system import devices
from bertcap.system.devices import choose_device
from bertcap.system.hub import check_masked_lm
from processes import heed_ctrl_c
from toys import serving

STUDY = """
image:
  data: {layout: scenes, items: [4, 2, 2]}
  features: {backbone: backbone}
  evaluate: {metrics: [CIDEr]}
  arms: {a: }
"""


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def dry_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bertcap.study.preflight.check_reachable", lambda *_, **__: None)
    monkeypatch.setattr("bertcap.study.preflight.check_masked_lm", lambda *_: None)
    Path("s.yml").write_text(STUDY)

    def run(*arguments, study="s.yml"):
        status = main([study, "--dry-run", "--no-probe", *arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.skipif(torch.cuda.is_available(), reason="this needs a PyTorch that sees no GPU")
def test_a_driver_is_not_enough_where_pytorch_sees_no_gpu(dry_run, tmp_path, monkeypatch, request):
    program(tmp_path / "bin/nvidia-smi", "echo 'GPU 0: NVIDIA H100'")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    machine._torch_sees.cache_clear()
    request.addfinalizer(machine._torch_sees.cache_clear)
    status, said = dry_run()
    assert (status, "at a time on the CPU" in said, "will run on the CPU, because this PyTorch" in said) == (0, 1, 1)
    status, said = dry_run("--set", "device=cuda")
    assert (status, "the study needs a GPU, but this PyTorch" in said) == (1, True)
    assert "because" not in dry_run("--set", "device=cpu")[1]


def test_the_gpus_that_pytorch_sees_are_named_and_each_gets_a_job(dry_run, monkeypatch):
    monkeypatch.setattr(machine, "_torch_sees", lambda: ("12.9", [("NVIDIA H100", None), ("NVIDIA L4", None)]))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,6")
    status, said = dry_run("--set", "device=cuda")
    assert (status, "2 at a time on the NVIDIA H100, NVIDIA L4" in said) == (0, True)
    assert (machine.device_name("cuda", "6"), machine.device_name("cpu")) == ("NVIDIA L4", "CPU")


@pytest.mark.parametrize("name", ["paper_image", "paper_audio", "weekend_image", "weekend_audio"])
def test_the_papers_studies_demand_a_gpu(name):
    assert load_study(HOME / f"params/{name}.yml")[0].device == "cuda"


@pytest.mark.parametrize(("name", "test_items"), [("weekend_image", 5000), ("weekend_audio", 975)])
def test_a_weekend_has_the_seeds_to_find_its_papers_gain(name, test_items):
    study, _ = load_study(HOME / f"params/{name}.yml")
    (part,) = study.parts.values()
    assert usual_resolution(test_items, len(study.seeds), len(part.claims)) < part.claims["1"].paper.difference


def test_one_seed_is_said_to_give_no_verdict_and_absent_coco_gets_its_real_size(dry_run):
    status, said = dry_run(study="paper_image")
    assert (status, "no verdict is possible" in said, "--download needs about 34 GB" in said) == (1, True, True)
    # 123,287 photos × 50 vectors × 2,048 channels × 4 bytes are 50 GB, and the weights come on top.
    assert 50 < float(re.search(r"this needs about ([\d.]+) GB", said)[1]) < 60


@pytest.mark.parametrize(
    "place",
    [
        "bu_data/trainval/karpathy_val_resnet101_faster_rcnn_genome.tsv",
        "data/bu_data/trainval/karpathy_train_resnet101_faster_rcnn_genome.tsv.0",
        "trainval_36/trainval_resnet101_faster_rcnn_genome_36.tsv",
        "feature/up_down_10_100/7.npz",
        "mscoco/feature/up_down_10_100/7.npz",
    ],
)
def test_regions_are_found_where_their_authors_put_them_and_no_photo_is_fetched(dry_run, place):
    path, values = Path("data/coco", place), np.arange(6, dtype="<f4").reshape(2, 3)
    assert "train2014" in dry_run("--download", study="paper_image")[1]
    path.parent.mkdir(parents=True)
    if path.suffix == ".npz":
        np.savez(path, feat=values)
    else:
        path.write_bytes(b"7\t640\t480\t2\t\t" + base64.b64encode(values.tobytes()))
    np.testing.assert_array_equal(dict(read_regions(region_source("auto", Path("data/coco")), ["7"]))["7"], values)
    said = dry_run("--download", study="paper_image")[1]
    assert (sources.KARPATHY in said, "train2014" in said) == (True, False)


@pytest.mark.parametrize(("kind", "refused"), [("t5", True), ("gpt2", True), ("albert", False)])
def test_a_model_that_cannot_fill_in_a_word_is_refused_before_it_is_downloaded(monkeypatch, kind, refused):
    with serving({"config.json": json.dumps({"model_type": kind}).encode()}) as (address, asked):
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda _, file: f"{address}/{file}")
        if refused:
            with pytest.raises(InputError, match=f"is a {kind} model"):
                check_masked_lm("some/model")
        else:
            check_masked_lm("some/model")
    assert len(asked) == 1


def test_spice_on_arm_is_found_out_before_training(dry_run, tmp_path, monkeypatch):
    program(tmp_path / "java", """echo '    os.arch = aarch64\nopenjdk version "11.0.2"' >&2""")
    monkeypatch.setenv("BERTCAP_JAVA", str(tmp_path / "java"))
    status, said = dry_run("--set", "train.select_on=SPIDEr")
    assert (status, "this Java is for aarch64" in said, why_no_java()) == (1, True, None)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """run_all.py in an empty folder, with set-up commands that are only noted."""
    spec = importlib.util.spec_from_file_location("run_all", shutil.copy(HOME / "run_all.py", tmp_path))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for recipe in ("environment.yml", "pyproject.toml"):
        (tmp_path / recipe).write_text("")
    module.called = []

    def call(command):
        module.called.append(command)
        folder = tmp_path / (".conda" if command[0] == "conda" else ".venv")
        (folder / "bin").mkdir(parents=True, exist_ok=True)
        (folder / "bin/python").touch()

    monkeypatch.delenv(module.INSIDE, raising=False)  # set where run_all.py itself started these tests
    monkeypatch.setattr(module.subprocess, "call", call)
    monkeypatch.setattr(module.shutil, "which", lambda name: name if name == "conda" else None)
    monkeypatch.setattr(module, "lacking", lambda: ["torch"])
    monkeypatch.setattr(module.os, "execve", lambda _python, command, _variables: module.called.append(command[2:]))
    return module


def test_windows_takes_pip_although_it_has_conda(clone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert clone.build_environment().parts[-3:] == (".venv", "Scripts", "python.exe")
    assert [command[1:3] for command in clone.called] == [["-m", "venv"], ["-m", "pip"]]


def test_a_wrong_build_is_built_again(clone, tmp_path, monkeypatch):
    clone.build_environment()
    (tmp_path / ".conda/cpu-only").touch()
    (tmp_path / ".venv/mine").mkdir(parents=True)
    monkeypatch.setattr(sys, "argv", ["run_all.py", "paper_image", "--rebuild"])
    clone.main()
    assert [command[:3] for command in clone.called] == [["conda", "env", "create"]] * 2 + [["paper_image"]]
    assert ((tmp_path / ".conda/cpu-only").exists(), (tmp_path / ".venv/mine").exists()) == (False, True)


def test_cudnns_attention_is_off_on_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "why_unusable", lambda _: None)
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert (choose_device("cuda").type, torch.backends.cuda.cudnn_sdp_enabled()) == ("cuda", False)


def test_a_gpu_that_pytorch_has_no_kernels_for_is_not_used(dry_run, monkeypatch, request):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    devices.why_unusable.cache_clear()
    request.addfinalizer(devices.why_unusable.cache_clear)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla P100")
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device().type == "cpu"
    with pytest.raises(InputError, match=r"Tesla P100.*no kernel image"):
        choose_device("cuda")
    monkeypatch.setattr(machine, "_torch_sees", lambda: ("12.9", [("Tesla P100", devices.why_unusable("cuda"))]))
    status, said = dry_run("--set", "device=cuda")
    assert (status, "no kernel image" in said, machine.gpus()) == (1, True, {})


def test_the_runner_can_ask_pytorch_for_its_gpus(monkeypatch, request):
    monkeypatch.setattr(machine, "has_driver", lambda: True)
    machine._torch_sees.cache_clear()
    request.addfinalizer(machine._torch_sees.cache_clear)
    version, found = machine._torch_sees()
    assert (version, len(found)) == (torch.version.cuda, torch.cuda.device_count())


def test_m2s_memory_slots_start_as_the_docs_list_them():
    torch.manual_seed(0)
    layer = build_model("m2", vocab_size=5, encoder_layers=1, decoder_layers=1).encoder[0]
    assert [layer.memory_k.std().item(), layer.memory_v.std().item()] == pytest.approx([1 / 64, 1 / 40], rel=0.02)
    assert "1/64 for keys and 1/40 for values" in (HOME / "docs/papers.md").read_text(encoding="utf-8")


def test_a_half_precision_store_takes_half_the_room_and_refuses_what_it_cannot_hold(tmp_path):
    values, about = np.random.default_rng(0).normal(size=(3, 5, 8)).astype("f4"), {"settings": {"half": True}}
    write_store(tmp_path, ["0", "1", "2"], lambda ids: ((i, values[int(i)]) for i in ids), about)
    store = FeatureStore(tmp_path)
    store.read_ahead(["2"])
    batch, _ = pad_features([store[item] for item in "012"])
    assert (store.path.stat().st_size, batch.dtype) == (values.nbytes / 2, np.float32)
    np.testing.assert_allclose(batch, values, rtol=2**-11)
    with pytest.raises(InputError, match="too large for float16"):
        write_store(tmp_path / "large", ["0"], lambda _: [("0", values[0] * 1e5)], about)


@pytest.mark.slow
def test_the_slurm_recipe_runs_as_the_docs_print_it(tmp_path):
    (recipe,) = re.findall(r"```python\n(.*?)```", (HOME / "docs/full-scale.md").read_text(encoding="utf-8"), re.S)
    (tmp_path / "cluster.py").write_text(recipe)
    (tmp_path / "lib").symlink_to(HOME / "lib")
    (tmp_path / "s.yml").write_text(STUDY.replace("{backbone: backbone}", "{pixels: 28, grid: 1}"))
    start = f'cd /; setsid bash -c "$(cat "$1")" >>{tmp_path}/jobs.log 2>&1 </dev/null &'
    program(tmp_path / "bin/sbatch", f'{start}\necho "Submitted batch job $!"')
    program(tmp_path / "bin/scancel", 'kill -9 -"$1"')
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}",
    }
    given = {"cwd": tmp_path, "env": variables, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "cluster.py"], preexec_fn=heed_ctrl_c, **given) as cluster:
        try:
            address = cluster.stdout.readline().strip()
            command = [sys.executable, HOME / "run_all.py", "s.yml", "--only", "prepare", "--scheduler", address]
            assert subprocess.run(command, timeout=240, **given).returncode == 0
        finally:
            cluster.send_signal(signal.SIGINT)
    (record,) = tmp_path.glob("results/s/work/prepare-*/record.json")
    assert json.loads(record.read_text())["device"] == machine.device_name("auto", "0")
