"""A training sample: input views and target views of one scene, in the inputs' coordinates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from torch import Tensor

from fsm.coordinates import Coordinates
from fsm.model.views import Views
from vision.settings import require_at_least


@dataclass(frozen=True)
class ViewSampling:
    """Which views make a sample.

    Args:
        inputs: Views written to the memory.
        targets: Other views, to be predicted.
        window: Both are drawn from this many consecutive frames of a capture.
        normalize_with_targets: In training, fit the coordinates to inputs and targets together, as the authors do.
            Validation and inference always fit them to the inputs alone.
    """

    inputs: int = 8
    targets: int = 4
    window: int = 128
    normalize_with_targets: bool = False

    def __post_init__(self) -> None:
        require_at_least(self, 1, "inputs", "targets")
        require_at_least(self, 2, "window")


class Sample(NamedTuple):
    inputs: Views
    targets: Views
    dynamic: bool


class RawViews(NamedTuple):
    """Inputs, in order of time, and then targets, in a scene's own coordinates and in float64."""

    images: Float[Tensor, "view 3 height width"]
    world_from_camera: Float[Tensor, "view 4 4"]
    intrinsics_px: Float[Tensor, "view 4"]
    times: Float[Tensor, " view"]


@dataclass(frozen=True)
class SampleMaker:
    sampling: ViewSampling
    size_hw: tuple[int, int]
    causal: bool
    training: bool

    def normalized(self, views: RawViews, rng: np.random.Generator, *, dynamic: bool) -> Sample:
        inputs = fitted = self.sampling.inputs
        if self.training and self.causal:
            # A stream that is continued keeps the coordinates of its first views, so train on that too.
            fitted = inputs if rng.random() < 0.5 else int(rng.integers((inputs + 1) // 2, inputs + 1))
        elif self.training and self.sampling.normalize_with_targets:
            fitted = len(views.times)
        coordinates = Coordinates.fit(views.world_from_camera[:fitted], views.times[:fitted])
        both = Views(views.images, coordinates.cameras(*views[1:]))
        return Sample(both.at(slice(inputs)), both.at(slice(inputs, None)), dynamic)
