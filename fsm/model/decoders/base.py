"""The interface of a decoder: what it needs at encoding, what it stores, how it renders and what its loss is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from fsm.gaussians.four_d import Gaussians4D
from fsm.model.config import NetworkConfig
from fsm.model.decoders.source_views import SourceViews
from fsm.model.lacet.backbone import Backbone, Memory
from fsm.model.lacet.tokens import PLUCKER_RAYS, RayEncoding, input_size
from fsm.model.ray_table.table import RayTable
from fsm.model.views import Cameras, Size, Views

Sources: TypeAlias = Sequence[SourceViews]  # One entry for each sample, or none to render from the memory alone


class PredictedGaussians(NamedTuple):
    """Gaussians that a decoder predicts, and the settings that they are rendered with."""

    samples: Sequence[Gaussians4D]  # One set for each sample of the batch
    distances: Float[Tensor, "batch view pixel"]  # From each Gaussian to the camera of its input view
    near: float  # The depth of the near clipping plane
    background: float
    min_presence: float  # A Gaussian whose temporal weight is no larger than this is skipped.


class Encoding(NamedTuple):
    """What a decoder stores of the input views: the fast weights, or Gaussians."""

    memory: Memory = ()
    gaussians: PredictedGaussians | None = None
    tables: Sequence[RayTable] = ()  # One for each sample, where source views were dropped


class Rendering(NamedTuple):
    """A batch of novel views."""

    images: Float[Tensor, "batch view 3 height width"]
    inverse_depths: Float[Tensor, "batch view height width"] | None = None
    intermediates: Any = None  # Whatever else the decoder's own `loss` needs


class Decoder(nn.Module, ABC):
    """Renders novel views from the encoded input views. A subclass needs only `forward`; the rest has defaults."""

    ray_encoding: ClassVar[RayEncoding] = PLUCKER_RAYS
    uses_source_views: ClassVar[bool] = False  # It reads input images when it renders, so a scene stores them.
    predicts_depth: ClassVar[bool] = False  # Its renderings have `inverse_depths`.
    predicts_gaussians: ClassVar[bool] = False  # Its encoding is Gaussians, not a memory, so it cannot stream.

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config

    @classmethod
    def training_resolution(cls, config: NetworkConfig) -> int:
        """Return the side of the square images that the decoder is trained on."""
        return config.resolution

    @classmethod
    def working_size(cls, size_hw: Size, config: NetworkConfig) -> Size:
        """Return the size at which the decoder processes images of `size_hw`."""
        return input_size(size_hw, config)

    def encode(self, backbone: Backbone, chunks: Iterable[Views]) -> Encoding:
        """Encode the input views, which arrive a chunk at a time. By default they are written to the memory."""
        return Encoding(backbone.encode(chunks))

    def write_table(self, views: SourceViews, earlier: RayTable | None = None, first_new: int = 0) -> RayTable | None:
        """Write source views to a ray table before they are dropped, if the decoder reads one.

        The views from `first_new` on are added to the `earlier` table.
        """
        return None

    @abstractmethod
    def forward(
        self, backbone: Backbone, encoding: Encoding, targets: Cameras, size_hw: Size, source_views: Sources
    ) -> Rendering:
        """Render a novel view of `size_hw` for each target, independently of the other targets."""

    def loss(self, rendering: Rendering, true_images: Tensor, true_inverse_depths: Tensor) -> Tensor:
        """Return the training loss, by default the MSE. A true inverse depth of 0 means that it is unknown."""
        return F.mse_loss(rendering.images.flatten(0, 1).float(), true_images.flatten(0, 1))

    def warmup_loss(self, encoding: Encoding, inputs: Views) -> Tensor | None:
        """Return a loss that replaces `loss` for the first `distance_steps` steps, if the decoder has one."""
        return None

    def gaussian_times(self, times: Tensor) -> Tensor:
        """Map normalised times to those at which a scene's Gaussians are rendered. Both run from 0 to 1."""
        return times
