"""The CanonicalPhys authors' three losses. Each returns a value for each clip, and deviations are unbiased."""

from itertools import combinations

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from rppg.model.backbones.base import Bvp, Features
from rppg.model.paper.homography import grid_positions

PerClip = Float[Tensor, " batch"]
_REGIONS = ((0.50, 0.20, 0.10), (0.28, 0.58, 0.07), (0.72, 0.58, 0.07))  # x, y and σ of the forehead and the cheeks
_POS_WINDOW = 48
_EPSILON = 1e-8


def standardize_batch(waves: Bvp) -> Bvp:
    """Standardise over the whole batch, as the authors do with the prediction and the label before any loss."""
    return (waves - waves.mean()) / (waves.std() + _EPSILON)


def pearson_loss(wave: Bvp, label: Bvp) -> PerClip:
    """Return 1 − r, along time."""
    steps = wave.shape[1]
    wave_spread, label_spread = (steps * row.square().sum(dim=1) - row.sum(dim=1).square() for row in (wave, label))
    covariance = steps * (wave * label).sum(dim=1) - wave.sum(dim=1) * label.sum(dim=1)
    return 1 - covariance / (wave_spread * label_spread).clamp(min=_EPSILON).sqrt()


def roi_consistency_loss(features: Features) -> PerClip:
    """Return 1 − r between the changes of the regions' feature norms, averaged over the three pairs."""
    norms = region_means(features).square().sum(dim=1).clamp(min=1e-12).sqrt()
    changes = _standardize(norms.diff(dim=1).mT, 1e-6).unbind(dim=1)
    return torch.stack([1 - (first * second).mean(dim=1) for first, second in combinations(changes, 2)]).mean(dim=0)


def pos_distillation_loss(wave: Bvp, faces: Float[Tensor, "batch 3 frame 72 72"]) -> PerClip:
    """Return 1 − r with the POS signal of the forehead, in the canonical frames before they are weighted."""
    teacher = windowed_pos(region_means(faces.detach())[..., 0])[:, : wave.shape[1]]
    return 1 - (_standardize(wave, _EPSILON) * _standardize(teacher, _EPSILON)).mean(dim=1)


def region_masks(side: int) -> Float[Tensor, "3 side side"]:
    """Return the Gaussian masks of the forehead and the cheeks."""
    regions = torch.tensor(_REGIONS)[:, None, None]
    return torch.exp(-(grid_positions(side) - regions[..., :2]).square().sum(dim=-1) / (2 * regions[..., 2] ** 2))


def region_means(maps: Float[Tensor, "*batch side side"]) -> Float[Tensor, "*batch 3"]:
    """Return the mean of square maps under each mask."""
    masks = region_masks(maps.shape[-1]).to(maps).flatten(1)
    return maps.flatten(-2) @ masks.T / (masks.sum(dim=1) + 1e-6)


def windowed_pos(colours: Float[Tensor, "batch 3 frame"]) -> Float[Tensor, "batch frame"]:
    """Overlap-add POS in windows of 48 frames, with no filter and no change of sign. A shorter clip is one window."""
    frames = colours.shape[2]
    length = min(_POS_WINDOW, frames)
    windows = colours.unfold(2, length, 1)
    means = windows.mean(dim=-1, keepdim=True)
    red, green, blue = (windows / (means + _EPSILON)).unbind(dim=1)
    first, second = green - blue, green + blue - 2 * red
    first_std, second_std = (signal.std(dim=-1, keepdim=True) + _EPSILON for signal in (first, second))
    pieces = first + second * first_std / second_std
    pieces = (pieces - pieces.mean(dim=-1, keepdim=True)) * (means.abs().sum(dim=1) > 1e-6)
    return F.fold(pieces.mT, (1, frames), (1, length)).flatten(1)


def _standardize(values: Tensor, epsilon: float) -> Tensor:
    return (values - values.mean(dim=-1, keepdim=True)) / (values.std(dim=-1, keepdim=True) + epsilon)
