"""Projects that earlier releases wrote, and the upgrade steps that CHANGELOG.md gives for them."""

import tarfile
from pathlib import Path

from bertcap.config.locations import HOME

OUT, SECOND_OUT = Path("results/toy"), Path("results/second")
FORMER_DEFAULTS = "vocabulary: all, copies_add_updates: true"


def unpack(name, folder):
    with tarfile.open(HOME / f"tests/data/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
