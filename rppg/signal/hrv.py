"""Heart-rate variability (HRV). SciPy is imported late, because its import is slow and few clips get this far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rppg.signal.beats import beat_times_s
from rppg.signal.classical import pos
from rppg.signal.filters import band_pass
from vision.geometry.quads import Floats

_MIN_BEATS = 15
_MIN_INTERVAL_MS = 300
_MAX_INTERVAL_MS = 2000
_MAX_DEVIATION = 0.3  # of a normal interval from the local median, as a fraction of that
_MIN_NORMAL_FRACTION = 0.9
_SPECTRUM_SECONDS = 120
_TACHOGRAM_HZ = 4
_LF_HF_BANDS_HZ = ((0.04, 0.15), (0.15, 0.4))


@dataclass(frozen=True)
class Hrv:
    """The variability of the intervals between beats, over the longest stretch with a clear signal."""

    seconds: float
    sdnn_ms: float
    rmssd_ms: float
    pnn50_percent: float
    lf_ms2: float | None
    hf_ms2: float | None
    """The power in the low- and the high-frequency band. Both are None for less than 2 minutes."""
    timing_error_ms: float | None
    """The estimated standard error of one beat's time. It is None if both halves of the skin have one and the same
    trace, so that it cannot be measured."""


def measure_hrv(colours: Floats, side_colours: Sequence[Floats], rate_bpm: float) -> Hrv | None:
    """Return the HRV of an RGB trace's POS signal, or None if its beats cannot be timed well enough."""
    all_beats_s = [beat_times_s(-band_pass(pos(trace)), rate_bpm)[1:-1] for trace in (colours, *side_colours)]
    if min(map(len, all_beats_s)) < _MIN_BEATS:
        return None
    if np.allclose(side_colours[0], side_colours[1], rtol=1e-5):
        return hrv_statistics(all_beats_s[0], None)
    # The two halves of the face time the same beats independently, and their difference measures the error.
    beats_s, *sides_s = all_beats_s
    left_s, right_s = (side[np.rint(np.interp(beats_s, side, range(len(side)))).astype(int)] for side in sides_s)
    error_ms = float(1000 * np.std((left_s - right_s)[1:-1]) / 2)
    hrv = hrv_statistics(beats_s, error_ms)
    # An error of σ on each beat adds 6σ² to RMSSD², and would pass for variability. It may explain a quarter.
    return hrv if hrv and 6 * error_ms**2 <= hrv.rmssd_ms**2 / 4 else None


def hrv_statistics(beats_s: Floats, timing_error_ms: float | None) -> Hrv | None:
    """Return the statistics of the normal intervals between beats, or None if over a tenth are not normal."""
    from scipy import interpolate, ndimage, signal

    intervals_ms = 1000 * np.diff(beats_s)
    deviations = np.abs(intervals_ms / ndimage.median_filter(intervals_ms, 11, mode="mirror") - 1)
    normal = (intervals_ms >= _MIN_INTERVAL_MS) & (intervals_ms <= _MAX_INTERVAL_MS) & (deviations <= _MAX_DEVIATION)
    if normal.mean() < _MIN_NORMAL_FRACTION:
        return None
    differences_ms = np.diff(intervals_ms)[normal[1:] & normal[:-1]]
    sdnn_ms = float(intervals_ms[normal].std(ddof=1))
    rmssd_ms = float(np.sqrt(np.mean(differences_ms**2)))
    pnn50_percent = float(100 * np.mean(np.abs(differences_ms) > 50))
    seconds = float(intervals_ms.sum() / 1000)
    lf_ms2 = hf_ms2 = None
    if seconds >= _SPECTRUM_SECONDS:
        ends_s = beats_s[1:][normal]
        spline = interpolate.CubicSpline(ends_s, intervals_ms[normal])
        tachogram = spline(np.arange(ends_s[0], ends_s[-1], 1 / _TACHOGRAM_HZ))
        hz, density = signal.welch(tachogram, _TACHOGRAM_HZ, nperseg=256, detrend="linear")
        lf_ms2, hf_ms2 = (float(density[(hz >= low) & (hz < high)].sum() * hz[1]) for low, high in _LF_HF_BANDS_HZ)
    return Hrv(seconds, sdnn_ms, rmssd_ms, pnn50_percent, lf_ms2, hf_ms2, timing_error_ms)
