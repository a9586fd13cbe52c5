"""The authors' canonical frame: a homography takes the outer corners of the eyes and mouth to four fixed points.

Positions run from 0 at the centre of a 72 × 72 crop's first pixel to 1 at that of its last. H maps the crop to the
canonical frame, and each anchor (x, y) with its target (u, v) gives two linear equations in h₁ … h₈, with h₉ = 1.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from rppg.faces.canonical.template import SIDE

Matrices = Float[Tensor, "*batch 3 3"]
TARGETS = ((0.30, 0.40), (0.70, 0.40), (0.62, 0.72), (0.38, 0.72))  # clockwise from the image's top left
_MIN_SPREAD = 1e-6
_MIN_DETERMINANT = 1e-6
_MAX_HELD_MOTION = 0.08
_EPSILON = 1e-8


def whole_pixels(points_px: Tensor) -> Tensor:
    """Convert from a crop's pixels to positions, rounding down to whole pixels as the authors do."""
    return points_px.clamp(0, SIDE - 1).floor() / (SIDE - 1)


def fit_homography(anchors: Float[Tensor, "*batch 4 2"]) -> Matrices:
    """Return each H, or the identity where the anchors coincide or the equations have no finite solution."""
    targets = anchors.new_tensor(TARGETS).expand_as(anchors)
    with torch.no_grad():  # Anchors that fail are replaced before the solve, so that gradients stay finite.
        solvable = _solve(anchors, targets).isfinite().all(dim=-1)
        usable = solvable & (anchors.var(dim=-2, correction=0).sum(dim=-1) >= _MIN_SPREAD)
    entries = _solve(torch.where(usable[..., None, None], anchors, targets), targets)
    return _or_identity(F.pad(entries, (0, 1), value=1).unflatten(-1, (3, 3)), usable)


def anchor_motion(anchors: Float[Tensor, "batch frame 4 2"]) -> Float[Tensor, " batch"]:
    """Return the mean standard deviation over time of a clip's eight coordinates."""
    return anchors.std(dim=1).mean(dim=(1, 2))


def chunk_homographies(anchors: Float[Tensor, "batch frame 4 2"]) -> Float[Tensor, "batch frame 3 3"]:
    """Return an H for each frame. In a clip with little motion all get the median, so that jitter moves no pixel."""
    own = fit_homography(anchors)
    median = own.sort(dim=1).values[:, (own.shape[1] - 1) // 2, None]  # The lower of the two, for an even count
    held = anchor_motion(anchors) < _MAX_HELD_MOTION
    return torch.where(held[:, None, None, None], median / (median[..., 2:, 2:] + _EPSILON), own)


def warp(
    frames: Float[Tensor, "batch 3 frame 72 72"], matrices: Matrices, valid: Bool[Tensor, "batch frame"]
) -> Float[Tensor, "batch 3 frame 72 72"]:
    """Sample each canonical pixel once, with zeros outside the crop. Frames that are not `valid` stay as they are."""
    inverses = torch.linalg.inv(_or_identity(matrices, torch.linalg.det(matrices).abs() > _MIN_DETERMINANT))
    sources = F.pad(grid_positions(SIDE).to(frames), (0, 1), value=1).flatten(0, 1) @ inverses.flatten(0, 1).mT
    grid = (2 * sources[..., :2] / (sources[..., 2:] + _EPSILON) - 1).unflatten(1, (SIDE, SIDE))
    images = frames.transpose(1, 2).flatten(0, 1)
    warped = F.grid_sample(images, grid, padding_mode="zeros", align_corners=True)
    return torch.unflatten(torch.where(valid.reshape(-1, 1, 1, 1), warped, images), 0, valid.shape).transpose(1, 2)


def grid_positions(side: int) -> Float[Tensor, "side side 2"]:
    """Return the (x, y) of each row and column of a square map."""
    steps = torch.linspace(0, 1, side)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def _solve(anchors: Tensor, targets: Tensor) -> Float[Tensor, "*batch 8"]:
    homogeneous = F.pad(anchors, (0, 1), value=1)
    zeros = torch.zeros_like(homogeneous)
    for_u = torch.cat([homogeneous, zeros, -targets[..., :1] * anchors], dim=-1)
    for_v = torch.cat([zeros, homogeneous, -targets[..., 1:] * anchors], dim=-1)
    equations = torch.stack([for_u, for_v], dim=-2).flatten(-3, -2)
    entries: Tensor = torch.linalg.solve_ex(equations, targets.flatten(-2)[..., None]).result[..., 0]
    return entries


def _or_identity(matrices: Matrices, keep: Tensor) -> Matrices:
    return torch.where(keep[..., None, None], matrices, torch.eye(3).to(matrices))
