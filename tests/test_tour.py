"""The captioners that ship with bertcap, and the tour's controls."""

import csv
import itertools
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from bertcap import InputError, load_captioner
from bertcap.config.locations import SHIPPED
from bertcap.data.soundscapes import ESC10_NAMES, PHRASES
from bertcap.report import widgets
from bertcap.system import progress
from toys import TINY_BERT, serving

NAMES = ["flickr8k-photos", "esc10-sounds"]


@pytest.mark.parametrize("name", NAMES)
def test_each_is_small_and_states_its_terms(name):
    assert sum(path.stat().st_size for path in (SHIPPED / name).iterdir()) <= 8e6
    assert "non-commercial" in (SHIPPED / name / "TERMS.md").read_text() or name == "esc10-sounds"
    assert "CC BY" in (SHIPPED / name / "TERMS.md").read_text() or name == "flickr8k-photos"


def test_a_mistyped_name_lists_those_that_ship():
    with pytest.raises(InputError, match="esc10-sounds and flickr8k-photos"):
        load_captioner("flickr8k")


@pytest.mark.slow
def test_the_photo_captioner_sees_a_person_in_a_portrait():
    (caption,) = load_captioner("flickr8k-photos").caption(next(iter(widgets.samples("image").values())))
    assert {"man", "woman", "person"}.intersection(caption.split())


def test_the_sound_captioner_names_most_recordings_that_it_never_heard(real_data):
    with (real_data / "esc10/esc10.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] == "5"]
    captions = load_captioner("esc10-sounds").caption(real_data / "esc10" / row["file"] for row in rows)
    kinds = [ESC10_NAMES.get(kind := row["category"].lower().replace(" ", "_"), kind) for row in rows]
    subjects = ([phrase.split("/")[0] for phrase in PHRASES[kind]] for kind in kinds)
    assert np.mean([any(s in caption for s in own) for own, caption in zip(subjects, captions, strict=True)]) > 0.6


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no word here"), ("一只狗在跑", "no word here"), ("Ein Hund rennt durch den Park", "may not be English")],
)
def test_text_that_cannot_be_rewritten_says_so(text, message):
    controls, shown = widgets.augmenter(TINY_BERT).children
    assert message not in shown.value
    controls.children[0].value = text
    assert message in shown.value


def test_uploads_are_captioned_or_named_with_the_cause(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.wav", np.random.default_rng(0).normal(0, 0.1, 22 * 16_000), 16_000)
    monkeypatch.setenv("BERTCAP_CACHE", str(tmp_path))
    with serving({"a.wav": (tmp_path / "long.wav").read_bytes()}) as (address, _):
        monkeypatch.setitem(widgets.SAMPLES, "audio", {"there": f"{address}/a.wav", "gone": f"{address}/b.wav"})
        controls, shown = widgets.shipped("esc10-sounds").children
        item, upload, typed, _ = controls.children
        assert "<audio" in shown.value
        assert "hears the first" not in shown.value
        item.label = "gone"
        assert "could not be downloaded" in shown.value
    about = {"type": "", "size": 4, "last_modified": datetime.now(UTC)}
    upload.value = [{"name": "<b>paper.pdf", "content": memoryview(b"%PDF"), **about}]
    assert "&lt;b&gt;paper.pdf cannot be read" in shown.value
    assert "upload-" not in shown.value
    typed.value = str(tmp_path / "long.wav")
    assert "esc10-sounds:" in shown.value


def test_the_old_answer_gives_way_to_a_sign_of_work():
    controls, shown = widgets.augmenter(TINY_BERT).children
    seen = []
    shown.observe(lambda change: seen.append(change.new), "value")
    controls.children[0].value = "A cat sleeps on the mat."
    assert [("Working…" in html, "sleeps" in html) for html in seen] == [(True, False), (False, True)]


@pytest.mark.parametrize(("count", "line"), [(2, ""), (3, "slow: 3 of 3\n")])
def test_only_work_of_several_steps_leaves_a_line_of_progress(count, line, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(progress.PROGRESS_FILE, str(tmp_path / "line"))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    assert sum(map(len, progress.batches_of(range(count), 2, "slow"))) == count
    assert capsys.readouterr().out == line
