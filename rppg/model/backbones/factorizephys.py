"""FactorizePhys (Joshi, Agaian and Cho, NeurIPS 2024): a 3-D CNN with factorised attention, of 52,168 parameters."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rppg.faces.canonical.template import Patch
from rppg.model.backbones.base import Backbone, Bvp, Features, Frames, PixelWeights, frame_differences
from rppg.model.backbones.normalization import instance_norm, normalized_tanh
from rppg.model.config import NetworkConfig

_NMF_STEPS = {"paper": 4, "reconstructed": 3}
_NMF_EPSILON = 1e-6


class FactorizePhys(Backbone):
    """Six blocks make the feature map, three more the embedding for FSAM, and the head shrinks that to one value."""

    roi_cells = (Patch(2, 4, 4, 9), Patch(6, 9, 3, 5), Patch(6, 9, 8, 10))  # Cell j is centred on pixel 4j + 11.

    def __init__(self, config: NetworkConfig = NetworkConfig(), dropout: float = 0.1) -> None:
        super().__init__(config, dropout)
        self.extractor = nn.Sequential(
            Block(3, 8, padding=1),
            Block(8, 12, stride=2),
            Block(12, 12, dropout=dropout),
            Block(12, 12),
            Block(12, 16, stride=2),
            Block(16, 16, dropout=dropout),
        )
        self.embedder = nn.Sequential(Block(16, 16), Block(16, 16), Block(16, 16, dropout=dropout))
        self.fsam = FactorizedAttention(16, 8, config).requires_grad_(config.attention != "none")
        self.head = nn.Sequential(Block(16, 12), Block(12, 8), nn.Conv3d(8, 1, 3, padding=(1, 0, 0), bias=False))
        self.to(memory_format=torch.channels_last_3d)  # Frames come in this layout, so oneDNN need not copy them.

    def features(self, frames: Frames, weights: PixelWeights | None = None) -> Features:
        values = instance_norm(frame_differences(frames, weights))
        recompute = self.activation_checkpointing and torch.is_grad_enabled()
        for block in self.extractor:  # Calling the whole would keep its input in memory to the end.
            values = checkpoint(block, values, use_reentrant=False) if recompute else block(values)
        return values

    def bvp(self, features: Features) -> Bvp:
        embedding = self.embedder(features)
        if self.config.attention != "none":
            attended = self.fsam(embedding)
            embedding = embedding + attended if self.config.attention == "residual" else attended
        return torch.flatten(self.head(embedding), 1)


class Block(nn.Conv3d):
    """A 3 × 3 × 3 convolution, a tanh, an instance norm and a dropout of whole channels, in that order."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, padding: int = 0, dropout: float = 0) -> None:
        super().__init__(inputs, outputs, 3, (1, stride, stride), (1, padding, padding), bias=False)
        self.dropout = dropout

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(normalized_tanh(super().forward(input)), self.dropout, self.training)


class FactorizedAttention(nn.Module):
    """The paper's FSAM: attention from a rank-one non-negative matrix factorisation (NMF) of the embedding.

    CanonicalPhys trains the offset β, which FactorizePhys leaves at 1. Both take minima over the batch. Outside the
    paper's formulas they are taken over each clip, so that its result does not depend on its neighbours.
    """

    def __init__(self, channels: int, inner_channels: int, config: NetworkConfig) -> None:
        super().__init__()
        as_in_paper = config.formulas == "paper"
        self._nmf_steps = _NMF_STEPS[config.formulas]
        self._minimum_dims = tuple(range(0 if as_in_paper else 1, 5))
        self.offset = nn.Parameter(torch.ones(())) if as_in_paper else 1
        self.reduce = nn.Conv3d(channels, inner_channels, 1)
        self.mix = nn.Conv3d(inner_channels, inner_channels, 1, bias=False)
        self.expand = nn.Conv3d(inner_channels, channels, 1, bias=False)
        for layer in (self.reduce, self.mix, self.expand):
            nn.init.normal_(layer.weight, std=(2 / layer.out_channels) ** 0.5)

    def forward(self, embedding: Features) -> Features:
        positive = self._subtract_minimum(embedding)
        reduced = F.relu(self.reduce(positive))
        # The rows are not time steps, as no axis is moved first. The released weights depend on that.
        matrix = reduced.reshape(len(reduced), reduced.shape[2], -1)
        approximation = rank_one_nmf(matrix, self._nmf_steps).reshape(reduced.shape)
        attention = self.expand(F.relu(self.mix(approximation)))
        return instance_norm((positive + self.offset) * (self._subtract_minimum(attention) + self.offset))

    def _subtract_minimum(self, values: Features) -> Features:
        return values - values.amin(dim=self._minimum_dims, keepdim=True)


def rank_one_nmf(matrix: Float[Tensor, "batch row column"], steps: int) -> Float[Tensor, "batch row column"]:
    """Approximate a matrix V by b cᵀ, with multiplicative updates from a flat start. Only the last passes gradients."""
    batch, rows, columns = matrix.shape
    basis = matrix.new_full((batch, rows, 1), rows**-0.5)
    coefficients = matrix.new_ones(batch, columns, 1)
    with torch.no_grad():
        for _ in range(steps):
            coefficients = _update_factor(coefficients, matrix.transpose(-1, -2), basis)  # c ← c ⊙ Vᵀb / (c ‖b‖² + ε)
            basis = _update_factor(basis, matrix, coefficients)  # b ← b ⊙ Vc / (b ‖c‖² + ε)
    return basis @ _update_factor(coefficients, matrix.transpose(-1, -2), basis).transpose(-1, -2)


def _update_factor(factor: Tensor, matrix: Tensor, other: Tensor) -> Tensor:
    return factor * (matrix @ other) / (factor * other.square().sum(dim=1, keepdim=True) + _NMF_EPSILON)
