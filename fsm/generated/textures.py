"""A numbered stock of random textures, with the statistics of photographs and of things that people make."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

TEXTURE_SIZE, LEVELS, TEXTURE_COUNT = 256, 7, 160
Image = NDArray[np.float32]


@cache
def texture(number: int) -> NDArray[np.uint8]:
    """Its texels as rows of 3 channels around 128: the full size first, then each halving. Channel 0 is brightness."""
    rng = np.random.default_rng(number)
    image = (_shapes, _shapes, _leaves, _clouds, _tiles, _grain, _shapes, _clouds)[number % 8](rng)
    image = image + rng.uniform(0.05, 0.5) * _clouds(rng)
    image = cv2.GaussianBlur((image - image.mean(axis=(0, 1))) / image[..., 0].std(), (0, 0), rng.uniform(0.3, 0.9))
    sides = [TEXTURE_SIZE >> level for level in range(LEVELS)]
    levels = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA).reshape(-1, 3) for side in sides]
    texels: NDArray[np.uint8] = (128.5 + 40 * np.concatenate(levels)).clip(0, 255).astype(np.uint8)
    return texels


def _shapes(rng: np.random.Generator) -> Image:
    """Flat regions with sharp edges, like a poster or a shelf."""
    return _scatter(rng, rng.uniform(4, 70, rng.integers(10, 60)), round_share=rng.uniform(0, 0.7))


def _leaves(rng: np.random.Generator) -> Image:
    """Overlapping discs with detail at every scale: the dead-leaves model of natural images."""
    return _scatter(rng, 2.5 / np.sqrt(rng.uniform(0.002, 1, 1500)), round_share=0.9)


def _scatter(rng: np.random.Generator, radii: NDArray[np.float64], round_share: float) -> Image:
    image = np.zeros((TEXTURE_SIZE, TEXTURE_SIZE, 3), np.float32)
    centres = rng.integers(TEXTURE_SIZE, size=(len(radii), 2)).tolist()
    half_sizes = (np.sort(radii)[::-1, None] * rng.uniform(0.2, 1.3, (len(radii), 2))).astype(int).tolist()
    for (x, y), (across, down), colour in zip(
        centres, half_sizes, rng.normal(size=(len(radii), 3)).tolist(), strict=True
    ):
        if rng.random() < round_share:
            cv2.ellipse(image, (x, y), (across, down), rng.uniform(0, 180), 0, 360, colour, thickness=-1)
        else:
            cv2.rectangle(image, (x - across, y - down), (x + across, y + down), colour, thickness=-1)
    return image


def _clouds(rng: np.random.Generator) -> Image:
    roughness, image = rng.uniform(0.6, 1.15), np.zeros((TEXTURE_SIZE, TEXTURE_SIZE, 3), np.float32)
    for octave in range(6):
        noise = rng.standard_normal((4 << octave, 4 << octave, 3), np.float32) * roughness**octave
        image += cv2.resize(noise, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_CUBIC)
    return image / float(image.std())


def _tiles(rng: np.random.Generator) -> Image:
    """Bricks, boards or windows. They repeat, and so match at wrong depths too."""
    (height, width), joint = 2 ** rng.integers(3, 7, 2), rng.integers(1, 5)
    y, x = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE]
    x = x + rng.integers(2) * (y // height % 2) * width // 2
    tiles = rng.normal(0, rng.uniform(0.1, 0.8), (TEXTURE_SIZE // 4, TEXTURE_SIZE // 4, 3))[y // height, x // width]
    tiles[(y % height < joint) | (x % width < joint)] = [rng.choice([-1.5, 1.5]), 0, 0]
    return np.asarray(tiles, np.float32)


def _grain(rng: np.random.Generator) -> Image:
    """Streaks, as in wood or curtains, which say nothing about a shift along them."""
    noise = rng.standard_normal((*rng.permutation([rng.integers(2, 8), rng.integers(20, 120)]), 3), np.float32)
    return np.asarray(cv2.resize(noise, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_CUBIC), np.float32)
