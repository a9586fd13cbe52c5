"""Generated pulses with known rates, as colour traces and painted on a portrait. The tests use them too."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace
from matplotlib import cbook

from rppg.faces.canonical.homography import ANCHORS
from rppg.faces.canonical.template import FPS, SKIN
from rppg.signal.segment import Segment, patch_reliability
from vision.geometry.quads import Floats
from vision.io.frame_source import FramePixels
from vision.io.images import Pixels, read_image

BLOOD = np.array([0.43, 1.0, 0.69])  # how much a pulse darkens each of red, green and blue
SKIN_COLOUR = np.array([190.0, 140, 120])


def beats(times_s: Floats, bpm: float | Floats, harmonic: float = 0.3) -> Floats:
    """Return a BVP signal at a constant or a changing rate, with a second harmonic of that relative amplitude."""
    phase = 2 * np.pi * np.cumsum(np.diff(times_s, prepend=0) * bpm / 60)
    return np.sin(phase) + harmonic * np.sin(2 * phase + 1)


def skin_segment(
    rng: np.random.Generator, pulse: Floats, *, noise: float = 0.001, drift: float = 0.0, start_s: float = 0
) -> Segment:
    """Return a still face. `noise` is each patch's own, and `drift` is the step of a random walk that all share."""
    count = len(pulse)
    walk = np.cumsum(drift * rng.normal(size=(count, 1, 3)), axis=0)
    patches = SKIN_COLOUR * (1 - pulse[:, None, None] * BLOOD + walk + noise * rng.normal(size=(count, len(SKIN), 3)))
    backdrop = rng.normal(120, 0.1, (count, 8, 3)).astype(np.float32)
    anchors = 4 * ANCHORS + rng.normal(0, 0.05, (count, 4, 2))
    weights = np.tile(patch_reliability(patches), (count, 1))
    seen = np.ones(count, bool)
    return Segment(start_s, patches, weights, anchors, np.zeros(count), backdrop, ~seen, seen, None)


def frame_times_s(seconds: float, fps: float = FPS) -> Floats:
    """Return the times of a clip's frames."""
    return np.arange(round(seconds * fps)) / fps


@cache
def portrait(side: int) -> Pixels:
    """Return the US Navy's public-domain photograph of Grace Hopper, which comes with Matplotlib."""
    photograph = read_image(Path(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))))
    return np.asarray(cv2.resize(photograph[10:430, 55:475], (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def painted_portraits(pulse: Floats, side: int = 96, seed: int = 0) -> Iterator[Pixels]:
    """Yield the portrait with `pulse` in its face, and sensor noise."""
    rng = np.random.default_rng(seed)
    image = portrait(side).astype(np.float32)
    y, x = (np.indices((side, side)) + 0.5) / side
    in_face = ((x - 0.5) / 0.23) ** 2 + ((y - 0.52) / 0.29) ** 2 < 1
    face = (in_face[..., None] * BLOOD * image).astype(np.float32)
    noise = rng.standard_normal((2 * side, 2 * side, 3), np.float32) + 0.5
    for value, (top, left) in zip(pulse.tolist(), rng.integers(side, size=(len(pulse), 2)), strict=True):
        yield (image - value * face + noise[top : top + side, left : left + side]).clip(0, 255).astype(np.uint8)


def write_video(
    path: Path,
    frames: Iterable[FramePixels],
    times_s: Iterable[float],
    codec: str = "ffv1",
    pixel_format: str = "bgr0",
    **options: str,
) -> Path:
    """Write frames with those timestamps, and return the path. The header always claims 30 frames a second."""
    frames = iter(frames)
    first = next(frames)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=FPS, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width, _ = first.shape
        stream.pix_fmt = pixel_format
        if pixel_format.startswith("yuv"):  # PyAV converts by BT.601, and untagged HD would be read as BT.709.
            stream.codec_context.colorspace = Colorspace.ITU601
        stream.codec_context.time_base = Fraction(1, 1000)
        for pixels, time_s in zip(chain([first], frames), times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24" if pixels.dtype == np.uint8 else "rgb48le")
            frame.pts = round(1000 * time_s)
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
