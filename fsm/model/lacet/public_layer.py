"""The backbone's memory layer, offered as an ordinary sequence layer for other people's networks."""

from collections.abc import Mapping
from numbers import Integral

import torch
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.config import ElasticConfig, NetworkConfig
from fsm.model.lacet.elastic import ElasticState
from fsm.model.lacet.fast_weights import FastWeights, LayerState
from fsm.model.lacet.memory_layer import MemoryLayer
from vision.core.errors import InputError

_DEFAULT_ELASTIC = ElasticConfig()


class LaCETLayer(MemoryLayer):
    """Large-chunk elastic test-time training: a token mixer whose memory has a fixed size.

    Input tokens are written to fast weights a chunk at a time, and then every token reads them. Like
    `nn.MultiheadAttention`, the layer leaves its input's normalisation, the residual connection and positions to you.

    Args:
        width: The channels of a token.
        heads: The number of fast-weight networks. They divide the width between them.
        chunk_size: The number of tokens in one update of the fast weights. None writes each call's tokens at once.
        elastic: The elastic step after each update. `ElasticConfig(enabled=False)` gives plain LaCT.
        expansion: A fast-weight network's hidden size, as a multiple of its input size.
        muon_steps: The number of Newton-Schulz iterations on each update.
        base_rate: The fast weights' learning rate for a token whose predicted logit is zero.
    """

    def __init__(
        self,
        width: int,
        *,
        heads: int = 1,
        chunk_size: int | None = None,
        elastic: ElasticConfig = _DEFAULT_ELASTIC,
        expansion: int = 2,
        muon_steps: int = 5,
        base_rate: float = 0.01,
    ) -> None:
        _check_sizes(width, heads, expansion, chunk_size)
        _check_elastic(elastic)
        # These are the settings of a backbone in which each token is a view of its own, and attention plays no part.
        config = NetworkConfig(
            width=width,
            attention_head_size=width,
            memory_heads=heads,
            memory_expansion=expansion,
            muon_steps=muon_steps,
            base_rate=base_rate,
            chunk_views=chunk_size or 0,
            elastic=elastic,
        )
        super().__init__(config)
        # Queries start equal to keys, so that a token finds what similar tokens wrote before any training.
        with torch.no_grad():
            query_projection, key_projection, _ = self.to_qkv.weight.chunk(3)
            query_projection.copy_(key_projection)
        nn.init.zeros_(self.to_rates.bias)

    def forward(
        self,
        tokens: Float[Tensor, "batch token width"],
        state: Mapping[str, Tensor] | None = None,
        *,
        input_count: int | None = None,
    ) -> tuple[Float[Tensor, "batch token width"], dict[str, Tensor]]:
        """Write the input tokens to the memory, and then let all tokens read it.

        Args:
            tokens: A tensor of shape (batch, token, width).
            state: What an earlier call returned, to go on from there. It is not changed. None starts a new memory.
            input_count: How many tokens, from the first on, are inputs. The rest are targets, which only read.
                By default all are inputs, and with 0 none is.

        Returns:
            output: Each token's readout, with the shape of `tokens`.
            state: The memory, as tensors of shape (batch, head, rows, columns). The fast weights are `gate`, `down`
                and `up`. The elastic step adds `gate_anchor`, `gate_importance` and so on.
        """
        self._check_tokens(tokens, input_count)
        batch, token_count, _ = tokens.shape
        memory = self.initial_state(batch) if state is None else self._from_tensors(state, batch)
        if input_count is None:
            input_count = token_count
        if input_count:
            for chunk in tokens[:, :input_count].split(self.config.chunk_views or input_count, dim=1):
                memory = self.write(memory, chunk)
        return self.read(memory.weights, tokens), self._to_tensors(memory)

    def _check_tokens(self, tokens: Tensor, input_count: int | None) -> None:
        width = self.config.width
        if tokens.ndim != 3 or tokens.shape[2] != width or not tokens.numel():
            shape = tuple(tokens.shape)
            raise InputError(f"tokens must have the shape (batch, token, {width}) with no empty axis, not {shape}.")
        token_count = tokens.shape[1]
        if input_count is not None and not (_is_count(input_count, 0) and input_count <= token_count):
            raise InputError(f"input_count must be a whole number from 0 to {token_count}, not {input_count!r}.")

    def _to_tensors(self, memory: LayerState) -> dict[str, Tensor]:
        tensors = memory.weights._asdict()
        for matrix, elastic in zip(FastWeights._fields, memory.elastic, strict=False):  # Plain LaCT has none.
            tensors |= {f"{matrix}_{part}": tensor for part, tensor in elastic._asdict().items()}
        # An untouched matrix is a view of the layer's parameter, and an anchor can be the matrix itself. As copies,
        # they outlast an optimiser's step, and the caller may edit them.
        return {name: tensor.unflatten(0, (-1, self.heads)).clone() for name, tensor in tensors.items()}

    def _from_tensors(self, state: Mapping[str, Tensor], batch: int) -> LayerState:
        self._check_state(state, batch)
        flat = {name: tensor.flatten(0, 1) for name, tensor in state.items()}
        matrices = FastWeights._fields
        weights = FastWeights(*(flat[matrix] for matrix in matrices))
        if not self.config.elastic.enabled:
            return LayerState(weights)
        elastic = (ElasticState(flat[f"{matrix}_anchor"], flat[f"{matrix}_importance"]) for matrix in matrices)
        return LayerState(weights, tuple(elastic))

    def _check_state(self, state: object, batch: int) -> None:
        if not isinstance(state, Mapping):
            raise InputError(f"state must be the dictionary that this layer returned, not a {type(state).__name__}.")
        suffixes = ("", "_anchor", "_importance") if self.config.elastic.enabled else ("",)
        shapes = {
            matrix + suffix: (batch, *getattr(self, matrix).shape)
            for matrix in FastWeights._fields
            for suffix in suffixes
        }
        if state.keys() != shapes.keys():
            raise InputError(f"state must have the keys {list(shapes)}, not {list(state)}. Is it another layer's?")
        for name, shape in shapes.items():
            if state[name].shape != shape:
                raise InputError(
                    f"state[{name!r}] must have the shape {shape}, not {tuple(state[name].shape)}. "
                    "It comes from another batch size, or from another layer."
                )


def _check_sizes(width: int, heads: int, expansion: int, chunk_size: int | None) -> None:
    sizes = {"width": width, "heads": heads, "expansion": expansion}
    if chunk_size is not None:
        sizes["chunk_size"] = chunk_size
    for name, size in sizes.items():
        if not _is_count(size, 1):
            raise InputError(f"{name} must be a whole number of at least 1, not {size!r}.")
    if width % heads:
        raise InputError(f"width ({width}) must be a multiple of heads ({heads}).")


def _check_elastic(elastic: object) -> None:
    if not isinstance(elastic, ElasticConfig):
        raise InputError(f"elastic must be an ElasticConfig, not {elastic!r}. LaCT is ElasticConfig(enabled=False).")
    if elastic.is_shared:
        raise InputError("A layer on its own has no other block to share elastic state with. Set state to per-block.")


def _is_count(value: object, minimum: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum
