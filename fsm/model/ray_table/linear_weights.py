"""Linear fast weights over a sparse code φ, trained at test time to regress values: g(x) = φ(x) W.

The code is sparse, so its Fisher matrix is nearly diagonal, and a slot's information is how much of the code fell on
it. With that as the accumulated importance, each slot ends as a mean over all the chunks, whenever they came.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.model.lacet.elastic import ElasticState, accumulated_step
from fsm.model.ray_table.hashing import Code

_PRIOR_IMPORTANCE = 0.3  # The ridge, in rays. It keeps a slot that rays have barely touched near 0.
_STEP_SIZE = 1.4  # Each slot is stepped as if the others stood still, which at a size of 1 blurs the fit.


class LinearWeights(NamedTuple):
    """The weights W, which are their own anchor, and the importance F of each slot."""

    weights: Float[Tensor, "slot channel"]
    importance: Float[Tensor, "slot 1"]


def blank_weights(slots: int, channels: int, device: torch.device) -> LinearWeights:
    """Return weights that read 0 at every address."""
    weights = torch.zeros(slots, channels, device=device)
    return LinearWeights(weights, torch.full((slots, 1), _PRIOR_IMPORTANCE, device=device))


def read(state: LinearWeights, code: Code) -> Float[Tensor, "address channel"]:
    """Return φ W."""
    return F.embedding_bag(code.slots, state.weights, per_sample_weights=code.coefficients, mode="sum")


def write(state: LinearWeights, code: Code, values: Float[Tensor, "address channel"]) -> LinearWeights:
    """Return the state after one chunk: a step down the squared error, and then the accumulated elastic step."""
    errors = values - read(state, code)
    slots = code.slots.flatten()
    coefficients = code.coefficients[..., None]
    gradient = torch.zeros_like(state.weights).index_add_(0, slots, (coefficients * errors[:, None]).flatten(0, 1))
    information = torch.zeros_like(state.importance).index_add_(0, slots, coefficients.abs().flatten(0, 1))
    stepped = torch.addcdiv(state.weights, gradient, information + 1e-12, value=_STEP_SIZE)
    weights, elastic = accumulated_step(stepped, information, ElasticState(*state))
    return LinearWeights(weights, elastic.importance)
