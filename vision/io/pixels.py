"""Converting between 8-bit images and float tensors."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vision.io.images import Pixels


def from_pixels(images: Iterable[Pixels]) -> Float[Tensor, "view 3 height width"]:
    """Stack 8-bit RGB images into a tensor with values from 0 to 1."""
    return torch.from_numpy(np.stack(list(images))).permute(0, 3, 1, 2) / 255


def to_pixels(image: Float[Tensor, "3 height width"]) -> Pixels:
    """Round a tensor with values from 0 to 1 to an 8-bit RGB image."""
    return image.detach().float().clamp(0, 1).mul_(255).round_().byte().permute(1, 2, 0).contiguous().cpu().numpy()


def resize(
    images: Float[Tensor, "batch channel height width"], size_hw: Sequence[int], mode: str = "bilinear"
) -> Float[Tensor, "batch channel new_height new_width"]:
    """Resize images to `size_hw`, with antialiasing when they shrink."""
    if tuple(size_hw) == images.shape[-2:]:
        return images
    shrinks = math.prod(size_hw) < math.prod(images.shape[-2:])
    return F.interpolate(images, tuple(size_hw), mode=mode, antialias=shrinks)
