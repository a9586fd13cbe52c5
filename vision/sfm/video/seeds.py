"""The first views of a model whose camera travels.

Two views of a flat or distant scene have several explanations. Each is tried on all the views between them, and the one
that explains the most tracks is kept.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from vision.sfm.video.bundle import adjust, triangulate
from vision.sfm.video.growth import fit_rotation, refine
from vision.sfm.video.model import Model
from vision.sfm.video.movers import periphery, reweigh
from vision.sfm.video.tracks import Floats, Indices, Tracks

_MAX_VIEWS = 24
_MIN_SURVIVAL = 0.45
_MIN_TRACKS = 12
_CANDIDATES = 24
_SAME_DIRECTION = 0.98  # The cosine between two guesses at the direction of travel
_ENOUGH_PARALLAX_PX = 12


class Stretch(NamedTuple):
    """A run of views, and how far its ends are from differing by a mere turn."""

    views: range
    parallax_px: float
    tracks: Indices  # Those that are seen throughout


def best_stretch(tracks: Tracks) -> Stretch | None:
    """Return the run of views with the most parallax and tracks, or None if no two views share enough."""
    model = Model.start(tracks, 0, 0)
    starts = range(0, tracks.view_count - 1, max(1, min(tracks.view_count // _CANDIDATES, _MAX_VIEWS // 4)))
    stretches = [stretch for start in starts if (stretch := _stretch_from(model, start))]

    def promise(stretch: Stretch) -> float:
        parallax_px = min(stretch.parallax_px, _ENOUGH_PARALLAX_PX)
        return float(parallax_px * (len(stretch.tracks) * min(len(stretch.views) - 1, 8)) ** 0.5)

    return max(stretches, key=promise, default=None)


def seed_model(tracks: Tracks, stretch: Stretch, focal: float) -> Model:
    """Return the best model of a stretch, with a focal length that is given as a fraction of the long side."""
    first = Model.start(tracks, stretch.views[0], 1, focal * max(tracks.size_hw))
    models = []
    directions: list[Floats] = []
    for rotation, centre in _relative_poses(first, stretch):
        direction = centre / (np.linalg.norm(centre) + 1e-12)
        if all(direction @ earlier < _SAME_DIRECTION for earlier in directions):
            directions.append(direction)
            models.append(_fill(first.copy(), stretch, rotation, centre))
    return max(models, key=lambda model: support(model, stretch.views))


def support(model: Model, views: range, scale_px: float = 0.7) -> float:
    """Return the share of the observations in `views` that a model explains. Those at the image's edges count most."""
    tracks = model.tracks.within(views, at_least=2)
    firsts, counts, _ = model.spans(tracks, views).T
    importance = (counts - 1) * periphery(model, tracks, firsts + counts // 2)
    return float(np.average(1 / (1 + np.square(model.errors_px[tracks] / scale_px)), weights=importance))


def _stretch_from(model: Model, start: int) -> Stretch | None:
    stops = model.tracks.stops[model.tracks.throughout(start, start + 1)]
    if len(stops) < _MIN_TRACKS:
        return None
    survivors = max(_MIN_TRACKS, int(_MIN_SURVIVAL * len(stops)))
    views = range(start, min(int(np.sort(stops)[-survivors]), start + _MAX_VIEWS))
    tracks = model.tracks.throughout(views[0], views[-1])
    first, last = (model.bearings(tracks, view) for view in (views[0], views[-1]))
    turn = fit_rotation(first, last, periphery(model, tracks, start))
    errors_px = model.lens[0] * np.linalg.norm(last @ turn.T - first, axis=1)
    return Stretch(views, float(np.median(errors_px)), tracks)


def _relative_poses(model: Model, stretch: Stretch) -> Iterator[tuple[Floats, Floats]]:
    """Yield rotations and centres that the last view may have, in the axes of the first."""
    bearings = [model.bearings(stretch.tracks, view) for view in (stretch.views[0], stretch.views[-1])]
    yield fit_rotation(bearings[0], bearings[1], np.ones(len(stretch.tracks))), np.zeros(3)
    first, last = (rays[:, :2] / rays[:, 2:] for rays in bearings)
    pixel = 1 / model.lens[0]
    outer = periphery(model, stretch.tracks, stretch.views[0]) > 0.6
    for chosen in (slice(None), outer)[: 1 + int(outer.sum() >= _MIN_TRACKS)]:
        essential, inliers = cv2.findEssentialMat(first[chosen], last[chosen], np.eye(3), cv2.USAC_MAGSAC, 0.999, pixel)
        if essential is not None:
            pose = cv2.recoverPose(
                essential[:3], first[chosen], last[chosen], np.eye(3), distanceThresh=1e4, mask=inliers
            )
            yield _inverted(pose[1], pose[2])
    homography, inliers = cv2.findHomography(first, last, cv2.RANSAC, 2 * pixel)
    if homography is not None:
        on_plane = bearings[0][inliers[:, 0] > 0].mean(axis=0)
        for rotation, shift, normal in zip(*cv2.decomposeHomographyMat(homography, np.eye(3))[1:], strict=True):
            if normal[:, 0] @ on_plane > 0:
                yield _inverted(rotation, shift)


def _inverted(rotation: ArrayLike, shift: ArrayLike) -> tuple[Floats, Floats]:
    """Turn OpenCV's camera-from-world pose into a camera's rotation and centre."""
    world_from_camera = np.asarray(rotation, np.float64).T
    return world_from_camera, -world_from_camera @ np.asarray(shift, np.float64).ravel()


def _fill(model: Model, stretch: Stretch, rotation: Floats, centre: Floats) -> Model:
    """Solve the views of a stretch, from a guess at the pose of its last."""
    views, _, shared = stretch
    first, last = (model.bearings(shared, view) for view in (views[0], views[-1]))
    if (
        centre.any()
    ):  # A point's inverse distance is that at which its ray from the first view meets that from the last.
        normals = np.cross(last @ rotation.T, centre)
        inverse = (np.cross(last @ rotation.T, first) * normals).sum(axis=1) / (np.square(normals).sum(axis=1) + 1e-12)
        scale = max(np.quantile(inverse, 0.6), 1e-4)
        model.points[shared, 3] = (inverse / scale).clip(0, 10)
        centre = centre * scale
    for fraction, view in zip(np.linspace(0, 1, len(views)), views, strict=True):
        model.poses[view, :, 3] = fraction * centre
        rays = model.points[shared, :3] - model.points[shared, 3:4] * model.poses[view, :, 3]
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        if view > views[0]:
            model.poses[view, :, :3] = fit_rotation(rays, model.bearings(shared, view), np.ones(len(shared)))
            model.place_points(np.flatnonzero(model.tracks.starts == view), view, 1)
    model.views = views
    model.weights[:] = 0
    model.weights[shared] = periphery(model, shared, views[0])
    if centre.any():
        errors_px = model.lens[0] * np.linalg.norm(rays - last @ rotation.T, axis=1)
        model.weights[shared] /= 1 + np.square(errors_px / 2)
    adjust(model, views[1:], scale_px=3, steps=5)
    adjust(model, views[1:], steps=5)
    model.weights[:] = 1
    triangulate(model, model.tracks.within(views, at_least=2), views)
    reweigh(model, views)
    refine(model, rounds=1, lens=False)
    return model
