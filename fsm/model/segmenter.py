"""The segmenter: a small U-Net that reads the evidence of motion, and marks subjects and their shadows.

It has weights of its own, so that it serves every guided decoder, also one that a user trained.
"""

from pathlib import Path

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.decoders.guided.layers import UNet, channels_last
from fsm.model.views import round_up
from fsm.model.weights import SHIPPED_WEIGHTS
from fsm.motion.evidence import EVIDENCE_CHANNELS
from vision.io.tensors import TensorFormat

SEGMENTER_FORMAT = TensorFormat("FSM segmenter", version=1)
SHIPPED_SEGMENTER = SHIPPED_WEIGHTS.with_name("segmenter.safetensors")
_WIDTHS = (24, 40, 56, 72, 72)
_EDGE_WIDTH = 12


class Segmenter(nn.Module):
    """Returns two logits for each pixel: that it shows a moving subject, and that it shows a subject or its shadow."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv2d(EVIDENCE_CHANNELS, _WIDTHS[0], 2, 2)
        self.mix = nn.Conv2d(_WIDTHS[0], _WIDTHS[0], 3, padding=1)
        self.unet = UNet(2, _WIDTHS)
        self.up = nn.ConvTranspose2d(_WIDTHS[0], _EDGE_WIDTH, 2, 2)
        self.embed_edges = nn.Conv2d(EVIDENCE_CHANNELS, _EDGE_WIDTH, 1)
        self.to_logits = nn.Conv2d(_EDGE_WIDTH, 2, 3, padding=1)

    def forward(self, evidence: Float[Tensor, "view channel height width"]) -> Float[Tensor, "view 2 height width"]:
        height, width = evidence.shape[-2:]
        multiple = 2 ** len(_WIDTHS)
        padding = 0, round_up(width, multiple) - width, 0, round_up(height, multiple) - height
        evidence = channels_last(F.pad(evidence, padding, mode="replicate") if any(padding) else evidence)
        features = F.relu(self.embed(evidence))
        features = self.unet(features + F.relu(self.mix(features)))
        logits: Tensor = self.to_logits(F.relu(self.up(features) + self.embed_edges(evidence)))
        return logits[..., :height, :width].float()


def load_segmenter(path: Path = SHIPPED_SEGMENTER) -> Segmenter:
    """Load a segmenter for inference on the CPU."""
    segmenter = Segmenter()
    segmenter.load_state_dict(SEGMENTER_FORMAT.load(path)[0])
    return segmenter.eval()
