"""The elastic step of Elastic Test-Time Training. With it, large-chunk test-time training (LaCT) becomes LaCET.

Each chunk of input tokens moves a fast-weight matrix W by a step Δ. So that earlier views are not forgotten, important
weights are then pulled back to an anchor A, as in elastic weight consolidation. The paper's Table 1 compares the rules.
In `ElasticConfig`, λ is `strength`, α is `importance_decay` and β is `anchor_decay`.

The paper's importance is a moving average, so it protects only the last few chunks. The accumulated importance is ours.
Like the original elastic weight consolidation it is a sum, and a weight becomes the weighted mean of what all the
chunks asked of it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fsm.model.config import ElasticConfig

_INITIAL_IMPORTANCE = 1e-6


class ElasticState(NamedTuple):
    """The anchor A and the importance F of one fast-weight matrix. Both have its shape."""

    anchor: Tensor
    importance: Tensor


def initial_elastic_state(weight: Tensor) -> ElasticState:
    """Anchor `weight` where it is, with almost no importance."""
    return ElasticState(weight.detach(), torch.full_like(weight, _INITIAL_IMPORTANCE))


def elastic_step(
    weight: Tensor, step: Tensor, state: ElasticState, config: ElasticConfig
) -> tuple[Tensor, ElasticState]:
    """Take a `weight` that already includes `step`. Return it pulled to the anchor, and the updated importance."""
    if config.importance == "accumulated":
        return accumulated_step(weight, _estimate_information(step), state)
    drift = weight - state.anchor
    with torch.no_grad():
        match config.importance:
            case "mas":  # Memory-aware synapses: S = |Δ|
                score = step.abs()
            case "ewc":  # Elastic weight consolidation: S = Δ²
                score = step.square()
            case "si":  # Synaptic intelligence: S = |Δ ⊙ (W − A)|
                score = (step * drift).abs()
        # F ← αF + (1 − α)S
        importance = torch.lerp(score.to(state.importance.dtype), state.importance, config.importance_decay)
    pulled = torch.addcmul(weight, importance, drift, value=-config.strength)  # W ← W − λF ⊙ (W − A)
    return pulled, ElasticState(state.anchor, importance)


def accumulated_step(weight: Tensor, information: Tensor, state: ElasticState) -> tuple[Tensor, ElasticState]:
    """Move from the anchor towards `weight`, by the share S of all the information so far that this chunk brings."""
    importance = state.importance + information  # F ← F + S
    pulled = torch.addcmul(state.anchor, information / importance, weight - state.anchor)  # W ← A + S/F ⊙ (W − A)
    return pulled, ElasticState(state.anchor, importance)


def _estimate_information(step: Tensor) -> Tensor:
    """S = ½ Δ² + ½ mean(Δ²). One chunk's Δ² is a noisy estimate, so it is shrunk towards the mean of its matrix."""
    squares = step.detach().square()
    return (squares + squares.mean(dim=(-2, -1), keepdim=True)) / 2


def update_anchor(state: ElasticState, weight: Tensor, config: ElasticConfig) -> ElasticState:
    """Move the anchor towards the chunk's final `weight`, which has been pulled and normalised."""
    match "streaming" if config.importance == "accumulated" else config.anchor:
        case "global":  # A stays at the initial weights.
            return state
        case "streaming":  # A ← W
            return state._replace(anchor=weight)
        case "streaming-ema":  # A ← βA + (1 − β)W
            return state._replace(anchor=torch.lerp(weight, state.anchor.to(weight.dtype), config.anchor_decay))
