"""Random textures with both flat regions and detail."""

import cv2
import numpy as np
from numpy.typing import NDArray

TEXTURE_SIZE = 128


def random_texture(rng: np.random.Generator, base_colour: NDArray[np.float64]) -> NDArray[np.float32]:
    """Overlapping discs and bars in shades around `base_colour`, under noise at several scales."""
    texture = np.empty((TEXTURE_SIZE, TEXTURE_SIZE, 3), np.float32)
    texture[:] = base_colour
    contrast = rng.uniform(0.08, 0.3)
    for radius in np.sort(TEXTURE_SIZE * rng.uniform(0.03, 0.25, rng.integers(6, 24)))[::-1]:
        colour = (base_colour + contrast * (rng.normal(size=3) * 0.7 + rng.normal())).tolist()
        x, y = rng.integers(TEXTURE_SIZE, size=2).tolist()
        if rng.random() < 0.5:
            cv2.circle(texture, (x, y), int(radius), colour, thickness=-1)
        else:
            across, down = (radius * rng.uniform(0.3, 1.6, 2)).astype(int).tolist()
            cv2.rectangle(texture, (x - across, y - down), (x + across, y + down), colour, thickness=-1)
    for cells in (4, 16, 48):
        noise = rng.normal(0, 0.03, (cells, cells)).astype(np.float32)
        texture += cv2.resize(noise, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_CUBIC)[..., None]
    return texture.clip(0, 1)
