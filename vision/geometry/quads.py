"""When four points make a usable homography, and `homography`'s twin for one frame, which needs no PyTorch.

Four points, clockwise from the top left, are degenerate if

- a corner's triangle has a signed area under `MIN_AREA` of their squared height: they are nearly collinear, concave,
  crossed or mirrored; or
- the map's third coordinate falls, somewhere in the template, under `MIN_DEPTH` of its value in the middle. At 0 the
  horizon enters the picture.
"""

import math
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

MIN_AREA, MIN_DEPTH = 0.02, 0.3
RAMP = 1 / 3
"""The affine map starts to take over this far above a limit. A sudden switch would be a spike between two frames."""

_NEXT = [1, 2, 3, 0]


class QuadWarp:
    """Warps frames so that four points land on those of `template`, in a picture of `size_hw`."""

    def __init__(self, template: Floats, size_hw: tuple[int, int], samples: int = 3) -> None:
        self._template, self._size_hw, self._samples = template, size_hw, samples
        design = np.column_stack([template, np.ones(4)])
        self._hat = design @ np.linalg.pinv(design)
        height, width = size_hw
        self._corners = np.array([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]], float)

    def fit(self, points: Floats) -> Floats | None:
        """`image_from_template`, or None if not even the points' affine map is usable."""
        if not np.isfinite(points).all() or _smallest_area(affine := self._hat @ points) < MIN_AREA:
            return None
        if (area := _smallest_area(points)) < MIN_AREA:
            return self._solve(affine)
        trial = self._solve(points)
        depths = trial[2] @ self._corners
        margin = min(area / MIN_AREA, depths.min() / max(depths.mean(), 1e-6) / MIN_DEPTH) - 1
        return trial if margin >= RAMP else self._solve(affine + max(0, margin / RAMP) * (points - affine))

    def outline(self, image_from_template: Floats) -> Floats:
        """Where the template's corners are in the image."""
        corners = image_from_template @ self._corners
        outline: Floats = (corners[:2] / corners[2]).T
        return outline

    def warp(self, image: NDArray[np.generic], image_from_template: Floats, shrink: int = 1) -> NDArray[np.float32]:
        """`shrink` first averages squares of that many pixels a side, where samples would otherwise skip pixels."""
        cells = np.array(image.shape[1::-1]) // shrink
        outline = self.outline(image_from_template) / shrink
        start = (np.floor(outline.min(axis=0)) - 1).clip(0, cells - 1).astype(int)
        end = (np.ceil(outline.max(axis=0)) + 1).clip(start + 1, cells).astype(int)
        (left, top), (right, bottom) = start * shrink, end * shrink
        crop = image[top:bottom, left:right].astype(np.float32)
        small = crop if shrink == 1 else cv2.resize(crop, (end - start).tolist(), interpolation=cv2.INTER_AREA)

        # OpenCV puts pixel centres at whole numbers.
        step, (height, width) = 1 / self._samples, self._size_hw
        from_fine = np.array([[step, 0, step / 2], [0, step, step / 2], [0, 0, 1]])
        to_small = np.array([[1 / shrink, 0, -start[0] - 0.5], [0, 1 / shrink, -start[1] - 0.5], [0, 0, 1]])
        fine = cv2.warpPerspective(
            small,
            to_small @ image_from_template @ from_fine,
            (width * self._samples, height * self._samples),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA), np.float32)

    def pixels_per_sample(self, points: Floats) -> float:
        return _height(points) / self._samples / _height(self._template)

    def _solve(self, points: Floats) -> Floats:
        centre = points.mean(axis=0)  # OpenCV takes float32, which is precise only near the origin.
        matrix = cv2.getPerspectiveTransform(self._template.astype(np.float32), (points - centre).astype(np.float32))
        matrix = np.array([[1, 0, centre[0]], [0, 1, centre[1]], [0, 0, 1]]) @ matrix
        scaled: Floats = matrix / (matrix[2] @ [*self._template.mean(axis=0), 1])
        return scaled


def _height(points: Floats) -> float:
    return math.dist(points[0] + points[1], points[2] + points[3]) / 2


def _smallest_area(points: Floats) -> float:
    edges = points[_NEXT] - points
    areas = (edges[:, 0] * edges[_NEXT, 1] - edges[:, 1] * edges[_NEXT, 0]) / 2
    return float(areas.min() / (max(_height(points), math.hypot(*edges[0]) / 10) ** 2 + 1e-9))
