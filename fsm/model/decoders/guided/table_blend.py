"""The last stage for a scene that has dropped views: it corrects the source views' picture with the ray table's.

The table is blurred, but it has seen every view. It fills what the kept views missed, and mends their exposure and
their wrong depths. So their difference is split into three bands of frequency, and each band has its own gate.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.decoders.guided.fine_sweep import FineDepth
from fsm.model.decoders.guided.layers import UNet, blur, channels_last, softsign, with_small_weights
from fsm.model.decoders.guided.source_batch import SourceBatch, seen_by
from fsm.model.decoders.guided.table_readout import TablePicture
from fsm.model.decoders.guided.warping import Positions, parallax_px, warp
from vision.io.pixels import resize

_WIDTHS = (32, 48, 64)
_CHANNELS = 24
_BAND_STRIDES = (8, 3)
_GATE_BIASES = (0.0, -1.0, -2.0)
_RESIDUAL_GAIN = 0.05


class TableBlend(nn.Module):
    """A U-Net at half size predicts the gates from how the two pictures differ, and how well each is supported."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv2d(_CHANNELS, _WIDTHS[0], 2, 2)
        self.unet = UNet(2, _WIDTHS)
        self.to_gates = with_small_weights(nn.Conv2d(_WIDTHS[0], len(_GATE_BIASES), 1))
        self.to_residual = with_small_weights(nn.ConvTranspose2d(_WIDTHS[0], 3, 2, 2))

    def forward(
        self, image: Tensor, table: TablePicture, support: Float[Tensor, "target channel height width"]
    ) -> tuple[Float[Tensor, "target 3 height width"], Float[Tensor, "target 1 height width"]]:
        """Return the corrected image, and the table's share in its finest band. `support` is from `source_support`."""
        size_hw = image.shape[-2:]
        difference = table.image - image
        low, middle = (_low_pass(difference, stride) for stride in _BAND_STRIDES)
        bands = torch.stack([low, middle - low, difference - middle], dim=1)
        greys = torch.stack([image.mean(dim=1), table.image.mean(dim=1)], dim=1)
        details = greys - blur(blur(greys))
        evidence = [
            softsign(low, 0.05),
            softsign(bands[:, 1:].mean(dim=2), 0.03),
            softsign(bands.abs().mean(dim=2), 0.05),
            softsign(details, 0.03),
            softsign(details.abs(), 0.03),
            2 * image - 1,
            table.presence,
            support,
        ]
        hidden = self.unet(F.relu(self.embed(channels_last(torch.cat(evidence, dim=1)))))
        logits = 3 * self.to_gates(hidden).float() + image.new_tensor(_GATE_BIASES).view(1, -1, 1, 1)
        gates = resize(logits.contiguous(), size_hw).sigmoid()
        residual = _RESIDUAL_GAIN * self.to_residual(hidden).float()
        return image + (gates[:, :, None] * bands).sum(dim=1) + residual, gates[:, -1:]


@torch.no_grad()
def source_support(
    sources: SourceBatch, positions: Positions, view_weights: Tensor, fine: FineDepth, table_disparity: Tensor
) -> Float[Tensor, "target 7 height width"]:
    """Describe how well the source views support each pixel: whether they see it, from how far, and if they agree."""
    seen = seen_by(sources, positions)
    seen_weights = view_weights * seen
    shares = (view_weights + 1e-6) / (view_weights + 1e-6).sum(dim=1, keepdim=True)
    warped = warp(sources.images, positions, "bilinear")
    deviations = (warped - (shares[:, :, None] * warped).sum(dim=1, keepdim=True)).abs().mean(dim=2)
    parallax = (shares * parallax_px(sources.matrices, sources.source_hw)[..., None, None]).sum(dim=1, keepdim=True)
    channels = [
        seen_weights.sum(dim=1, keepdim=True),
        seen_weights.amax(dim=1, keepdim=True),
        (sources.weights[..., :1, None] * seen).sum(dim=1, keepdim=True).sqrt(),
        softsign((shares * deviations).sum(dim=1, keepdim=True), 0.03),
        parallax.log1p() / 2 - 1,
        softsign(fine.uncertainty * parallax, 1),
        softsign((fine.disparity - table_disparity).abs() * parallax, 3),
    ]
    return torch.cat(channels, dim=1)


def _low_pass(images: Tensor, stride: int) -> Tensor:
    height, width = images.shape[-2:]
    return resize(resize(images, (max(1, height // stride), max(1, width // stride))), (height, width), "bicubic")
