"""The whole FSM network: the LaCET backbone and a decoder."""

from dataclasses import asdict

import torch
from torch import nn

from fsm.model.config import NetworkConfig
from fsm.model.decoders import decoder_class
from fsm.model.decoders.base import Encoding, Rendering, Sources
from fsm.model.lacet.backbone import Backbone, SharedAnchors
from fsm.model.lacet.tokens import input_size
from fsm.model.views import Cameras, Size, Views
from vision.core.errors import InputError

_MAY_DIFFER = ("resolution", "muon_steps", "base_rate", "chunk_views", "max_frames", "causal", "elastic", "guided")


class Network(nn.Module):
    """Encodes posed input views, and renders novel views for target cameras and times."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        decoder = decoder_class(config)
        self.backbone = Backbone(config, decoder.ray_encoding)
        self.decoder = decoder(config)

    def forward(
        self, inputs: Views, targets: Cameras, size_hw: Size | None = None, source_views: Sources = ()
    ) -> Rendering:
        """Encode `inputs` and render `targets`, by default at the same size."""
        return self.render(self.encode(inputs), targets, size_hw or inputs.size_hw, source_views)

    def encode(self, inputs: Views) -> Encoding:
        """Resize the input views to the backbone's resolution, and encode them in chunks."""
        resized = inputs.resized(input_size(inputs.size_hw, self.config))
        return self.decoder.encode(self.backbone, resized.chunks(self.config.chunk_views))

    def render(self, encoding: Encoding, targets: Cameras, size_hw: Size, source_views: Sources = ()) -> Rendering:
        """Render a novel view of `size_hw` for each target."""
        rendering: Rendering = self.decoder(self.backbone, encoding, targets, size_hw, source_views)
        return rendering

    def start_from(self, other: "Network", source: str) -> None:
        """Copy the weights of `other`, whose resolution, chunks or elastic step may differ. `source` names it."""
        own = asdict(self.config)
        required = {name: value for name, value in asdict(other.config).items() if name not in _MAY_DIFFER}
        differences = [f"{name} {value}" for name, value in required.items() if value != own[name]]
        if differences:
            raise InputError(f"{source} has another architecture. Set model.network to its {', '.join(differences)}.")
        self.load_state_dict(other.state_dict(), strict=False)  # Only one side may have anchors or a ray table.
        if self.config.elastic.is_shared and not other.config.elastic.is_shared:
            self.backbone.shared_anchors = SharedAnchors(self.backbone.blocks[0])

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
