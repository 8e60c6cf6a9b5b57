"""The user's own model, loss and fresh copies, and the worked examples under params/."""

import itertools
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from torch.nn import functional as F

from bertcap import InputError
from bertcap.augmentation.fresh_function import FunctionCopies
from bertcap.augmentation.table import augment_corpus
from bertcap.config.keys import keyed, without_paths
from bertcap.config.locations import HOME
from bertcap.config.models import size_from
from bertcap.config.settings import Augment, Train
from bertcap.models.interface import Slots, Special
from bertcap.models.search import beam_search, sample_likeliest
from bertcap.system.own_code import OwnCode
from bertcap.training.batches import IGNORED, CaptionSet
from bertcap.training.losses import cross_entropy
from bertcap.training.models import new_captioner
from bertcap.training.schedules import move_average
from bertcap.training.vocabulary import new_vocabulary, stored_vocabulary
from test_settings_are_obeyed import STUDY, loaded
from toys import OWN_MODEL, SENTENCES, WIDTH, toy_model, toy_task, train

SPECIAL = Special(start=2, end=3, pad=1, banned=(1, 2))
STEP = """
    def step(self, features, tokens, mask, cache):
        first = cache[0].transpose(0, 1).contiguous() if cache else self.first(features, mask)
        states, last = self.gru(self.words(tokens), first)
        return self.output(states), [last.transpose(0, 1)]
"""


def own_model(tmp_path, source=OWN_MODEL, words=6, **keys):
    (tmp_path / "mine.py").write_text(source)
    torch.manual_seed(0)
    model = new_captioner(size_from({"architecture": f"{tmp_path}/mine.py:Decoder"} | keys), range(words), WIDTH)
    model.check(torch.randn(3, WIDTH))
    return model.eval()


def items(count=5):
    generator = torch.Generator().manual_seed(1)
    return 3 * torch.randn(count, 3, WIDTH, generator=generator), torch.arange(3) <= torch.arange(count)[:, None] % 3


@pytest.mark.parametrize("source", [OWN_MODEL, OWN_MODEL + STEP], ids=["forward", "step"])
def test_a_beam_as_wide_as_all_captions_finds_the_likeliest_by_brute_force(tmp_path, source):
    model, (features, mask) = own_model(tmp_path, source), items()
    found = beam_search(model, model.encode(features, mask), SPECIAL, 40, 3)[:, 0].tolist()
    captions = [[*words, 3][:3] for n in range(4) for words in itertools.product([0, 4, 5], repeat=n)]
    for item, best in enumerate(found):

        def likelihood(caption, item=item):
            logits = model.own(features[[item]], torch.tensor([[2, *caption[:-1]]]), mask[[item]])[0]
            return -F.cross_entropy(logits, torch.tensor(caption), reduction="sum").item()

        assert [token for token in best if token != 1] == max(captions, key=likelihood)


@pytest.mark.parametrize("source", [OWN_MODEL, OWN_MODEL + STEP], ids=["forward", "step"])
@torch.no_grad()
def test_samples_that_share_a_cache_are_those_drawn_one_by_one(tmp_path, source):
    model, (features, mask) = own_model(tmp_path, source), items()
    chances = torch.rand(5, 6, 40, generator=torch.Generator().manual_seed(2))
    drawn = sample_likeliest(model, model.encode(features, mask), SPECIAL, chances, 4, 1.0)
    for item, number in itertools.product(range(5), range(0, 40, 5)):
        tokens = [2]
        while len(tokens) <= 6 and tokens[-1] != 3:
            logits = model.own(features[[item]], torch.tensor([tokens]), mask[[item]])[0, -1]
            best = logits.index_fill(0, torch.tensor([1, 2]), -torch.inf).topk(4)
            rank = (best.values.softmax(0).cumsum(0) < chances[item, len(tokens) - 1, number]).sum()
            tokens.append(int(best.indices[rank]))
        assert drawn[item, number, : len(tokens) - 1].tolist() == tokens[1:]


def test_a_model_with_tied_weights_learns_with_an_average_and_a_self_critical_phase(tmp_path):
    recipe = {"schedule": "averaged", "warmup_updates": 1, "updates": 120, "validations": 2, "scst_epochs": 1}
    settings, captions, validate = toy_task(tmp_path, lr=3e-2, **recipe)
    model = own_model(tmp_path, words=len(captions.vocabulary))
    train(model, captions, validate, settings, tmp_path)
    assert list(validate(model).captions[2].values()) == SENTENCES


def test_a_tied_weight_moves_towards_the_model_once(tmp_path):
    average, model = own_model(tmp_path).requires_grad_(False), own_model(tmp_path).requires_grad_(False)
    average.own.words.weight.fill_(0)
    model.own.words.weight.fill_(1)
    move_average(average, model, update=21)  # its sixth step goes half of the way
    assert average.own.output.weight.unique().tolist() == [0.5]


@pytest.mark.parametrize(
    ("old", "new", "keys", "message"),
    [
        ("self.words(tokens), self", "self.words(tokens.flip(1)), self", {}, "must be causal"),
        ("return self.output(states)\n", "return self.output(states)[..., 1:]\n", {}, r"shape \(2, 3, 6\), not"),
        ("[last.transpose(0, 1)]", "[2 * last.transpose(0, 1)]", {}, "other logits token by token"),
        ("[last.transpose(0, 1)]", "last", {}, "list of tensors"),
        ("", "", {"dropout": 0.1}, "must take vocab_size, feature_size, dropout"),
        ("", "", {"vocab_size": 9}, "given its vocab_size by bertcap"),
        ("class Decoder", "class Other", {}, "defines no function or class 'Decoder'"),
        ("self.gru(self.words(tokens), self", "self.gru(tokens, self", {}, r"line \d+, in forward\n +states, _ = self"),
    ],
)
def test_a_model_that_cannot_be_right_is_refused(tmp_path, old, new, keys, message):
    assert old in OWN_MODEL + STEP
    with pytest.raises(InputError, match=message):
        own_model(tmp_path, (OWN_MODEL + STEP).replace(old, new), **keys)


def test_a_layer_that_starts_at_zero_hides_no_leak_and_a_banned_word_is_no_fault(tmp_path):
    zeroed = OWN_MODEL.replace("self.output.weight = self.words.weight", "nn.init.zeros_(self.output.weight)")
    assert not own_model(tmp_path, zeroed).own.output.weight.any()
    with pytest.raises(InputError, match="must be causal"):
        own_model(tmp_path, zeroed.replace("self.words(tokens)", "self.words(tokens.flip(1))"))
    own_model(
        tmp_path, OWN_MODEL.replace("self.output.weight = self.words.weight", "self.output.bias.data[1] = -1e999")
    )


def test_no_path_among_a_models_keys_is_published():
    size = {"architecture": "/home/me/a.py:B", "glove": "/home/me/glove.txt"}
    assert without_paths({"size": size}) == {"size": {"architecture": "a.py:B", "glove": "glove.txt"}}


def test_the_keys_of_a_model_reach_its_class_and_its_stage(tmp_path):
    assert own_model(tmp_path, width=7).own.words.embedding_dim == 7
    first, second = (size_from({"architecture": "a.py:B", "width": width}) for width in (7, 8))
    assert (keyed(first), first == second) == ({"architecture": "a.py:B", "width": 7}, False)


def test_an_error_shows_the_users_lines_and_no_librarys(tmp_path):
    (tmp_path / "helper_of_mine.py").write_text("import torch\ndef add(x):\n    return torch.nn.Linear(2, 2)(x)\n")
    (tmp_path / "idea.py").write_text("def loss(x):\n    import helper_of_mine\n    return helper_of_mine.add(x)\n")
    with pytest.raises(InputError) as error:
        OwnCode(f"{tmp_path}/idea.py:loss")(torch.ones(3))
    lines = [line.strip() for line in str(error.value).splitlines() if "File" in line]
    assert lines == [
        f'File "{tmp_path}/idea.py", line 3, in loss',
        f'File "{tmp_path}/helper_of_mine.py", line 3, in add',
    ]
    assert "RuntimeError: mat1 and mat2" in str(error.value)


def with_loss(tmp_path, body):
    (tmp_path / "idea.py").write_text(f"import torch\ndef loss(logits, targets, captions):\n    return {body}\n")
    _, captions, _ = toy_task(tmp_path)
    model, batch = toy_model("m2", len(captions.vocabulary)).eval(), captions.batch(captions.groups)
    return model, batch, cross_entropy(model, batch, instead=OwnCode(f"{tmp_path}/idea.py:loss"))


def test_cross_entropy_as_ones_own_loss_has_the_built_in_gradient(tmp_path):
    model, batch, (own, own_totals) = with_loss(tmp_path, "torch.nn.functional.cross_entropy(logits, targets)")
    usual, totals = cross_entropy(model, batch)
    assert (batch.captions.targets == IGNORED).any()
    torch.testing.assert_close((own, own_totals), (usual, totals))
    torch.testing.assert_close(*(torch.autograd.grad(loss, model.parameters()) for loss in (own, usual)))


def test_a_loss_can_tell_the_captions_apart(tmp_path):
    *_, (loss, _) = with_loss(tmp_path, "0 * logits.sum() + (captions.bincount() * 10 ** torch.arange(6)).sum()")
    assert str(int(loss))[::-1] == "".join(str(len(text.split()) + 1) for text in SENTENCES)


@pytest.mark.parametrize("body", ["1.0", "logits.sum(1)", "logits.sum().detach()"])
def test_a_loss_that_cannot_train_is_refused(tmp_path, body):
    with pytest.raises(InputError, match="must return a single number"):
        with_loss(tmp_path, body)


def test_a_loss_takes_the_place_of_smoothing_and_is_refused_beside_it(tmp_path):
    study = STUDY.replace("one_cycle}", "one_cycle, label_smoothing: 0.2}").replace("keep_captions: 2", "loss: a.py:f")
    arms = loaded(tmp_path, study)[1]
    assert (arms["none@4"].train.label_smoothing, arms["two@4"].train.label_smoothing) == (0.2, 0)
    with pytest.raises(InputError, match="your own loss takes its place"):
        loaded(tmp_path, study.replace("loss: a.py:f", "loss: a.py:f, label_smoothing: 0.1"))


def test_a_function_draws_fresh_copies_for_every_pass_and_the_same_ones_after_a_stop(tmp_path):
    settings, plain, validate = toy_task(tmp_path)
    corpus, words = plain.inputs.corpus, plain.vocabulary.tokens[4:]
    (tmp_path / "mine.py").write_text(
        f"import random\ndef copies(table):\n    some = table.sample(4)\n"
        f"    return {{item: ' '.join(random.sample({words}, 3)) for item in some['id']}}\n"
    )
    rule = Augment(method="function", function=f"{tmp_path}/mine.py:copies", fresh=True, keep_original=False)
    table = augment_corpus(corpus, rule, 0).assign(original=lambda own: corpus["caption"][own["source"]].to_numpy())

    def shown(start, stop):
        fresh = FunctionCopies(rule, corpus, table, 0)
        captions = CaptionSet(table, validate.vocabulary, plain.inputs, settings, fresh)
        batches = captions.batches(captions.updates(start, stop, 3, 0), torch.device("cpu"), start)
        return [
            (item, captions.vocabulary.decode(tokens[0].tolist()))
            for batch in batches
            for item, tokens in zip(batch.items.tolist(), batch.captions.tokens, strict=True)
        ]

    whole = shown(0, 40)
    copies = {pair for pair in whole if not SENTENCES[pair[0]].startswith(pair[1])}
    assert len(copies) == 4 * 20  # in each of 20 passes, and no two alike
    assert {item for item, _ in copies} == set(range(6))  # also of those that the first draw left out
    assert shown(15, 40) == whole[45:]


def test_fresh_copies_go_through_the_checks_of_stored_ones(tmp_path):
    corpus = pd.DataFrame({"id": list("abc"), "file": "", "split": ["train", "train", "test"], "caption": "a dog"})
    (tmp_path / "mine.py").write_text("kept = lambda _: {'a': 'one', 'b': 'two'}\nleak = lambda _: {'c': 'three'}\n")
    kept, leak = (Augment(method="function", function=f"{tmp_path}/mine.py:{name}") for name in ("kept", "leak"))
    table = pd.DataFrame({"source": [0]})  # the run keeps one item
    assert FunctionCopies(kept, corpus, table, 0)(0, "a dog", 0) == "one"
    with pytest.raises(InputError, match="validation or test items"):
        FunctionCopies(leak, corpus, table, 0)(0, "a dog", 0)


def test_the_example_drops_words_and_keeps_their_order():
    caption = " ".join(f"{a}{b}" for a in "abcdefghij" for b in "abcdefghij")
    corpus = pd.DataFrame({"id": list("abcdefghij"), "file": "", "split": "train", "caption": caption})
    table = augment_corpus(corpus, Augment(method="function", function=f"{HOME}/params/drop_words.py:copies"), 0)
    copies = [text.split() for text in table.loc[table["copy"] == 1, "caption"]]
    assert np.mean(list(map(len, copies))) == pytest.approx(85, abs=4)
    assert all(words == sorted(words) for words in copies)


def test_the_example_loss_on_a_hand_worked_case():
    loss = runpy.run_path(str(HOME / "params/focal_loss.py"))["loss"]
    found = loss(torch.tensor([[0.5, 0.5], [0.9, 0.1]]).log(), torch.tensor([0, 1]))
    assert found.item() == pytest.approx((0.5**2 * np.log(2) + 0.9**2 * np.log(10)) / 2)


@torch.no_grad()
def test_the_example_decoder_is_hugging_faces_gpt2_on_its_own_pieces(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    torch.manual_seed(0)
    theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2)).eval()
    for part in (tokenizer, theirs):
        part.save_pretrained(tmp_path)
    size = size_from({"architecture": f"{HOME}/params/distilgpt2.py:Decoder", "checkpoint": str(tmp_path)})
    vocabulary = stored_vocabulary(new_vocabulary(size, SENTENCES, Train(trim_pieces=True, min_count=1)).stored())
    ours, text = vocabulary.encode("A dog runs on the grass."), "a dog runs on the grass"
    assert (vocabulary.decode(ours), len(set(vocabulary.special[:3]))) == (text, 3)

    model, (features, mask) = new_captioner(size, vocabulary.names, WIDTH).eval(), items(2)
    model.check(features[0])
    tokens = torch.tensor([vocabulary.special.start, *ours]).expand(2, 1, -1)
    logits = model.read(model.encode(features, mask), tokens, Slots(tokens.shape))[len(ours) + 1 :]
    pieces = [tokenizer.eos_token_id, *tokenizer(text)["input_ids"]]
    inputs = torch.cat([model.own.project(features[1, :2].mean(0))[None], theirs.transformer.wte.weight[pieces]])
    wanted = theirs(inputs_embeds=inputs[None])
    torch.testing.assert_close(logits[:, ours], wanted.logits[0, 1:, pieces[1:]])
