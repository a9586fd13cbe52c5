"""Clean plates: a view without its subjects, and the shade that they cast on it."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.motion.evidence import OtherTimes, consensus, match_exposures
from fsm.motion.filters import blurred, dilated, spread
from fsm.motion.warps import Pinhole, reproject, warp_from

MARGIN_LEVEL = 0.95
_MAX_SHADE = 1.5  # A subject may also brighten its surroundings, by a reflection.
_BLACK_LEVEL = 0.02


def fuse_depths(camera: Pinhole, own: Float[Tensor, "h w"], others: Iterable[tuple[Pinhole, Tensor]]) -> Tensor:
    """Return the median of a view's inverse depth and those of other views, seen from it. One sweep has outliers."""
    votes = [own]
    for other, inverse_depth in others:
        theirs, inside = warp_from(inverse_depth[None], other, camera, own)
        points_px, _ = reproject(camera, camera.rays(), own, other)
        _, seen_here = reproject(other, other.rays(points_px), theirs[0], camera)
        votes.append(seen_here.masked_fill((inside < 1) | (seen_here < 0), torch.nan))
    return torch.stack(votes).nanmedian(dim=0).values


def fill_plate(
    image: Float[Tensor, "3 height width"], hole: Float[Tensor, "height width"], others: OtherTimes, distances: Tensor
) -> Float[Tensor, "3 height width"]:
    """Fill a `hole` from other times, favouring views at small `distances`. What none saw is filled from around it.

    In `hole` and `others.moving`, 1 marks a subject. A little less marks its margin and shadow, which are better than
    nothing.
    """
    if not hole.any():
        return image
    outside_hole = match_exposures(image, others._replace(moving=torch.maximum(others.moving, hole)))
    moving = torch.cat([others.moving, hole[None]])
    views = OtherTimes(
        torch.cat([outside_hole.images, image[None]]), F.pad(others.inside, (0, 0, 0, 0, 0, 1), value=1), moving
    )
    fill = consensus(views, priors=F.pad((distances.min() + 0.01) / (distances + 0.01), (0, 1), value=1))
    # Views differ a little in light. Their difference around the hole is carried into it, which hides the seam.
    borrowed = (hole / MARGIN_LEVEL).clamp_max(1)
    fill = fill + spread((image - fill).clamp(-0.06, 0.06), 1 - borrowed, sigma_px=max(hole.shape) / 100)
    plate = torch.lerp(image, fill, borrowed)
    known = (views.usable.amax(dim=0) / (1 - MARGIN_LEVEL)).clamp_max(1)
    return torch.lerp(spread(plate, known, sigma_px=1), plate, known)


def cast_shade(
    image: Float[Tensor, "3 height width"],
    plate: Float[Tensor, "3 height width"],
    masks: Float[Tensor, "2 height width"],
) -> Float[Tensor, "3 height width"]:
    """Return the factor by which shadows change the plate. It goes on behind the subjects, which may move aside."""
    subject, changed = masks
    visible = 1 - dilated(subject, 1)
    lit, unlit = spread(torch.cat([image, plate]), visible, sigma_px=0.7).split(3)
    region = blurred(dilated(changed, 1)[None], 1)
    ratios: Tensor = (lit + _BLACK_LEVEL) / (unlit + _BLACK_LEVEL)
    return 1 + region * (ratios.clamp(0, _MAX_SHADE) - 1)
