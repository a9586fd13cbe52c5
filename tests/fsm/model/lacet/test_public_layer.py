"""`fsm.LaCETLayer`, used as a stranger would use it."""

import re
import runpy
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fsm import ElasticConfig, LaCETLayer
from fsm.model.lacet import reference
from tests.conftest import ROOT
from tests.fsm.conftest import tiny_network
from tests.fsm.model.test_conformance import build, golden, with_prefix  # noqa: F401
from vision import InputError

RULES = {
    "the paper's": ElasticConfig(),
    "streaming": ElasticConfig(importance="ewc", anchor="streaming"),
    "accumulated": ElasticConfig(importance="accumulated"),
    "LaCT": ElasticConfig(enabled=False),
}
TOKENS = torch.randn(3, 14, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def make_layer(rule="the paper's", **settings):
    torch.manual_seed(0)
    return LaCETLayer(16, **{"heads": 2, "chunk_size": 4, "elastic": RULES[rule]} | settings).double()


def gradients(layer, output):
    return torch.autograd.grad(output.square().sum(), list(layer.parameters()))


@pytest.mark.parametrize("chunk_size", [4, 100, None])
@pytest.mark.parametrize("rule", RULES)
def test_values_and_gradients_match_the_reference_implementation(rule, chunk_size):
    layer = make_layer(rule, chunk_size=chunk_size)
    expected, expected_state = reference.memory_branch(layer, TOKENS[:, :, None], 10, layer.initial_state(3))
    output, state = layer(TOKENS, input_count=10)
    assert_close(output, expected[:, :, 0])
    assert_close(state["down"].flatten(0, 1), expected_state.weights.down)
    assert_close(gradients(layer, output), gradients(layer, expected))


def test_with_a_blocks_weights_it_is_that_blocks_memory():
    block = tiny_network(memory_heads=2).double().backbone.blocks[0]
    layer = make_layer(chunk_size=None)
    layer.load_state_dict(block.memory.state_dict())
    views = TOKENS.view(3, 2, 7, 16)
    written = block.memory.write(block.memory.initial_state(3), views)
    assert torch.equal(layer(TOKENS)[0], block.memory.read(written.weights, views).flatten(1, 2))


@pytest.mark.conformance
def test_it_gives_the_authors_readout(golden):  # noqa: F811
    block = build(golden("lvsm_weights"), "single").backbone.blocks[0]
    trace = with_prefix(golden("lvsm_outputs"), "trace.")
    layer = LaCETLayer(32, elastic=RULES["LaCT"])
    layer.load_state_dict(block.memory.state_dict())
    output, _ = layer(block.memory_norm(trace["tokens"] + trace["block0.attention"]), input_count=30)
    assert_close(output, trace["block0.memory"], atol=5e-5, rtol=0)


@pytest.mark.conformance
@pytest.mark.parametrize("case", ["multi.plain", "multi.perlayer.si.ema", "multi.perlayer.mas.global"])
def test_a_network_assembled_from_it_gives_the_authors_images(golden, case):  # noqa: F811
    network = build(golden("lvsm_weights"), case)
    tokens = golden("lvsm_outputs")["trace.tokens"].unflatten(1, (-1, 6))  # Five input views, then the targets
    for block in network.backbone.blocks:
        layer = LaCETLayer(32, chunk_size=12, elastic=network.config.elastic)
        layer.load_state_dict(block.memory.state_dict())
        tokens = tokens + block.attention(block.attention_norm(tokens))
        tokens = tokens + layer(block.memory_norm(tokens).flatten(1, 2), input_count=30)[0].view_as(tokens)
        tokens = tokens + block.mlp(block.mlp_norm(tokens))
    assert_close(network.decoder.pixels(tokens[:, 5:], (8, 12)), golden("lvsm_outputs")[case], atol=5e-5, rtol=0)


@pytest.mark.parametrize("rule", RULES)
def test_streaming_gives_the_state_and_gradients_of_one_call(rule):
    layer = make_layer(rule)
    expected, expected_state = layer(TOKENS)
    state = None
    for part in TOKENS.split(8, dim=1):
        _, state = layer(part, state)
    output, state_after_reading = layer(TOKENS, state, input_count=0)
    assert_close(state, expected_state)
    assert_close(state_after_reading, state, atol=0, rtol=0)
    assert_close(output, expected)
    assert_close(gradients(layer, output), gradients(layer, expected))


def test_a_target_depends_on_neither_other_targets_nor_other_samples():
    layer = make_layer("accumulated")
    output, state = layer(TOKENS, input_count=10)
    alone, own_state = layer(TOKENS[1:2, [*range(10), 12]], input_count=10)
    assert_close(alone[0, -1], output[1, 12])
    assert_close(own_state, {name: tensor[1:2] for name, tensor in state.items()})


def test_a_state_shares_no_memory_with_the_layer_or_an_earlier_state():
    layer = make_layer("streaming")
    expected, _ = layer(TOKENS[:1])
    with torch.no_grad():
        _, blank = layer(TOKENS[:1], input_count=0)
        for _, state in (layer(TOKENS[:1], input_count=0), layer(TOKENS[:1], blank, input_count=0)):
            for tensor in state.values():
                tensor.zero_()
    assert_close(layer(TOKENS[:1])[0], expected)
    assert_close(layer(TOKENS[:1], blank)[0], expected)


@pytest.mark.parametrize("rule", RULES)
def test_tokens_of_zeros_are_padding(rule):
    layer = make_layer(rule)
    assert_close(layer(F.pad(TOKENS, (0, 0, 0, 2)))[1], layer(TOKENS)[1])
    output, _ = layer(F.pad(TOKENS, (0, 0, 0, 6)))  # The last chunk is nothing but padding.
    assert all(gradient.isfinite().all() for gradient in gradients(layer, output))


@pytest.mark.parametrize("width", [32, 256])
def test_untrained_it_finds_what_a_token_wrote_at_a_moderate_scale(width):
    torch.manual_seed(0)
    layer = LaCETLayer(width)
    tokens = torch.randn(1, 16, width)
    output, _ = layer(tokens)
    assert 0.3 < output.std() < 1
    values = layer.output(F.silu(layer.to_qkv(tokens)[0, :, 2 * width :]))
    similarities = F.normalize(output[0], dim=-1) @ F.normalize(values, dim=-1).T
    assert (similarities.argmax(dim=1) == torch.arange(16)).sum() >= 12


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("autocast", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_bfloat16_trains(rule, autocast, device):
    expected, _ = make_layer(rule, chunk_size=7)(TOKENS)
    dtype = torch.float32 if autocast else torch.bfloat16
    layer = make_layer(rule, chunk_size=7).to(device, dtype)
    state = None
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        for part in TOKENS.to(device, dtype).split(7, dim=1):
            _, state = layer(part, state)
        output, _ = layer(TOKENS.to(device, dtype), state, input_count=0)
    assert (output.dtype, state["gate"].dtype) == (torch.bfloat16, dtype)
    assert (output.cpu() - expected).abs().mean() < 0.1 * expected.std()
    assert all(gradient.isfinite().all() for gradient in gradients(layer, output))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": 3}, r"width \(16\) must be a multiple of heads \(3\)"),
        ({"chunk_size": 0}, "chunk_size must be a whole number of at least 1"),
        ({"expansion": 1.5}, "expansion must be a whole number"),
        ({"muon_steps": -1}, "muon_steps must be"),
        ({"base_rate": 0}, "base_rate must be"),
        ({"elastic": False}, "elastic must be an ElasticConfig"),
        ({"elastic": ElasticConfig(state="shared")}, "per-block"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_layer(**settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer: layer(TOKENS[0]), r"\(batch, token, 16\)"),
        (lambda layer: layer(TOKENS.mT), r"not \(3, 16, 14\)"),
        (lambda layer: layer(TOKENS[:, :0]), "no empty axis"),
        (lambda layer: layer(TOKENS, input_count=15), "from 0 to 14"),
        (lambda layer: layer(TOKENS, input_count=-1), "from 0 to 14"),
        (lambda layer: layer(TOKENS, layer(TOKENS)), "not a tuple"),
        (lambda layer: layer(TOKENS, layer(TOKENS[:1])[1]), "another batch size"),
        (lambda layer: layer(TOKENS, make_layer("LaCT")(TOKENS)[1]), "must have the keys"),
    ],
)
def test_a_bad_call_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call(make_layer())


def test_the_example_learns_associative_recall(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["associative_recall.py", "40"])
    runpy.run_path(str(ROOT / "examples/associative_recall.py"))
    with_memory, without = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert with_memory > 80
    assert without < 10
