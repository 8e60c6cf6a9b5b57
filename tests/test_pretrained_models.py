"""A pre-trained model is used as it was made, or refused with the true cause. The hub is a mock on loopback."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from bertcap import InputError, augment, build_model, load_captioner
from bertcap.config.settings import ImageFeatures
from bertcap.features.backbones import IMAGENET, ImageEncoder, recorded_normalisation
from bertcap.study.cli import main
from bertcap.system.hub import check_reachable, folder_identity, model_folder
from toys import TINY_BERT, on_loopback

PROCESSOR = {"image_processor_type": "ViTImageProcessor", "image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.6, 0.7]}
OWN = {"mean": pytest.approx([0.1, 0.2, 0.3]), "deviation": pytest.approx([0.5, 0.6, 0.7])}


def encoder_files(folder, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(**sizes, image_size=32, patch_size=16)
    transformers.ViTModel(config, add_pooling_layer=False).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def encoder(name, **more):
    return ImageEncoder(ImageFeatures(backbone=str(name), pixels=32, grid=1), **more)


class Hub:
    """One model, whose newest revision is the last of `revisions`."""

    def __init__(self):
        self.revisions, self.refusal = {}, None


@pytest.fixture
def hub(tmp_path, monkeypatch):
    state = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, asked, name = self.path.split("/")
            commits = [commit for commit in state.revisions if asked == "main" or commit.startswith(asked)]
            self.content = state.revisions[commits[-1]].get(name) if commits and not state.refusal else None
            status, code = state.refusal or (200 if self.content else 404, None)
            self.send_response(status)
            self.send_header("Content-Length", len(self.content or b""))
            if code:
                self.send_header("X-Error-Code", code)
            if self.content:
                self.send_header("ETag", hashlib.sha1(self.content).hexdigest())
                self.send_header("X-Repo-Commit", commits[-1])
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content or b"")

        def log_message(self, *_):
            pass

    with on_loopback(Handler, []) as (address, _):
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", address)  # for the kernels
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        yield state


def test_a_partly_cached_encoder_gets_its_own_values_or_the_true_cause(hub, tmp_path):
    hub.revisions["a" * 40] = encoder_files(tmp_path / "model")
    (model_folder("some/encoder") / "preprocessor_config.json").unlink()
    hub.refusal = 501, None
    with pytest.raises(InputError, match=r"cached copy of some/encoder lacks preprocessor_config\.json"):
        encoder("some/encoder")
    hub.refusal = None
    assert encoder("some/encoder").normalisation == OWN


def test_a_processor_is_read_in_any_form_and_never_made_up(tmp_path):
    encoder_files(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PROCESSOR | {"do_normalize": False}))
    assert encoder(tmp_path).normalisation == {"mean": [0] * 3, "deviation": [1] * 3}
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match=r"lacks preprocessor_config\.json"):
        encoder(tmp_path)
    assert recorded_normalisation({}, str(tmp_path)) == IMAGENET  # what an earlier release trained such a run with
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": PROCESSOR}))
    assert encoder(tmp_path).normalisation == OWN


def test_an_encoder_whose_weights_have_other_names_is_refused(tmp_path):
    encoder_files(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({f"module.{name}": x for name, x in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"no trained weights.*module\."):
        encoder(tmp_path)


def test_a_changed_local_encoder_is_refused_and_a_note_beside_it_is_no_change(tmp_path):
    encoder_files(tmp_path)
    revision = folder_identity(tmp_path)
    (tmp_path / "README.md").write_text("Notes")
    encoder(tmp_path, revision=revision)
    encoder_files(tmp_path, seed=1)
    with pytest.raises(InputError, match="has changed since"):
        encoder(tmp_path, revision=revision)


@pytest.mark.slow
def test_a_study_and_its_runs_keep_their_revision(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.revisions["a" * 40] = encoder_files(tmp_path / "model")
    Path("s.yml").write_text(
        "image:\n  data: {layout: scenes, items: [4, 2, 2]}\n"
        "  features: {backbone: some/encoder, pixels: 32, grid: 1}\n"
        "  models: {m2: {width: 16, heads: 2, encoder_layers: 1, decoder_layers: 1}}\n"
        "  train: {epochs: 1, scst_epochs: 0, min_count: 1}\n  arms: {none: }"
    )
    assert main(["s.yml", "--only", "train"]) == 0
    (trained,) = Path("results/s/work").glob("train-*")
    Image.new("RGB", (9, 9), "red").save("red.png")

    def features():
        return next(load_captioner(trained).encoder([Path("red.png")]))

    before = features()
    hub.revisions["b" * 40] = encoder_files(tmp_path / "model", seed=1)
    shutil.rmtree("cache")
    assert model_folder("some/encoder").name == "b" * 40  # as another program would bring it
    np.testing.assert_array_equal(features(), before)
    assert main(["s.yml", "--only", "prepare", "--set", "data.seed=1"]) == 0
    stores = [json.loads(path.read_text()) for path in Path("results/s/work").glob("prepare-*/features.json")]
    assert [store["about"]["revision"] for store in stores] == ["a" * 16] * 2
    del hub.revisions["a" * 40]
    shutil.rmtree("cache")
    with pytest.raises(InputError, match="revision aaaa"):
        features()


def test_a_gated_model_is_called_gated(hub):
    hub.refusal = 401, "GatedRepo"
    with pytest.raises(InputError, match="gated"):
        check_reachable("some/model")


def test_a_dry_run_refuses_a_decoder_of_another_kind(hub, tmp_path, capsys):
    hub.revisions["a" * 40] = {"config.json": b'{"model_type": "gpt2"}'}
    (tmp_path / "s.yml").write_text(
        "audio:\n  data: {layout: soundscapes, items: [4, 2, 2]}\n  evaluate: {metrics: [CIDEr]}\n"
        "  models: {bert_base: {checkpoint: some/model}}\n  arms: {a: {model: bert_base}}"
    )
    assert main([str(tmp_path / "s.yml"), "--dry-run", "--no-probe", "--out", str(tmp_path)]) == 1
    assert "is a gpt2 model" in capsys.readouterr().err


def test_an_early_checkpoint_in_shards_and_without_a_model_type_loads(tmp_path):
    source = model_folder(TINY_BERT)
    shutil.copyfile(source / "vocab.txt", tmp_path / "vocab.txt")
    config = json.loads((source / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({k: v for k, v in config.items() if k != "model_type"}))
    weights = load_file(source / "model.safetensors")
    places = {name: f"pytorch_model-{number % 2}.bin" for number, name in enumerate(weights)}
    for shard in set(places.values()):
        torch.save({name: x for name, x in weights.items() if places[name] == shard}, tmp_path / shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    captions = ["A brown dog runs across the sand."]
    assert augment(captions, model=tmp_path, d=4) == augment(captions, model=TINY_BERT, d=4)
    ours, usual = (build_model("bert_tiny", checkpoint=str(name)).decoder for name in (tmp_path, TINY_BERT))
    assert torch.equal(ours.words.weight, usual.words.weight)
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(InputError, match="lacks its tokenizer"):
        build_model("bert_tiny", checkpoint=str(tmp_path))
