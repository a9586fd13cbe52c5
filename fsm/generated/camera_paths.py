"""The paths of the cameras that film generated worlds. Progress along a path runs from 0 to 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.generated.raycast import Floats
from vision.geometry.poses import look_along


@dataclass(frozen=True)
class CameraPath(ABC):
    field_of_view: float

    @abstractmethod
    def _centres_and_aims(self, progress: Floats) -> tuple[Floats, Floats]: ...

    def poses(self, progress: Floats, detours: Floats | None = None) -> Float[Tensor, "view 4 4"]:
        """`detours`, a row for each view, move the cameras, which keep looking at the same points."""
        centres, aims = map(torch.from_numpy, self._centres_and_aims(progress))
        centres = centres if detours is None else centres + torch.from_numpy(detours)
        return look_along(centres, aims - centres, centres.new_tensor([0, 1, 0]))

    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self._centres_and_aims(np.linspace(0, 1, 9))[0], axis=0), axis=1).sum())

    def intrinsics_px(self, size_hw: tuple[int, int], views: int) -> Float[Tensor, "view 4"]:
        focal = min(size_hw) / (2 * math.tan(self.field_of_view / 2))
        return torch.tensor([[focal, focal, size_hw[1] / 2, size_hw[0] / 2]] * views, dtype=torch.float64)


@dataclass(frozen=True)
class Arc(CameraPath):
    """Around a point. Each pair holds the values at the start and the end."""

    azimuths: tuple[float, float]
    elevations: tuple[float, float]
    distances: tuple[float, float]
    aim: Floats

    def _centres_and_aims(self, progress: Floats) -> tuple[Floats, Floats]:
        azimuth, elevation, distance = (
            start + progress * (end - start) for start, end in (self.azimuths, self.elevations, self.distances)
        )
        centres = -distance[:, None] * _direction(-azimuth, elevation)
        return centres, np.tile(self.aim, (len(progress), 1))


@dataclass(frozen=True)
class Walk(CameraPath):
    """Along a bent line while turning."""

    start: Floats
    end: Floats
    bend: Floats
    headings: tuple[float, float]
    tilt: float

    def _centres_and_aims(self, progress: Floats) -> tuple[Floats, Floats]:
        share = progress[:, None]
        centres = self.start + share * (self.end - self.start) + 4 * share * (1 - share) * self.bend
        heading = self.headings[0] + progress * (self.headings[1] - self.headings[0])
        return centres, centres + 4 * _direction(heading, np.full_like(heading, self.tilt))


def _direction(heading: Floats, tilt: Floats) -> Floats:
    return np.stack([np.sin(heading) * np.cos(tilt), np.sin(tilt), np.cos(heading) * np.cos(tilt)], axis=1)
