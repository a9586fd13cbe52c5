"""Bundle adjustment by Levenberg-Marquardt. Tracks are runs of views, so the equations are banded and time linear."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, solveh_banded
from scipy.spatial.transform import Rotation

from vision.sfm.video.bundle_kernels import follow_cameras, reduced_system, refine_points
from vision.sfm.video.model import USUAL_FOCAL, Model
from vision.sfm.video.tracks import Floats, Indices

# The errors of a track are not independent, so the lens's priors count for each observation. They are in squared
# pixels, for a focal length that is e times the usual one, and for a distortion of 1. Only a lens that the views leave
# open feels them.
_LENS_PRIORS = np.array([0.0007, 0.3])
_FOCAL_RANGE = (0.25, 12)  # As fractions of the long side
_MIN_WEIGHT = 0.01
_MIN_GAIN = 1e-3


class _State(NamedTuple):
    poses: Floats
    lens: Floats
    points: Floats


class _Problem(NamedTuple):
    model: Model
    tracks: Indices
    spans: Indices
    free: range
    scale_px: float
    lens_priors: Floats | None  # None holds the lens fixed.


def adjust(
    model: Model, free: range, *, views: range | None = None, lens: bool = False, scale_px: float = 1, steps: int = 10
) -> None:
    """Improve the poses of the `free` views, the points that they see and, if asked, the lens.

    Only the observations in `views` count, by default all that are solved. Errors beyond `scale_px` lose weight.
    """
    views = views or model.views
    tracks = np.intersect1d(model.tracks.within(free), model.tracks.within(views, at_least=2), assume_unique=True)
    tracks = tracks[model.weights[tracks] > _MIN_WEIGHT]
    if not len(tracks):
        return
    spans = model.spans(tracks, views)
    lens_priors = _LENS_PRIORS * (model.weights[tracks] @ spans[:, 1]) if lens else None
    problem = _Problem(model, tracks, spans, free, scale_px, lens_priors)
    state = _State(model.poses, model.lens, model.points[tracks])
    cost = _settle(problem, state)
    damping = 1e-5
    for _ in range(steps):
        trial = _step(problem, state, damping)
        trial_cost = math.inf if trial is None else _settle(problem, trial)
        if trial is not None and cost <= trial_cost < 2 * cost:  # After a long step, the points may need a second.
            trial_cost = _settle(problem, trial)
        if trial is None or not trial_cost < cost:
            damping *= 10
            continue
        has_converged = cost - trial_cost < _MIN_GAIN * cost
        state = trial
        cost = trial_cost
        damping /= 5
        if has_converged:
            break
    model.poses, model.lens, model.points[tracks] = state


def triangulate(model: Model, tracks: Indices, views: range, steps: int = 3) -> None:
    """Fit the points of `tracks` to the poses of `views` by least squares, and note the errors that remain."""
    points = model.points[tracks]
    spans = model.spans(tracks, views)
    for _ in range(steps):
        results = refine_points(
            model.poses, model.lens, points, model.typical[tracks], spans, model.tracks.points_px, 1e3
        )
    model.points[tracks] = points
    model.errors_px[tracks] = np.sqrt(results[:, 1])


def _settle(problem: _Problem, state: _State) -> float:
    """Move the points of `state` to suit its cameras, and return its cost."""
    model, tracks, spans, _, scale_px, lens_priors = problem
    costs = refine_points(*state, model.typical[tracks], spans, model.tracks.points_px, float(scale_px))[:, 0]
    lens_cost = 0 if lens_priors is None else lens_priors @ np.square(_unusualness(model, state.lens))
    return float(model.weights[tracks] @ costs + lens_cost)


def _step(problem: _Problem, state: _State, damping: float) -> _State | None:
    """Return the cameras after one step, or None if rounding leaves the equations without a solution."""
    model, tracks, spans, free, scale_px, lens_priors = problem
    unknowns = 6 * len(free)
    band = np.zeros((unknowns, 6 * min(len(free), int(spans[:, 1].max()))))
    border = np.zeros((3, unknowns + 2))
    scene = state.poses, state.lens, state.points, model.typical[tracks], spans, model.tracks.points_px, float(scale_px)
    reduced_system(*scene, model.weights[tracks], free.start, band, border)
    band[:, 0] += damping * band[:, 0].clip(0) + 1e-3
    try:
        solved = solveh_banded(band.T, border[:, :unknowns].T, overwrite_ab=True, lower=True, check_finite=False)
    except LinAlgError:
        return None
    lens_step = np.zeros(2)
    if lens_priors is not None:  # A second Schur complement leaves the two unknowns of the lens.
        system = border[:, unknowns:].T - border[:2, :unknowns] @ solved
        hessian = system[:, :2] + np.diag(lens_priors + damping * np.diag(system).clip(0))
        lens_step = -np.linalg.solve(hessian, system[:, 2] + lens_priors * _unusualness(model, state.lens))
    pose_steps = -(solved[:, 2] + solved[:, :2] @ lens_step).reshape(-1, 6)
    if not np.isfinite(pose_steps).all():
        return None

    poses = state.poses.copy()
    moved = poses[free.start : free.stop]
    moved[:, :, :3] = moved[:, :, :3] @ Rotation.from_rotvec(pose_steps[:, :3]).as_matrix()
    moved[:, :, 3] += pose_steps[:, 3:]
    focal_px = state.lens[0] / max(
        1 - lens_step[0], 0.3
    )  # The points' tangents take a step of 1 − δ, which this undoes.
    focal_px = np.clip(focal_px, *np.multiply(_FOCAL_RANGE, max(model.tracks.size_hw)))
    camera_steps = np.zeros((len(poses), 8))
    camera_steps[free.start : free.stop, :6] = pose_steps
    camera_steps[:, 6:] = lens_step
    points = follow_cameras(*scene, camera_steps)
    return _State(poses, np.array([focal_px, state.lens[1] + lens_step[1]]), points)


def _unusualness(model: Model, lens: Floats) -> Floats:
    return np.array([math.log(lens[0] / (USUAL_FOCAL * max(model.tracks.size_hw))), lens[1]])
