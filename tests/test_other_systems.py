"""Other systems' predictions and references, in the forms that they come in, score as the plain forms do."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pycocoevalcap.cider.cider import Cider

import bertcap
from bertcap import InputError
from bertcap.metrics.java import ptb_tokenize
from bertcap.study.cli import main

TRUTH = {
    101: ["a brown dog runs along a beach", "a dog is running by the sea"],
    2202: ["two children fly a red kite", "kids play with a kite"],
    33003: ["a green tram waits at a stop", "people board a tram"],
}
GUESSES = {101: "a dog runs on the beach", 2202: "two children play with a red kite", 33003: "a tram waits"}
EXPECTED = 100 * Cider().compute_score(TRUTH, {item: [text] for item, text in GUESSES.items()})[0]
NOTES = [(item, text) for item, texts in TRUTH.items() for text in texts]
RESULTS = [{"image_id": item, "caption": text} for item, text in GUESSES.items()]


def linked(items, link, **more):
    notes = [{"id": number, link: item, "caption": text} for number, (item, text) in enumerate(NOTES)]
    return {items: [{"id": item, **more} for item in TRUTH], "annotations": notes, "licenses": [{"id": 101}]}


PREDICTIONS = {
    "one key each": [{str(item): text} for item, text in GUESSES.items()],
    "lists": {item: [text] for item, text in GUESSES.items()},
    "objects": {item: [{"caption": text}] for item, text in GUESSES.items()},
    "objects with ids": {item: [{"image_id": item, "caption": text}] for item, text in GUESSES.items()},
    "in order": list(GUESSES.values()),
    "file names": {f"val2017/{item:012}.jpg": text for item, text in GUESSES.items()},
}
REFERENCES = {
    "objects": {item: [{"caption": text} for text in texts] for item, texts in TRUTH.items()},
    "by file": {f"val2014/COCO_val2014_{item:012}.jpg": texts for item, texts in TRUTH.items()},
    "in order": list(TRUTH.values()),
}
REFERENCE_FILES = {
    "other names": linked("audios", "audio_id"),
    "a third list": linked("images", "image_id") | {"sources": [{"id": 1, "name": "web"}]},
    "described images": linked("images", "image_id", description="from the web"),
    "numbered captions": {
        item: [{"id": item * 10 + n, "caption": text} for n, text in enumerate(texts)] for item, texts in TRUTH.items()
    },
    "another split": linked("videos", "video_id", split="holdout"),
    "groups": {
        "public": [{"id": item, "caption": text} for item, text in NOTES],
        "private": [{"id": 7, "caption": "a fox"}],
    },
}


def cider(*sides, **options):
    return bertcap.score(*sides, **options).corpus["CIDEr"]


def saved(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_predictions_in_python_and_in_json(name):
    for predictions in (PREDICTIONS[name], saved("p.json", PREDICTIONS[name])):
        assert cider(predictions, TRUTH) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", REFERENCES)
def test_references_in_python_and_in_json(name):
    for references in (REFERENCES[name], saved("r.json", REFERENCES[name])):
        assert cider(RESULTS, references) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", REFERENCE_FILES)
def test_references_in_cocos_layout_or_with_other_splits(name):
    assert cider(RESULTS, saved("r.json", REFERENCE_FILES[name])) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", ["answers.jsonl", "answers.xlsx"])
def test_the_predictions_columns_can_be_named(capsys, name):
    table = pd.DataFrame({"question_id": list(GUESSES), "prompt": "Caption it.", "answer": list(GUESSES.values())})[
        ::-1
    ]
    table.to_json("answers.jsonl", orient="records", lines=True)
    table.to_excel("answers.xlsx", index=False)
    references, named = saved("r.json", TRUTH), ["--prediction-columns", "id=question_id,caption=answer", "--json"]
    assert main(["score", name, references]) == 1
    assert "--prediction-columns" in capsys.readouterr().err
    assert main(["score", name, references, *named]) == 0
    assert json.loads(capsys.readouterr().out)["scores"]["CIDEr"] == pytest.approx(EXPECTED)
    assert main(["compare", name, saved("p.json", RESULTS), "--references", references, *named]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == 0


def test_files_without_ids_are_joined_by_row_where_the_counts_agree():
    table = pd.DataFrame(TRUTH.values(), columns=["caption_1", "caption_2"]).assign(caption_predicted=GUESSES.values())
    table.to_csv("both.csv", index=False)
    assert cider("both.csv", "both.csv") == pytest.approx(EXPECTED)
    references = saved("r.txt", "".join(f"{texts[0]}\n" for texts in TRUTH.values()))
    firsts = {item: texts[:1] for item, texts in TRUTH.items()}
    lines = saved("p.txt", f"{GUESSES[101]}\n\n{GUESSES[33003]}\n\n")
    assert cider(lines, references) == pytest.approx(cider(GUESSES | {2202: ""}, firsts))
    with pytest.raises(InputError, match="2 predictions and references for 3"):
        cider(saved("p.txt", "a dog\na cat\n"), references)
    for between in "\t ":
        with pytest.raises(InputError, match="no header"):  # its ids must not be scored as words
            cider(saved("p.txt", "".join(f"{item}{between}{text}\n" for item, text in GUESSES.items())), references)


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx"])
def test_an_index_without_a_name_holds_the_ids_unless_it_counts_the_rows(name):
    table = pd.Series(GUESSES).to_frame("caption")
    for rows in (table[::-1], table.reset_index(drop=True)):
        rows.to_csv("p.csv")
        rows.to_excel("p.xlsx")
        assert cider(name, TRUTH) == pytest.approx(EXPECTED)


def test_json_lines_may_hold_one_key_each():
    lines = "".join(json.dumps(entry) + "\n" for entry in PREDICTIONS["one key each"])
    assert cider(saved("p.jsonl", lines), TRUTH) == pytest.approx(EXPECTED)


def test_a_long_description_is_scored():
    long = GUESSES | {101: GUESSES[101] + " near a small wooden crate" * 150}
    expected = 100 * Cider().compute_score(TRUTH, {item: [text] for item, text in long.items()})[0]
    assert cider(saved("p.json", long), TRUTH) == pytest.approx(expected)


def test_emoji_count_as_they_do_for_the_official_tokenizer(java):
    texts = ["a dog 🐕 runs", "dog🐕runs", "sun ☀️ x❤️y", "a family 👨‍👩‍👧 waves 👋🏽", "1️⃣ costs ₹5 ✅"]
    assert list(map(bertcap.tokenize, texts)) == ptb_tokenize(texts)


def test_markers_are_scored_as_words_and_named():
    marked = {item: f"<start> {text} <end>" for item, text in GUESSES.items()}
    expected = 100 * Cider().compute_score(TRUTH, {item: [text] for item, text in marked.items()})[0]
    with pytest.warns(UserWarning, match="3 of 3 predictions hold '<end>', '<start>'"):
        assert cider(marked, TRUTH) == pytest.approx(expected)


@pytest.mark.parametrize("quote", ["", '"'])
def test_an_endless_id_names_its_cause(quote):
    with pytest.raises(InputError, match=r"5,000 \w+ is past the limit"):
        cider(saved("p.json", f'[{{"image_id": {quote}{"9" * 5000}{quote}, "caption": "a dog"}}]'), TRUTH)
