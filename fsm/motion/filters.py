"""Filters for masks and for maps with holes."""

import cv2
import numpy as np
import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from vision.io.pixels import resize


def spread(values: Float[Tensor, "channel height width"], weights: Tensor, sigma_px: float) -> Tensor:
    """Return local weighted means of `values`. Where there is little weight, they reach ever farther."""
    sums = blurred(torch.cat([values * weights, weights[None]]), sigma_px)
    if min(weights.shape) <= 2:
        return (sums[:-1].sum(dim=(1, 2), keepdim=True) / sums[-1].sum().clamp_min(1e-12)).expand_as(values)
    halved = resize(sums[None], [(side + 1) // 2 for side in weights.shape])[0]
    wider = resize(spread(halved[:-1] / halved[-1].clamp_min(1e-12), halved[-1], 1)[None], weights.shape)[0]
    return (sums[:-1] + 0.02 * wider) / (sums[-1] + 0.02)


def blurred(maps: Float[Tensor, "channel height width"], sigma_px: float) -> Float[Tensor, "channel height width"]:
    """Apply a Gaussian filter to each map."""
    filtered = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma_px) for plane in maps.contiguous().cpu().numpy()])
    return torch.from_numpy(filtered).to(maps.device)


def dilated(mask: Float[Tensor, "height width"], radius_px: int) -> Float[Tensor, "height width"]:
    """Return the greatest value in the square around each pixel."""
    grown = cv2.dilate(mask.contiguous().cpu().numpy(), np.ones((2 * radius_px + 1,) * 2, np.uint8))
    return torch.from_numpy(grown).to(mask.device)


def continued(values: Float[Tensor, "height width"], known: Bool[Tensor, "height width"]) -> Tensor:
    """Give each pixel the value of the nearest `known` one."""
    if not known.any():
        return values
    nearest = scipy.ndimage.distance_transform_edt(~known.cpu().numpy(), return_distances=False, return_indices=True)
    return values[tuple(torch.from_numpy(nearest).long())]
