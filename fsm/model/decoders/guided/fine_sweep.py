"""The fine plane sweep: a second cost volume, at a few disparities for each pixel, sampled from the coarse sweep."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from fsm.model.decoders.guided.cost_volume import COLOUR, add_contrast_channel, build_cost_volume
from fsm.model.decoders.guided.cost_volume_kernel import FEATURES
from fsm.model.decoders.guided.layers import COARSE_STRIDE, UNet, blur, channels_last, softsign, with_small_weights
from fsm.model.decoders.guided.source_batch import SourceBatch, load_visibility
from vision.io.pixels import resize

_SAMPLES = 8
_TEMPERING = 0.7  # With a power of the probabilities below 1, samples also go to unlikely depths, for thin objects.
_MIN_PROB = 1e-7
_WIDTHS = (32, 48)
_EVIDENCE_CHANNELS = 4


class FineDepth(NamedTuple):
    """A distribution over each pixel's samples, and what follows from it."""

    sample_disparities: Float[Tensor, "target sample height width"]
    probs: Float[Tensor, "target sample height width"]
    image: Float[Tensor, "target 3 height width"]  # The mean over samples, and so blurred where depth is uncertain
    disparity: Float[Tensor, "target 1 height width"]
    uncertainty: Float[Tensor, "target 1 height width"]


class FineSweep(nn.Module):
    """Refines the coarse sweep's `log_probs` to a disparity for each pixel, with a 2-D U-Net over all samples."""

    def __init__(self) -> None:
        super().__init__()
        self.to_evidence = nn.Linear(FEATURES, _EVIDENCE_CHANNELS)
        self.embed = nn.Conv2d(_SAMPLES * (_EVIDENCE_CHANNELS + 2), _WIDTHS[0], 2, 2)
        self.unet = UNet(2, _WIDTHS)
        self.to_logits = with_small_weights(nn.ConvTranspose2d(_WIDTHS[0], _SAMPLES, 2, 2))

    def forward(self, sources: SourceBatch, log_probs: Float[Tensor, "target h w plane"]) -> FineDepth:
        size_hw = [COARSE_STRIDE * side for side in log_probs.shape[1:3]]
        samples, log_prior = sample_disparities(resize(log_probs.exp().movedim(-1, 1), size_hw))
        images = add_contrast_channel(sources.images)
        visibility = load_visibility(sources.selected, sources.source_hw)
        candidates = samples.movedim(1, -1)
        cost_volume = build_cost_volume(images, sources.matrices, sources.weights, candidates, visibility=visibility)
        colours = cost_volume[..., COLOUR].permute(0, 4, 3, 1, 2).contiguous()
        evidence = self.to_evidence(cost_volume.sub_(0.5)).permute(0, 4, 3, 1, 2).float().contiguous()
        # Samples compete, so what counts is how each differs from the rest.
        evidence = 3 * (evidence - 0.8 * evidence.mean(dim=2, keepdim=True))
        offsets_px = (samples - samples.mean(dim=1, keepdim=True)) * sources.parallax_px.view(-1, 1, 1, 1)
        inputs = torch.cat([evidence.flatten(1, 2), softsign(offsets_px, 1), log_prior.detach() / 4 + 0.5], dim=1)
        correction = self.to_logits(self.unet(F.relu(self.embed(channels_last(inputs))))).float().contiguous()
        # The prior over the sampling density is the importance weight. It lets the image's loss reach the coarse sweep.
        logits = 4 * (correction + blur(evidence[:, 0])) + log_prior - _TEMPERING * log_prior.detach()

        probs = logits.softmax(dim=1)
        image = (probs[:, None] * colours).sum(dim=2)
        disparity = ((2 * logits).softmax(dim=1) * samples).sum(dim=1, keepdim=True)
        uncertainty = (probs * (samples - disparity).abs()).sum(dim=1, keepdim=True)
        return FineDepth(samples, probs, image, disparity, uncertainty)


def sample_disparities(probs: Float[Tensor, "target plane height width"]) -> tuple[Tensor, Tensor]:
    """Return evenly spaced quantiles of each pixel's tempered distribution, and the log probability at each."""
    planes = probs.shape[1]
    probs = probs.movedim(1, -1)
    with torch.no_grad():
        masses = (probs + _MIN_PROB).log_().mul_(_TEMPERING).exp_().contiguous()
        cumulative = masses.cumsum(dim=-1)
        levels = cumulative[..., -1:] * ((torch.arange(_SAMPLES, device=probs.device) + 0.5) / _SAMPLES)
        bins = torch.searchsorted(cumulative, levels).clamp_max(planes - 1)
        quantiles = bins + 1 - (cumulative.gather(-1, bins) - levels) / masses.gather(-1, bins)
        index = (quantiles - 0.5).nan_to_num().clamp(0, planes - 1.001)  # Each plane is at the centre of its bin.
    lower, upper = probs.gather(-1, torch.cat([index.long(), index.long() + 1], dim=-1)).chunk(2, dim=-1)
    log_prior = (torch.lerp(lower, upper, index.frac()) + _MIN_PROB).log()
    return (quantiles / planes).movedim(-1, 1).contiguous(), log_prior.movedim(-1, 1).contiguous()
