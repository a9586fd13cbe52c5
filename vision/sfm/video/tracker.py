"""Following corners from frame to frame, by pyramidal Lucas-Kanade."""

import cv2
import numpy as np
from numpy.typing import NDArray

from vision.io.images import Pixels
from vision.sfm.matching import candidate_matches, detect_features
from vision.sfm.video.patches import PatchAligner
from vision.sfm.video.tracks import Sightings

Grey = NDArray[np.uint8]
Points = NDArray[np.float32]  # (point, 2), with pixel centres at whole numbers as in OpenCV
MIN_TRACKS = 20
_CELLS = 500  # The image is divided into about so many cells, and each empty one gets a new corner.
_MAX_FRAMES_WITHOUT_CORNERS = 3
_MIN_CORNERNESS = 2e-5
_MAX_ELONGATION = 15  # The ratio of the eigenvalues beyond which a corner is only a step in an edge, and would slide.
_BLOCK = 5
_WINDOW = (16, 16)  # OpenCV's vector instructions take 8 pixels at a time.
_LEVELS = 4
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)
_MAX_RETURN_ERROR_PX = 0.7
_BORDER_PX = 4
_GOOD_SURVIVAL = 0.5
_MIN_SURVIVAL = 0.08  # Fewer tracks than this may be those of a logo, which outlasts a cut.
_NO_CORNERS = np.empty((0, 2), np.float32), np.empty(0, np.float32)


class Tracker:
    """Keeps corners spread evenly over the image, so that a subject with much texture cannot outvote its background."""

    def __init__(self) -> None:
        self._next_id = 0
        self._ids = np.empty(0, np.int64)
        self._points = np.empty((0, 2), np.float32)
        self._cornerness = np.empty(0, np.float32)
        self._pixels: Pixels | None = None
        self._grey = np.empty((0, 0), np.uint8)
        self._patches = PatchAligner()
        self._frames_since_corners = 0
        self._full_count = 0

    def advance(self, pixels: Pixels) -> Sightings | None:
        """Return the features of the next frame. If it does not follow from the last, return None and stay there."""
        grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
        if self._pixels is not None:
            if pixels.shape != self._pixels.shape:
                return None
            points, found = self._follow(pixels, grey)
            patches = self._patches.subset(found)
            points, alike = patches.align(grey, points[found])
            if alike.sum() < max(MIN_TRACKS, _MIN_SURVIVAL * len(found)):
                return None
            self._patches = patches.subset(alike)
            self._ids = self._ids[found][alike]
            self._cornerness = self._cornerness[found][alike]
            self._points = points[alike]
        corners, cornerness = _NO_CORNERS
        if self._frames_since_corners >= _MAX_FRAMES_WITHOUT_CORNERS or len(self._points) <= 0.9 * self._full_count:
            corners, cornerness = _new_corners(grey, self._points)
            self._frames_since_corners = 0
            self._full_count = len(corners) + len(self._points)
        self._frames_since_corners += 1
        if len(corners) + len(self._points) < MIN_TRACKS:
            return None
        self._patches.add(grey, corners)
        self._ids = np.concatenate([self._ids, self._next_id + np.arange(len(corners))])
        self._points = np.concatenate([self._points, corners])
        self._cornerness = np.concatenate([self._cornerness, cornerness])
        self._next_id += len(corners)
        self._pixels = pixels
        self._grey = grey
        centre = np.array(grey.shape[::-1], np.float32) / 2
        return Sightings(self._ids, self._points + np.float32(0.5) - centre, self._cornerness)

    def _follow(self, pixels: Pixels, grey: Grey) -> tuple[Points, NDArray[np.bool_]]:
        """Track the corners. If many are lost, try again after undoing the jump that SIFT matches show."""
        assert self._pixels is not None
        before = _with_exposure_of(self._grey, grey)
        points, found = _track(before, grey, self._points)
        jump = None if found.mean() >= _GOOD_SURVIVAL else _homography(self._pixels, pixels)
        if jump is None:
            return points, found
        warped = cv2.warpPerspective(before, jump, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        guesses = cv2.perspectiveTransform(self._points[None], jump)[0]
        retried, found_again = _track(np.asarray(warped, np.uint8), grey, np.asarray(guesses, np.float32))
        return (retried, found_again) if found_again.sum() > found.sum() else (points, found)


def _track(before: Grey, after: Grey, points: Points) -> tuple[Points, NDArray[np.bool_]]:
    """Return where the points went, and which of them lead back to where they came from."""

    def flow(first: Grey, second: Grey, starts: Points) -> tuple[Points, NDArray[np.bool_]]:
        ends, status, _ = cv2.calcOpticalFlowPyrLK(
            first, second, starts, starts.copy(), winSize=_WINDOW, maxLevel=_LEVELS, criteria=_STOP
        )
        return np.asarray(ends, np.float32), status[:, 0] > 0

    moved, found = flow(before, after, points)
    returned, found_back = flow(after, before, moved)
    inside = ((moved >= _BORDER_PX) & (moved < np.array(after.shape[::-1]) - 1 - _BORDER_PX)).all(axis=1)
    return moved, found & found_back & inside & (np.linalg.norm(returned - points, axis=1) < _MAX_RETURN_ERROR_PX)


def _with_exposure_of(grey: Grey, other: Grey) -> Grey:
    """Lucas-Kanade takes brightness to be constant, which a phone's automatic exposure is not."""
    gain = (cv2.mean(other)[0] + 1) / (cv2.mean(grey)[0] + 1)
    return np.asarray(cv2.convertScaleAbs(grey, alpha=gain), np.uint8)


def _homography(before: Pixels, after: Pixels) -> NDArray[np.float64] | None:
    matches = candidate_matches(*(detect_features(pixels, limit=600, long_side=320) for pixels in (before, after)))
    if matches.shape[1] < MIN_TRACKS // 2:
        return None
    homography, inliers = cv2.findHomography(matches[0] - 0.5, matches[1] - 0.5, cv2.RANSAC, 12)
    return None if homography is None or inliers.sum() < MIN_TRACKS // 2 else np.asarray(homography, np.float64)


def _cornerness(grey: Grey) -> NDArray[np.float32]:
    """Return the smaller eigenvalue of the structure tensor (Shi and Tomasi, 1994), or 0 along an edge."""
    smaller = cv2.cornerMinEigenVal(grey, _BLOCK)
    across, down = (cv2.Sobel(grey, cv2.CV_32F, *orders, scale=1 / (4 * 255)) for orders in ((1, 0), (0, 1)))
    trace = cv2.blur(across * across + down * down, (_BLOCK, _BLOCK))
    return np.asarray(smaller * ((1 + _MAX_ELONGATION) * smaller > trace), np.float32)


def _new_corners(grey: Grey, points: Points) -> tuple[Points, NDArray[np.float32]]:
    """Return the best corner of each cell that has none yet, and its cornerness."""
    cell = max(6, round((grey.size / _CELLS) ** 0.5))
    rows, columns = (side // cell for side in grey.shape)
    if not rows or not columns:
        return _NO_CORNERS
    cornerness = _cornerness(grey)
    free = np.zeros(grey.shape, np.uint8)
    free[2 * _BORDER_PX : -2 * _BORDER_PX, 2 * _BORDER_PX : -2 * _BORDER_PX] = 1
    xs, ys = np.rint(points).astype(int).T
    free[ys, xs] = 0
    free = np.asarray(cv2.erode(free, np.ones((cell | 1, cell | 1), np.uint8)), np.uint8)
    is_peak = cornerness >= cv2.dilate(cornerness, np.ones((3, 3), np.uint8))
    scores = (cornerness * (free & is_peak))[: rows * cell, : columns * cell]
    by_cell = scores.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(rows, columns, -1)
    wanted = by_cell.max(axis=-1) > _MIN_CORNERNESS
    wanted[(ys // cell).clip(max=rows - 1), (xs // cell).clip(max=columns - 1)] = False
    row, column = np.nonzero(wanted)
    down, across = np.divmod(by_cell[wanted].argmax(axis=-1), cell)
    corners = np.stack([column * cell + across, row * cell + down], axis=1)
    return corners.astype(np.float32), by_cell[wanted].max(axis=-1).astype(np.float32)
