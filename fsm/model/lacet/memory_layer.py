"""The LaCET memory layer, which is the only path between views."""

import math
from typing import TypeAlias

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.config import NetworkConfig
from fsm.model.lacet import fast_weights
from fsm.model.lacet.elastic import initial_elastic_state
from fsm.model.lacet.fast_weights import NORM_EPSILON, Chunk, FastWeights, LayerState

AnyTokens: TypeAlias = Float[Tensor, "batch *token width"]  # The backbone has an axis of views, and users have none.


class MemoryLayer(nn.Module):
    """Projects tokens to write to fast weights and to read from them. It keeps no state: callers pass it along."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.heads = config.memory_heads
        size = config.width // self.heads
        hidden = config.memory_expansion * size
        self.to_qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.to_rates = nn.Linear(config.width, 3 * self.heads)
        self.gate = nn.Parameter(torch.randn(self.heads, size, hidden) * math.sqrt(2 / size))
        self.down = nn.Parameter(torch.randn(self.heads, hidden, size) * math.sqrt(2 / hidden))
        self.up = nn.Parameter(torch.randn(self.heads, size, hidden) * math.sqrt(2 / size))
        self.output_norm = nn.RMSNorm(size, eps=NORM_EPSILON)
        self.output = nn.Linear(config.width, config.width, bias=False)

    def initial_weights(self, batch: int) -> FastWeights:
        """Return the learnt fast weights that each of `batch` samples starts from."""
        return FastWeights(*(repeat_for_batch(matrix, batch) for matrix in (self.gate, self.down, self.up)))

    def initial_state(self, batch: int) -> LayerState:
        """Return the state before any chunk, anchored at the initial weights."""
        weights = self.initial_weights(batch)
        return LayerState(weights, tuple(map(initial_elastic_state, weights)) if self.config.elastic.enabled else ())

    def write(self, state: LayerState, tokens: AnyTokens) -> LayerState:
        """Update the fast weights once, with all of `tokens` as the chunk."""
        keys, values = self.split_heads(F.silu(F.linear(tokens, self.to_qkv.weight[self.config.width :])), 2)
        chunk = Chunk(l2_normalize(keys), values, self.learning_rates(tokens))
        initial = self.initial_weights(len(tokens))
        return fast_weights.write(state, chunk, initial, self.config.muon_steps, self.config.elastic)

    def read(self, weights: FastWeights, tokens: AnyTokens) -> AnyTokens:
        """Apply the fast weights to the tokens' queries, and return the memory readout."""
        (queries,) = self.split_heads(F.silu(F.linear(tokens, self.to_qkv.weight[: self.config.width])), 1)
        return self.merge_heads(fast_weights.read(weights, l2_normalize(queries))).view_as(tokens)

    def learning_rates(self, tokens: AnyTokens) -> Float[Tensor, "batch_head token 3"]:
        """Predict each token's learning rates, η = softplus(linear(x) + softplus⁻¹(base_rate)), in full precision."""
        with torch.autocast(tokens.device.type, enabled=False):
            logits = self.to_rates(tokens.to(self.to_rates.weight.dtype))
            rates = F.softplus(logits + math.log(math.expm1(self.config.base_rate)))
        return rearrange(rates, "b ... (matrix head) -> (b head) (...) matrix", matrix=3)

    def split_heads(self, projected: Tensor, parts: int) -> Float[Tensor, "part batch_head token size"]:
        """Split projected tokens into `parts`, such as keys and values, and move the heads to the batch axis."""
        return rearrange(projected, "b ... (part head c) -> part (b head) (...) c", part=parts, head=self.heads)

    def merge_heads(self, readout: Float[Tensor, "batch_head token size"]) -> Float[Tensor, "batch token width"]:
        """Normalise each head's readout, then concatenate the heads and project them."""
        normed = self.output_norm(readout.to(self.output_norm.weight.dtype))
        merged: Tensor = self.output(rearrange(normed, "(b head) n c -> b n (head c)", head=self.heads))
        return merged


def l2_normalize(vectors: Tensor) -> Tensor:
    """Scale vectors along the last axis to unit length."""
    return torch.div(vectors, vectors.norm(dim=-1, keepdim=True) + NORM_EPSILON)


def repeat_for_batch(matrix: Float[Tensor, "head rows cols"], batch: int) -> Float[Tensor, "batch_head rows cols"]:
    """Repeat the heads' matrices for each sample."""
    return matrix.expand(batch, -1, -1, -1).flatten(0, 1)
