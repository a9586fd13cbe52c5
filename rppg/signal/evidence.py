"""How strongly a BVP signal speaks for each heart rate."""

import numpy as np

from rppg.faces.canonical.template import FPS
from rppg.signal.rate import RATES_BPM, sliding_windows
from vision.geometry.quads import Floats

_TAPERED = 0.08  # of a window at each end. A Hann taper would throw away half of a faint pulse.
_STEP_BPM = 2
_SPECTRUM_BPM = np.arange(RATES_BPM[0], 2 * RATES_BPM[-1] + _STEP_BPM, _STEP_BPM)
_FLOOR_REACH = 25  # steps on each side
_HARMONIC_WEIGHT = 0.4


def rate_evidence(bvp: Floats) -> Floats:
    """Return a score for each window and each of `RATES_BPM`. Noise seldom reaches 2 in a window of 10 s.

    It adds three logarithms: of the power over the noise floor nearby, of the same at twice the rate, and of the rate's
    share of all the power. The first two favour a sharp peak, and the last a large one.
    """
    windows = sliding_windows(bvp)
    length = windows.shape[1]
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(1, from_end / (_TAPERED * length))) ** 2
    tones = np.exp(-2j * np.pi * np.arange(length)[:, None] * _SPECTRUM_BPM / (60 * FPS))
    power = np.abs((windows - windows.mean(axis=1, keepdims=True)) * taper @ tones) ** 2 + 1e-30
    shares = power / power.sum(axis=1, keepdims=True)
    contrast = np.log1p(shares / _noise_floor(shares))
    scores = _at(contrast + np.log(shares), RATES_BPM) + _HARMONIC_WEIGHT * _at(contrast, 2 * RATES_BPM)
    return np.asarray(scores)


def _noise_floor(shares: Floats) -> Floats:
    """Return the median over nearby rates. Windows do not share it, as a network's gains change between them."""
    mirrored = np.pad(shares, ((0, 0), (_FLOOR_REACH, _FLOOR_REACH)), "symmetric")
    nearby = np.lib.stride_tricks.sliding_window_view(mirrored, 2 * _FLOOR_REACH + 1, axis=1)
    return np.asarray(np.median(nearby, axis=2))


def _at(values: Floats, rates_bpm: Floats) -> Floats:
    return np.stack([np.interp(rates_bpm, _SPECTRUM_BPM, row) for row in values])
