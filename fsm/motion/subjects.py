"""The subjects of one view, cut out from their background, and where their pixels are in a view of another time."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.motion.filters import blurred, dilated, spread
from fsm.motion.flow import dense_flow_px
from fsm.motion.warps import Pinhole, reproject, sample
from vision.io.pixels import resize

_SEARCH_SIDE = 80  # Whole limbs are searched for in pictures with this long side,
_SEARCH_RADIUS = 12  # up to this many of their pixels away.
_WINDOWS = ((1.5, 1.0), (5.0, 1.5))  # The standard deviation in those pixels and the weight of each matching window
_SHIFT_COST = 2e-3  # For each pixel of a shift, so that a plain subject stays where it is.
_OUTLINE_WEIGHT = 0.25
_BACKDROP = 0.5


class Cutout(NamedTuple):
    """What moves in one view. `colour` is premultiplied by `alpha`."""

    camera: Pinhole
    colour: Float[Tensor, "3 height width"]
    alpha: Float[Tensor, "height width"]
    inverse_depth: Float[Tensor, "h w"]  # At any size, and continued beyond the subjects

    def resized(self, size_hw: tuple[int, int]) -> "Cutout":
        layers = resize(self.layers()[None], size_hw)[0]
        return Cutout(self.camera.resized(size_hw), layers[:3], layers[3], self.inverse_depth)

    def layers(self) -> Float[Tensor, "4 height width"]:
        return torch.cat([self.colour, self.alpha[None]])


class Matches(NamedTuple):
    """Where each pixel of one view is in another, and how far that can be trusted, from 0 to 1."""

    points_px: Float[Tensor, "height width 2"]
    confidence: Float[Tensor, "height width"]


def match_subjects(first: Cutout, second: Cutout) -> tuple[Matches, Matches]:
    """Match two cutouts of one size, each in the other. Without their backgrounds, even thin, fast limbs match."""
    forward, backward = _follow(first, second), _follow(second, first)
    return _judge(first, second, forward, backward), _judge(second, first, backward, forward)


def subject_motion(first: Cutout, second: Cutout, matches: Matches) -> Float[Tensor, "3 height width"]:
    """Return how far each pixel of `first` moves in the world by the time of `second`."""
    size_hw = first.camera.size_hw
    start_inverse_depth, inverse_depth = (resize(cut.inverse_depth[None, None], size_hw)[0] for cut in (first, second))
    start = first.camera.centre + first.camera.rays() / start_inverse_depth[0, ..., None]
    end_inverse_depth = sample(inverse_depth, matches.points_px)[0]
    end = second.camera.centre + second.camera.rays(matches.points_px) / end_inverse_depth[..., None]
    # A doubtful pixel moves with the trusted ones around it, and so the subject stays in one piece.
    return spread((end - start).movedim(-1, 0), matches.confidence * first.alpha, sigma_px=1)


def _follow(first: Cutout, second: Cutout) -> Float[Tensor, "height width 2"]:
    """Undo the camera's motion, then search widely for large parts, then refine with optical flow."""
    camera = first.camera
    alpha = resize(first.alpha[None, None], first.inverse_depth.shape)[0, 0]
    typical_inverse_depth = (alpha * first.inverse_depth).sum() / alpha.sum().clamp_min(1e-6)
    points_px, _ = reproject(camera, camera.rays(), typical_inverse_depth.expand(camera.size_hw), second.camera)
    for estimate_offsets in (_search, _refine):
        offsets_px = estimate_offsets(first.layers(), sample(second.layers(), points_px))
        # Shifts are read, not the points themselves, as those would stop at the frame's edge.
        moved_px = camera.pixels() + offsets_px
        points_px = moved_px + sample((points_px - camera.pixels()).movedim(-1, 0), moved_px).movedim(0, -1)
    return points_px


def _search(first: Tensor, second: Tensor) -> Float[Tensor, "height width 2"]:
    size_hw = first.shape[1:]
    small_hw = [max(1, round(side * min(1, _SEARCH_SIDE / max(size_hw)))) for side in size_hw]
    first, second = resize(torch.stack([_on_backdrop(first), _on_backdrop(second)]), small_hw)
    alpha = first[3] / _OUTLINE_WEIGHT
    shifted = F.pad(second, [_SEARCH_RADIUS] * 4, mode="replicate").unfold(1, small_hw[0], 1).unfold(2, small_hw[1], 1)
    errors = first.new_zeros(shifted.shape[1:])
    for channel in range(4):
        errors += (shifted[channel] - first[channel]).abs_()
    errors *= dilated(alpha, 1)
    steps = torch.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1, device=first.device).float()
    shifts = torch.cartesian_prod(steps, steps).flip(1)
    costs = _SHIFT_COST * shifts.norm(dim=1)[:, None, None]
    for sigma_px, weight in _WINDOWS:
        rows, columns = (_window_matrix(side, sigma_px, first) for side in small_hw)
        sums = torch.matmul(rows.expand(len(shifts), -1, -1), errors.flatten(0, 1) @ columns)
        costs = sums.mul_(weight / (rows @ alpha @ columns + 1e-6)).add_(costs)
    offsets = spread(shifts[costs.min(dim=0).indices].movedim(-1, 0), alpha, sigma_px=1)
    scale = offsets.new_tensor([size_hw[1] / small_hw[1], size_hw[0] / small_hw[0]])
    return resize(offsets[None], size_hw)[0].movedim(0, -1) * scale


def _window_matrix(side: int, sigma_px: float, like: Tensor) -> Float[Tensor, "side side"]:
    places = torch.arange(side, device=like.device)
    return (-0.5 * ((places[:, None] - places) / sigma_px).square()).clamp_min(-20).exp()


def _refine(first: Tensor, second: Tensor) -> Float[Tensor, "height width 2"]:
    greys = (_on_backdrop(layers)[:3].mean(dim=0).clamp(0, 1) * 255 for layers in (first, second))
    return first.new_tensor(dense_flow_px(*(grey.round().byte().cpu().numpy() for grey in greys)))


def _on_backdrop(layers: Float[Tensor, "4 height width"]) -> Float[Tensor, "4 height width"]:
    return torch.cat([layers[:3] + _BACKDROP * (1 - layers[3]), _OUTLINE_WEIGHT * layers[3:]])


def _judge(first: Cutout, second: Cutout, forward_px: Tensor, backward_px: Tensor) -> Matches:
    """Trust a match that lands on a subject of the same colour, and that the backward match returns from."""
    pixels = first.camera.pixels()
    round_trip = forward_px + sample((backward_px - pixels).movedim(-1, 0), forward_px).movedim(0, -1) - pixels
    landed = sample(second.layers(), forward_px)
    colour_error = blurred((landed[:3] - first.colour).abs().mean(dim=0, keepdim=True), 1.5)[0]
    inside = ((forward_px > 0) & (forward_px < pixels.new_tensor(first.camera.size_hw[::-1]))).all(dim=-1)
    doubt = (round_trip.norm(dim=-1) / 2).square() + (colour_error / 0.08).square()
    return Matches(forward_px, inside * landed[3] / (1 + doubt))
