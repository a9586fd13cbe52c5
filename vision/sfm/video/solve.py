"""Solving a video's tracks with the model that fits: a camera that stands still, turns or travels."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.transform import Rotation

from vision.sfm.video.bundle import triangulate
from vision.sfm.video.growth import grow, refine
from vision.sfm.video.model import USUAL_FOCAL, Model
from vision.sfm.video.movers import periphery
from vision.sfm.video.seeds import Stretch, best_stretch, seed_model, support
from vision.sfm.video.tracks import Floats, Tracks

_MAX_FIXED_SHIFT_PX = 0.4
_MAX_FIXED_ERROR_PX = 0.15
_NOISE_FLOOR_PX = 0.05
_TRIAL_FOCALS = (0.5, 2)  # As fractions of the long side
_TRIAL_MARGIN = 12
_TRIAL_SCALE_PX = 0.3
_OTHER_FOCAL = 0.25
_RIVAL_SCORE = 0.85
_TRAVEL_GAIN = 1.2  # Depths and shifts absorb some noise, so a camera that travels must fit better by this factor,
_TRAVEL_SUPPORT = 0.2  # or explain so much more of the image, as it does the near ground of a landscape.
_CLEAR_GAIN = 2  # With this on the first views, the turning model is not finished.


def solve(tracks: Tracks) -> Model | None:
    """Return the simplest model that explains what stands still, or None if no two views share enough tracks."""
    stretch = best_stretch(tracks)
    if stretch is None:
        return None
    turning = _tried(Model.start(tracks, stretch.views[0], inverse_distance=0), stretch)
    if _is_fixed(turning):
        turning = _completed(turning)
        if len(turning.views) == tracks.view_count and _is_fixed(turning):
            return _held_still(turning)
    # A wrong focal length can settle with the depths reversed. The kernels release the interpreter's lock.
    with ThreadPoolExecutor() as pool:
        trials = list(pool.map(lambda focal: _tried(seed_model(tracks, stretch, focal), stretch), _TRIAL_FOCALS))
    best, other = sorted(trials, key=_score, reverse=True)
    clearly_travels = _gain(best, turning) > _CLEAR_GAIN
    travelling = max(map(_completed, [best, other] if _is_rival(other, best) else [best]), key=_score)
    return travelling if clearly_travels or _is_better(travelling, _completed(turning)) else turning


def _tried(model: Model, stretch: Stretch) -> Model:
    """Grow a model over the views in and around a stretch."""
    start = max(stretch.views.start - _TRIAL_MARGIN, 0)
    grow(model, limit=range(start, min(stretch.views.stop + _TRIAL_MARGIN, len(model.poses))))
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


def _is_fixed(turning: Model) -> bool:
    """Tell whether a model hardly turns, and yet explains the background."""
    rotations = Rotation.from_matrix(turning.poses[turning.views.start : turning.views.stop, :, :3])
    turn_px = (rotations.mean().inv() * rotations).magnitude().max() * turning.lens[0]
    return bool(turn_px < _MAX_FIXED_SHIFT_PX and _typical_errors_px(turning, turning.views)[0] < _MAX_FIXED_ERROR_PX)


def _held_still(model: Model) -> Model:
    """Remove a model's turns. Nothing then tells the lens, so it is the usual one."""
    model.poses[:] = np.eye(3, 4)
    model.lens = np.array([USUAL_FOCAL * max(model.tracks.size_hw), 0])
    triangulate(model, model.tracks.within(model.views, at_least=2), model.views)
    return model


def _is_better(travelling: Model, turning: Model) -> bool:
    if travelling.views != turning.views:
        return len(travelling.views) >= len(turning.views)
    more_support = support(travelling, turning.views) - support(turning, turning.views)
    return _gain(travelling, turning) > _TRAVEL_GAIN or more_support > _TRAVEL_SUPPORT


def _gain(travelling: Model, turning: Model) -> float:
    """Return by what factor travel lowers the typical error."""
    errors_px = _typical_errors_px(turning, turning.views), _typical_errors_px(travelling, travelling.views)
    return float(np.mean(errors_px[0] / errors_px[1]))


def _typical_errors_px(model: Model, views: range) -> Floats:
    """Return the lower quartile and the median of the longer tracks' errors. Those at the image's edges count most."""
    tracks = model.tracks.within(views, at_least=2)
    if not len(tracks):
        return np.full(2, float(max(model.tracks.size_hw)))
    firsts, counts, _ = model.spans(tracks, views).T
    is_long = counts >= np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    weights = is_long * periphery(model, tracks, firsts + counts // 2)
    errors_px = np.quantile(model.errors_px[tracks], [0.25, 0.5], weights=weights, method="inverted_cdf")
    return np.hypot(errors_px, _NOISE_FLOOR_PX)
