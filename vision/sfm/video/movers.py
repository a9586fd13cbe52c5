"""Telling the tracks on moving subjects from those that stand still."""

import numpy as np

from vision.sfm.video.model import Model
from vision.sfm.video.tracks import Floats, Indices

_MIN_NOISE_PX = 0.25
_MAX_NOISE_PX = 1.0


def periphery(model: Model, tracks: Indices, view: int | Indices) -> Floats:
    """Return a weight that rises towards the edges of the image, since people keep their subject in the middle."""
    from_centre = np.abs(model.tracks.at(tracks, view) / model.tracks.size_hw[::-1]).max(axis=1)
    return np.asarray(np.interp(from_centre, [0.1, 0.4], [0.25, 1]))


def noise_px(model: Model, tracks: Indices) -> float:
    """Return the error of an ordinary still track, even if most tracks move."""
    if not len(tracks):
        return _MAX_NOISE_PX
    return float(np.clip(1.5 * np.quantile(model.errors_px[tracks], 0.35), _MIN_NOISE_PX, _MAX_NOISE_PX))


def reweigh(model: Model, views: range) -> None:
    """Weigh the tracks of `views` by their own errors, and by those of their neighbours in the image.

    A short track, or one that moves along its epipolar line, can fit although it moves. Its neighbours give it away.
    """
    tracks = model.tracks.within(views)
    lengths = model.spans(tracks, model.views)[:, 1]
    scale_px = 2.5 * noise_px(model, tracks[lengths >= np.median(lengths)])
    fits = 1 / (1 + np.square(model.errors_px[tracks] / scale_px)) ** 2
    misfit = np.square(model.errors_px[tracks]) / (np.square(model.errors_px[tracks]) + scale_px**2)
    evidence = (lengths - 1).clip(0, 6)
    ballots = np.stack([evidence * misfit, evidence])
    votes = np.zeros_like(ballots)
    for view in views:
        seen = np.searchsorted(tracks, model.tracks.throughout(view, view))
        votes[:, seen] += ballots[:, seen[model.tracks.neighbours(view)]].sum(axis=2)
    moving_around = votes[0] / (votes[1] + 1)
    model.weights[tracks] = fits * np.interp(moving_around, [0.3, 0.7], [1, 0.02])
