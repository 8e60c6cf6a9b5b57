"""Our fast layers against PyTorch's, and each image model against its equations, written out the slow way."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from bertcap.system import cpu_kernels
from bertcap.training.batches import IGNORED
from bertcap.training.losses import token_losses
from toys import WIDTH, toy_model


def att(q, k, v, heads=2):
    parts = zip(*(x.chunk(heads, -1) for x in (q, k, v)), strict=True)
    return torch.cat([(a @ b.T / a.shape[-1] ** 0.5).softmax(-1) @ c for a, b, c in parts], -1)


def m2(model, regions, tokens):
    def mha(maps, x, k, v):
        return maps.norm(x + maps.out(att(maps.q(x), k, v)))

    x, levels = model.regions(regions), []
    for layer in model.encoder:
        k = torch.cat([layer.attention.k(x), 16**0.5 * layer.memory_k])
        v = torch.cat([layer.attention.v(x), 3**0.5 * layer.memory_v])
        levels.append(x := layer.feed_forward(mha(layer.attention, x, k, v)))
    y = model.embedding(tokens) + model.positions[1 : len(tokens) + 1]
    for layer in model.decoder:
        s = torch.cat([mha(layer.own, y[[t]], layer.own.k(y[: t + 1]), layer.own.v(y[: t + 1])) for t in range(len(y))])
        cs = [mha(layer.cross, s, layer.cross.k(x), layer.cross.v(x)) for x in levels]
        gated = [gate(torch.cat([s, c], -1)).sigmoid() * c for gate, c in zip(layer.gates, cs, strict=True)]
        y = layer.feed_forward(sum(gated) / len(levels) ** 0.5)
    return model.output(y)


def lstm_decoder(model, tokens, summary, look):
    cell = nn.LSTMCell(64, 32)
    from_context, from_h = model.from_state.weight.chunk(2, 1)
    cell.weight_ih.data, cell.weight_hh.data = torch.cat([model.from_word.weight, from_context], 1), from_h
    cell.bias_ih.data, cell.bias_hh.data = model.from_word.bias, model.from_state.bias
    h = m = c = torch.zeros(32)
    for token in tokens:
        h, m = cell(torch.cat([model.embed(token), summary + c]), (h, m))
        c = F.glu(model.gate(torch.cat([look(h), h])))
        yield model.output(c)


def aoanet(model, regions, tokens):
    a = model.regions(regions)
    for layer in model.refiner:
        z = layer.norm(a)
        a = a + F.glu(layer.gate(torch.cat([att(*layer.qkv(z).chunk(3, -1)), z], -1)))
    a = model.norm(a)
    v, k = model.values_and_keys(a).chunk(2, -1)
    return torch.stack(list(lstm_decoder(model, tokens, a.mean(0), lambda h: att(model.query(h), k, v))))


def xlan(model, regions, tokens):
    def xl(block, query, a):
        pairs = [(block.q, query[None]), (block.u, query[None]), (block.k, a), (block.v, a)]
        heads = []
        for q, u, k, v in zip(*(phi.norm(F.celu(phi.map(x), 1.3)).chunk(2, -1) for phi, x in pairs), strict=True):
            b = block.bilinear(q * k).relu()
            heads.append(block.channel(b.mean(0)).sigmoid() * u[0] * (block.spatial(b).softmax(0) * v).sum(0))
        return torch.cat(heads)

    a = model.regions(regions)
    gs = [a.mean(0)]
    for block in model.encoder:
        gs.append(xl(block.attention, gs[-1], a))
        a = block.norm(a + block.merge(torch.cat([gs[-1].expand_as(a), a], -1)).relu())
    steps = lstm_decoder(
        model, tokens, model.summary(torch.cat(gs)), lambda h: model.merge(torch.cat([h, xl(model.attention, h, a)]))
    )
    return torch.stack(list(steps))


@pytest.mark.parametrize("equations", [m2, aoanet, xlan])
@torch.no_grad()
def test_model_equals_its_equations(equations):
    model = toy_model(equations.__name__, 11).eval()
    for parameter in model.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    regions, tokens = torch.randn(5, WIDTH), torch.randint(11, (6,))
    torch.testing.assert_close(
        model(regions[None], tokens[None])[0], equations(model, regions, tokens), atol=1e-4, rtol=1e-4
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(200, 300, 64), (200, 32, 900)])
def test_onednn_linear_equals_pytorchs(monkeypatch, rows, inputs, outputs):
    monkeypatch.setattr(cpu_kernels, "onednn_from", lambda: 0)
    torch.manual_seed(0)
    tensors = [
        torch.randn(shape, requires_grad=True) for shape in [(2, rows // 2, inputs), (outputs, inputs), (outputs,)]
    ]
    ours, theirs = cpu_kernels.linear(*tensors), F.linear(*tensors)
    weights = torch.randn_like(theirs)
    for mine, other in zip(*([y, *torch.autograd.grad(y, tensors, weights)] for y in (ours, theirs)), strict=True):
        torch.testing.assert_close(mine, other, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_that_share_everywhere_and_keeps_the_mean(p):
    torch.manual_seed(0)
    x = cpu_kernels.dropout(torch.ones(50_001, 4), p, True)
    assert (x == 0).float().mean(0).tolist() == pytest.approx([p] * 4, abs=0.01)
    assert x.mean().item() == pytest.approx(1, abs=0.01)


@given(st.integers(1, 40), st.integers(40, 12_000), st.integers(0, 99))
def test_largest_equals_topk(k, size, seed):
    values = torch.randn(3, 2, size, generator=torch.Generator().manual_seed(seed))
    found, places = cpu_kernels.largest(values, k)
    assert torch.equal(found, values.topk(k).values)
    assert torch.equal(values.gather(-1, places), found)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_the_loss_is_the_divergence_from_the_smoothed_target(smoothing):
    torch.manual_seed(0)
    logits, targets, weights = torch.randn(4, 7, requires_grad=True), torch.tensor([2, IGNORED, 0, 6]), torch.randn(4)
    wanted = torch.full((4, 7), smoothing / 6).scatter(1, targets.clamp(min=0)[:, None], 1 - smoothing)
    theirs = F.kl_div(logits.log_softmax(-1), wanted, reduction="none").sum(1) * (targets != IGNORED)
    ours, surprise = token_losses(logits, targets, smoothing)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(surprise, F.cross_entropy(logits, targets, reduction="none"))
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits, weights) for loss in (ours, theirs)))
