"""The blend: for each pixel, a softmax over the warped source views and three fallback images.

The fallbacks are the fine sweep's mean colour, the coarse sweep's, and the memory readout.
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.decoders.guided.coarse_sweep import CoarseDepth
from fsm.model.decoders.guided.cost_volume_kernel import OUTSIDE_WEIGHT
from fsm.model.decoders.guided.fine_sweep import FineDepth
from fsm.model.decoders.guided.layers import UNet, blur, channels_last, softsign, with_small_weights
from fsm.model.decoders.guided.memory_readout import READOUT_FEATURES, Readout
from fsm.model.decoders.guided.source_batch import SourceBatch, seen_by
from fsm.model.decoders.guided.warping import Positions, parallax_px, warp
from vision.io.pixels import resize

_VIEW_WIDTH = 16
_WIDTHS = (32, 48, 64)
_FALLBACK_BIASES = (-1.0, -4.0, -5.0)
_MAX_VIEW_LOGIT = 6  # Bounded, so that a view which is fading out cannot stay at full strength until it vanishes
_RESIDUAL_GAIN = 0.05


class Blend(nn.Module):
    """One small network scores every view, and views meet only in weighted means, so any number of them will do."""

    def __init__(self, swept_views: int) -> None:
        super().__init__()
        self.swept_views = swept_views  # Any further views are motion compensated.
        self.embed_view = nn.Conv2d(8, _VIEW_WIDTH, 2, 2)
        self.embed_facts = nn.Linear(4, _VIEW_WIDTH)
        self.embed_pixels = nn.Conv2d(16, _WIDTHS[0], 2, 2)
        self.embed_pooled = nn.Linear(_VIEW_WIDTH + READOUT_FEATURES, _WIDTHS[0])
        self.mix = nn.Conv2d(_WIDTHS[0], _WIDTHS[0], 3, padding=1)
        self.unet = UNet(2, _WIDTHS)
        self.to_view = nn.Linear(_WIDTHS[0], _VIEW_WIDTH)
        self.judge_view = nn.Conv2d(_VIEW_WIDTH, _VIEW_WIDTH, 3, padding=1)
        self.to_view_logit = with_small_weights(nn.Linear(_VIEW_WIDTH, 4))
        self.to_finish = with_small_weights(nn.ConvTranspose2d(_WIDTHS[0], 8, 2, 2))

    def forward(
        self, sources: SourceBatch, positions: Positions, readout: Readout, coarse: CoarseDepth, fine: FineDepth
    ) -> tuple[Float[Tensor, "target 3 height width"], Float[Tensor, "target source height width"]]:
        """Return the image, and each source view's weight in it. The fallbacks have the rest of the weight."""
        count, _, height, width, _ = positions.shape
        warped = warp(sources.images, positions)
        upsampled = [resize(image, (height, width)) for image in (coarse.image, readout.image)]
        fallbacks = torch.stack([fine.image, *upsampled], dim=1)
        priors, per_view, per_pixel = _network_inputs(sources, warped, positions, fallbacks, coarse, fine)
        pooling = sources.weights.sum(dim=-1) * (sources.weights[..., 0] > 0)
        pooling = pooling / pooling.sum(dim=1, keepdim=True)

        # The networks work at half size. With channels last, the sums across views are over contiguous memory.
        views = self.embed_view(channels_last(per_view.flatten(0, 1))).movedim(1, -1).unflatten(0, (count, -1))
        views = F.relu(views + self.embed_facts(self._view_descriptors(sources))[:, :, None, None])
        pooled = (views * pooling.to(views.dtype)[..., None, None, None]).sum(dim=1)
        from_memory = resize(readout.features, (height // 2, width // 2)).movedim(1, -1).to(views.dtype)
        shared = self.embed_pooled(torch.cat([pooled, from_memory], dim=-1)).movedim(-1, 1)
        context = F.relu(self.embed_pixels(channels_last(per_pixel)) + shared)
        context = self.unet(context + F.relu(self.mix(context)))

        joint = F.relu(views + self.to_view(context.movedim(1, -1))[:, None]).flatten(0, 1).movedim(-1, 1)
        view_logits = self.to_view_logit((joint + F.relu(self.judge_view(joint))).movedim(1, -1)).float()
        view_logits = rearrange(view_logits, "(n view) h w (y x) -> n view (h y) (w x)", n=count, y=2)
        fallback_logits, sharpening, residual = self.to_finish(context).float().contiguous().split([3, 2, 3], dim=1)
        view_logits = _MAX_VIEW_LOGIT * torch.tanh(view_logits / 2) + priors.log()
        fallback_logits = 3 * fallback_logits + priors.new_tensor(_FALLBACK_BIASES).view(1, -1, 1, 1)
        weights = torch.cat([view_logits, fallback_logits], dim=1).softmax(dim=1)
        view_weights, fallback_weights = weights.split([priors.shape[1], 3], dim=1)
        image = (view_weights[:, :, None] * warped).sum(dim=1) + (fallback_weights[:, :, None] * fallbacks).sum(dim=1)

        blurred = blur(image)
        image = image + sharpening[:, :1] * (image - blurred) + sharpening[:, 1:] * (blurred - blur(blur(blurred)))
        return image + _RESIDUAL_GAIN * residual, view_weights

    def _view_descriptors(self, sources: SourceBatch) -> Float[Tensor, "target source 4"]:
        parallax = parallax_px(sources.matrices, sources.source_hw)
        relative_parallax = softsign(parallax, 1e-3 + sources.parallax_px[:, None])
        time_gap = softsign(sources.time_steps.abs(), 2)
        compensated = (torch.arange(parallax.shape[1], device=parallax.device) >= self.swept_views).expand_as(parallax)
        return torch.stack([parallax.log1p() / 2 - 1, 2 * relative_parallax - 1, time_gap, compensated], dim=-1)


@torch.no_grad()
def _network_inputs(
    sources: SourceBatch, warped: Tensor, positions: Positions, fallbacks: Tensor, coarse: CoarseDepth, fine: FineDepth
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each view's prior weight, its input channels, and the input channels of all views together.

    The channels are mostly differences, which do not depend on what the scene looks like.
    """
    inside = seen_by(sources, positions)
    priors = sources.weights[..., :1, None] * (inside + OUTSIDE_WEIGHT)
    weights = priors / priors.sum(dim=1, keepdim=True)
    mean = (weights[:, :, None] * warped).sum(dim=1)
    deviations = warped - mean[:, None]
    errors = deviations.abs().mean(dim=2)
    greys = warped.mean(dim=2)
    details = greys - blur(greys)
    occlusion = _occlusion(sources, positions, fine.disparity)
    maps = [softsign(errors, 0.03), softsign(details, 0.03), softsign(details.abs(), 0.03), inside, occlusion]
    per_view = torch.cat([softsign(deviations, 0.05), torch.stack(maps, dim=2)], dim=2)

    parallax = sources.parallax_px.view(-1, 1, 1, 1)
    per_pixel = [
        2 * mean - 1,
        softsign(mean - blur(mean), 0.03),
        softsign((fallbacks - mean[:, None]).mean(dim=2), 0.05),
        softsign((fallbacks[:, 2:] - mean[:, None]).abs().mean(dim=2), 0.1),
        softsign((weights * errors).sum(dim=1, keepdim=True), 0.03),
        priors.sum(dim=1, keepdim=True).sqrt(),
        softsign(fine.uncertainty * parallax, 1),
        softsign(resize(coarse.uncertainty, mean.shape[-2:]) * parallax, 3),
        softsign((fine.disparity - blur(fine.disparity)) * parallax, 0.5),
        softsign((fine.disparity - resize(coarse.disparity, mean.shape[-2:])) * parallax, 2),
    ]
    return priors, per_view, torch.cat(per_pixel, dim=1)


def _occlusion(sources: SourceBatch, positions: Positions, disparity: Tensor) -> Tensor:
    """Return how far each pixel lies behind the nearest surface in each source's z-buffer, from 0 to 1."""
    rows, columns = (2 * side // 3 + 1 for side in sources.source_hw)
    x, y = ((positions + 1) / 2).nan_to_num().clamp(0, 1 - 1e-6).unbind(-1)
    cells = ((y * rows).long() * columns + (x * columns).long()).flatten(2)
    disparity = disparity.flatten(2).expand_as(cells)
    z_buffer = disparity.new_zeros(*cells.shape[:2], rows * columns).scatter_reduce_(2, cells, disparity, "amax")
    behind_px = (z_buffer.gather(2, cells) - disparity) * parallax_px(sources.matrices, sources.source_hw)[..., None]
    return softsign(behind_px, 2).view_as(x)
