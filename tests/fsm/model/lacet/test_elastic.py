"""The elastic step on one weight, by hand: W = 5 after a step Δ = −2, with anchor A = 1 and importance F = 0.4."""

import pytest
import torch

from fsm.model.config import ElasticConfig
from fsm.model.lacet.elastic import ElasticState, elastic_step, initial_elastic_state, update_anchor
from vision.core.errors import InputError

STATE = ElasticState(anchor=torch.tensor(1.0), importance=torch.tensor(0.4))


@pytest.mark.parametrize(
    ("rule", "importance", "pulled"),
    [
        # With α = 0.75 and λ = 0.1: F = 0.3 + S / 4, and W = 5 − 0.1 · F · 4.
        ("mas", 0.8, 4.68),  # S = |−2|
        ("ewc", 1.3, 4.48),  # S = (−2)²
        ("si", 2.3, 4.08),  # S = |−2 · (5 − 1)|
    ],
)
def test_importance_and_pull(rule, importance, pulled):
    config = ElasticConfig(importance=rule, strength=0.1, importance_decay=0.75)
    weight, state = elastic_step(torch.tensor(5.0), torch.tensor(-2.0), STATE, config)
    assert state.importance.item() == pytest.approx(importance)
    assert weight.item() == pytest.approx(pulled)
    assert state.anchor == 1


def test_no_gradient_flows_through_the_importance():
    weight = torch.tensor(5.0, requires_grad=True)
    pulled, _ = elastic_step(weight, torch.tensor(-2.0), STATE, ElasticConfig(strength=0.1, importance_decay=0.75))
    pulled.backward()
    assert weight.grad.item() == pytest.approx(1 - 0.1 * 2.3)


@pytest.mark.parametrize(("rule", "anchor"), [("global", 1), ("streaming", 5), ("streaming-ema", 0.8 * 1 + 0.2 * 5)])
def test_anchor(rule, anchor):
    state = update_anchor(STATE, torch.tensor(5.0), ElasticConfig(anchor=rule, anchor_decay=0.8))
    assert state.anchor.item() == pytest.approx(anchor)
    assert state.importance == STATE.importance


def test_the_first_anchor_is_the_weight_without_its_gradient():
    state = initial_elastic_state(torch.tensor(3.0, requires_grad=True))
    assert state.anchor == 3
    assert not state.anchor.requires_grad
    assert state.importance.item() == pytest.approx(1e-6)


def test_the_accumulated_rule_by_hand():
    # Δ = (1, 3), so mean(Δ²) = 5 and S = (3, 7). With F = (1, 21), the weights keep 3/4 and 1/4 of their steps.
    config = ElasticConfig(importance="accumulated")
    state = ElasticState(anchor=torch.tensor([[2.0, 2.0]]), importance=torch.tensor([[1.0, 21.0]]))
    step = torch.tensor([[1.0, 3.0]])
    weight, state = elastic_step(state.anchor + step, step, state, config)
    assert weight.tolist() == [[2.75, 2.75]]
    assert state.importance.tolist() == [[4, 28]]
    assert update_anchor(state, weight, config).anchor is weight


def test_the_accumulated_rule_keeps_the_samples_of_a_batch_apart():
    config = ElasticConfig(importance="accumulated")
    steps = torch.randn(2, 3, 4) * torch.tensor([1.0, 100.0]).view(2, 1, 1)
    together, _ = elastic_step(steps, steps, ElasticState(torch.zeros(2, 3, 4), torch.ones(2, 3, 4)), config)
    alone, _ = elastic_step(steps[0], steps[0], ElasticState(torch.zeros(3, 4), torch.ones(3, 4)), config)
    torch.testing.assert_close(together[0], alone)


def test_the_accumulated_rule_refuses_shared_state():
    with pytest.raises(InputError, match="per-block"):
        ElasticConfig(importance="accumulated", state="shared")
