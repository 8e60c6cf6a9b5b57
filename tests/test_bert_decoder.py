import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from bertcap import InputError, build_model, tokenize
from bertcap.hub import model_folder
from bertcap.training.vocabulary import Pieces
from toys import TINY_BERT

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
