"""The four-point homography, differentiable and safe for any points, and warping by it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from kornia.geometry.transform import get_perspective_transform, warp_perspective
from torch import Tensor

from vision.geometry.quads import MIN_AREA, MIN_DEPTH, RAMP


class PlaneMap(NamedTuple):
    image_from_template: Float[Tensor, "*batch frame 3 3"]
    degenerate: Bool[Tensor, "*batch frame"]
    """The points gave no usable homography, so this is their affine map or another frame's."""


def fit_homographies(
    template: Float[Tensor, "4 2"], points: Float[Tensor, "*batch frame 4 2"], size_hw: tuple[int, int]
) -> PlaneMap:
    """Map a `template` of four points, clockwise in a picture of `size_hw`, onto the points of each frame of a clip.

    As the points near a degenerate shape (see `vision.geometry.quads`), the map turns gradually into their
    least-squares affine map. Where that fails too, or points are not finite, the nearest earlier good frame stands in,
    or else the first good one, or else the identity. Bad points are replaced before any solve, so gradients are finite.
    """
    with torch.autocast(points.device.type, enabled=False):
        points = points.to(torch.promote_types(points.dtype, torch.float32))
        template = template.to(points)
        finite = points.isfinite().all(dim=(-2, -1))
        points = _where(finite, points, template)
        design = F.pad(template - template.mean(dim=0), (0, 1), value=1)
        hat = design @ torch.linalg.pinv(design)
        usable = finite & (_smallest_area(hat @ points) >= MIN_AREA)
        points = _from_good_frames(_where(usable, points, template), usable)

        affine, area = hat @ points, _smallest_area(points)
        trial = _solve(template, _where(area >= MIN_AREA, points, affine))
        margin = torch.minimum(area / MIN_AREA, _smallest_depth(trial, size_hw) / MIN_DEPTH) - 1
        share = (margin / RAMP).clamp(0, 1)[..., None, None]
        return PlaneMap(_solve(template, torch.lerp(affine, points, share)), ~usable | (margin < 0))


def warp_to_template(
    images: Float[Tensor, "frame channel height width"],
    image_from_template: Float[Tensor, "frame 3 3"],
    size_hw: tuple[int, int],
    samples: int = 3,
) -> Float[Tensor, "frame channel h w"]:
    """Each pixel is the mean of `samples` × `samples` bilinear samples. The image's border repeats."""
    with torch.autocast(images.device.type, enabled=False):
        matrices = image_from_template
        # kornia puts pixel centres at whole numbers.
        to_fine = matrices.new_tensor([[samples, 0, -0.5], [0, samples, -0.5], [0, 0, 1]])
        from_whole = matrices.new_tensor([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        fine_from_image = to_fine @ torch.linalg.inv(matrices) @ from_whole
        fine_hw = samples * size_hw[0], samples * size_hw[1]
        fine = warp_perspective(images.to(matrices.dtype), fine_from_image, fine_hw, padding_mode="border")
        return F.avg_pool2d(fine, samples) if samples > 1 else fine


def _solve(template: Tensor, points: Tensor) -> Tensor:
    """Scaled so that the third coordinate is 1 in the middle of the template's points."""
    flat, middle = points.reshape(-1, 4, 2), template.mean(dim=0)
    centres = flat.mean(dim=1, keepdim=True)
    centred = get_perspective_transform((template - middle).expand_as(flat), flat - centres)
    return (_translation(centres[:, 0]) @ centred @ _translation(-middle)).reshape(*points.shape[:-2], 3, 3)


def _translation(offsets: Float[Tensor, "*batch 2"]) -> Float[Tensor, "*batch 3 3"]:
    return torch.eye(3).to(offsets) + F.pad(offsets[..., None], (2, 0, 0, 1))


def _smallest_area(points: Float[Tensor, "*batch 4 2"]) -> Float[Tensor, " *batch"]:
    edges = points.roll(-1, dims=-2) - points
    following = edges.roll(-1, dims=-2)
    areas = (edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]) / 2
    height = points[..., 2:, :].mean(dim=-2) - points[..., :2, :].mean(dim=-2)
    # A quad with no height is as flat as one with no width.
    squared = torch.maximum(height.square().sum(dim=-1), edges[..., 0, :].square().sum(dim=-1) / 100)
    return areas.amin(dim=-1) / (squared + 1e-9)


def _smallest_depth(matrices: Float[Tensor, "*batch 3 3"], size_hw: tuple[int, int]) -> Float[Tensor, " *batch"]:
    height, width = size_hw
    depths = matrices[..., 2, :] @ matrices.new_tensor([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]])
    return depths.amin(dim=-1) / depths.mean(dim=-1).clamp_min(1e-6)


def _where(condition: Tensor, points: Tensor, others: Tensor) -> Tensor:
    return torch.where(condition[..., None, None], points, others)


def _from_good_frames(points: Tensor, good: Tensor) -> Tensor:
    frames = torch.arange(good.shape[-1], device=good.device)
    latest = torch.where(good, frames, -1).cummax(dim=-1).values
    chosen = torch.where(latest >= 0, latest, good.int().argmax(dim=-1, keepdim=True))
    return points.take_along_dim(chosen[..., None, None], dim=-3)
