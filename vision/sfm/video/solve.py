"""Solving a video's tracks with the model that fits: a camera that stands still, turns or travels."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from vision.sfm.video.bundle import triangulate
from vision.sfm.video.growth import grow, refine
from vision.sfm.video.model import USUAL_FOCAL, Model
from vision.sfm.video.movers import periphery
from vision.sfm.video.seeds import Stretch, best_stretch, seed_model, support
from vision.sfm.video.tracks import Floats, Tracks

_CLEAR_PARALLAX_PX = 2.5
_MAX_FIXED_SHIFT_PX = 0.4
_NOISE_FLOOR_PX = 0.05
_TRIAL_FOCALS = (0.5, USUAL_FOCAL, 2)
_TRIAL_MARGIN = 12
_TRIAL_SCALE_PX = 0.3
_OTHER_FOCAL = 0.25
_RIVAL_SCORE = 0.85
_TRAVEL_GAIN = 1.2  # Depths and shifts absorb some noise, so a camera that travels must fit better by this factor,
_TRAVEL_SUPPORT = 0.2  # or explain so much more of the image, as it does the near ground of a landscape.


def solve(tracks: Tracks) -> Model | None:
    """Return the simplest model that explains what stands still, or None if no two views share enough tracks."""
    stretch = best_stretch(tracks)
    if stretch is None:
        return None
    if _clearly_travels(tracks, stretch):
        return _travelling(tracks, stretch)
    turning = _completed(Model.start(tracks, stretch.views[0], inverse_distance=0))
    if len(turning.views) == tracks.view_count and _turn_px(turning) < _MAX_FIXED_SHIFT_PX:
        fixed = _held_still(turning.copy())
        if _typical_errors_px(fixed, fixed.views)[0] < _MAX_FIXED_SHIFT_PX / 2:
            return fixed
    travelling = _travelling(tracks, stretch)
    return travelling if _is_clearly_better(travelling, turning) else turning


def _travelling(tracks: Tracks, stretch: Stretch) -> Model:
    """Start from several focal lengths, since a wrong one can settle with the depths reversed, and finish the best."""
    with ThreadPoolExecutor() as pool:  # The kernels release the interpreter's lock.
        models = list(pool.map(partial(_trial, tracks, stretch), _TRIAL_FOCALS))
    best, *others = sorted(models, key=_score, reverse=True)
    rivals = [model for model in others if _is_rival(model, best)]
    return max(map(_completed, [best, *rivals[:1]]), key=_score)


def _trial(tracks: Tracks, stretch: Stretch, focal: float) -> Model:
    """Solve the views in and around a stretch."""
    model = seed_model(tracks, stretch, focal * max(tracks.size_hw))
    start = max(stretch.views.start - _TRIAL_MARGIN, 0)
    grow(model, limit=range(start, min(stretch.views.stop + _TRIAL_MARGIN, tracks.view_count)))
    refine(model, rounds=1)
    return model


def _score(model: Model) -> float:
    return len(model.views) * support(model, model.views, _TRIAL_SCALE_PX)


def _is_rival(model: Model, best: Model) -> bool:
    """Tell whether a model has another lens and fits nearly as well, so that only more views can decide."""
    return abs(math.log(model.lens[0] / best.lens[0])) > _OTHER_FOCAL and _score(model) > _RIVAL_SCORE * _score(best)


def _completed(model: Model) -> Model:
    grow(model)
    refine(model, rounds=2)
    return model


def _clearly_travels(tracks: Tracks, stretch: Stretch) -> bool:
    """Tell whether a mere turn leaves even the best quarter of the tracks unexplained, which saves solving for one."""
    if stretch.parallax_px < _CLEAR_PARALLAX_PX:
        return False
    model = Model.start(tracks, stretch.views[0], inverse_distance=0)
    grow(model, limit=stretch.views)
    refine(model, rounds=1)
    return bool(_typical_errors_px(model, model.views)[0] > _CLEAR_PARALLAX_PX)


def _turn_px(model: Model) -> float:
    """Return by how much the model's largest turn moves the image."""
    rotations = Rotation.from_matrix(model.poses[model.views.start : model.views.stop, :, :3])
    return float((rotations.mean().inv() * rotations).magnitude().max() * model.lens[0])


def _held_still(model: Model) -> Model:
    """Remove a model's turns. Nothing then tells the lens, so it is the usual one."""
    model.poses[:] = np.eye(3, 4)
    model.lens = np.array([USUAL_FOCAL * max(model.tracks.size_hw), 0])
    triangulate(model, model.tracks.within(model.views, at_least=2), model.views)
    return model


def _is_clearly_better(travelling: Model, turning: Model) -> bool:
    if len(travelling.views) != len(turning.views):
        return len(travelling.views) > len(turning.views)
    views = range(max(travelling.views.start, turning.views.start), min(travelling.views.stop, turning.views.stop))
    if len(views) < 2:
        return True
    gains = _typical_errors_px(turning, views) / _typical_errors_px(travelling, views)
    return bool(gains.mean() > _TRAVEL_GAIN) or support(travelling, views) - support(turning, views) > _TRAVEL_SUPPORT


def _typical_errors_px(model: Model, views: range) -> Floats:
    """Return the lower quartile and the median of the longer tracks' errors. Those at the image's edges count most."""
    tracks = model.tracks.within(views, at_least=2)
    if not len(tracks):
        return np.full(2, np.inf)
    firsts, counts, _ = model.spans(tracks, views).T
    is_long = counts >= np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    weights = is_long * periphery(model, tracks, firsts + counts // 2)
    errors_px = np.quantile(model.errors_px[tracks], [0.25, 0.5], weights=weights, method="inverted_cdf")
    return np.hypot(errors_px, _NOISE_FLOOR_PX)
