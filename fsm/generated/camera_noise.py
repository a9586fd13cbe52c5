"""Camera noise: the errors of real calibration and of real sensors."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from fsm.generated.world import log_uniform
from vision.io.pixels import from_pixels, resize, to_pixels


def perturb_rotations(
    rng: np.random.Generator, world_from_camera: Float[Tensor, "view 4 4"], std_rad: float
) -> Float[Tensor, "view 4 4"]:
    """Rotate each camera about its own centre, by a random angle of `std_rad` about each axis."""
    rotations = Rotation.from_rotvec(rng.normal(0, std_rad, (len(world_from_camera), 3))).as_matrix()
    poses = world_from_camera.clone()
    poses[:, :3, :3] = poses[:, :3, :3] @ torch.from_numpy(rotations)
    return poses


def add_camera_noise(
    rng: np.random.Generator, *batches: Float[Tensor, "view 3 height width"]
) -> list[Float[Tensor, "view 3 height width"]]:
    """Add the blur, exposure and colour changes, noise and 8-bit quantisation of one random camera to all batches."""
    exposure_std = log_uniform(rng, 0.002, 0.07) * (rng.random() < 0.6)
    noise_std = log_uniform(rng, 0.001, 0.012) * (rng.random() < 0.7)
    max_blur = rng.random() * (rng.random() < 0.25)
    noisy_batches = []
    for images in batches:
        count, _, height, width = images.shape
        if max_blur:
            blur = torch.from_numpy(max_blur * rng.random((count, 1, 1, 1)) ** 2).float()
            images = torch.lerp(images, F.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False), blur)
        gains = 1 + exposure_std * (rng.normal(size=(count, 1, 1, 1)) + 0.25 * rng.normal(size=(count, 3, 1, 1)))
        noise = noise_std * rng.standard_normal((count, 1, height, width), np.float32)
        exposed = images * torch.from_numpy(gains).float() + torch.from_numpy(noise)
        noisy_batches.append((exposed.clamp(0, 1) * 255).round().contiguous() / 255)
    return noisy_batches


def add_compression(
    rng: np.random.Generator, images: Float[Tensor, "view 3 height width"]
) -> Float[Tensor, "view 3 height width"]:
    """Give each view the uneven shading of its own lens and light, and pass it through JPEG, as most captures are."""
    shading = log_uniform(rng, 0.003, 0.05) * rng.standard_normal((len(images), 1, 3, 4), np.float32)
    shaded = images * (1 + resize(torch.from_numpy(shading), images.shape[-2:], "bicubic"))
    settings = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 101))]
    encoded = [cv2.imencode(".jpg", to_pixels(image), settings)[1] for image in shaded]
    return from_pixels([np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR), np.uint8) for file in encoded])
