"""Image quality. Every score is for one image, to be averaged afterwards, as in the paper.

Given which pixels are `visible`, the others are made equal in both images, and left out of the mean.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from kornia import metrics
from torch import Tensor

from fsm.evaluation.lpips_weights import load_channel_weights, load_vgg16_stages
from vision.core.errors import InputError

SSIM_WINDOW = 11
LPIPS_MIN_SIDE = 16
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
Images = Float[Tensor, "view 3 height width"]
Truths = Float[Tensor, "#view 3 height width"]  # One for each image, or one for all.
Visible = Bool[Tensor, "#view 1 height width"] | None


def psnr(images: Images, truths: Truths, visible: Visible = None) -> Float[Tensor, " view"]:
    """Return the PSNR in dB. It is at most 100, so that a perfect image does not make a mean infinite."""
    mse = _mean((images.float() - truths).square(), visible)
    return -10 * mse.clamp_min(1e-10).log10()


def ssim(images: Images, truths: Truths, visible: Visible = None) -> Float[Tensor, " view"]:
    """Return the SSIM with an 11-pixel Gaussian window (σ 1.5), wherever the window fits inside the image."""
    if min(images.shape[-2:]) < SSIM_WINDOW:
        raise InputError(f"SSIM needs images of at least {SSIM_WINDOW} pixels a side. Choose a larger size.")
    images = _with_true_hidden_pixels(images.float(), truths, visible)
    with torch.autocast(images.device.type, enabled=False):
        similarities = metrics.ssim(images, truths.expand_as(images), SSIM_WINDOW, padding="valid")
    margin = SSIM_WINDOW // 2
    return _mean(similarities, None if visible is None else visible[..., margin:-margin, margin:-margin])


def has_scored_pixels(visible: Bool[Tensor, "view 1 height width"]) -> Bool[Tensor, " view"]:
    """Tell which views have a visible pixel for every metric. SSIM has no value near the edges."""
    margin = SSIM_WINDOW // 2
    return visible[..., margin:-margin, margin:-margin].flatten(1).any(dim=1)


class Lpips:
    """LPIPS (Zhang et al., 2018) with VGG16, for which lower is better.

    It is no `nn.Module`, so that its weights stay out of optimisers and checkpoints. Unless `download` is true, VGG16
    must be on this machine already. If it cannot be had, an `InputError` says why.
    """

    def __init__(self, *, download: bool = True) -> None:
        self._stages = load_vgg16_stages(download=download)
        self._channel_weights = load_channel_weights()

    def __call__(self, images: Images, truths: Truths, visible: Visible = None) -> Float[Tensor, " view"]:
        if min(images.shape[-2:]) < LPIPS_MIN_SIDE:
            raise InputError(f"LPIPS needs images of at least {LPIPS_MIN_SIDE} pixels a side. Choose a larger size.")
        self._stages.to(images.device)
        true_features = list(self._features(truths))
        parts = _with_true_hidden_pixels(images, truths, visible).split(len(truths))
        return torch.cat([self._distance(part, true_features, visible) for part in parts])

    def _distance(self, images: Tensor, true_features: list[Tensor], visible: Visible) -> Tensor:
        distance = images.new_zeros(len(images))
        for features, truth, weights in zip(self._features(images), true_features, self._channel_weights, strict=True):
            channel_errors = _mean((features - truth).square(), visible, dims=(2, 3))
            distance = distance + (channel_errors * weights.to(images.device)).sum(dim=1)
        return distance

    def _features(self, images: Tensor) -> Iterator[Tensor]:
        """Yield the features of each stage, scaled to unit length at every pixel."""
        mean = images.new_tensor(_IMAGENET_MEAN)[:, None, None]
        std = images.new_tensor(_IMAGENET_STD)[:, None, None]
        features = (images - mean) / std
        for stage in self._stages:
            features = stage(features)
            yield features * (features.float().square().sum(dim=1, keepdim=True) + 1e-8).rsqrt()


def _with_true_hidden_pixels(images: Tensor, truths: Tensor, visible: Visible) -> Tensor:
    return images if visible is None else torch.where(visible, images, truths)


def _mean(maps: Float[Tensor, "view channel h w"], visible: Visible, dims: tuple[int, ...] = (1, 2, 3)) -> Tensor:
    """Average maps of any size over what is visible."""
    if visible is None:
        return maps.mean(dim=dims)
    weights = F.adaptive_avg_pool2d(visible.float(), (maps.shape[2], maps.shape[3]))
    return (weights * maps).mean(dim=dims) / weights.mean(dim=dims).clamp_min(1e-12)
