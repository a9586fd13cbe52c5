"""The inputs and outputs of every rasterizer, and the constants of 3DGS that they share."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

BLUR_PX2 = 0.3  # A low-pass filter, added to both variances of a projected Gaussian.
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.99
MIN_TRANSMITTANCE = 1e-4  # A pixel is finished before the Gaussian that would take it below this.
_FRAME_MARGIN = 0.15

Projected = Float[Tensor, "gaussian 10"]
"""Gaussians on the image: mean (x, y), conic (xx, xy, yy of the inverse covariance), opacity, RGB and depth."""
MEAN, CONIC, OPACITY, COLOUR, DEPTH, COLUMNS = 0, 2, 5, 6, 9, 10  # The column where each starts, and the total.


class Gaussians(NamedTuple):
    """3D Gaussians that are ready to render. A covariance is its upper triangle: xx, xy, xz, yy, yz, zz."""

    means: Float[Tensor, "gaussian 3"]
    covariances: Float[Tensor, "gaussian 6"]
    opacities: Float[Tensor, " gaussian"]
    colours: Float[Tensor, "gaussian 3"]


class Pinhole(NamedTuple):
    """A camera with OpenCV's axes. It culls Gaussians whose means are no deeper than `near`."""

    world_from_camera: Float[Tensor, "4 4"]
    intrinsics_px: Float[Tensor, "4"]
    size_hw: tuple[int, int]
    near: float

    @property
    def centre(self) -> Float[Tensor, "3"]:
        return self.world_from_camera[:3, 3]

    @property
    def slope_limits(self) -> Float[Tensor, "2 2"]:
        """The min and max (x/z, y/z) at which projection is linearised. Far outside the frame, it would smear."""
        size_wh = self.intrinsics_px.new_tensor(self.size_hw[::-1])
        edges_px = torch.stack([-_FRAME_MARGIN * size_wh, (1 + _FRAME_MARGIN) * size_wh])
        return torch.div(edges_px - self.intrinsics_px[2:], self.intrinsics_px[:2])


class Raster(NamedTuple):
    """A rendered image. Its colour and depth are premultiplied by alpha."""

    colour: Float[Tensor, "3 height width"]
    depth: Float[Tensor, "height width"]
    alpha: Float[Tensor, "height width"]

    @classmethod
    def from_channels(cls, channels: Float[Tensor, "5 height width"]) -> "Raster":
        return cls(channels[:3], channels[3], channels[4])

    def learning_from(self, visibility: Float[Tensor, "height width"] | None) -> "Raster":
        """Return the same values, with each pixel's gradient scaled by its `visibility`. None stands for 1."""
        if visibility is None:
            return self
        weights = visibility.to(self.alpha)
        return Raster(*(channel.detach().lerp(channel, weights) for channel in self))

    def over(self, background: Float[Tensor, "3 #height #width"] | float) -> Float[Tensor, "3 height width"]:
        """Composite the colour over a background."""
        return torch.add(self.colour, (1 - self.alpha) * background)


def symmetric(upper: Float[Tensor, "*batch 6"]) -> Float[Tensor, "*batch 3 3"]:
    """Expand upper triangles to symmetric matrices."""
    return upper[..., [0, 1, 2, 1, 3, 4, 2, 4, 5]].view(*upper.shape[:-1], 3, 3)
