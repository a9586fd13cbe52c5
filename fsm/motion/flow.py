"""Optical flow between two frames, and its interpolation to a time between them."""

import cv2
import numpy as np
from numpy.typing import NDArray

_MIN_SIDE = 16  # OpenCV refuses smaller frames.


def dense_flow_px(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the (height, width, 2) offset from each pixel of one grey frame to its place in another."""
    height, width = first.shape
    padding = (0, max(0, _MIN_SIDE - height)), (0, max(0, _MIN_SIDE - width))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(0)
    flow = estimator.calc(*(np.pad(frame, padding, "edge") for frame in (first, second)), None)  # type: ignore[call-overload]
    return np.asarray(flow[:height, :width], np.float32)


def flow_offsets_px(before: NDArray[np.uint8], after: NDArray[np.uint8], fraction: float) -> NDArray[np.float32]:
    """Return (2, height, width, 2) offsets to both grey frames from the frame `fraction` of the way between them."""
    flow = (1 - fraction) * dense_flow_px(before, after) - fraction * dense_flow_px(after, before)
    return np.stack([-fraction * flow, (1 - fraction) * flow]).astype(np.float32)
