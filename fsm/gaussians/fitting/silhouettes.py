"""What the silhouettes of a subject on a plain background tell, before anything is fitted."""

from collections.abc import Sequence

import numpy as np
import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.gaussians.fitting.views import TrainingView, ViewPyramid, look_up
from vision.data.splits import evenly_spaced
from vision.geometry.trajectories import subject_point

HULL_VIEWS = 12
_SAMPLED_VIEWS = 16
_PLAIN_TOLERANCE = 0.02
_MIN_PLAIN_BORDER = 0.7  # The fraction of the images' borders that must be within that tolerance of one colour.
_MIN_CONTRAST = 0.06  # A pixel that differs by more than this from that colour shows the subject.
_HULL_CANDIDATES = 200_000
_HULL_AGREEMENT = 0.8  # The subject moves, so a point need not be in every silhouette.
_MAX_HULL_RADIUS = 0.6  # As a fraction of the cameras' distance.


def plain_background(views: Sequence[TrainingView]) -> Float[Tensor, "3"] | None:
    """Return the colour behind a subject that the cameras converge on, or None if the capture is of another kind."""
    if subject_point(torch.stack([view.camera.world_from_camera for view in views])) is None:
        return None
    images = (view.image() for view in evenly_spaced(views, _SAMPLED_VIEWS))
    edges = [edge.flatten(1) for image in images for edge in (image[:, [0, -1]], image[:, :, [0, -1]])]
    border = torch.cat(edges, dim=1)
    colour = border.median(dim=1).values
    is_plain = (border - colour[:, None]).abs().amax(dim=0) < _PLAIN_TOLERANCE
    return colour if is_plain.float().mean() >= _MIN_PLAIN_BORDER else None


def silhouette(image: Float[Tensor, "3 height width"], background: Float[Tensor, "3"]) -> Bool[Tensor, "height width"]:
    """Tell which pixels show the subject."""
    return (image - background.view(3, 1, 1)).abs().amax(dim=0) > _MIN_CONTRAST


def most_open_time(views: ViewPyramid, level: int, background: Tensor) -> float:
    """Return the time around which outlines are longest. Limbs that touch in the canonical pose would stay joined."""
    masks = (silhouette(views.image(view, level), background) for view in range(len(views)))
    lengths = [float(mask.diff(dim=0).sum() + mask.diff(dim=1).sum()) for mask in masks]
    middleness = 1 - 0.1 * np.abs(np.array(views.times) - 0.5)  # From the middle, there is less far to track.
    return views.times[int((middleness * scipy.ndimage.gaussian_filter1d(lengths, HULL_VIEWS / 3)).argmax())]


def visual_hull(
    views: ViewPyramid, chosen: Sequence[int], background: Tensor, rng: np.random.Generator
) -> Float[Tensor, "point 3"]:
    """Return random points about the origin that lie within most of the silhouettes of the chosen views."""
    field_of_view = max(views.size_hw()) / float(views.pinhole(0).intrinsics_px[0])
    radius = min(0.6 * field_of_view, _MAX_HULL_RADIUS)
    points = torch.from_numpy(rng.uniform(-radius, radius, (_HULL_CANDIDATES, 3))).float()
    votes = torch.zeros(len(points))
    for view in chosen:
        empty = views.visible_part(~silhouette(views.image(view), background), view)  # A mask may hide the subject.
        covered, _, inside = look_up((empty == 0).cpu(), points, views.pinhole(view))
        votes += covered & inside
    return points[votes >= _HULL_AGREEMENT * votes.max()]
