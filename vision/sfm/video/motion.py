"""Finding out whether anything in a solved video moves."""

import numpy as np
from scipy.spatial import KDTree

from vision.sfm.video.model import Model
from vision.sfm.video.tracks import Floats

_MIN_SHARE = 0.003
_MIN_SHARE_IN_TRAVEL = 0.01  # Outlines and highlights shift as the camera travels.
_INTERVAL_S = 0.25  # Views are compared so far apart,
_MAX_WAY = 0.06  # unless the image moves by more of its long side.
_MIN_TRACKS = 20
_FIRM_CORNERNESS = 1e-3  # Weaker corners wander with the noise.
_MIN_DRIFT_PX = 1.5
_NOISE_FACTOR = 6
_SLIP = 0.08  # A track slips on its surface as the view changes, by up to so much of its way.
_NEIGHBOURS = 5
_MIN_MOVING_NEIGHBOURS = 3
_OVERLAY_PX = 0.5


def something_moves(model: Model, times_s: Floats) -> bool:
    """Tell whether enough tracks move for the scene to be dynamic."""
    return _moving_share(model, times_s) > (_MIN_SHARE_IN_TRAVEL if model.typical.any() else _MIN_SHARE)


def _moving_share(model: Model, times_s: Floats) -> float:
    """Return the mean share of tracks that, together with their neighbours, leave the places where they should be."""
    shares = [_share(model, view, _partner(model, view, times_s)) for view in model.views[:-1]]
    return float(np.mean([share for share in shares if share is not None] or [0]))


def _partner(model: Model, view: int, times_s: Floats) -> int:
    """Return the later view to compare with."""
    latest = min(int(np.searchsorted(times_s, times_s[view] + _INTERVAL_S)), model.views[-1])
    for later in range(latest, view + 1, -1):
        tracks = model.tracks.throughout(view, later)
        ways_px = np.linalg.norm(model.tracks.at(tracks, later) - model.tracks.at(tracks, view), axis=1)
        if len(tracks) >= _MIN_TRACKS and np.median(ways_px) < _MAX_WAY * max(model.tracks.size_hw):
            return later
    return view + 1


def _share(model: Model, view: int, later: int) -> float | None:
    tracks = model.tracks.throughout(view, later)
    total = len(tracks)
    if total < _MIN_TRACKS:
        return None
    cornerness = model.tracks.cornerness[tracks]
    tracks = tracks[cornerness >= min(_FIRM_CORNERNESS, np.median(cornerness))]  # In dim light all corners are weak.
    points_px = model.tracks.at(tracks, view)
    ways_px = np.linalg.norm(model.tracks.at(tracks, later) - points_px, axis=1)
    drifts_px = np.linalg.norm(model.residuals_px(tracks, later) - model.residuals_px(tracks, view), axis=1)
    limit_px = max(_MIN_DRIFT_PX, _NOISE_FACTOR * np.quantile(drifts_px, 0.3), _SLIP * np.median(ways_px))
    moves = (drifts_px > limit_px) & (ways_px > _OVERLAY_PX)  # A logo or a caption stays put while the camera moves.
    neighbours = KDTree(points_px).query(points_px, _NEIGHBOURS + 1)[1][:, 1:]
    return np.count_nonzero(moves & (moves[neighbours].sum(axis=1) >= _MIN_MOVING_NEIGHBOURS)) / total
