import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from bertcap import InputError, build_model, load_captioner, tokenize
from bertcap.config.models import BertSize
from bertcap.system.hub import model_folder
from bertcap.training.batches import CaptionSet
from bertcap.training.models import model_for, save_description
from bertcap.training.validation import Validation
from bertcap.training.vocabulary import Pieces, new_vocabulary
from toys import SENTENCES, TINY_BERT, WIDTH, toy_task, train

CROSS = {"q": "self.query", "k": "self.key", "v": "self.value", "out": "output.dense", "norm": "output.LayerNorm"}


def hugging_face_twin(model, checkpoint):
    """Hugging Face's decoder, loaded by Hugging Face, and given only our new cross-attention."""
    twin = transformers.AutoModelForCausalLM.from_pretrained(
        model_folder(checkpoint), is_decoder=True, add_cross_attention=True
    )
    for ours, theirs in zip(model.decoder.layers, twin.base_model.encoder.layer, strict=True):
        for name, other in CROSS.items():
            theirs.crossattention.get_submodule(other).load_state_dict(ours.cross.get_submodule(name).state_dict())
    return twin.eval()


@pytest.mark.parametrize(
    ("name", "checkpoint", "parameters"),
    [("bert_tiny", TINY_BERT, 4_549_306), ("roberta_base", "roberta-base", 153_064_281)],
)
@torch.no_grad()
def test_every_tensor_arrives_and_the_logits_are_hugging_faces(name, checkpoint, parameters):
    model = build_model(name, feature_size=8).eval()
    twin = hugging_face_twin(model, checkpoint)

    def fingerprints(module):
        return sorted((p.shape, p.double().abs().sum().item()) for p in module.parameters())

    assert fingerprints(model.decoder) == fingerprints(twin)
    assert sum(p.numel() for p in model.decoder.parameters()) == parameters
    features, mask = torch.randn(2, 5, 8), torch.tensor([[True] * 5, [True] * 3 + [False] * 2])
    tokens = torch.randint(1000, 9000, (2, 7))
    theirs = twin(tokens, encoder_hidden_states=model.head(features), encoder_attention_mask=mask).logits
    torch.testing.assert_close(model(features, tokens, mask), theirs, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "parameters"), [("bert_mini", 12_256_314), ("bert_medium", 41_409_850), ("bert_medium_8", 49_817_914)]
)
def test_random_compact_decoders_need_no_checkpoint_of_their_own(name, parameters):
    with torch.device("meta"):
        assert sum(p.numel() for p in build_model(name, pretrained=False).decoder.parameters()) == parameters


@torch.no_grad()
def test_roberta_survives_its_new_norms_only_if_they_keep_the_offset():
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder("roberta-base"))
    tokens = tokenizer(["a dog barks and then a baby cries while the rain falls"], return_tensors="pt")["input_ids"]
    untouched = transformers.AutoModelForCausalLM.from_pretrained(model_folder("roberta-base"), is_decoder=True)
    theirs = untouched.eval()(tokens).logits.argmax(-1)

    def agreement(keep_offset):
        torch.manual_seed(0)
        model = build_model("roberta_base", feature_size=8, keep_offset=keep_offset).eval()
        return (model(torch.zeros(1, 5, 8), tokens).argmax(-1) == theirs).float().mean().item()

    assert agreement(False) < 0.2
    assert agreement(True) > 0.6


def test_a_random_decoder_has_none_of_the_weights():
    assert build_model("bert_tiny", pretrained=False).decoder.words.weight.std().item() == pytest.approx(0.02, abs=1e-3)


def test_the_embeddings_and_the_layers_divide_berts_weights_between_them():
    def decoder(pretrained):
        torch.manual_seed(0)
        return build_model("bert_tiny", pretrained=pretrained).decoder.state_dict()

    whole, random = decoder(True), decoder(False)
    loaded = {}
    for part in ("embeddings", "layers"):
        weights = decoder(part)
        loaded[part] = {name for name in whole if not torch.equal(weights[name], random[name])}
        assert all(torch.equal(weights[name], whole[name]) for name in loaded[part])
    assert {name.split(".")[0] for name in loaded["embeddings"]} == {
        "words",
        "positions",
        "segments",
        "norm",
        "word_bias",
    }
    assert loaded["layers"] == {name for name in whole if ".cross." not in name} - loaded["embeddings"]


def test_old_names_load_and_an_absent_tensor_is_an_error(tmp_path):
    shutil.copytree(model_folder(TINY_BERT), tmp_path / "old")
    file = tmp_path / "old/model.safetensors"
    tensors = {
        key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x.clone()
        for key, x in load_file(file).items()
    }
    file.unlink()
    torch.save(tensors, tmp_path / "old/pytorch_model.bin")
    loaded = build_model("bert_tiny", checkpoint=str(tmp_path / "old"))
    assert torch.equal(loaded.decoder.norm.weight, tensors["bert.embeddings.LayerNorm.gamma"])
    save_file({key: x for key, x in tensors.items() if "layer.1.intermediate" not in key}, file)
    with pytest.raises(InputError, match=r"lacks weights.*layers\.1\.up"):
        build_model("bert_tiny", checkpoint=str(tmp_path / "old"))


@pytest.mark.parametrize(("checkpoint", "special"), [(TINY_BERT, (101, 102, 0)), ("roberta-base", (0, 2, 1))])
def test_pieces_are_the_checkpoints_own_and_rejoin_into_words(checkpoint, special):
    folder = model_folder(checkpoint, weights=False)
    pieces, text = Pieces.from_folder(folder), "a man's t-shirt doesn't flutter"
    assert pieces.special[:3] == special
    ids = pieces.encode("A man's T-shirt, doesn't flutter.")
    assert ids == transformers.AutoTokenizer.from_pretrained(folder)(text, add_special_tokens=False)["input_ids"]
    assert pieces.decode([*ids, pieces.special.end, pieces.special.pad]) == text
    assert pieces.words(ids) == tokenize(text)
    assert not set(special) & set(pieces.encode("[SEP] </s> <pad> [PAD]"))


def trimmed_task(folder, trim_pieces=True):
    settings, captions, validate = toy_task(folder, trim_pieces=trim_pieces, epochs=40, lr=2e-3)
    size, store = BertSize(checkpoint=TINY_BERT, dropout=0), captions.inputs.store
    store.about |= {"modality": "image", "source": "backbone", "settings": {}}
    vocabulary = new_vocabulary(size, SENTENCES, settings)
    return size, settings, captions, validate, vocabulary, model_for(size, vocabulary, store, settings, seed=0)


@torch.no_grad()
def test_a_trimmed_decoder_gives_its_pieces_the_whole_decoders_logits(tmp_path):
    *_, whole_pieces, whole = trimmed_task(tmp_path / "whole", trim_pieces=False)
    *_, pieces, trimmed = trimmed_task(tmp_path / "trimmed")
    names = [pieces.piece(n) for n in range(len(pieces))]
    assert set(names) == {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(SENTENCES).split()}
    assert pieces.decode(pieces.encode("A zebra runs")) == "a <UNK> runs"
    features = torch.randn(1, 3, WIDTH)

    def logits(model, vocabulary):
        return model.eval()(features, torch.tensor([[vocabulary.special.start, *vocabulary.encode(SENTENCES[0])]]))

    columns = list(map(whole_pieces.tokenizer.token_to_id, names))
    torch.testing.assert_close(logits(trimmed, pieces), logits(whole, whole_pieces)[..., columns])


def test_a_trimmed_decoder_learns_and_loads_again(tmp_path):
    size, settings, captions, validate, pieces, model = trimmed_task(tmp_path)
    inputs = captions.inputs
    validate = Validation(validate.captions.table.assign(split="val"), pieces, inputs, settings)
    captions = CaptionSet(captions.table, pieces, inputs, settings)
    save_description(model, size, captions, settings, tmp_path)
    train(model, captions, validate, settings, tmp_path)
    assert load_captioner(tmp_path).caption_features(inputs.arrays(captions.ids)) == SENTENCES
