"""Growing a model view by view, from its first few to the whole video."""

from collections.abc import Iterator

import numpy as np

from vision.core.console import progress
from vision.sfm.video.bundle import adjust, triangulate
from vision.sfm.video.model import Model
from vision.sfm.video.movers import reweigh
from vision.sfm.video.tracks import Floats, Indices

_FREE_VIEWS = 5  # After a view is added, so many of the newest are adjusted,
_CONTEXT_VIEWS = 16  # to the observations in so many.
_REFINE_AT_GROWTH = 1.6
_MIN_SUPPORT = 8  # So many tracks must agree with a new pose,
_AGREEMENT_PX = 3  # to within this error.


def grow(model: Model, limit: range | None = None) -> None:
    """Add views at both ends, until the video or the `limit` ends, or the tracks no longer agree with any pose."""
    refine(model, rounds=1)
    refined = len(model.views)
    counts = _add_views(model, limit or range(len(model.poses)))
    for count in counts if limit else progress(counts, "Placing", len(model.poses) - refined, delay_s=1):
        if count >= _REFINE_AT_GROWTH * refined + 4:
            refine(model, rounds=1)
            refined = count


def _add_views(model: Model, limit: range) -> Iterator[int]:
    """Add the later views and then the earlier, and yield their number after each."""
    for direction in (1, -1):
        while _add_view(model, direction, limit):
            yield len(model.views)


def refine(model: Model, rounds: int, *, lens: bool = True) -> None:
    """Adjust all views, and judge all tracks again after each round."""
    for _ in range(rounds):
        adjust(model, model.views[1:], lens=lens, scale_px=0.7, steps=25 if lens else 5)
        triangulate(model, model.tracks.within(model.views, at_least=2), model.views)
        reweigh(model, model.views)


def _add_view(model: Model, direction: int, limit: range) -> bool:
    """Solve the view after the last, or before the first if `direction` is −1. Tell whether that worked."""
    earlier = model.views
    neighbour = earlier[-1] if direction > 0 else earlier[0]
    view = neighbour + direction
    if view not in limit:
        return False
    shared = model.tracks.throughout(neighbour, view)
    if len(shared) < _MIN_SUPPORT:
        return False
    model.views = range(min(view, earlier.start), max(view + 1, earlier.stop))
    turn = fit_rotation(model.bearings(shared, neighbour), model.bearings(shared, view), model.weights[shared])
    model.poses[view] = model.poses[neighbour]
    model.poses[view, :, :3] = model.poses[neighbour, :, :3] @ turn

    def newest(count: int) -> range:
        return model.views[-count:] if direction > 0 else model.views[:count]

    adjust(model, newest(1), views=newest(_CONTEXT_VIEWS // 2), scale_px=4, steps=4)
    adjust(model, newest(min(_FREE_VIEWS, len(earlier))), views=newest(_CONTEXT_VIEWS), steps=2)
    triangulate(model, shared, newest(2 * _CONTEXT_VIEWS), steps=2)
    if np.count_nonzero(model.errors_px[shared] < _AGREEMENT_PX) < _MIN_SUPPORT:
        model.views = earlier
        return False
    model.place_points(np.setdiff1d(model.tracks.throughout(view, view), shared), view, _typical(model, view, shared))
    reweigh(model, newest(1))
    return True


def fit_rotation(first: Floats, second: Floats, weights: Floats) -> Floats:
    """Return the rotation that best takes the directions `second` to `first`, with little regard for outliers."""
    robust = weights + 1e-6
    for _ in range(6):
        left, _, right = np.linalg.svd((first.T * robust) @ second)  # Kabsch's algorithm
        rotation: Floats = (left * [1, 1, np.linalg.det(left @ right)]) @ right
        errors = np.linalg.norm(second @ rotation.T - first, axis=1)
        robust = (weights + 1e-6) / (1 + np.square(errors / (np.quantile(errors, 0.3) + 1e-5)))
    return rotation


def _typical(model: Model, view: int, tracks: Indices) -> float:
    if not model.typical[tracks].any():
        return 0
    distances = model.inverse_distances(tracks, view)
    typical = np.quantile(distances, 0.6, weights=model.weights[tracks] + 1e-6, method="inverted_cdf")
    return float(max(typical, 0.2 * np.median(model.typical[tracks])))
