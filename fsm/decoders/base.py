"""What every decoder offers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.backbone import Backbone, Memory
from fsm.model.views import Cameras


class Rendering(NamedTuple):
    images: Float[Tensor, "batch view 3 height width"]


class Decoder(nn.Module, ABC):
    @abstractmethod
    def forward(self, backbone: Backbone, memory: Memory, targets: Cameras, size_hw: tuple[int, int]) -> Rendering:
        """Draw each target at any size, and independently of the other targets."""
