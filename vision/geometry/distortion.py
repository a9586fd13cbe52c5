"""Lens distortion, and its removal from images."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from vision.geometry.lens_models import LENS_MODELS

PERSPECTIVE = "OPENCV"
FISHEYE = "OPENCV_FISHEYE"
_LENGTHS = {PERSPECTIVE: (4, 5, 8), FISHEYE: (4,)} | {name: (model.length,) for name, model in LENS_MODELS.items()}
_ROWS_AT_ONCE = 64  # A whole photograph's intermediate values would take a gigabyte.


@dataclass(frozen=True)
class Distortion:
    """A lens: OpenCV's with k1 k2 p1 p2 [k3 [k4 k5 k6]], its fisheye with k1 k2 k3 k4, or one of `LENS_MODELS`."""

    coefficients: tuple[float, ...]
    model: str = PERSPECTIVE

    @property
    def fisheye(self) -> bool:
        """Whether the model is OpenCV's fisheye."""
        return self.model == FISHEYE

    def undistort(self, pixels: NDArray[np.uint8], intrinsics_px: tuple[float, ...]) -> NDArray[np.uint8]:
        """Return the image that a pinhole camera with the same intrinsics would have taken. Unseen edges repeat."""
        columns, rows = self.source_pixels((pixels.shape[0], pixels.shape[1]), intrinsics_px)
        return np.asarray(cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8)

    def source_pixels(self, size_hw: tuple[int, int], intrinsics_px: tuple[float, ...]) -> Sequence[cv2.typing.MatLike]:
        """Return the column and the row at which the lens shows each pixel of a pinhole image, counted from 0."""
        height, width = size_hw
        fx, fy = intrinsics_px[:2]
        cx, cy = (centre - 0.5 for centre in intrinsics_px[2:])  # OpenCV's pixel centres are integers.
        if self.model not in LENS_MODELS:
            matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
            build_maps = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
            return build_maps(matrix, np.array(self.coefficients), np.eye(3), matrix, (width, height), cv2.CV_32FC1)
        columns, rows = np.empty((2, height, width), np.float32)
        xs = (np.arange(width) - cx) / fx
        ys = (np.arange(height)[:, None] - cy) / fy
        for top in range(0, height, _ROWS_AT_ONCE):
            band = slice(top, top + _ROWS_AT_ONCE)
            x, y = LENS_MODELS[self.model].distort(xs, ys[band], self.coefficients)
            columns[band] = fx * x + cx
            rows[band] = fy * y + cy
        return columns, rows


def distortion_from(coefficients: Sequence[float], model: str = PERSPECTIVE) -> Distortion | None:
    """Pad `coefficients` with zeros to a length that the model takes. A perfect pinhole gives None."""
    if model not in _LENGTHS:
        raise ValueError(f"the lens model {model} is none of {', '.join(_LENGTHS)}")
    if "FISHEYE" not in model and not any(coefficients):
        return None
    used = max((index + 1 for index, value in enumerate(coefficients) if value), default=0)
    length = next((length for length in _LENGTHS[model] if length >= used), None)
    if length is None:
        raise ValueError(f"{used} distortion coefficients are more than the lens model has")
    return Distortion((*coefficients[:used], *[0.0] * (length - used)), model)
