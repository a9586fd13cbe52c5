"""A stretch of video without gaps, reduced to a few numbers a frame, and the skin's colour trace over it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.template import FPS
from rppg.signal.classical import pos
from rppg.signal.filters import band_pass
from vision.geometry.quads import Floats

MIN_SECONDS = 5
MIN_FRAMES = MIN_SECONDS * FPS - 5  # No timestamp shows how long the last frame lasts, which is long at a low rate.
_DARK_LEVEL = 15
_MAX_STEP = 3  # in units of the 90th percentile of the colour's steps


@dataclass(frozen=True)
class Segment:
    """A stretch of video without gaps. Each array has `FPS` rows a second."""

    start_s: float
    patches: Floats  # (time, patch, 3): the mean RGB of each patch of skin
    weights: Floats  # (time, patch): how much each patch counts
    anchors: Floats  # (time, 4, 2), in the video's pixels
    yaws_deg: Floats
    backdrop: NDArray[np.float32]  # (time, cell, 3): the RGB of the background's cells that the person never entered
    keyframes: NDArray[np.bool_]
    seen: NDArray[np.bool_]  # False where a short gap is bridged
    network_bvp: Floats | None
    confidence: Floats | None = None  # from 0 to 1, if the network has a calibrated one

    @property
    def times_s(self) -> Floats:
        return self.start_s + np.arange(len(self.patches)) / FPS

    @property
    def eye_spans_px(self) -> Floats:
        return np.asarray(np.linalg.norm(self.anchors[:, 1] - self.anchors[:, 0], axis=1))

    @cached_property
    def colours(self) -> Floats:
        """The RGB trace of all the skin, of shape (time, 3)."""
        return skin_colours(self.patches, self.weights)

    def lit_backdrop(self) -> list[NDArray[np.float32]]:
        """Return the traces of the background's cells that show the light's colour, or none if there are too few."""
        lit = [cell for cell in self.backdrop.swapaxes(0, 1) if cell.mean(axis=0).min() > _DARK_LEVEL]
        return lit if len(lit) >= 2 else []

    def side_colours(self) -> list[Floats]:
        """Return the RGB traces of the left and of the right half of the face."""
        return list(map(skin_colours, np.split(self.patches, 2, axis=1), np.split(self.weights, 2, axis=1)))


def patch_reliability(patches: Floats) -> Floats:
    """Return a weight up to 1 for each patch of (time, patch, 3). Hair, glasses and talking make a patch noisy.

    Only the variance matters here. Preferring patches that look periodic would find a pulse in noise.
    """
    variances = np.array([band_pass(pos(patch + 1)).var() for patch in patches.swapaxes(0, 1)])
    typical = np.median(variances) + 1e-16
    return np.asarray(typical / np.maximum(variances, typical))


def skin_colours(patches: Floats, weights: Floats) -> Floats:
    """Average the patches into one RGB trace. The weights apply to relative steps, so their own change adds nothing."""
    fractions = (weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True)
    log_steps = np.einsum("tp,tpc->tc", fractions[1:], np.diff(np.log(patches + 1), axis=0))
    sizes = np.linalg.norm(log_steps, axis=1, keepdims=True)
    log_steps *= np.minimum(1, _MAX_STEP * np.quantile(sizes, 0.9) / (sizes + 1e-12))  # Clips jumps of the exposure
    logs = np.cumsum(np.vstack([np.zeros(3), log_steps]), axis=0)
    mean_colour: Floats = fractions.mean(axis=0) @ patches.mean(axis=0) + 1
    relative: Floats = np.exp((logs - logs.mean(axis=0)).clip(-5, 5))
    return relative * mean_colour
