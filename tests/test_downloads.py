import hashlib
import io
import json
import zipfile
from http.server import BaseHTTPRequestHandler

import pytest

from bertcap import InputError
from bertcap.data import sources
from bertcap.study.cli import main
from bertcap.system.download import fetch, unpack
from bertcap.system.hub import local_folder, model_folder
from toys import on_loopback, serving

CONTENT = bytes(range(256)) * 9000


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in files.items():
            file.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on_and_is_fetched_once(tmp_path, ranges):
    with serving({"f": CONTENT}, cut_first_at=1_500_000, ranges=ranges) as (address, asked):
        for _ in range(2):
            assert fetch(f"{address}/f", tmp_path / "f").read_bytes() == CONTENT
    assert asked == [None, "bytes=1500000-"]


def answering(statuses):
    """A server on loopback that gives these answers in turn, and the last from then on."""
    agents = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            agents.append(self.headers["User-Agent"])
            self.send_response(statuses[min(len(agents), len(statuses)) - 1])
            for name, value in {"Retry-After": "0", "Content-Length": "0", "ETag": "a", "X-Repo-Commit": "b"}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    return on_loopback(Handler, agents)


def test_a_busy_server_is_asked_again_by_a_client_that_names_itself(tmp_path):
    with answering([429, 503, 200]) as (address, agents):
        assert fetch(f"{address}/f", tmp_path / "f").exists()
    assert [agent.split("/")[0] for agent in agents] == ["bertcap"] * 3


@pytest.mark.parametrize(
    ("statuses", "status", "skipped"), [([503, 200], 0, False), ([403], 0, True), ([503], 1, False)]
)
def test_an_optional_arm_is_left_out_only_if_the_hub_refuses_it(
    tmp_path, monkeypatch, capsys, statuses, status, skipped
):
    (tmp_path / "s.yml").write_text(
        "audio:\n  data: {layout: soundscapes, items: [4, 2, 2]}\n  features: {frozen: true}\n"
        "  evaluate: {metrics: [CIDEr]}\n  models: {bert_base: {checkpoint: some/model}}\n"
        "  arms: {a: {model: m2}, b: {model: bert_base, optional: true}}"
    )
    with answering(statuses) as (address, _):
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda name, file, **_: f"{address}/{name}/{file}")
        monkeypatch.setattr("bertcap.study.preflight.decoder_config", lambda *_: None)
        assert main([str(tmp_path / "s.yml"), "--dry-run", "--no-probe", "--out", str(tmp_path)]) == status
    assert ("optional arm b will not run" in capsys.readouterr().out) == skipped


def mirror(files):
    """A mirror of the hub on loopback. It serves files by name, cannot list them, and gives no reason for a 404."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path[1:], b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", len(content))
            if content:
                self.send_header("ETag", hashlib.sha1(content).hexdigest())
                self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            sent.append(self.path[1:])
            self.wfile.write(files.get(self.path[1:], b""))

        def log_message(self, *_):
            pass

    return on_loopback(Handler, sent)


def test_a_model_comes_from_a_mirror_that_lists_nothing_and_is_cached_only_when_whole(tmp_path, monkeypatch):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "2.safetensors"}}).encode()
    files = {"config.json": b"{}", "vocab.txt": b"dog", "model.safetensors.index.json": index, "1.safetensors": b"1"}
    files["pytorch_model.bin"] = b"the same weights again"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with mirror(files) as (address, sent):
        for module in ("huggingface_hub", "huggingface_hub.file_download"):
            monkeypatch.setattr(f"{module}.hf_hub_url", lambda _, file, **__: f"{address}/{file}")
        model_folder("some/model", weights=False)
        assert sorted(sent) == ["config.json", "vocab.txt"]
        with pytest.raises(InputError, match="404"):
            model_folder("some/model")
        assert local_folder("some/model") is None
        files["2.safetensors"] = b"2"
        folder = model_folder("some/model")
    assert sorted(sent) == sorted(path.name for path in folder.iterdir()) == sorted({*files} - {"pytorch_model.bin"})
    assert model_folder("some/model") == folder


def test_an_absent_file_leaves_nothing(tmp_path):
    with serving({}) as (address, _), pytest.raises(InputError, match="404"):
        fetch(f"{address}/f", tmp_path / "f")
    assert not (tmp_path / "f").exists()


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "..\\escaped"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    (tmp_path / "a.zip").write_bytes(zipped({"fine": "x", name: "x"}))
    with pytest.raises(InputError, match="leaves its folder"):
        unpack(tmp_path / "a.zip", tmp_path / "into")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_download_lays_a_data_set_out_for_its_study(tmp_path, monkeypatch, capsys):
    archive = zipped({"ESC-50-master/meta/esc50.csv": "filename", "ESC-50-master/audio/1.wav": "x"})
    monkeypatch.setattr("bertcap.study.runner.run_study", lambda *_: None)
    with serving({"master.zip": archive}) as (address, asked):
        monkeypatch.setitem(
            sources.SOURCES, "soundscapes", [sources.Source(f"{address}/master.zip", "meta", "ESC-50-master/")]
        )
        for _ in range(2):
            assert main(["esc10", "--download", "--data", str(tmp_path)]) == 0
    assert len(asked) == 1
    assert (tmp_path / "esc10/meta/esc50.csv").read_text() == "filename"
    assert not (tmp_path / "esc10/master.zip").exists()
