"""The two ways to track a data set's video for the cache. Each yields ticks, which count frames at `FPS`, and rows."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.crops import FACE_MARGIN, UNIT_SQUARE, FaceCropper, backdrop_colours
from rppg.faces.canonical.fixed_box import FixedBox
from rppg.faces.canonical.framing import box_around, box_points
from rppg.faces.canonical.homography import FrameWarper
from rppg.faces.canonical.resampling import MIN_GAP_S, resample
from rppg.faces.canonical.template import FPS
from rppg.faces.clip import WINDOW_SIDE
from rppg.faces.landmarks import Mesh
from rppg.faces.tracker import ModelFinder, TrackedFrame, Tracker
from vision.geometry.quads import Floats, QuadWarp
from vision.io.frame_source import TimedFrame

Row = tuple[object, ...]  # One frame's values of `TrackedClip`'s arrays, in their order
_WINDOW_MARGIN = 1.8  # The window's side over the face's
_WINDOW_WARP = QuadWarp(WINDOW_SIDE * UNIT_SQUARE, (WINDOW_SIDE, WINDOW_SIDE), samples=2)


def following_rows(frames: Iterable[TimedFrame], tracker: Tracker) -> Iterator[tuple[int, Row]]:
    """Yield each tick at which the face is followed, with a window around it."""
    warper = FrameWarper(_WINDOW_WARP)

    def cut_window(tracked: TrackedFrame) -> NDArray[np.float32] | None:
        left, top, scale, _ = _window(tracked.box)
        return warper(tracked.frame.pixels, np.array([left, top]) + scale * WINDOW_SIDE * UNIT_SQUARE)

    held_since = -FPS
    for crop in resample(filter(None, map(FaceCropper(cut_window), tracker.track(frames)))):
        tick = round(crop.time_s * FPS)
        box = np.asarray(crop.box)
        if tick - held_since >= FPS:  # FactorizePhys renews its box once a second.
            held_since = tick
            points = box_points(box)
        pixels = np.rint(np.asarray(crop.framed)).clip(0, 255)
        track = crop.landmarks, points, crop.yaw_deg, crop.rotation, crop.seen
        yield tick, (pixels, _window(box), *track, crop.backdrop, crop.keyframe)


def fixed_box_rows(frames: Iterable[TimedFrame], finder: ModelFinder) -> Iterator[tuple[int, Row]]:
    """Yield every tick from the first face on, as the CanonicalPhys authors read a video.

    Each frame is searched by itself, and nothing is smoothed. One without a face keeps the last landmarks.
    """
    box = None
    mesh: Mesh | None = None
    for tick, frame in _nearest_frames(frames):
        faces = finder.find(frame.pixels, tile_levels=0) or finder.find(frame.pixels, tile_levels=1)
        mesh = max(faces, key=lambda face: face.region.side, default=mesh)
        if mesh is None:
            continue
        box = box or FixedBox.around(mesh.points[:, :2], frame.pixels.shape)
        track = mesh.landmarks, box_points(box_around(mesh.points[:, :2])), mesh.yaw_deg, mesh.rotation, bool(faces)
        backdrop = backdrop_colours(frame, mesh.anchors, FACE_MARGIN)
        yield tick, (box.crop(frame.pixels), box.window, *track, backdrop, frame.keyframe)


def _nearest_frames(frames: Iterable[TimedFrame]) -> Iterator[tuple[int, TimedFrame]]:
    """Yield the frame nearest to each tick, unblended, so that a video of 30 frames a second stays as it is."""
    tick = 0
    last = None
    for frame in frames:
        if last and frame.time_s - last.time_s > MIN_GAP_S:
            tick = math.ceil(frame.time_s * FPS - 0.5)
        while tick <= frame.time_s * FPS + 0.5:
            is_nearer = last is not None and 2 * tick < (last.time_s + frame.time_s) * FPS
            yield tick, last if last and is_nearer else frame
            tick += 1
        last = frame


def _window(box: Floats) -> Floats:
    side = _WINDOW_MARGIN * box[2]
    return np.array([*(box[:2] - side / 2), side / WINDOW_SIDE, side / WINDOW_SIDE])
