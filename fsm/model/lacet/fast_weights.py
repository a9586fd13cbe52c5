"""LaCT's fast weights: a SwiGLU network g that is trained at test time, a chunk at a time, to map keys to values."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.model.config import ElasticConfig
from fsm.model.lacet.elastic import ElasticState, elastic_step, update_anchor
from vision.core.newton_schulz import newton_schulz

NORM_EPSILON = 1e-5


class FastWeights(NamedTuple):
    """W₀, W₁ and W₂ of g(x) = (silu(x W₀) ⊙ x W₂) W₁. The first axis runs over samples, then heads."""

    gate: Float[Tensor, "batch size hidden"]
    down: Float[Tensor, "batch hidden size"]
    up: Float[Tensor, "batch size hidden"]


class LayerState(NamedTuple):
    """All that one memory layer carries from chunk to chunk."""

    weights: FastWeights
    elastic: tuple[ElasticState, ...] = ()  # One for each matrix, or none without the elastic step


class Chunk(NamedTuple):
    """The tokens of one update."""

    keys: Float[Tensor, "batch token size"]
    values: Float[Tensor, "batch token size"]
    learning_rates: Float[Tensor, "batch token 3"]  # η, for each token and matrix


def read(weights: FastWeights, queries: Float[Tensor, "batch token size"]) -> Float[Tensor, "batch token size"]:
    """Return g(queries). This is LaCT's apply operation."""
    return (F.silu(queries @ weights.gate) * (queries @ weights.up)) @ weights.down


def write(state: LayerState, chunk: Chunk, initial: FastWeights, muon_steps: int, elastic: ElasticConfig) -> LayerState:
    """Return the state after LaCT's update operation on one chunk: a Muon step, the elastic step and normalisation."""
    gradients = objective_gradients(state.weights, chunk)
    # Transposed, W₁ has the others' shape, so that one batched iteration serves all three.
    stacked = torch.cat([gradients.gate, gradients.down.mT, gradients.up])
    gate_step, down_step, up_step = newton_schulz(stacked, muon_steps).chunk(3)
    weights = []
    elastic_states = list(state.elastic)
    for index, step in enumerate((gate_step, down_step.mT, up_step)):
        weight = state.weights[index] + step
        if state.elastic:
            weight, elastic_states[index] = elastic_step(weight, step, elastic_states[index], elastic)
        # Weight normalisation: every column returns to its norm in the `initial` weights.
        weight = weight * (_column_norms(initial[index].detach()) / (_column_norms(weight) + NORM_EPSILON))
        weight = weight.to(state.weights[index].dtype)  # The step of half-precision weights is taken in float32.
        if state.elastic:
            elastic_states[index] = update_anchor(elastic_states[index], weight, elastic)
        weights.append(weight)
    return LayerState(FastWeights(*weights), tuple(elastic_states))


def objective_gradients(weights: FastWeights, chunk: Chunk) -> FastWeights:
    """Return the gradient of Σ η⟨g(key), value⟩ for each matrix, written out so that training can differentiate it."""
    keys, values, learning_rates = chunk
    gate = keys @ weights.gate
    up = keys @ weights.up
    hidden_gradient = values @ weights.down.mT
    activation = F.silu(gate)
    return FastWeights(
        gate=(learning_rates[..., 0:1] * keys).mT @ _silu_backward(hidden_gradient * up, gate),
        down=((learning_rates[..., 1:2] * values).mT @ (activation * up)).mT,
        up=(learning_rates[..., 2:3] * keys).mT @ (hidden_gradient * activation),
    )


def _silu_backward(gradient: Tensor, gate: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        fused: Tensor = torch.ops.aten.silu_backward(gradient, gate)  # One pass, but it has no derivative
        return fused
    sigmoid = torch.sigmoid(gate)
    return gradient * sigmoid * (1 + gate * (1 - sigmoid))


def _column_norms(matrix: Tensor) -> Tensor:
    # Several times faster on a CPU than `norm`, which is slow across the strided axis.
    return matrix.square().sum(dim=-2, keepdim=True).sqrt()
