"""Files from other tools and public data sets: each is read rightly, or refused with its cause."""

import io
import json
import re
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from bertcap import InputError, augment, export_captions, read_captions, score, tokenize
from bertcap.augmentation.edits import words_of
from bertcap.augmentation.synonyms import OFFENSIVE, Synonyms
from bertcap.config.reader import load_study
from bertcap.config.settings import Augment, Data
from bertcap.data.audit import audit_files
from bertcap.data.files import Finder
from bertcap.data.layouts import read_layout
from bertcap.data.media import read_image, read_samples, read_sound
from bertcap.metrics.java import ptb_tokenize
from bertcap.study.cli import main
from bertcap.system import limits
from test_data_sets import touch

TWO = [["a.jpg", "a dog"], ["a.jpg", "it's here"]]
SPLIT = [["a.jpg", "a dog", "test"], ["b.jpg", "a cat", "train"]]
VIZWIZ = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "annotations": [
        {"image_id": 1, "caption": text, "is_rejected": text == "spam", "is_precanned": text == "stock"}
        for text in ("a dog", "spam", "stock")
    ],
}
READ = {
    "python.csv": ("""file,captions\na.jpg,"['a dog', ""it's here""]"\n""", TWO),
    "numpy.csv": ("""file,captions\na.jpg,"['a dog'\n ""it's here""]"\n""", TWO),
    "json.csv": ('file,captions\na.jpg,"[""a dog"", ""it\'s here""]"\n', TWO),
    "object.csv": ("""file,caption\na.jpg,"{'raw': 'a dog', 'n': 1}"\n""", TWO[:1]),
    "brackets.csv": (
        "file,caption\na.wav,[music] plays [loudly]\nb.wav,[1]",
        [["a.wav", "[music] plays [loudly]"], ["b.wav", "[1]"]],
    ),
    "tokens.json": (json.dumps({"a.jpg": [["a", "dog"], ["it's", "here"]]}), TWO),
    "dcase.csv": ("file_name,caption_reference_01,caption_reference_02\na.jpg,a dog,it's here", TWO),
    "macs.yaml": ("files:\n- filename: a.jpg\n  annotations:\n  - sentence: a dog\n  - sentence: it's here\n", TWO),
    "music.csv": ("ytid,aspect_list,caption\n-abc,['slow'],A piano.", [["-abc", "A piano."]]),
    "placeholder.csv": ("image_id,image,caption\n1,<PIL>,a dog\n2,<PIL>,a cat", [["1", "a dog"], ["2", "a cat"]]),
    "nested.json": (
        '{"a.jpg": {"caption": "a dog", "split": "test"}, "b.jpg": {"caption": "a cat", "split": "train"}}',
        SPLIT,
    ),
    "grouped.json": ('{"test": [{"id": "a.jpg", "caption": "a dog"}], "train": {"b.jpg": ["a cat"]}}', SPLIT),
    "named.csv": ("id,caption,dataset_split\na.jpg,a dog,test\nb.jpg,a cat,train", SPLIT),
    "by_value.csv": ("id,caption,usage\na.jpg,a dog,Test\nb.jpg,a cat,Training", SPLIT),
    "inches.tsv": (
        'file\tcaption\na.jpg\t"Stop sign\nb.jpg\ta pizza of 12"',
        [["a.jpg", '"Stop sign'], ["b.jpg", 'a pizza of 12"']],
    ),
    "bars.csv": ('image_name| comment\na.jpg| " Eggs " is painted .', [["a.jpg", '" Eggs " is painted .']]),
    "vizwiz.json": (json.dumps(VIZWIZ), [["1", "a dog"]]),
    "results.json": (
        '[{"image_id": 1, "caption": "a kite"}, {"image_id": 2, "caption": ""}]',
        [["1", "a kite"], ["2", ""]],
    ),
}


@pytest.mark.parametrize("name", READ)
def test_it_is_read_rightly(tmp_path, name):
    (tmp_path / name).write_text(READ[name][0])
    assert read_captions(tmp_path / name).drop(columns="file", errors="ignore").to_numpy().tolist() == READ[name][1]


REFUSED = {
    "tokens.jsonl": ('{"image": "0.jpg", "caption": ["a", "red", "kite"]}\n' * 2, "join them with spaces"),
    "placeholder.csv": ("id,file,caption\n1,image.jpg,a dog\n2,image.jpg,a cat", "every row has the file 'image.jpg'"),
    "two_files.csv": (
        "image_id,file,caption,split\n1,a.jpg,a,train\n1,copy.jpg,b,test",
        "'1' stands in more than one split",
    ),
    "trailing.csv": ("file,caption,\na.jpg,a dog, running\nb.jpg,a cat,", "line 2: 3 cells under 2 columns"),
    "inches.csv": ('file,caption\na.jpg,"Stop sign\nb.jpg,a pizza of 12"', "line 2.*runs on into the next rows"),
    "twice.json": ('{"a.jpg": "a dog",\n"a.jpg": "a cat"}', "line 2.*'a.jpg' stands twice"),
    "excel.csv": ("youtube_id,caption\nabc,x\n#NAME?,y", "line 3: a spreadsheet has turned this id"),
    "rounded.csv": ("image_id,caption\n1.23457E+11,x", "line 2: a spreadsheet"),
    "lost.csv": ("image_name| number| comment\n1.jpg| 4  A goat .", "line 2.*the cell 'comment' is missing"),
    "orphan.json": (
        '{"images": [{"id": 1}], "annotations": [{"image_id": 2, "caption": "x"}]}',
        "image_id 2 is not among",
    ),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "groups.json": (
        '{"train": [{"id": 1, "caption": "x"}], "holdout": [{"id": 2, "caption": "y"}]}',
        "split 'holdout'",
    ),
    "other.csv": ("bild;satz\na.jpg;ein Hund", "It has 'bild', 'satz'; name them"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_its_cause(tmp_path, name):
    (tmp_path / name).write_text(REFUSED[name][0])
    with pytest.raises(InputError, match=REFUSED[name][1]):
        read_captions(tmp_path / name)


def test_columns_can_be_named_and_the_reading_is_told(tmp_path):
    (tmp_path / "c.csv").write_text("Bild;Satz 1;Satz 2;caption;Teil\na.jpg;a dog;it's here;no;1")
    table = read_captions(tmp_path / "c.csv", {"file": "bild", "caption": ["Satz 1", "Satz 2"]})
    assert table[["id", "caption"]].to_numpy().tolist() == TWO
    assert table.attrs["reading"] == "Columns: file from bild; captions from satz1, satz2. Not used: caption, teil."
    with pytest.raises(InputError, match="no column 'fold'"):
        read_captions(tmp_path / "c.csv", {"file": "bild", "split": "fold"})
    (tmp_path / "v.json").write_text(json.dumps(VIZWIZ))
    assert "2 rejected or canned captions are left out" in read_captions(tmp_path / "v.json").attrs["reading"]


def test_a_workbook_with_a_broken_sheet(tmp_path):
    openpyxl.Workbook().save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "c.xlsx", "w") as broken:
        for name in source.namelist():
            broken.writestr(name, source.read(name)[:300] if "sheet1" in name else source.read(name))
    with pytest.raises(InputError, match="xlsx workbook"):
        read_captions(tmp_path / "c.xlsx")


@pytest.mark.parametrize("limit", ["TABLE_BYTES", "TABLE_LINES"])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 50)
    (tmp_path / "c.csv").write_text("file,caption\n" + "a.jpg,a dog\n" * 60)
    with pytest.raises(InputError, match="past the limit of 50"):
        read_captions(tmp_path / "c.csv")


@given(st.text("'=+-@aZ", min_size=1, max_size=5))
def test_an_exported_cell_reads_back_as_written(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("export") / "c.csv"
    export_captions(pd.DataFrame({"id": [text], "caption": [text]}), path)
    assert read_captions(path).to_numpy().tolist() == [[text, text]]


def test_a_namesake_never_gets_the_caption(tmp_path):
    touch(tmp_path, "cats/1.jpg", "dogs/2.jpg", "photos/3.jpg", "4.png")
    finder = Finder(tmp_path, "image")
    names = ["dogs/1.jpg", "cats/1.jpg", "birds/2.jpg", "dogs/2.jpg", "renamed/3.jpg", "4.jpg", "4.png"]
    assert finder.join(names) == {name: name for name in ("cats/1.jpg", "dogs/2.jpg", "4.png")} | {
        "renamed/3.jpg": "photos/3.jpg"
    }
    assert finder.join(["dogs/1.jpg"]) == finder.join(["birds/1.jpg", "cats/9.jpg"]) == {}
    with pytest.raises(InputError, match="could all mean"):
        finder.join(["a/4.png", "b/4.png"])


def test_label_studios_task_numbers_are_not_taken_for_files(tmp_path):
    order = [1, 10, *range(2, 10)]
    touch(tmp_path, *(f"{n}.jpg" for n in order))
    tasks = [
        {"captioning": f"/data/upload/3/1a2b3c4f-{n}.jpg", "id": task, "caption": f"photo {n}"}
        for task, n in enumerate(order, 1)
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    corpus = read_layout(Data(layout="table", folder=".", captions="export.json"), tmp_path, "image")
    assert corpus[["file", "caption"]].to_numpy().tolist() == [[f"{n}.jpg", f"photo {n}"] for n in order]


def test_a_text_file_beside_each_photo(tmp_path):
    touch(tmp_path, "a.jpg", "b.jpg", "notes.txt")
    (tmp_path / "a.txt").write_text("a dog\n\nit's here\n")
    assert read_captions(tmp_path)[["id", "caption"]].to_numpy().tolist() == TWO


def test_a_dry_run_reads_the_table_and_counts_each_split(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bertcap.study.preflight.check_reachable", lambda *_, **__: None)
    splits = ["train"] * 3 + ["val", "test"] * 2
    touch(tmp_path, *(f"my_data/{n}.jpg" for n in range(1, 7)))
    table = tmp_path / "my_data/captions.csv"
    table.write_text(
        "file,caption,set,mood\n" + "".join(f"{n}.jpg,a dog,{split},calm\n" for n, split in enumerate(splits))
    )
    arguments = [
        "my_data",
        "--dry-run",
        "--no-probe",
        "--data",
        str(tmp_path),
        "--out",
        str(tmp_path / "out"),
        "--set",
        "evaluate.metrics=CIDEr",
    ]
    assert main([*arguments, "--set", "seeds=0,1"]) == 0
    said = capsys.readouterr().out
    assert all(
        text in said for text in ("train 2 of 3, val 2, test 2", "Not used: mood", "'0.jpg'", "no verdict is possible")
    )
    (tmp_path / "my_data/6.jpg").unlink()
    assert (main(arguments), "the test split has 1 usable items" in capsys.readouterr().err) == (1, True)
    table.write_text("garbage")
    assert (main(arguments), "no header" in capsys.readouterr().err) == (1, True)


HINDI = ["काला घोड़ा पानी पीता", "लड़की किताब पढ़ती", "एक कुत्ता घास पर दौड़ रहा है", "बिल्ली सोफे पर सो रही है"]


def test_vowel_signs_belong_to_their_words():
    assert list(map(tokenize, HINDI)) == [text.split() for text in HINDI]
    assert score(dict(enumerate(HINDI[:2])), {0: [HINDI[2]], 1: [HINDI[3]]}).corpus["CIDEr"] == 0


def test_so_they_do_for_the_java_tokenizer(java):
    assert ptb_tokenize(HINDI) == list(map(tokenize, HINDI))


def test_a_set_too_small_for_cider_gets_a_warning():
    with pytest.warns(UserWarning, match="too small for CIDEr"):
        score({1: "a dog", 2: "a dog"}, {1: ["a dog"], 2: ["a dog"]})


def test_markers_and_abbreviations_stay_whole_and_a_table_is_refused():
    (copies,) = augment(["<start> a U.S. dog [SEP] runs </s>"], "random", p=1, d=9, draw="top_k")
    assert all(re.fullmatch(r"<start> \w+ U\.S\. \w+ \[SEP\] \w+ </s>", copy) for copy in copies)
    assert len(set(copies)) > 2
    with pytest.raises(InputError, match="give its caption column"):
        augment(pd.DataFrame({"caption": ["a dog"]}), "synonym")


def test_no_slur_is_offered_as_a_synonym():
    synonyms = Synonyms(Augment(method="synonym"))
    risky = [lemma for (_, lemma), words in synonyms.wordnet.synonyms.items() if OFFENSIVE.intersection(words)]
    assert {"tiny", "man"} < set(risky)
    assert OFFENSIVE.isdisjoint(word for lemma in risky for word in synonyms.ranked(words_of(lemma)[0][0]))
    (copies,) = augment(["A black man"], "synonym", p=1, d=50)
    assert {copy.split()[1] for copy in copies} == {"black"}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_pillow_does_although_another_tag_is_damaged(tmp_path, orientation):
    picture, sound_tags = Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3)), Image.Exif()
    sound_tags[0x0112] = orientation
    picture.save(tmp_path / "sound.png", exif=sound_tags)
    tags = struct.pack("<HHII", 0x0112, 3, 1, orientation) + struct.pack("<HHIi", 0x0128, 9, 1, -1)  # a unit of −1
    picture.save(tmp_path / "a.png", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    assert (
        read_image(tmp_path / "a.png").tobytes()
        == ImageOps.exif_transpose(Image.open(tmp_path / "sound.png")).tobytes()
    )


@pytest.mark.parametrize(
    ("white", "kind", "name"), [(4095, "u2", "a.png"), (65535, "u2", "a.png"), (1, "f4", "a.tif"), (255, "f4", "a.tif")]
)
def test_a_deep_grey_ramp_stays_a_ramp(tmp_path, white, kind, name):
    Image.fromarray(np.linspace(0, white, 16).astype(kind)[None]).save(tmp_path / name)
    np.testing.assert_allclose(np.asarray(read_image(tmp_path / name))[0, :, 0], np.linspace(0, 255, 16), atol=1.5)


def test_a_format_that_is_not_read_is_not_called_missing(tmp_path):
    touch(tmp_path, "a.HEIC", "b.heic")
    for name in ("b.jpg", "c.jfif"):
        Image.new("RGB", (2, 2)).save(tmp_path / name, "JPEG")
    files = Finder(tmp_path, "image").join(["a", "b", "c.jfif"])
    audit = audit_files(
        pd.DataFrame({"id": list(files), "file": list(files.values()), "split": "train"}), tmp_path, "image"
    )
    assert audit.items["state"].tolist() == ["unreadable", "found", "found"]
    assert "this format is not read" in audit.items["detail"][0]


def test_a_flac_without_its_length_says_so(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros(8000), 8000)
    raw = bytearray((tmp_path / "a.flac").read_bytes())
    raw[22:26] = bytes(4)
    (tmp_path / "a.flac").write_bytes(raw)
    with pytest.raises(InputError, match="header gives no length"):
        read_samples(tmp_path / "a.flac")


def test_an_odd_rate_is_resampled_without_a_table_of_filters(tmp_path, monkeypatch):
    monkeypatch.setattr("torchaudio.functional.resample", None)
    soundfile.write(tmp_path / "a.wav", np.sin(2 * np.pi * 440 * np.arange(22_254) / 22_254), 22_254, "FLOAT")
    expected = np.sin(2 * np.pi * 440 * np.arange(32_000) / 32_000)
    np.testing.assert_allclose(read_sound(tmp_path / "a.wav")[100:-100], expected[100:-100], atol=5e-3)


@pytest.mark.parametrize("line", ["a{n}: &a{n} {{<<: [{many}]}}", "a{n}: &a{n} [{many}]"])
def test_aliases_that_multiply_are_refused_at_once(tmp_path, line):
    lines = [line.format(n=n, many=", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12)]
    (tmp_path / "s.yml").write_text("\n".join(["a0: &a0 {k: 1}", *lines]))
    with pytest.raises(InputError, match="past the limit"):
        load_study(tmp_path / "s.yml")
