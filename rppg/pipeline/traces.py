"""Measuring a colour trace that another program has taken from the skin."""

import math

import numpy as np

from rppg.faces.canonical.crops import NO_BACKDROP, UNIT_SQUARE, Crop
from rppg.faces.canonical.resampling import resample
from rppg.faces.canonical.template import SIDE, WHOLE
from rppg.pipeline.analysis import VideoInfo, analyse
from rppg.pipeline.measurement import Measurement
from rppg.pipeline.recording import Recording
from rppg.signal.segment import MIN_SECONDS
from vision.core.errors import InputError
from vision.geometry.quads import Floats

_LEVEL = 200  # The brightest channel's mean is scaled to this, as only relative changes matter.


def measure_trace(colours: Floats, fps: float | None, times_s: Floats | None, method: str) -> Measurement:
    """Measure mean RGB of shape (time, 3), in any unit. A row that is not finite, or is all 0, has no skin."""
    times_s = _row_times_s(len(colours), fps, times_s)
    has_skin = np.isfinite(colours).all(axis=1) & colours.any(axis=1)
    if not has_skin.any() or (colours[has_skin] < 0).any():
        raise InputError("A colour trace holds the skin's mean RGB, which is positive. Do not centre or filter it.")
    levels = (_LEVEL * colours[has_skin] / colours[has_skin].mean(axis=0).max()).astype(np.float32)
    crops = (
        Crop(time_s, np.broadcast_to(colour, (SIDE, SIDE, 3)), UNIT_SQUARE, math.nan, NO_BACKDROP, keyframe=False)
        for time_s, colour in zip(times_s[has_skin].tolist(), levels, strict=True)
    )
    recording = Recording(WHOLE, None)
    for crop in resample(crops):
        recording.add(crop)
    is_new = np.diff(colours[has_skin], axis=0, prepend=0).any(axis=1)
    return analyse(recording.segments(), method, VideoInfo((0, float(times_s[-1])), times_s[has_skin][is_new]))[0]


def _row_times_s(count: int, fps: float | None, times_s: Floats | None) -> Floats:
    if (fps is None) == (times_s is None) or (fps is not None and not 0 < fps < math.inf):
        raise InputError("A colour trace needs either a positive fps, or times_s.")
    times_s = np.arange(count) / (fps or 1) if times_s is None else times_s
    steps_s = np.diff(times_s.ravel())
    if times_s.shape != (count,) or not (np.isfinite(steps_s) & (steps_s > 0)).all():
        raise InputError(f"times_s must hold one rising time for each of the {count} rows.")
    if count < 2 or steps_s.sum() + steps_s[-1] < MIN_SECONDS - 0.01:
        raise InputError(f"The colour trace is too short. A pulse needs {MIN_SECONDS} s, and 20 s is better.")
    if np.median(steps_s) > 2:
        raise InputError(f"times_s must be in seconds, and puts rows {np.median(steps_s):g} apart.")
    return np.asarray(times_s - times_s[0])
