import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from bertcap.metrics.catalogue import unavailable_metrics
from releases import FORMER_DEFAULTS, edit, unpack

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the models are tiny, and other tests start kernels


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("slow"))  # so that parallel workers end together


@pytest.fixture(scope="session")
def real_data():
    """Real photos, sounds and captions, which are not part of the repository."""
    folder = Path(os.environ.get("BERTCAP_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("real data is absent; BERTCAP_TEST_DATA names its folder")
    return folder


@pytest.fixture
def first_release(tmp_path, monkeypatch):
    """What commit 3997880 wrote, without its notebooks, and with the settings that were then the default."""
    unpack("first_release", tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("notebooks").rename("old_notebooks")
    edit(Path("params/toy.yml"), "memory_slots: 2}", "memory_slots: 2, train: {max_words: 16, max_regions: 50}}")
    edit(Path("params/toy.yml"), "trim_pieces: true", "trim_pieces: true, max_words: 49")
    edit(Path("params/toy.yml"), "epochs: 6", f"{FORMER_DEFAULTS}, epochs: 6")


@pytest.fixture
def second_release(tmp_path, monkeypatch):
    """What commit 7e73517 wrote, as it is."""
    unpack("second_release", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def java():
    if reason := unavailable_metrics(["METEOR"]).get("METEOR"):
        pytest.skip(reason)


@pytest.fixture
def corenlp():
    if reason := unavailable_metrics(["SPICE"]).get("SPICE"):
        pytest.skip(reason)
