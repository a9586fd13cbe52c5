"""From a video's whole frames to small canonical crops, which are all that later steps keep of them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.fixed_box import FixedBox
from rppg.faces.canonical.framing import Framing, box_around, box_points, similarity_points
from rppg.faces.canonical.homography import FrameWarper
from rppg.faces.canonical.mesh import MeshWarper
from rppg.faces.canonical.template import SIDE
from rppg.faces.tracker import TrackedFrame
from vision.core.errors import InputError
from vision.geometry.quads import Floats
from vision.io.frame_source import TimedFrame, to_255_scale

Framer = Callable[[TrackedFrame], NDArray[np.float32] | None]
UNIT_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
FACE_MARGIN = 0.45
_HEAD_ASPECT = 1.7  # How far a head reaches above its anchors' centre, over how far to the side
_MAX_ANCHORS_OUTSIDE = 2  # Half a face still has a pulse.
_FACE_ASPECT = 0.875  # The mean face's width over its height
_BLACK_LEVEL = 4  # A region that is darker than this counts as covered.
_GRID = 6  # The backdrop's cells along each side
BACKDROP_CELLS = _GRID**2
NO_BACKDROP = np.full((BACKDROP_CELLS, 3), np.nan, np.float32)
_CELL_CENTRES = (np.indices((_GRID, _GRID))[::-1].reshape(2, -1).T + 0.5) / _GRID


class Crop(NamedTuple):
    """One canonical frame, with what is known about the frame that it came from."""

    time_s: float
    face: NDArray[np.float32]  # (72, 72, 3) from 0 to 255. It stays in floats, as the pulse is under one level.
    anchors: Floats  # in the image; for a fixed region, its corners
    yaw_deg: float  # NaN for a fixed region
    backdrop: NDArray[np.float32]  # the colours of a coarse grid over the whole frame; NaN where the person is
    keyframe: bool
    framed: NDArray[np.float32] | None = None  # what the network is shown, where that is not `face`
    box: Floats | None = None  # the centre and the longer side of the face
    landmarks: Floats | None = None
    rotation: Floats | None = None
    window: Floats | None = None  # where `framed` lies in the image, if it is a `FixedBox`
    seen: bool = True  # False within a gap that is bridged


class FaceCropper:
    """Crops one video's frames in turn. `framing` is a network's, or a function that gives each crop's `framed`."""

    def __init__(self, framing: Framing | Framer = "homography") -> None:
        self._framing = framing
        self._warper = FrameWarper()
        self._other_warper = FrameWarper()
        self._mesh_warper = MeshWarper()
        self._fixed_box: FixedBox | None = None
        self._held_box: tuple[int, Floats] | None = None  # with the second in which it was taken

    def __call__(self, tracked: TrackedFrame) -> Crop | None:
        """Return a frame's crop, unless its anchors are degenerate or mostly outside the image."""
        frame, landmarks, yaw_deg, box, rotation = tracked
        anchors = tracked.anchors
        outside = ((anchors < 0) | (anchors > frame.pixels.shape[1::-1])).any(axis=1)
        face = None if outside.sum() > _MAX_ANCHORS_OUTSIDE else self._warper(frame.pixels, anchors)
        framed = None if face is None or self._framing == "homography" else self._frame(tracked)
        if face is None or (framed is None and self._framing != "homography"):
            return None
        backdrop = backdrop_colours(frame, anchors, FACE_MARGIN)
        window = self._fixed_box.window if self._fixed_box else None
        return Crop(
            frame.time_s, face, anchors, yaw_deg, backdrop, frame.keyframe, framed, box, landmarks, rotation, window
        )

    def _frame(self, tracked: TrackedFrame) -> NDArray[np.float32] | None:
        pixels = tracked.frame.pixels
        if callable(self._framing):
            return self._framing(tracked)
        if self._framing == "mesh":
            return self._mesh_warper(pixels, tracked.landmarks)
        if self._framing == "similarity":
            return self._other_warper(pixels, similarity_points(tracked.anchors))
        if self._framing == "fixed box":
            corners = tracked.box[:2] + tracked.box[2] * (UNIT_SQUARE - 0.5) * [_FACE_ASPECT, 1]
            self._fixed_box = self._fixed_box or FixedBox.around(corners, pixels.shape)
            return self._fixed_box.crop(pixels).astype(np.float32)
        second = int(tracked.frame.time_s)
        if self._held_box is None or self._held_box[0] != second:
            self._held_box = second, box_points(tracked.box)
        return self._other_warper(pixels, self._held_box[1])


def region_crop(frame: TimedFrame, region: Sequence[int] | str, name: str) -> Crop | None:
    """Return the crop of a frame's (left, top, width, height), or of the `full` frame, unless that is black."""
    rows, columns, _ = frame.pixels.shape
    left, top, width, height = (0, 0, columns, rows) if isinstance(region, str) else region
    if left + width > columns or top + height > rows:
        raise InputError(f"The region reaches outside the frames of {name}, which are {columns}x{rows}.")
    inside = to_255_scale(frame.pixels[top : top + height, left : left + width], frame.pixels)
    face = np.asarray(cv2.resize(inside, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.float32)
    if face.mean() < _BLACK_LEVEL:
        return None
    corners = UNIT_SQUARE * [width, height] + [left, top]
    return Crop(frame.time_s, face, corners, math.nan, backdrop_colours(frame, corners, margin=1.5), frame.keyframe)


def backdrop_colours(frame: TimedFrame, points: Floats, margin: float) -> NDArray[np.float32]:
    """Return the colours of a grid over the frame, with NaN on a head around four points, and below it."""
    size_xy = np.array(frame.pixels.shape[1::-1])
    sparse = cv2.resize(frame.pixels, (16 * _GRID, 16 * _GRID), interpolation=cv2.INTER_NEAREST)
    cells = cv2.resize(to_255_scale(sparse, frame.pixels), (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    colours = np.asarray(cells, np.float32).reshape(-1, 3)
    box = box_around(points)
    offsets = _CELL_CENTRES * size_xy - box[:2]
    down = (points[2:] - points[:2]).sum(axis=0)
    down /= np.linalg.norm(down)
    half_cell = size_xy.max() / (2 * _GRID)
    across = offsets @ [down[1], -down[0]] / ((0.5 + margin) * box[2] + half_cell)
    above = (-offsets @ down).clip(0) / (_HEAD_ASPECT * (0.5 + margin) * box[2] + half_cell)
    colours[np.hypot(across, above) < 1] = np.nan  # All below the head goes too, as the neck is skin.
    return colours
