"""SIFT matches between images, found without trusting their poses."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray

from vision.geometry.cameras import limit_long_side
from vision.io.images import Pixels

DETAILED_LONG_SIDE = 640
_LOWE_RATIO = 0.75
_MIN_MATCHES = 15


class Features(NamedTuple):
    """The SIFT features of an image."""

    points_px: NDArray[np.float64]  # In the full-size image
    descriptors: NDArray[np.uint8]  # 128 for each point
    pixel_size: float  # Full-size pixels in one pixel of the shrunk image that was searched


def detect_features(pixels: Pixels, limit: int = 1500, long_side: int = DETAILED_LONG_SIDE) -> Features:
    """Detect up to `limit` SIFT features in an RGB image, which is first shrunk to at most `long_side`."""
    full_height, full_width = pixels.shape[:2]
    height, width = limit_long_side((full_height, full_width), long_side)
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)
    detector = cv2.SIFT.create(limit, contrastThreshold=0.02, enable_precise_upscale=True)
    keypoints, descriptors = detector.detectAndCompute(grey, None)
    scale = np.array([full_width / width, full_height / height])
    points = (np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.5) * scale
    as_bytes = np.asarray(descriptors if keypoints else [], np.uint8)  # OpenCV's floats are whole numbers up to 255.
    return Features(points, as_bytes, float(scale.max()))


def candidate_matches(first: Features, second: Features) -> Float[np.ndarray, "2 points 2"]:
    """Return the pairs of points that pass Lowe's ratio test: clearly more like each other than like any other."""
    if min(len(first.points_px), len(second.points_px)) < 2:
        return np.empty((2, 0, 2))
    nearest, distances, next_distances = _two_nearest(first.descriptors, second.descriptors)
    distinct = np.flatnonzero(distances < _LOWE_RATIO * next_distances)
    # Keyed by the second point: many features that all match one are not many matches.
    good = dict(zip(nearest[distinct].tolist(), distinct.tolist(), strict=True))
    return np.stack([first.points_px[list(good.values())], second.points_px[list(good)]])


def verified_matches(first: Features, second: Features) -> Float[torch.Tensor, "2 points 2"] | None:
    """Return the matches that RANSAC finds to agree with one epipolar geometry, or None if they are too few."""
    matches = candidate_matches(first, second)
    if matches.shape[1] < _MIN_MATCHES:
        return None
    _, inliers = cv2.findFundamentalMat(matches[0], matches[1], cv2.FM_RANSAC, 1.5 * first.pixel_size, 0.999)
    if inliers is None or inliers.sum() < _MIN_MATCHES:
        return None
    return torch.from_numpy(matches[:, inliers[:, 0] > 0])


def _two_nearest(
    queries: NDArray[np.uint8], candidates: NDArray[np.uint8]
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """Return the index of each query's nearest candidate, its distance, and the distance of the next nearest.

    This is OpenCV's brute-force matcher as one matrix product, |q − c|² = |q|² + |c|² − 2 q·c. The results are the
    same to the bit, because every term is a whole number below 2²⁴, which float32 holds exactly.
    """
    query_rows = queries.astype(np.float32)
    candidate_rows = candidates.astype(np.float32)
    # NumPy's product has threads of its own, which would spin while PyTorch's work on the matches waits for a core.
    with torch.autocast("cpu", enabled=False):
        scores = (torch.from_numpy(query_rows) @ torch.from_numpy(-2 * candidate_rows).T).numpy()
    scores += np.square(candidate_rows).sum(axis=1)  # |q|² is the same along a row, so it can wait.
    rows = np.arange(len(queries))
    nearest = scores.argmin(axis=1)
    best_scores = scores[rows, nearest]
    scores[rows, nearest] = np.inf
    squared = np.stack([best_scores, scores.min(axis=1)]) + np.square(query_rows).sum(axis=1)
    distances, next_distances = np.sqrt(squared).astype(np.float64)
    return nearest, distances, next_distances
