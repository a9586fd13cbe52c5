"""From canonical frames to the colour traces of a coarse grid of cells. This step has no parameters.

Two things are done here that a mean over each cell would miss. A pixel counts the less, the more it changes, which
mutes eyes, edges and hair. And what a small shift of the cell's texture explains is taken out, by the least squares of
Lucas and Kanade, since no track of landmarks is as steady as a pulse is faint.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from rppg.faces.canonical.template import SIDE

BLOCK = 16  # steps, over which the weights stay the same
GRID = 9
CELLS = GRID**2
TRACES = 5  # The logarithms of red, green and blue, and the shift along x and y
LOOKS = 5  # The mean logarithms of red, green and blue, and those of the pixels' noise and of their contrast
_CELL = SIDE // GRID
_BLACK_LEVEL = 8  # Keeps the logarithm's noise bounded in the dark.
_PERCENT = 100
_SHIFT_SCALE = 0.03  # A shift of one pixel changes typical skin by about this fraction.
_SHIFT_RIDGE = 0.3


class Cells(NamedTuple):
    """What is kept of a clip, whose steps are padded to whole blocks."""

    steps: Float[Tensor, "*batch cell trace step"]  # The change of each trace from one frame to the next, in percent
    looks: Float[Tensor, "*batch block cell look"]


def summarize_cells(frames: Float[Tensor, "batch 3 frame 72 72"]) -> Cells:
    """Reduce RGB frames from 0 to 255."""
    batch = frames.shape[0]
    count = frames.shape[2]
    blocks = (count + BLOCK - 2) // BLOCK
    padded = frames.movedim(1, 2)[:, torch.arange(blocks * BLOCK + 1, device=frames.device).clamp(max=count - 1)]
    logs = (padded + _BLACK_LEVEL).log()
    changes = (logs[:, 1:] - logs[:, :-1]).reshape(-1, BLOCK, 3, SIDE, SIDE)
    means = logs[:, 1:].reshape(-1, BLOCK, 3, SIDE, SIDE).mean(dim=1)

    variances = changes.square().mean(dim=(1, 2)).reshape(batch, -1, SIDE, SIDE)
    variances = F.avg_pool2d(smooth_blocks(variances), 3, 1, 1, count_include_pad=False).reshape(-1, 1, SIDE, SIDE)
    typical = (variances + 1e-9).log().mean(dim=(2, 3), keepdim=True).exp()
    weights = _by_cell(1 / (variances + typical))
    weights = weights / weights.sum(dim=-1, keepdim=True)

    edged = F.pad(means, (1, 1, 1, 1), mode="replicate")
    along_x = _by_cell(edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2]) / 2
    along_y = _by_cell(edged[..., 2:, 1:-1] - edged[..., :-2, 1:-1]) / 2
    readers, contrast = _trace_readers(along_x, along_y, weights)
    steps = (
        _PERCENT * readers @ _by_cell(changes.flatten(1, 2)).reshape(-1, CELLS, BLOCK, 3 * _CELL**2).transpose(-1, -2)
    )
    steps = steps.reshape(batch, -1, CELLS, TRACES, BLOCK).permute(0, 2, 3, 1, 4).flatten(3)

    colours, noise = ((weights * _by_cell(images)).sum(dim=-1) for images in (means, variances))
    looks = torch.cat([colours, (noise + 1e-8).log() / 2, (contrast + 1e-8).log() / 2], dim=-1)
    return Cells(steps, looks.reshape(batch, -1, CELLS, LOOKS))


def mirror_cells(cells: Cells) -> Cells:
    """Return the cells of the clip's mirror image."""
    order = torch.arange(CELLS).view(GRID, GRID).flip(1).flatten()
    signs = cells.steps.new_tensor([1, 1, 1, -1, 1])[:, None]
    return Cells(signs * cells.steps[..., order, :, :], cells.looks[..., order, :])


def smooth_blocks(values: Float[Tensor, "batch block *rest"]) -> Float[Tensor, "batch block *rest"]:
    """Average each block with the two beside it, which count half."""
    edged = torch.cat([values[:, :1], values, values[:, -1:]], dim=1)
    return (edged[:, :-2] + edged[:, 2:] + 2 * values) / 4


def _by_cell(images: Float[Tensor, "block channel 72 72"]) -> Float[Tensor, "block cell channel pixel"]:
    channels = images.shape[1]
    tiles = images.reshape(-1, channels, GRID, _CELL, GRID, _CELL).permute(0, 2, 4, 1, 3, 5)
    return tiles.reshape(-1, CELLS, channels, _CELL**2)


def _trace_readers(along_x: Tensor, along_y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrices that take a cell's pixels to its traces, and each cell's squared contrast.

    A pixel's change is modelled as the cell's change of colour, plus its own gradient times the cell's shift.
    """
    mean_x, mean_y = ((weights * slopes).sum(dim=-1, keepdim=True) for slopes in (along_x, along_y))
    x, y = along_x - mean_x, along_y - mean_y
    xx, xy, yy = ((weights * product).sum(dim=(2, 3), keepdim=True) for product in (x * x, x * y, y * y))
    contrast = (xx + yy)[..., 0]
    # On a plain slope, a shift looks like a change of brightness. Correcting for it there would only add noise.
    ridge = _SHIFT_RIDGE * (mean_x.square() + mean_y.square()).sum(dim=2, keepdim=True) + 1e-5
    xx, yy = xx + ridge, yy + ridge
    scale = weights / (xx * yy - xy * xy)
    shift_x, shift_y = ((scale * row).flatten(2)[:, :, None] for row in (yy * x - xy * y, xx * y - xy * x))
    colours = (torch.eye(3).to(weights)[..., None] * weights[:, :, None]).flatten(3)
    colours = colours - mean_x * shift_x - mean_y * shift_y
    return torch.cat([colours, _SHIFT_SCALE * shift_x, _SHIFT_SCALE * shift_y], dim=2), contrast
