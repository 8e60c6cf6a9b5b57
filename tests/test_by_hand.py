"""A researcher goes from notebook 01 to 07 by hand, with the edits that their text invites."""

import pytest

from bertcap import InputError, load_study
from cells import run_notebook
from toys import TINY_BERT

SHORT = {"epochs": 2, "schedule": "one_cycle", "lr": 4e-3, "scst_epochs": 0, "beams": [1], "min_count": 1}
PICTURES = {"data": {"layout": "scenes", "items": [16, 4, 4]}, "features": {"pixels": 56, "grid": 2}}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "notebooks").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "notebooks")  # as in JupyterLab
        run_notebook("01", times=2, **PICTURES)
        yield folder


def test_each_notebook_takes_up_what_the_last_one_wrote(project, capsys):
    run_notebook("02", lessons=False, settings={"method": "synonym"})
    scores = []
    for model, copies in (("aoanet", None), ("xlan", False)):
        edit = '"architecture": "m2"', f'"architecture": "{model}"'
        trained = run_notebook("03", [edit], lessons=model == "aoanet", times=2, settings=SHORT, augmented=copies)
        scored = run_notebook("05", times=2)
        assert scored["weights"] == trained["folder"]
        scores.append(scored["final"].corpus["CIDEr"])
    assert "Wrote results/by_hand/work/train-4. Notebook 05 will take it up." in capsys.readouterr().out
    runs = run_notebook("06", times=2)["runs"]
    assert runs[["model", "method"]].to_numpy().tolist() == [["aoanet", "synonym"], ["xlan", "none"]]
    assert runs["CIDEr"].tolist() == pytest.approx(scores, abs=0.01)
    assert run_notebook("07", times=2, name="by_hand")["mean"] == pytest.approx(scores[1] - scores[0], abs=0.01)


def test_an_edited_loop_is_another_variant_and_earlier_runs_outlive_the_same_features_made_again():
    def train(edits=(), seed=0):
        run_notebook("03", edits, lessons=False, settings=SHORT, augmented=False, seed=seed)
        return run_notebook("05")["final"].corpus["CIDEr"]

    plain = train()
    edited = train([("run.step(loss,", "run.step(-loss,")])
    by_another_cell = train([("inputs = Inputs(store, corpus, recipe,", "inputs = Inputs(store, corpus, recipe, 1 +")])
    run_notebook("01", **PICTURES)
    next_seed = train([("run.step(loss,", "run.step(-loss,")], seed=1)
    scores = load_study("../results/by_hand").scores.query("model == 'm2'")
    assert scores["CIDEr"].tolist() == pytest.approx([plain, edited, next_seed, by_another_cell], abs=0.01)
    assert scores["arm"].factorize()[0].tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("number", "parameters", "choices"),
    [
        ("02", {"settings": {"method": "synonyms"}}, "'synonym'"),
        ("03", {"settings": {"dropout": 0.3}}, "label_smoothing"),
        ("03", {"size": {"architecture": "aoa"}}, "aoanet"),
    ],
)
def test_a_mistaken_edit_names_the_choices(number, parameters, choices):
    with pytest.raises(InputError, match=choices):
        run_notebook(number, **parameters)


def test_the_worked_example_takes_another_caption():
    edit, settings = ("a red car is parked on the beach.", "a tired dog beside a red car."), {"model": TINY_BERT}
    found = run_notebook("02", [edit], times=2, settings={"method": "bert"} | settings)
    assert (found["word"].start, found["new"].isalpha()) == (21, True)  # and not the "red" in "tired"
    with pytest.raises(InputError, match="hidden must be a word of the caption: Rain"):
        run_notebook("02", [(edit[0], "Rain.")], settings={"method": "bert"} | settings)


def test_a_captioner_of_sounds_is_trained_and_scored_in_the_same_way():
    sounds = {"layout": "soundscapes", "items": [16, 4, 4], "seconds": 2}
    run_notebook("01", modality="audio", data=sounds, features={"channels": 4, "frozen": True, "tagging_epochs": 1})
    trained = run_notebook("04", times=2, settings=SHORT | {"epochs": 1, "trim_pieces": True, "min_count": 5})
    assert run_notebook("05")["weights"] == trained["folder"]
