"""The times of single beats."""

import numpy as np

from rppg.faces.canonical.template import FPS
from vision.geometry.quads import Floats

_MIN_SPACING = 0.6  # in beat periods


def beat_times_s(bvp: Floats, rates_bpm: float | Floats, fps: float = FPS) -> Floats:
    """Return the times of a BVP signal's peaks, for its rate overall or at each sample.

    Of two peaks that are too close, the lower is dropped. A parabola places the others between the samples.
    """
    before, own, after = bvp[:-2], bvp[1:-1], bvp[2:]
    (candidates,) = np.nonzero((own > before) & (own >= after) & (own > 0))
    reaches = (_MIN_SPACING * 60 * fps / np.broadcast_to(rates_bpm, bvp.shape)).astype(int)
    taken = np.zeros(len(own), bool)
    for peak in candidates[np.argsort(-own[candidates], kind="stable")].tolist():
        taken[peak] = not taken[max(0, peak - reaches[peak]) : peak + reaches[peak] + 1].any()
    offsets = (before - after)[taken] / (2 * (before - 2 * own + after)[taken])
    return np.asarray((np.flatnonzero(taken) + 1 + offsets) / fps)
