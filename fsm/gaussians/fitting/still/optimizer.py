"""One step of the fit in plain PyTorch. A GPU runs this, and the CPU's kernels are tested against it.

It is Adam with two changes. Only the Gaussians that a view shows are stepped, as in Taming 3DGS (Mallick et al. 2024).
And the higher harmonics have no moments: they share the second moment of their channel's base colour. That saves two
thirds of the memory, and a colour then changes most in the direction that it was seen from.
"""

from typing import Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.still import table as columns
from fsm.gaussians.fitting.still.table import ADAM_WIDTH, COLOUR, VALUES, Rates, Table, gaussians_in
from fsm.gaussians.rasterizer import Pinhole, rasterize


class Optimizer(Protocol):
    """Renders a table's Gaussians, and steps them along the gradient of that render."""

    def render(self, camera: Pinhole, terms: int, *, colour_only: bool) -> Float[Tensor, "channel height width"]:
        """Return RGB with the first `terms` harmonics, and then depth and alpha unless it is `colour_only`."""

    def step(self, grad_channels: Float[Tensor, "channel height width"], rates: Rates) -> Float[Tensor, "3"]:
        """Take a step. Return the moment of the means' gradients about the camera's centre."""

    def table(self) -> Table: ...


class AutogradOptimizer:
    """An `Optimizer` for any device."""

    def __init__(self, table: Table) -> None:
        self._table = table.clone()

    def table(self) -> Table:
        return self._table.clone()

    @torch.enable_grad()
    def render(self, camera: Pinhole, terms: int, *, colour_only: bool) -> Float[Tensor, "channel height width"]:
        self._centre = camera.centre.to(self._table)
        self._used = self._table[:, : VALUES + COLOUR + 3 * terms].clone().requires_grad_()
        raster = rasterize(gaussians_in(self._used).activate(0, self._centre), camera)
        self._channels = torch.cat([raster.colour, raster.depth[None], raster.alpha[None]])[: 3 if colour_only else 5]
        return self._channels.detach()

    @torch.no_grad()
    def step(self, grad_channels: Float[Tensor, "channel height width"], rates: Rates) -> Float[Tensor, "3"]:
        (grads,) = torch.autograd.grad(self._channels, self._used, grad_channels)
        seen = gaussians_in(grads).opacity_logits.nonzero()[:, 0]
        rows = self._table[seen]
        grads = grads[seen, VALUES:]
        offsets = gaussians_in(rows).means - self._centre
        distances = offsets.norm(dim=1)
        forces = grads[:, : columns.LOG_SCALE]
        rows[:, columns.GRADIENT_SUM] += forces.norm(dim=1) * distances
        rows[:, columns.VIEW_COUNT] += 1

        first, second = rows[:, columns.FIRST_MOMENTS : VALUES].chunk(2, dim=1)
        first.lerp_(grads[:, :ADAM_WIDTH], 1 - columns.FIRST_DECAY)
        second.lerp_(grads[:, :ADAM_WIDTH].square(), 1 - columns.SECOND_DECAY)
        scales = (second + columns.EPSILON).rsqrt()
        higher = grads[:, ADAM_WIDTH:].unflatten(1, (-1, 3)) * scales[:, None, COLOUR:]
        changes = torch.cat([first * scales, higher.flatten(1)], dim=1)
        changes[:, : columns.LOG_SCALE] *= distances[:, None]
        widths = torch.tensor([3, 3, 4, 1, 3, grads.shape[1] - ADAM_WIDTH])
        rows[:, VALUES : VALUES + grads.shape[1]] -= changes * torch.tensor(rates).repeat_interleave(widths).to(rows)
        self._table[seen] = rows
        return torch.cross(offsets, forces, dim=1).sum(dim=0).cpu()
