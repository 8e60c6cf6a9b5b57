import io
import zipfile

import pytest

from bertcap import InputError
from bertcap.data import sources
from bertcap.study.cli import main
from bertcap.system.download import fetch, unpack
from toys import serving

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
