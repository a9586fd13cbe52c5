"""Between 8-bit images and the network's tensors."""

from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from vision.io.images import Pixels


def from_pixels(images: Iterable[Pixels]) -> Float[Tensor, "view 3 height width"]:
    return torch.from_numpy(np.stack(list(images))).permute(0, 3, 1, 2) / 255


def to_pixels(image: Float[Tensor, "3 height width"]) -> Pixels:
    return (image.detach().float().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
