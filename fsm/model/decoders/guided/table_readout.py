"""The ray table's picture of a target: a small U-Net removes the noise of hash collisions, and doubles the size."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.decoders.guided.layers import UNet, blur, channels_last, softsign, with_small_weights
from fsm.model.decoders.guided.table_writing import rays_to_read
from fsm.model.ray_table.table import COLOUR_LEVELS, RayTable, recall
from fsm.model.views import Cameras, Size, round_up
from vision.io.pixels import resize

_WIDTHS = (32, 48, 64)
_DETAIL_LEVELS = len(COLOUR_LEVELS) - 1
_RESIDUAL_GAIN = 0.2


class TablePicture(NamedTuple):
    """What the ray table shows of some targets."""

    image: Float[Tensor, "target 3 height width"]
    inverse_depth: Float[Tensor, "target 1 height width"]
    presence: Float[Tensor, "target 2 height width"]  # Of the finest level, and of one four times as coarse


class TableReadout(nn.Module):
    """Learns how far to trust each level, and a residual. Untrained, it gives about the sum of the levels."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv2d(4 * _DETAIL_LEVELS + 6, _WIDTHS[0], 3, padding=1)
        self.unet = UNet(2, _WIDTHS)
        self.to_gains = with_small_weights(nn.Conv2d(_WIDTHS[0], _DETAIL_LEVELS, 1))
        self.to_residual = with_small_weights(nn.Conv2d(_WIDTHS[0], 3 * 4, 3, padding=1))

    def forward(self, table: RayTable, targets: Cameras, size_hw: Size, blocks_image: Tensor) -> TablePicture:
        """Draw one scene's `targets`. `blocks_image` is the picture that the LaCET blocks give of them."""
        rays_hw = rays_to_read(table, size_hw, float(targets.intrinsics_px[:, 0].min()))
        rays_hw = round_up(rays_hw[0], 4), round_up(rays_hw[1], 4)
        with torch.no_grad(), torch.autocast(blocks_image.device.type, enabled=False):
            colours, presence, inverse_depths = recall(table, targets.resized(size_hw, rays_hw), rays_hw)
        details = colours.diff(dim=1)
        total = colours[:, -1]
        from_blocks = softsign(resize(blocks_image, rays_hw) - total, 0.2)
        inputs = torch.cat([softsign(details.flatten(1, 2), 0.1), presence[:, 1:], 2 * total - 1, from_blocks], dim=1)
        hidden = self.unet(F.relu(self.embed(channels_last(inputs))))
        gains = 2 * self.to_gains(hidden).float().sigmoid()
        image = colours[:, 0] + (gains[:, :, None] * details).sum(dim=1)
        residual = F.pixel_shuffle(self.to_residual(hidden).float(), 2).contiguous()
        image = resize(image.contiguous(), residual.shape[-2:], "bicubic") + _RESIDUAL_GAIN * residual
        maps = resize(blur(torch.cat([inverse_depths[:, None], presence[:, [-1, -3]]], dim=1)), size_hw)
        return TablePicture(resize(image, size_hw, "bicubic"), *maps.split([1, 2], dim=1))
