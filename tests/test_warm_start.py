"""A run that starts from another's weights."""

from pathlib import Path

import pytest
import torch

from bertcap import InputError, load_captioner
from bertcap.config.models import AoANetSize, BertSize, M2Size, XLANSize
from bertcap.config.settings import Train
from bertcap.study.cli import main
from bertcap.study.runner import Request, make_plan
from bertcap.system.storage import write_json
from bertcap.system.tensorfiles import save_weights
from bertcap.training.batches import CaptionSet
from bertcap.training.models import model_for, save_description
from bertcap.training.vocabulary import new_vocabulary
from releases import OUT
from toys import SENTENCES, TINY_BERT, WIDTH, toy_task

SMALL = {"width": 16, "heads": 2, "encoder_layers": 1}
SIZES = [M2Size(**SMALL), AoANetSize(**SMALL), XLANSize(**SMALL), BertSize(checkpoint=TINY_BERT)]


def started(tmp_path, size, about=None, **changes):
    """A first model and its words, and a second that starts from it with other captions."""
    captions = toy_task(tmp_path)[1]
    store = captions.inputs.store
    store.about = {"modality": "image", "source": "regions", "settings": {}}
    settings = Train(min_count=1, trim_pieces=True, max_words=16)
    words = new_vocabulary(size, SENTENCES, settings)
    first = model_for(size, words, store, settings, 0).eval()
    with torch.no_grad():
        for parameter in first.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    save_weights(first, tmp_path / "xe.safetensors")
    save_description(first, size, CaptionSet(captions.table, words, captions.inputs, settings), settings, tmp_path)
    write_json(tmp_path / "training.json", "training", {"chosen": {"xe": {}}})
    store.about |= about or {}
    settings, size = (
        settings.model_copy(update={"init": str(tmp_path), "max_length": 70}),
        size.model_copy(update=changes),
    )
    more = new_vocabulary(size, ["an old zebra runs"], settings)
    return first, words, model_for(size, more, store, settings, 1).eval(), more


@pytest.mark.parametrize("size", SIZES, ids=lambda size: size.architecture)
def test_it_predicts_the_old_words_as_before_and_knows_the_new_ones(tmp_path, size):
    first, words, second, more = started(tmp_path, size, dropout=0.3)
    assert (len(more), more.decode(more.encode("a zebra sings"))) == (len(words) + 2, "a zebra sings")
    features = torch.randn(1, 3, WIDTH)
    before, after = (m(features, torch.tensor([v.encode(SENTENCES[0])])) for m, v in ((first, words), (second, more)))
    torch.testing.assert_close(
        after[..., [more.names.index(name) for name in words.names]], before, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"heads": 4}, "give this one {heads: 2}"), ({"about": {"settings": {"standardise": True}}}, "read the features")],
)
def test_another_model_or_other_features_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        started(tmp_path, SIZES[0], **changes)


@pytest.mark.slow
@pytest.mark.usefixtures("first_release")
def test_a_study_starts_from_a_published_run(capsys):
    start = OUT / "runs/image-none-seed0"
    overrides = [f"train.init={start}", "train.lr=1e-9", "train.epochs=1", "train.scst_epochs=0"]
    arguments = ["toy", "--only", "train", *(f"--set={override}" for override in overrides)]
    assert (main(arguments), "has other sizes" in capsys.readouterr().err) == (1, True)  # the BERT decoder's arm
    assert main([*arguments, "--set", "arms=none"]) == 0
    warm = make_plan(Request(Path("params/toy.yml"), overrides=[*overrides, "arms=none"])).runs[0].train.folder
    torch.testing.assert_close(load_captioner(warm).model.state_dict(), load_captioner(start).model.state_dict())


@pytest.mark.slow
def test_a_study_starts_from_the_shipped_captioner_of_sounds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("s.yml").write_text(
        "audio:\n  data: {layout: soundscapes, items: [8, 2, 2], seconds: 2}\n"
        "  features: {trunk: esc10-sounds, channels: 16, frozen: true}\n"
        "  arms: {warm: {train: {init: esc10-sounds, epochs: 1, lr: 1e-9, trim_pieces: true}}}"
    )
    assert main(["s.yml", "--only", "prepare", "--set", "features.channels=8"]) == 1
    assert "needs features.channels: 16" in capsys.readouterr().err
    assert main(["s.yml", "--only", "train"]) == 0
    warm, start = map(load_captioner, [make_plan(Request(Path("s.yml"))).runs[0].train.folder, "esc10-sounds"])
    assert len(warm.vocabulary) > len(start.vocabulary)
    torch.testing.assert_close(warm.model.decoder.layers.state_dict(), start.model.decoder.layers.state_dict())


def test_whoever_may_read_a_runs_other_files_may_read_its_weights(tmp_path):
    save_weights(torch.nn.Linear(2, 2), tmp_path / "xe.safetensors")
    (tmp_path / "training.json").touch()
    assert (tmp_path / "xe.safetensors").stat().st_mode == (tmp_path / "training.json").stat().st_mode
