"""From a video's segments to its measurement."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rppg.faces.canonical.resampling import MIN_GAP_S
from rppg.faces.canonical.template import FPS
from rppg.pipeline.measurement import Measurement, Window
from rppg.signal.advice import MIN_FPS, explain
from rppg.signal.beats import beat_times_s
from rppg.signal.estimate import Estimate, estimate_rate
from rppg.signal.hrv import Hrv, measure_hrv
from rppg.signal.quality import assess_quality, window_weights_s
from rppg.signal.rate import Mask, sliding_windows, true_runs
from rppg.signal.segment import Segment
from vision.core.errors import name_some
from vision.geometry.quads import Floats

_HRV_MIN_SECONDS = 30
_HRV_MIN_FPS = 19.9
_HRV_MIN_SNR_DB = 3
_MAX_SLOW_SHARE = 0.4  # of a window
_ROUNDING_S = 2e-3  # of timestamps


class VideoInfo(NamedTuple):
    """What is known of the video beyond its segments."""

    span_s: tuple[float, float]
    new_frames_s: Floats  # The times of the frames that differ from the one before. Screen recordings repeat many.
    bits_per_pixel: float | None = None
    warnings: Sequence[str] = ()

    @property
    def fps(self) -> float:
        """The new frames in a second, outside of gaps."""
        steps_s = np.diff(self.new_frames_s)
        return float(np.sum(steps_s <= MIN_GAP_S) / max(steps_s[steps_s <= MIN_GAP_S].sum(), _ROUNDING_S))

    def is_slow(self, times_s: Floats) -> Mask:
        """Tell at which times the new frames are so far apart that a fast pulse would pass for a slow one."""
        steps_s = np.diff(self.new_frames_s, prepend=self.span_s[0], append=self.span_s[1])
        return steps_s[np.searchsorted(self.new_frames_s, times_s)] > 1 / MIN_FPS + _ROUNDING_S


def analyse(segments: Sequence[Segment], method: str, video: VideoInfo) -> tuple[Measurement, list[Estimate]]:
    """Return the measurement of a whole video, and the estimate of each segment, which reports plot."""
    estimates = [estimate_rate(segment, method) for segment in segments]
    for estimate in estimates:
        slow_frames = video.is_slow(estimate.segment.times_s) & estimate.segment.seen
        estimate.failed["slow"] = sliding_windows(slow_frames.astype(float)).mean(axis=1) > _MAX_SLOW_SHARE
    quality = assess_quality(estimates)
    reliable, cause = quality.reliable, quality.cause
    bpm = snr_db = None
    if estimates:
        weights = window_weights_s(estimates) * (1 if cause else reliable)
        snr_db = float(np.average(np.concatenate([estimate.snr_db for estimate in estimates]), weights=weights))
        if cause is None:
            bpm = float(np.average(np.concatenate([estimate.rates_bpm for estimate in estimates]), weights=weights))

    reasons = iter(quality.reasons)
    windows = [window for estimate in estimates for window in _windows(estimate, reasons)]
    masks = np.split(reliable, np.cumsum([len(estimate.rates_bpm) for estimate in estimates]))
    assessed = list(zip(estimates, masks, strict=False))
    hrv = _longest_hrv(assessed) if video.fps >= _HRV_MIN_FPS else None
    times_s = np.concatenate([[], *(segment.times_s[segment.seen] for segment in segments)])
    bvp = np.concatenate([[], *(estimate.bvp[estimate.segment.seen] for estimate in estimates)])
    beats_s = np.concatenate([[], *(_reliable_beats_s(estimate, mask) for estimate, mask in assessed)])
    edges_s = np.r_[video.span_s[0], times_s, video.span_s[1]]
    gaps_s = [(float(edges_s[at]), float(edges_s[at + 1])) for at in np.flatnonzero(np.diff(edges_s) > MIN_GAP_S)]

    warnings = list(video.warnings)
    if gaps_s and segments:
        gaps = name_some([f"{start:.1f} to {end:.1f} s" for start, end in gaps_s])
        warnings.append(f"Left out {gaps}, with no frames, or no face for long enough.")
    if cause is None:
        warnings += _caveats(estimates, reliable, hrv)
    reason = cause and explain(cause, segments, video.fps, video.bits_per_pixel)
    result = Measurement(bpm, not cause, reason, snr_db, method, windows, hrv, gaps_s, warnings, times_s, bvp, beats_s)
    return result, estimates


def _caveats(estimates: Sequence[Estimate], reliable: Mask, hrv: Hrv | None) -> Iterator[str]:
    """Yield what a user should know of a rate that is given."""
    for cause, rate_bpm in filter(None, (estimate.removed for estimate in estimates)):
        yield f"Removed a rhythm of {rate_bpm:.0f} a minute, which comes from {cause} and is no pulse."
    if reliable.mean() < 0.5:
        yield f"The rate is that of {reliable.sum()} windows. The other {(~reliable).sum()} are unreliable."
    if not any(estimate.segment.lit_backdrop() for estimate in estimates):
        yield "Too little background is in view to rule out a light whose colour flickers at this rate."
    if hrv and hrv.timing_error_ms is None:
        yield "With one trace for all the skin, the beats' timing error is unknown, and may inflate the variability."


def _windows(estimate: Estimate, reasons: Iterator[str | None]) -> Iterator[Window]:
    """Yield an estimate's windows, each of which takes the next of the `reasons`."""
    half_s = estimate.spectra.length / FPS / 2
    yaws_deg = np.median(sliding_windows(estimate.segment.yaws_deg), axis=1)
    columns = (column.tolist() for column in (estimate.times_s, estimate.rates_bpm, estimate.snr_db, yaws_deg))
    for time_s, rate_bpm, snr_db, yaw in zip(*columns, strict=True):
        reason = next(reasons)
        bpm = None if reason else rate_bpm
        yaw_deg = None if np.isnan(yaw) else yaw
        yield Window(time_s, max(0.0, time_s - half_s), time_s + half_s, bpm, not reason, snr_db, yaw_deg, reason)


def _reliable_beats_s(estimate: Estimate, reliable: Mask) -> Floats:
    """Return the times of the beats at which the face is seen, and whose nearest window is reliable."""
    segment = estimate.segment
    nearest = np.rint(np.interp(segment.times_s, estimate.times_s, np.arange(len(reliable)))).astype(int)
    times_s = beat_times_s(estimate.bvp, estimate.rates_bpm[nearest])
    frames = np.rint(FPS * times_s).astype(int)
    return np.asarray(segment.start_s + times_s[(reliable[nearest] & segment.seen)[frames]])


def _longest_hrv(assessed: Sequence[tuple[Estimate, Mask]]) -> Hrv | None:
    """Measure HRV over the longest run of reliable windows with a high SNR."""
    stretches = []
    for estimate, reliable in assessed:
        starts, length, _ = estimate.spectra
        for first, end in true_runs(reliable & (estimate.snr_db >= _HRV_MIN_SNR_DB)):
            frames = np.arange(starts[first], starts[end - 1] + length)
            if len(frames) >= _HRV_MIN_SECONDS * FPS and estimate.segment.seen[frames].all() and not estimate.removed:
                stretches.append((frames, estimate.segment, float(estimate.rates_bpm[first:end].mean())))
    if not stretches:
        return None
    frames, segment, rate_bpm = max(stretches, key=lambda stretch: len(stretch[0]))
    return measure_hrv(segment.colours[frames], [side[frames] for side in segment.side_colours()], rate_bpm)
