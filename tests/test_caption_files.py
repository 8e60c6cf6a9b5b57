import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bertcap import InputError, export_captions, read_captions

ROWS = [["sub/café.jpg", "A dog, running"], ["sub/café.jpg", 'A "good" dog'], ["007.jpg", "NA"]]
CLEAN = 'file,caption\nsub/café.jpg,"A dog, running"\nsub/café.jpg,"A ""good"" dog"\n007.jpg,NA\n'
SEMICOLONS = 'File Name;Caption\nsub/café.jpg;A dog, running\nsub/café.jpg;"A ""good"" dog"\n007.jpg;NA\n'
RECORDS = [{"file_name": file, "text": text} for file, text in ROWS]
FILES = {
    "clean.csv": CLEAN.encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.encode("utf-16"),
    "utf16_without_mark.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "old_mac.csv": CLEAN.replace("\n", "\r").replace("é", "e\u0301").encode(),
    "semicolons.csv": SEMICOLONS.encode(),
    "sep.csv": f"sep=;\n{SEMICOLONS}".encode(),
    "title.csv": f"My captions, 2024\n\n{CLEAN}".replace("\n0", "\n,\n\n0").encode(),
    "joined.csv": CLEAN.replace("\n0", "\nfile,caption\n0").encode(),
    "ids.csv": 'id,IMG,caption\n1,sub/café.jpg,"A dog, running"\n2,sub/café.jpg,A "good" dog\n3,007.jpg,NA'.encode(),
    "spaced.csv": 'file, caption\nsub/café.jpg, "A dog, running"\nsub/café.jpg, A "good" dog\n007.jpg, NA'.encode(),
    "wide.tsv": 'image\tcaption_1\tcaption_2\nsub/café.jpg\tA dog, running\tA "good" dog\n007.jpg\tNA\t\n'.encode(),
    "flickr.txt": "".join(f"{file}#{n}\t{text}\n" for n, (file, text) in enumerate(ROWS)).encode(),
    "metadata.jsonl": "\n\n".join(map(json.dumps, RECORDS)).encode(),
    "records.json": json.dumps(RECORDS).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}).encode(),
    "lists.json": json.dumps({ROWS[0][0]: [ROWS[0][1], ROWS[1][1]], "007.jpg": "NA"}).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_read_the_same(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read_captions(tmp_path / name)[["id", "caption"]].to_numpy().tolist() == ROWS


def test_a_workbook_with_a_title_and_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    for row in [["My captions"], [], ["ID", "Caption", "Split"], [12.0, "a dog", "Training"], [], ["007", 42, "DEV"]]:
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save(tmp_path / "c.xlsx")
    assert read_captions(tmp_path / "c.xlsx").to_numpy().tolist() == [["12", "a dog", "train"], ["007", "42", "val"]]


def test_audiocaps_ids_stay_text_and_rows_of_one_clip_are_one_item(tmp_path):
    ids = ["-abc", "Yxy", "007", "NA", "1e5"] + ["same"] * 5
    rows = "".join(f"{n},{video},30,a dog barks\n" for n, video in enumerate(ids))
    (tmp_path / "val.csv").write_text(f"audiocap_id,youtube_id,start_time,caption\n{rows}")
    assert read_captions(tmp_path / "val.csv").to_dict("list") == {"id": ids, "caption": ["a dog barks"] * 10}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "file,caption\na.jpg,ok\nb.jpg,a dog, running\n", "line 3: 3 cells under 2 columns"),
        ("a.csv", 'file,caption\na.jpg,"never closed\nb.jpg,ok\n', "line 2: a quoted cell"),
        ("a.csv", "file,caption\na.jpg,\n", "line 2: no caption"),
        ("a.csv", "file,caption\n,a dog\n", "line 2: a caption without a file"),
        ("a.csv", "file,caption,Caption\na.jpg,x,y\n", "stands twice"),
        ("a.csv", "a.jpg,a dog\n", "no header"),
        ("a.csv", "file,caption,split\na.jpg,x,trian\n", "line 2: the split 'trian'"),
        ("a.csv", "file,caption,split\na.jpg,x,train\na.jpg,y,test\n", "more than one split"),
        ("a.csv", "file,caption\na.jpg," + "word " * 5000, "line 2.*past the limit"),
        ("a.csv", "file,caption\na.jpg," + "word " * 50_000, "line 2: a cell is past the limit"),
        ("a.csv", "", "no captions"),
        ("a.json", '[{"file": "a.jpg",\n"caption": }]', "line 2: not valid JSON"),
        ("a.jsonl", '{"file": "a", "caption": "x"}\n1', "line 2: expected an object"),
        ("a.json", "3", "known layout"),
        ("a.xlsx", "not a workbook", "xlsx"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_file_names_its_cause_and_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_captions(tmp_path / name)


@pytest.mark.parametrize(
    ("file", "captions", "items"),
    [
        ("flickr8k/Flickr8k.token.txt", 40_460, 8_092),
        ("formats/captions_val2017.json", 25_014, 5_000),
        ("formats/flickr8k_kaggle_captions.txt", 40_455, 8_091),
        ("formats/audiocaps_val_wide.csv", 2_470, 494),
        ("coco_sample/dataset_coco.json", 2_086, 417),
        ("audiocaps/test.csv", 4_875, 975),
        ("clotho/clotho_captions_validation.csv", 5_225, 1_045),
    ],
)
def test_published_files(real_data, file, captions, items):
    table = read_captions(real_data / file)
    assert (len(table), table["id"].nunique()) == (captions, items)


@given(
    st.lists(
        st.text("ab ,;\"'|é<", min_size=1).map(lambda text: " ".join(text.split())).filter(bool), min_size=1, max_size=4
    ),
    st.sampled_from(["csv", "coco", "karpathy"]),
)
def test_exports_read_back(tmp_path_factory, captions, format):
    rows = [(f"0{n // 2}", text, f"a/{n // 2}.jpg") for n, text in enumerate(captions)]
    table = pd.DataFrame(rows, columns=["id", "caption", "file"])
    path = tmp_path_factory.mktemp("export") / ("c.csv" if format == "csv" else "c.json")
    export_captions(table, path, format)
    assert read_captions(path).to_dict("list") == table.to_dict("list")


def test_coco_exports_load_in_pycocotools(tmp_path):
    from pycocotools.coco import COCO

    table = pd.DataFrame({"id": ["42", "7"], "caption": ["a dog", "a cat"]})
    export_captions(table, tmp_path / "truth.json", "coco")
    export_captions(table, tmp_path / "results.json", "coco_results")
    assert COCO(tmp_path / "truth.json").loadRes(str(tmp_path / "results.json")).imgToAnns[42][0]["caption"] == "a dog"


def test_whole_numbers_with_gaps_are_exported_as_they_are(tmp_path):
    writers = pd.array([123456789012345678, None], dtype="Int64")
    export_captions(pd.DataFrame({"id": [1, 2], "caption": ["a", "b"], "writer": writers}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,caption,writer\n1,a,123456789012345678\n2,b,\n"


def test_no_exported_cell_runs_as_a_formula(tmp_path):
    export_captions(pd.DataFrame({"id": ["@x"], "caption": ["=1+1"], "score": [-1.5]}), tmp_path / "c.csv")
    assert (tmp_path / "c.csv").read_text().splitlines()[1] == "'@x,'=1+1,-1.5000"
