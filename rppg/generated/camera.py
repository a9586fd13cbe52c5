"""A camera model, from radiance to stored pixels: exposure, sharpness, contrast, noise and compression."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import av
import cv2
import numpy as np

from rppg.faces.canonical.template import FPS
from rppg.generated.randomness import Float32s, drift_noise, log_uniform, smooth_noise, sometimes
from vision.io.images import Pixels

Codec = Literal["none", "jpeg", "h264", "h264 for delivery"]
_LUMA_WEIGHTS = np.array([0.25, 0.65, 0.1])
_NOISE_BLOCK = 2**20


class Sensor:
    """A random sensor for `count` frames of side `size`. `noise` is a pixel's standard deviation, in 8-bit levels."""

    def __init__(self, rng: np.random.Generator, count: int, size: int, noise: float, flicker: float) -> None:
        exposure = sometimes(rng, 0.4, 0.002, 0.03) * drift_noise(rng, count)[:, 0]
        exposure_jumps = rng.random(count) < sometimes(rng, 0.2, 0.2, 1) / FPS
        exposure += np.cumsum(exposure_jumps * rng.normal(0, 0.02, count))
        white_balance = sometimes(rng, 0.3, 0.0005, 0.004) * drift_noise(rng, count, 3)
        white_balance += sometimes(rng, 0.3, 0.0001, 0.0008) * smooth_noise(rng, count, 0.02, 3)
        self._gains = np.exp(rng.normal(0, 0.06, 3) + flicker * (exposure[:, None] + white_balance))
        saturation = rng.uniform(0.75, 1.35)
        self._colour_matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS
        blur = rng.uniform(-0.2, 0.2)  # Below 0 it sharpens, as most cameras do.
        self._kernel = np.array([blur, 1 - 2 * blur, blur], np.float32)
        self._contrast = rng.uniform(0, 0.3)
        self._correlation = sometimes(rng, 0.4, 0.2, 0.7)  # Of the noise in consecutive frames
        # Demosaicing and denoising leave noise that is partly fine and grey, and partly coarse and coloured.
        channel_gains = np.diag(np.exp(rng.normal([0.1, -0.1, 0.2], 0.15)))
        self._fine_mixing = noise * (rng.uniform(0.3, 1) * channel_gains + rng.uniform(0, 0.4))
        self._coarse_mixing = noise * sometimes(rng, 0.7, 0.05, 0.5) * (channel_gains - rng.uniform(0, 0.33))
        self._coarse_size = round(size / log_uniform(rng, 2.5, 10))
        self._noise_offsets = rng.integers(_NOISE_BLOCK, size=(count, 2))
        self._noise: cv2.typing.MatLike | None = None

    def expose(self, radiance: Float32s, frame: int) -> Pixels:
        """Turn linear RGB, with white at 1, into 8-bit pixels with a gamma of 2. Frames must come in order."""
        linear = cv2.transform(radiance, 255**2 * self._gains[frame, :, None] * self._colour_matrix)
        levels = cv2.sepFilter2D(np.sqrt(np.abs(linear)), -1, self._kernel, self._kernel)
        fine, coarse = map(_white_noise, self._noise_offsets[frame], (len(radiance), self._coarse_size))
        coarse_noise = cv2.resize(cv2.transform(coarse, self._coarse_mixing), radiance.shape[:2])
        noise = cv2.add(cv2.transform(fine, self._fine_mixing), coarse_noise)
        if self._noise is not None:
            noise = cv2.addWeighted(self._noise, self._correlation, noise, (1 - self._correlation**2) ** 0.5, 0)
        self._noise = noise
        return np.asarray(cv2.addWeighted(levels, 1 + self._contrast, noise, 1, -100 * self._contrast, dtype=cv2.CV_8U))


def compress(frames: Iterable[Pixels], codec: Codec, strength: float) -> Iterator[Pixels]:
    """Encode and decode frames. `strength` runs from 0 to 1, at which a small face keeps little of its pulse."""
    if codec == "h264":
        return _h264_round_trip(frames, crf=round(4 + 14 * strength), preset="superfast")
    if codec == "h264 for delivery":  # Its look-ahead spends the bits on a few frames, and the rest hardly change.
        return _h264_round_trip(frames, crf=round(6 + 14 * strength), preset="faster")
    if codec == "jpeg":
        return (_jpeg_round_trip(frame, quality=round(99 - 12 * strength)) for frame in frames)
    return iter(frames)


def drop_frames(rng: np.random.Generator, frames: Pixels) -> None:
    """Sometimes replace evenly spaced frames, in place, by blends of their neighbours, as `rppg measure` fills gaps."""
    source_frames = (np.arange(len(frames)) * (1 - sometimes(rng, 0.12, 0.1, 0.55))).astype(int)
    recorded = np.diff(source_frames, prepend=-1) > 0
    recorded[-1] = True
    for before, after in pairwise(np.flatnonzero(recorded).tolist()):
        for dropped in range(before + 1, after):
            weight = (dropped - before) / (after - before)
            frames[dropped] = cv2.addWeighted(frames[before], 1 - weight, frames[after], weight, 0)


def replicate_borders(rng: np.random.Generator, frames: Pixels) -> None:
    """Sometimes repeat a row outwards, in place, as when the image ends just above or below the face."""
    for view in (frames, frames[:, ::-1]):
        rows = round(frames.shape[1] * sometimes(rng, 0.12, 0.1, 0.25))
        view[:, :rows] = view[:, rows : rows + 1]


def _jpeg_round_trip(frame: Pixels, quality: int) -> Pixels:
    _, data = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))[..., ::-1]


def _h264_round_trip(frames: Iterable[Pixels], crf: int, preset: str) -> Iterator[Pixels]:
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    for packet in _encode_h264(frames, crf, preset):
        for frame in decoder.decode(packet):
            yield np.asarray(cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420))


def _encode_h264(frames: Iterable[Pixels], crf: int, preset: str) -> "Iterator[av.Packet[av.VideoStream] | None]":
    encoder = av.CodecContext.create("libx264", "w")
    encoder.pix_fmt = "yuv420p"
    encoder.framerate = Fraction(FPS)
    encoder.thread_count = 1
    encoder.options = {"crf": str(crf), "preset": preset}
    for number, pixels in enumerate(frames):
        if number == 0:
            encoder.height, encoder.width = pixels.shape[:2]
        planes = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.pts = number
        yield from encoder.encode(frame)
    yield from [*encoder.encode(None), None]  # None flushes the encoder, and then the decoder.


def _white_noise(offset: int, size: int) -> Float32s:
    """Read from one long table, because new random numbers for each frame would cost more than rendering it."""
    count = 3 * size**2
    return _noise_table(count // _NOISE_BLOCK + 2)[offset : offset + count].reshape(size, size, 3)


@lru_cache(maxsize=2)
def _noise_table(blocks: int) -> Float32s:
    return np.random.default_rng(0).standard_normal(blocks * _NOISE_BLOCK, np.float32)
