"""What real life adds to a video, for training: a flashing lamp, glare, a passing hand, and a face that is cut off."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from rppg.faces.canonical.template import FPS
from rppg.generated.randomness import Float32s, log_uniform, sometimes, value_noise
from vision.io.images import Pixels

_MAX_LOST_S = 1.4


def spoil(rng: np.random.Generator, frames: Iterable[Pixels], count: int, size: int) -> Iterator[Pixels]:
    """Yield square frames with some of these troubles, as they would reach the video's encoder."""
    lamp = sometimes(rng, 0.2, 0.002, 0.04) * _flashes(rng, count)
    lamp_pattern = _light_pattern(rng, size)
    glare = sometimes(rng, 0.2, 0.2, 4) * _flashes(rng, count)
    glare_pattern = _light_pattern(rng, size)
    hand_xy = _hand_path(rng, count) * size
    hand_colour = (rng.uniform(30, 200) * np.array([1, 0.75, 0.62])).tolist()
    hand_axes = (size * rng.uniform([0.08, 0.15], [0.2, 0.35])).astype(int).tolist()
    for frame, pixels in enumerate(frames):
        if lamp.any() or glare.any():
            lit = pixels * (1 + lamp[frame] * lamp_pattern) + glare[frame] * glare_pattern
            dither = rng.random(pixels.shape, np.float32)  # The frame has been rounded once, so a faint light needs it.
            pixels = (lit + dither).clip(0, 255).astype(np.uint8)
        if abs(hand_xy[frame] - size / 2).max() < size:
            pixels = pixels.copy()
            cv2.ellipse(pixels, hand_xy[frame].astype(int).tolist(), hand_axes, 0, 0, 360, hand_colour, -1, cv2.LINE_AA)
        yield pixels


def lose_frames(rng: np.random.Generator, frames: Pixels, *tracks: np.ndarray) -> None:
    """Sometimes replace stretches, in place, by straight lines between their ends, as where the face was lost."""
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.12)):
        length = min(int(rng.uniform(0.3, _MAX_LOST_S) * FPS), len(frames) // 4)
        first = int(rng.integers(len(frames) - length))
        for rows in (frames, *tracks):
            line = np.linspace(rows[first], rows[first + length], length + 1, dtype=np.float32)
            rows[first : first + length + 1] = np.rint(line) if rows is frames else line


def cut_off(rng: np.random.Generator, frames: Pixels) -> None:
    """Sometimes end the picture within the face, on any side. The warp repeats the last row, as is done here."""
    if rng.random() < 0.1:
        view = np.rot90(frames, int(rng.integers(4)), axes=(1, 2))
        rows = round(frames.shape[1] * rng.uniform(0.3, 0.48))
        view[:, :rows] = view[:, rows : rows + 1]


def _flashes(rng: np.random.Generator, count: int) -> Float32s:
    """Return a rhythm in the heart's range, between a sine and a square wave."""
    sine = np.sin(2 * np.pi * (log_uniform(rng, 0.6, 3.5) * np.arange(count) / FPS + rng.random()))
    sharpness = log_uniform(rng, 0.1, 5)
    return np.asarray(np.tanh(sharpness * sine) / np.tanh(sharpness), np.float32)


def _light_pattern(rng: np.random.Generator, size: int) -> Float32s:
    """Return the uneven strength, in RGB, of a lamp between warm and cold white."""
    tint = np.exp(rng.normal(0, 0.1) * np.array([1, 0, -1.3]) + rng.normal(0, 0.02, 3))
    return np.asarray(tint * np.exp(rng.uniform(0, 0.6) * value_noise(rng, (size, size), cells=5)), np.float32)


def _hand_path(rng: np.random.Generator, count: int) -> Float32s:
    """Return the positions of a hand in fractions of the frame. Mostly it stays far outside."""
    crossing = rng.integers(count) if rng.random() < 0.12 else -10 * count
    angle = rng.uniform(0, 2 * np.pi)
    travel = (np.arange(count) - crossing) / FPS * log_uniform(rng, 0.3, 2)
    return np.asarray(rng.normal(0.5, 0.12, 2) + travel[:, None] * [np.cos(angle), np.sin(angle)], np.float32)
