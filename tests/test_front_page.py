"""The page over all studies: what it holds, and when it is written."""

import json
import shutil

from bertcap.config.locations import HOME
from bertcap.study.written import update_front_page


def test_the_page_over_all_studies_follows_them_and_never_replaces_the_users(tmp_path):
    shutil.copytree(HOME / "results/flickr8k", tmp_path / "mine", ignore=shutil.ignore_patterns("work", "notebooks"))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/study.json").write_text("{}")
    page = update_front_page(tmp_path)
    assert all(text in page.read_text() for text in ("−2.5 (−4.5 to −0.5)", "(mine/README.md)", "could not be read"))
    study = json.loads((tmp_path / "mine/study.json").read_text())
    (tmp_path / "mine/study.json").write_text(json.dumps(study | {"title": "Retitled"}))
    assert "Retitled" in update_front_page(tmp_path).read_text()
    page.write_text("My notes")
    assert (update_front_page(tmp_path), page.read_text()) == (None, "My notes")
