"""A setting is obeyed or refused, never ignored: in an arm, with --set, in a search and in a sweep."""

import json
from typing import Literal, get_args, get_origin

import pytest

from bertcap import InputError
from bertcap.augmentation.copies import make_copies
from bertcap.config.keys import keyed
from bertcap.config.layers import READS
from bertcap.config.locations import HOME
from bertcap.config.models import SIZES
from bertcap.config.reader import load_study
from bertcap.config.schema import resolve_claims
from bertcap.config.settings import Augment, Method, Train
from bertcap.study.runner import Request, make_plan

STUDY = """
seeds: [0, 1, 2]
image:
  data: {layout: scenes, items: [8, 2, 2]}
  train: {updates: 100, schedule: one_cycle}
  tune: {train.updates: [50, 100]}
  sweep: {train.keep_items: [4, null]}
  arms:
    none:
    bert: {augment: {method: bert, fresh: true}, tune: {augment.p: [0.1, 0.3]}}
    two: {train: {keep_captions: 2}, at: {train.keep_items: 4}}
  claims:
    1: {says: a, arm: bert, over: none, margin: 1.5, at: {train.keep_items: 4}}
    2: {says: b, arm: two, over: none}
"""


def loaded(tmp_path, text=STUDY, *overrides):
    (tmp_path / "s.yml").write_text(text)
    study, arms = load_study(tmp_path / "s.yml", overrides)
    return study, {arm.name: arm for arm in arms}


def two_values(kind, name):
    """The setting's default, and another valid value."""
    field = kind.model_fields[name]
    if get_origin(field.annotation) is Literal:
        return field.default, next(value for value in get_args(field.annotation) if value != field.default)
    if isinstance(field.default, bool):
        return field.default, not field.default
    special = {
        "betas": [0.5, 0.5],
        "beams": [2],
        "counts": [3],
        "init": "other",
        "loss": "other.py:loss",
        "model": "other",
        "thesaurus": "other",
        "width": 128,
        "heads": 4,
    }
    special |= {"checkpoint": "other", "tokenizer": "other", "clip_value": 0.25, "scst_clip_value": 0.25}
    special["select_on"] = "ROUGE-L"
    return field.default, special.get(name, 0.25 if isinstance(field.default, float) else 7)


def keys(tmp_path, section):
    study = {"image": {"data": {"layout": "scenes", "items": [8, 2, 2]}, **section}}
    (tmp_path / "s.yml").write_text(json.dumps(study))
    return [run.train.key for run in make_plan(Request(tmp_path / "s.yml")).runs]


@pytest.mark.parametrize("name", Train.model_fields)
def test_an_arm_can_change_any_training_setting_even_back_to_its_default(tmp_path, name):
    default, other = two_values(Train, name)
    needs = {"validations": {"updates": 50}, "decoupled_decay": {"weight_decay": 0.1}}.get(name, {})
    needs |= {"decode": "consensus"} if name.startswith("consensus") else {}
    section = {"model": "xlan", "models": {"xlan": {"train": needs | {name: other}}}}
    first, second = keys(tmp_path, section | {"arms": {"a": None, "b": {"train": {name: default}}}})
    assert first != second


@pytest.mark.parametrize(
    ("method", "name"), [(method, name) for method, names in READS.items() for name in sorted(names)]
)
def test_an_arm_can_change_any_setting_that_its_augmenter_reads(tmp_path, method, name):
    default, other = {"file": ("a", "b"), "function": ("a.py:f", "a.py:g")}.get(name) or two_values(Augment, name)
    shared = (
        {"method": method} | {"file": {"file": "a"}, "function": {"function": "a.py:f"}}.get(method, {}) | {name: other}
    )
    assert len(set(keys(tmp_path, {"augment": shared, "arms": {"a": None, "b": {"augment": {name: default}}}}))) == 2


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind, size in SIZES.items() for name in size.model_fields if name != "architecture"],
)
def test_any_size_changes_the_key(tmp_path, kind, name):
    base = {"architecture": kind} | ({"checkpoint": "some"} if kind == "bert" else {})
    models = {"a": base, "b": base | {name: two_values(SIZES[kind], name)[1]}}
    assert len(set(keys(tmp_path, {"models": models, "arms": {"a": {"model": "a"}, "b": {"model": "b"}}}))) == 2


def test_a_new_setting_at_its_default_leaves_the_key():
    later = type("Train", (Train,), {"__annotations__": {"novel": int}, "novel": 3})
    assert keyed(later()) == keyed(Train()) != keyed(later(novel=4))


def test_a_new_method_has_no_silent_last_branch():
    assert set(READS) == set(get_args(Method))
    assert set(Augment.model_fields) == {"method"}.union(*READS.values())
    with pytest.raises(AssertionError, match="unreachable"):
        list(make_copies(["a dog"], Augment.model_construct(method="novel"), 0))


def test_set_reaches_every_arms_augmenter_and_takes_lists_without_brackets():
    overrides = ["augment.p=0.25", "seeds=0,1,2", "train.beams=1,3", "train.updates=50"]
    arms = load_study(HOME / "params/flickr8k.yml", overrides)[1]
    assert {arm.augment.p for arm in arms if arm.augment.method in ("bert", "synonym")} == {0.25}
    assert {(arm.seeds, arm.train.beams, arm.train.updates) for arm in arms} == {((0, 1, 2), (1, 3), 50)}


def test_set_keeps_the_epochs_that_a_step_schedule_reads():
    (arm,) = load_study(HOME / "params/smoke.yml", ["arms=bert_tiny", "train.updates=50"])[1]
    assert (arm.train.schedule, arm.train.epochs, arm.train.updates) == ("step", 2, 50)


def test_every_arm_gets_the_search_at_every_point(tmp_path):
    study, arms = loaded(tmp_path)
    assert {name: (arm.train.keep_items, len(arm.candidates)) for name, arm in arms.items()} == {
        "none@4": (4, 2),
        "bert@4": (4, 4),
        "two@4": (4, 2),
        "none@all": (None, 2),
        "bert@all": (None, 4),
    }
    assert [(c.train.updates, c.augment.p) for c in arms["bert@4"].candidates] == [
        (50, 0.1),
        (50, 0.3),
        (100, 0.1),
        (100, 0.3),
    ]
    assert {name: (claim.arm, claim.primary) for name, claim in resolve_claims(study)["image"].items()} == {
        "1@4": (("bert@4",), True),
        "1@all": (("bert@all",), False),
        "2@4": (("two@4",), True),
    }


def test_a_listed_point_may_have_a_search_of_its_own(tmp_path):
    points = "[{train.keep_items: 4}, {train.keep_items: 8, tune: {train.updates: [200, 400, 800]}}]"
    arms = loaded(tmp_path, STUDY.replace("{train.keep_items: [4, null]}", points))[1]
    assert [[c.train.updates for c in arms[name].candidates] for name in ("none@4", "none@8")] == [
        [50, 100],
        [200, 400, 800],
    ]


def test_set_replaces_a_search_or_changes_it(tmp_path):
    fixed = loaded(tmp_path, STUDY, "train.updates=7", "augment.p=0.2")[1].values()
    assert {(arm.train.updates, arm.candidates) for arm in fixed} == {(7, ())}
    wider = loaded(tmp_path, STUDY, "tune.train.updates=10,20,30")[1]["none@4"]
    assert [candidate.train.updates for candidate in wider.candidates] == [10, 20, 30]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{train.updates: [50", "{train.updats: [50", r"did you mean .*train\.updates"),
        ("{train.updates: [50", "{features.grid: [50", "take keys such as train.lr"),
        ("[50, 100]", "[50, -1]", "greater than or equal to 1"),
        ("[50, 100]", "[]", "at least 1 item"),
        ("[50, 100]", str(list(range(10, 5000))), "past the limit"),
        ("[4, null]", "4", "should be a list"),
        ("[4, null]", "[4, 4]", "stands twice"),
        ("{train.updates: [50, 100]}", "{train.keep_items: [1, 2]}", "both swept and tuned"),
        ("{train.updates: [50, 100]}", "{augment.q: [0.1, 0.2]}", "no arm's method reads it"),
        ("augment.p", "augment.q", "the method bert does not read augment.q"),
        ("method: bert", "method: repeat", "does not read augment"),
        ("method: bert", "method: file", "needs `file:`"),
        ("fresh: true", "fresh: true, draw: full", "need draw: top_k"),
        ("keep_captions: 2", "updates: 2", "searched for every arm"),
        ("none:", "none: {train: {keep_items: 2}}", "the sweep would not change it"),
        ("keep_captions: 2", "train_fraction: 0.5", "keep_items or train_fraction"),
        ("keep_captions: 2", "decoupled_decay: true", "give a weight_decay"),
        ("at: {train.keep_items: 4}}\n  claims", "at: {train.keep_items: 5}}\n  claims", "no point of the sweep"),
        ("keep_captions: 2", "epochs: 2", "place of epochs"),
        ("schedule: one_cycle", "schedule: one_cycle, scst_epochs: 0, patience: 2", "cut short only"),
        ("keep_captions: 2", "consensus_samples: 8", "needs decode: consensus"),
        ("method: bert, fresh: true", "method: random, q: 0.2", "does not read augment.q"),
        ("  train: {", "  augment: {file: copies.csv}\n  train: {", "no arm's method reads it"),
        ("margin: 1.5", "margin: 1.5, less_than: 1", "not both"),
        ("seeds: [0, 1, 2]", "seeds: [0, 100]", "give the search other seeds"),
        ("  train: {", "  features: {vectors: v.npz, grid: 2}\n  train: {", "leave out grid"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_obeyed_is_refused(tmp_path, old, new, message):
    assert old in STUDY
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, STUDY.replace(old, new))


@pytest.mark.parametrize(
    ("train", "message"), [("updates: 9, epochs: 2", "place of epochs"), ("validations: 2", "needs updates")]
)
def test_a_length_that_would_be_ignored_is_refused(tmp_path, train, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, f"image: {{data: {{layout: scenes, items: [8, 2, 2]}}, train: {{{train}}}, arms: {{a: }}}}")


@pytest.mark.parametrize(
    ("study", "overrides", "names", "expected"),
    [
        ("paper_image", ["train.updates=100"], None, {"updates": 100}),
        ("flickr8k", ["train.updates=100"], None, {"updates": 100}),
        ("flickr8k_fair", ["train.epochs=2"], None, {"updates": None, "epochs": 2}),
        (
            "audiocaps_labels",
            ["train.keep_items=500"],
            ["pretrained@500", "random@500", "lookup@500"],
            {"keep_items": 500},
        ),
        (
            "audiocaps_labels",
            ["train.keep_items=10000"],
            ["pretrained@10000", "random@10000", "lookup@10000"],
            {"keep_items": 10000},
        ),
        ("audiocaps_labels", ["train.keep_items=700", "arms=random"], ["random@700"], {"keep_items": 700}),
        ("fair_example", ["train.keep_items=700"], None, {"keep_items": 700}),
        ("fair_example", ["train.train_fraction=0.5"], None, {"keep_items": None, "train_fraction": 0.5}),
        ("audiocaps_labels", ["arms=pretrained@2000"], ["pretrained@2000"], {"keep_items": 2000}),
        ("flickr8k_fair", ["arms=none@500,1,random@500"], ["none@500,1", "random@500,1"], {"keep_items": 500}),
    ],
)
def test_set_is_obeyed_beside_epochs_and_sweeps(study, overrides, names, expected):
    _, arms = load_study(HOME / f"params/{study}.yml", overrides)
    assert arms
    assert names in (None, [arm.name for arm in arms])
    assert all(arm.train.model_dump(include=set(expected)) == expected for arm in arms)


@pytest.mark.parametrize(("items", "most_updates"), [(700, 1000), (1800, 2400), (30000, 8000)])
def test_a_new_point_of_a_sweep_searches_for_itself_as_the_nearest_one_does(items, most_updates):
    _, (arm,) = load_study(HOME / "params/audiocaps_labels.yml", [f"train.keep_items={items}", "arms=random"])
    assert not arm.tuned_at
    assert {(one.train.keep_items, one.train.updates) for one in arm.candidates} == {(items, most_updates)}


def test_nothing_is_cut_unless_the_study_asks(tmp_path):
    (tmp_path / "s.yml").write_text(
        "image:\n  data: {layout: scenes, items: [4, 2, 2]}\n  arms:\n    whole:\n    cut: {train: {max_words: 40}}\n"
        "    shared: {model: roberta_base, train: {vocabulary: human}}"
    )
    whole, cut, shared = load_study(tmp_path / "s.yml")[1]
    assert (whole.train.max_words, whole.train.max_length, whole.train.max_regions) == (None, None, None)
    assert (cut.train.max_length, shared.train.forbid_unknown, shared.size.keep_offset) == (41, True, True)


BORROWING = """
image:
  data: {layout: scenes, items: [8, 2, 2]}
  train: {schedule: averaged, scst_epochs: 0}
  tune: {train.lr: [0.1, 0.2]}
  sweep:
    - {train.keep_items: 2, tuned_at: {train.keep_items: 4}, tune: {train.updates: 50}}
    - {train.keep_items: 4, tune: {train.updates: 90, model.dropout: [0.1, 0.3]}}
  arms:
    none:
    small: {train: {batch_items: 1}, at: {train.keep_items: 2}}
"""


def test_a_point_that_is_tuned_at_another_shares_its_trials_and_runs_with_its_own_data(tmp_path):
    (tmp_path / "s.yml").write_text(BORROWING)
    plan = make_plan(Request(tmp_path / "s.yml"))
    few, small, more = plan.arms
    assert [trial.train for trial in plan.trials_of(few)] == [trial.train for trial in plan.trials_of(more)]
    tried = [trial.train.parameters["settings"] for trial in plan.trials_of(small)]
    assert {(own["keep_items"], own["updates"], own["batch_items"]) for own in tried} == {(4, 90, 1)}
    assert len(plan.stages("train", plan.trials)) == 1 + 2 * 4
    plan.choose(few, few.candidates[-1])
    given = plan.runs[0].train.parameters
    assert [given["settings"][key] for key in ("keep_items", "updates", "lr")] == [2, 50, 0.2]
    assert given["size"]["dropout"] == 0.3


OWN_SEEDS = """
seeds: [0, 1]
image:
  data: {layout: scenes, items: [8, 2, 2]}
  sweep:
    - {train.keep_items: 2, seeds: [0, 1, 2]}
    - {train.keep_items: 6}
  arms:
    none:
    once: {seeds: 7}
"""


@pytest.mark.parametrize(
    ("overrides", "seeds"),
    [
        ([], {"none@2": (0, 1, 2), "once@2": (7,), "none@6": (0, 1), "once@6": (7,)}),
        (["seeds=5"], {"none@2": (5,), "once@2": (5,), "none@6": (5,), "once@6": (5,)}),
        (["train.keep_items=3"], {"none@3": (0, 1, 2), "once@3": (7,)}),
        (["train.keep_items=5"], {"none@5": (0, 1), "once@5": (7,)}),
    ],
)
def test_the_seeds_of_a_point_stand_between_the_studys_and_an_arms(tmp_path, overrides, seeds):
    assert {name: arm.seeds for name, arm in loaded(tmp_path, OWN_SEEDS, *overrides)[1].items()} == seeds


@pytest.mark.parametrize("wrong", ["[0, 0]", "[]", "many"])
def test_wrong_seeds_of_a_point_are_refused(tmp_path, wrong):
    with pytest.raises(InputError, match=r"image\.sweep\.seeds"):
        loaded(tmp_path, OWN_SEEDS.replace("[0, 1, 2]", wrong))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{train.keep_items: 4},", "{train.keep_items: 2},"),
        ("{train.keep_items: 4},", "4,"),
        ("updates: 50", "lr: 0.5"),
    ],
)
def test_a_search_that_cannot_be_borrowed_is_refused(tmp_path, old, new):
    with pytest.raises(InputError, match="tuned_at"):
        loaded(tmp_path, BORROWING.replace(old, new))
