"""Taking a tracked clip through the same steps as a video in `rppg measure`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.crops import NO_BACKDROP, Crop
from rppg.faces.canonical.framing import Framing, similarity_points
from rppg.faces.canonical.homography import CANONICAL_WARP
from rppg.faces.canonical.mesh import MeshWarper
from rppg.faces.canonical.template import FPS, SKIN
from rppg.faces.clip import TrackedClip
from rppg.model.chunks import ChunkedBvp, NetworkThread
from rppg.pipeline.recording import Recording
from rppg.signal.segment import Segment


def replay(parts: Iterable[TrackedClip], networks: Sequence[NetworkThread] = ()) -> list[Segment]:
    """Join consecutive parts and return their segment without a network and then with each."""
    recording = Recording(SKIN, None)
    signals = list(map(ChunkedBvp, networks))
    framings: set[Framing] = {"homography", *(network.framing for network in networks)}
    for clip in parts:
        streams = {framing: _frame(clip, framing) for framing in framings}
        for i in range(len(clip)):
            faces = {framing: next(stream) for framing, stream in streams.items()}
            backdrop = NO_BACKDROP if clip.backdrop is None else clip.backdrop[i]
            keyframe = clip.keyframes is not None and bool(clip.keyframes[i])
            crop = Crop(
                clip.start_s + i / FPS, faces["homography"], clip.anchors[i], clip.yaws_deg[i], backdrop, keyframe
            )
            crop = crop._replace(rotation=clip.rotations[i], window=clip.windows[i], seen=bool(clip.valid[i]))
            recording.add(crop)
            for bvp, network in zip(signals, networks, strict=True):
                bvp.add(crop._replace(framed=faces[network.framing]))
    (segment,) = recording.segments(min_frames=0)
    outputs = (signal.last(len(segment.patches)) for signal in signals)
    return [segment, *(replace(segment, network_bvp=bvp, confidence=confidence) for bvp, confidence in outputs)]


def _frame(clip: TrackedClip, framing: Framing) -> Iterator[NDArray[np.float32]]:
    if framing == "fixed box":
        return (frame.astype(np.float32) for frame in clip.frames)
    if framing == "mesh":
        return map(MeshWarper(), clip.frames, clip.in_window(clip.landmarks))
    points = {"homography": clip.anchors, "similarity": similarity_points(clip.anchors), "box": clip.boxes}[framing]
    return _warp_frames(clip.frames, clip.in_window(points))


def _warp_frames(frames: NDArray[np.uint8], points: NDArray[np.float64]) -> Iterator[NDArray[np.float32]]:
    """A frame whose points are degenerate takes the last good map, or else the first."""
    matrices = list(map(CANONICAL_WARP.fit, points))
    last_good = next((matrix for matrix in matrices if matrix is not None), np.eye(3))
    for frame, matrix in zip(frames, matrices, strict=True):
        last_good = last_good if matrix is None else matrix
        yield CANONICAL_WARP.warp(frame, last_good)
