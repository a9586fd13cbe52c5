"""What a measurement returns."""

from dataclasses import dataclass, field

import numpy as np

from rppg.signal.hrv import Hrv
from vision.geometry.quads import Floats


@dataclass(frozen=True)
class Window:
    """The heart rate in up to 10 s of the video. Times count from the video's first frame."""

    time_s: float
    """The middle of the window."""
    start_s: float
    end_s: float
    bpm: float | None
    """The heart rate, or None unless `reliable`."""
    reliable: bool
    snr_db: float
    yaw_deg: float | None
    """The median yaw, positive when the nose points to the image's right. It is None for a fixed region."""
    reason: str | None = None
    """Why the window was left out, in a word such as `weak`, `flicker` or `movement`. It is None if reliable."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """The heart rate of a whole video, with its quality, its windows and its BVP signal."""

    bpm: float | None
    """The mean heart rate of the reliable windows, or None if there are none."""
    reliable: bool
    reason: str | None
    """Why the result is unreliable, and what to change."""
    snr_db: float | None
    """The power around the rate and twice the rate, over the rest of the band. It is None if there is no window."""
    method: str
    windows: list[Window] = field(repr=False)
    hrv: Hrv | None
    gaps_s: list[tuple[float, float]]
    """The start and end of each stretch that was left out."""
    warnings: list[str]
    times_s: Floats = field(repr=False)
    wave: Floats = field(repr=False)
    """The BVP signal at `times_s`: 30 values a second outside the gaps, with a standard deviation of 1."""
    beats_s: Floats = field(default_factory=lambda: np.zeros(0), repr=False)
    """The times of the BVP signal's peaks within the reliable windows."""
