"""The mesh warp, which is ours: a thin-plate spline through 29 landmarks follows the curve of the face.

A homography treats the face as a plane, so the cheeks and the nose slide across its canonical frame as the head turns.
The spline is linear in the landmarks: a canonical pixel is read from a fixed weighted sum of their positions.
"""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.template import SIDE
from rppg.faces.mean_face import frontal_positions
from vision.geometry.quads import Floats
from vision.io.frame_source import FramePixels, to_255_scale

_LEFT_TOP = (-0.8, -0.72)  # of the canonical frame, in eye spans from between the eyes. The face fills it.
_SIZE = (1.6, 2.0)
_EYES_TO_MOUTH = float(frontal_positions()[2, 1])
_STIFFNESS = 0.01  # The spline misses a landmark a little, and so averages its jitter with that of its neighbours.


@cache
def spline_weights() -> NDArray[np.float32]:
    """Return each landmark's weight at the centre of each canonical pixel, of shape (row, column, landmark)."""
    centres = frontal_positions()
    fractions = (np.arange(SIDE) + 0.5) / SIDE
    grid = np.dstack(np.meshgrid(fractions, fractions)) * _SIZE + _LEFT_TOP

    def basis(points: Floats) -> Floats:
        squares = np.square(points[:, None] - centres).sum(axis=2)
        return np.column_stack([squares * np.log(squares + 1e-12) / 2, points, np.ones(len(points))])

    count = len(centres)
    rows = basis(centres) + _STIFFNESS * np.eye(count, count + 3)
    system = np.vstack([rows, np.pad(rows[:, count:].T, ((0, 0), (0, 3)))])
    weights = basis(grid.reshape(-1, 2)) @ np.linalg.inv(system)[:, :count]
    return np.asarray(weights.reshape(*grid.shape[:2], count), np.float32)


class MeshWarper:
    """The warp for inference, with OpenCV, on one video's frames in turn. Large faces are shrunk first."""

    def __init__(self) -> None:
        self._shrink = 0
        self._samples = 1

    def __call__(self, pixels: FramePixels, landmarks: Floats) -> NDArray[np.float32]:
        """Return the canonical frame as RGB from 0 to 255."""
        self._choose_sampling(landmarks)
        shrink = min(self._shrink, *pixels.shape[:2])
        weights = spline_weights()
        positions = weights.reshape(SIDE**2, -1) @ (landmarks / shrink).astype(np.float32)
        left, top, width, height = cv2.boundingRect(positions)
        blocks = np.array(pixels.shape[1::-1]) // shrink
        start = (np.array([left, top]) - 1).clip(0, blocks - 1)
        end = (np.array([left + width, top + height]) + 1).clip(start + 1, blocks)
        crop = pixels[start[1] * shrink : end[1] * shrink, start[0] * shrink : end[0] * shrink].astype(np.float32)
        small = crop if shrink == 1 else cv2.resize(crop, (end - start).tolist(), interpolation=cv2.INTER_AREA)

        # Our pixel centres are at half-integers, and OpenCV's at whole numbers.
        positions = (positions - (start + 0.5).astype(np.float32)).reshape(SIDE, SIDE, 2)
        x, y = cv2.split(cv2.resize(positions, None, fx=self._samples, fy=self._samples))
        fine = cv2.remap(small, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return to_255_scale(np.asarray(cv2.resize(fine, (SIDE, SIDE), interpolation=cv2.INTER_AREA)), pixels)

    def _choose_sampling(self, landmarks: Floats) -> None:
        """Read every pixel of the skin. The choice is changed seldom, as a change of sharpness is a step in time."""
        span_px = math.dist(landmarks[0] + landmarks[1], landmarks[2] + landmarks[3]) / 2 / _EYES_TO_MOUTH
        pixels_per_pixel = max(1, span_px * _SIZE[1] / SIDE)
        if not 0.5 <= pixels_per_pixel / (self._shrink * self._samples or math.inf) < 2:
            self._samples = 1 if pixels_per_pixel < 1.5 else 2
            self._shrink = max(1, round(pixels_per_pixel / self._samples))
