"""Telling a user why a video gave no heart rate, and what to change."""

from collections.abc import Sequence

import numpy as np

from rppg.faces.canonical.template import FPS
from rppg.signal.segment import MIN_SECONDS, Segment

MIN_FPS = 7  # Below this, 200 bpm cannot be told from a slower rate.
_LOW_BITS_PER_PIXEL = 0.15
_CAUSES = {
    "weak": "No pulse stands out from the noise.",
    "unsteady": "The rate jumps between parts of the video by more than a heart's would.",
    "methods": "The methods disagree about the rate.",
    "harmonic": "There are two rhythms, one twice the other, and either could be the pulse.",
    "range": "The strongest rhythm lies outside 40 to 200 bpm.",
}
_CAUSES_WITH_ADVICE = {
    "movement": "The skin's colour follows a rhythmic movement of the head. Sit still, and stand the camera up.",
    "flicker": "The skin's colour follows a flicker of the light. Use daylight or a steady lamp, away from screens.",
    "keyframes": "The rhythm is that of the video's keyframes. Record at a higher bit rate, and use the original file.",
    "hidden": "The face is hidden for much of the time. Keep hands and hair away from it.",
    "slow": f"The video has fewer than {MIN_FPS} new frames a second. Record at 30, or correct its timing.",
    "gaps": f"The face is never in view for {MIN_SECONDS} s on end. Keep it in the frame for 20 s.",
}
_ADVICE = "Record 30 s of a still face in bright, steady light, at the camera's best quality and with no beauty filter."


def describe(cause: str) -> str:
    """Return the sentences on one cause for leaving a window out."""
    return _CAUSES_WITH_ADVICE.get(cause) or _CAUSES[cause]


def explain(cause: str, segments: Sequence[Segment], fps: float, bits_per_pixel: float | None) -> str:
    """Return the sentences that tell a user why a video gave no rate, and what to change."""
    if segments and all(np.ptp(segment.patches, axis=2).max() < 1 for segment in segments):
        return "The video is grey, and a pulse is told from flicker and movement by its colour. Record in colour."
    if cause in _CAUSES_WITH_ADVICE:
        return _CAUSES_WITH_ADVICE[cause]
    brightness = np.median(np.concatenate([segment.patches.max(axis=2) for segment in segments]))
    eye_span_px = np.median(np.concatenate([segment.eye_spans_px for segment in segments]))
    head_paths = [segment.anchors[::5].mean(axis=1) for segment in segments]
    travel_px = sum(np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in head_paths)
    seconds = sum(len(segment.patches) for segment in segments) / FPS
    hints = {
        "The video is heavily compressed, which erases the pulse: use the camera's original file, or a higher bit "
        "rate.": bits_per_pixel is not None and bits_per_pixel < _LOW_BITS_PER_PIXEL,
        "The head moves a lot: hold still.": travel_px / eye_span_px / seconds > 0.2,
        "Little light comes from the skin: add light from the front.": brightness < 70,
        "The skin is overexposed: lower the exposure.": brightness > 245,
        "The face is small: move closer.": eye_span_px < 35 and not np.isnan(segments[0].yaws_deg[0]),
        "Few frames differ from the one before: record at 30 a second.": fps < MIN_FPS,
        "The video is short: record 20 s or more.": seconds < 15,
    }
    advice = " ".join(hint for hint, applies in hints.items() if applies)
    return f"{_CAUSES[cause]} {advice or _ADVICE}"
