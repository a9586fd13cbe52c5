"""A gain and an offset for each colour channel of each camera, as the cameras of a rig never quite agree."""

from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor

_RATE = 0.5  # How far one image moves its camera's correction towards the best one for that image.
_OFFSET_RIDGE = 0.02  # Flat images cannot tell a gain from an offset, and a gain is likelier.
_STRIDE = 4


class ColourCorrection:
    """Maps each camera's colours to those of the average camera, which are what the Gaussians learn."""

    def __init__(self, cameras: Iterable[int], device: torch.device) -> None:
        self._rows = {camera: row for row, camera in enumerate(cameras)}
        self._terms = torch.zeros(len(self._rows), 2, 3, device=device)  # The gain less 1, and the offset.

    def correct(self, camera: int, image: Float[Tensor, "3 height width"]) -> Float[Tensor, "3 height width"]:
        gain, offset = self._terms[self._rows[camera], ..., None, None]
        return torch.mul(image - offset, 1 / (1 + gain))

    def update(self, camera: int, image: Float[Tensor, "3 height width"], rendered: Tensor) -> None:
        """Regress the camera's own image on a render of it, with little weight on pixels that do not match."""
        observed, predicted = (tensor.detach()[:, ::_STRIDE, ::_STRIDE] for tensor in (image, rendered))
        weights = 1 / (1 + ((self.correct(camera, observed) - predicted).abs().amax(dim=0) / 0.05).square())
        design = torch.stack([predicted, torch.ones_like(predicted)], dim=1).flatten(2)
        weighted = design * (weights / weights.sum()).flatten()
        normal = weighted @ design.mT + torch.diag(image.new_tensor([1e-4, _OFFSET_RIDGE]))
        best = torch.linalg.solve(normal, weighted @ (observed - predicted).flatten(1)[..., None])[..., 0]
        self._terms[self._rows[camera]].lerp_(best.T.clamp(-0.5, 0.5), _RATE)
        self._terms -= self._terms.mean(dim=0)
