"""The evidence that a pixel moves: how it differs from other times, once they are warped by the still scene's depth.

Nearly every channel is a difference, which does not depend on what the scene looks like. So a network that learnt to
read them in generated scenes can read them in real ones.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.motion.filters import blurred, dilated

EVIDENCE_CHANNELS = 26
_UNSEEN_WEIGHT = 1e-3
_MAX_GAIN = 1.5
_COLOUR_BINS = 14


class OtherTimes(NamedTuple):
    """Views of other times, aligned with one view where the scene stands still."""

    images: Float[Tensor, "view 3 height width"]
    inside: Float[Tensor, "view height width"]  # 1 within a view's frame
    moving: Float[Tensor, "view height width"]  # 1 where a view is already known to show something that moves

    @property
    def usable(self) -> Float[Tensor, "view height width"]:
        return self.inside * (1 - self.moving)


def match_exposures(image: Float[Tensor, "3 height width"], others: OtherTimes) -> OtherTimes:
    """Scale each channel of each view by its median ratio to `image`, which most of what moves cannot shift."""
    sparse = (..., slice(None, None, 4), slice(None, None, 4))
    ratios = (image[sparse] + 0.02) / (others.images[sparse] + 0.02)
    ratios = ratios.masked_fill(others.usable[sparse][:, None] < 0.5, torch.nan)
    gains = ratios.flatten(2).nanmedian(dim=2).values.nan_to_num(1).clamp(1 / _MAX_GAIN, _MAX_GAIN)
    return others._replace(images=others.images * gains[..., None, None])


def consensus(others: OtherTimes, priors: Float[Tensor, " view"] | None = None) -> Float[Tensor, "3 height width"]:
    """Return the colour that most usable views agree on: a geometric median, by Weiszfeld's iteration."""
    weights = others.usable + _UNSEEN_WEIGHT * (others.inside + _UNSEEN_WEIGHT)
    weights = weights if priors is None else weights * priors[:, None, None]
    colour = _mean(others.images, weights[:, None])
    for tolerance in (0.04, 0.02, 0.02):
        distances = (others.images - colour).abs().mean(dim=1)
        colour = _mean(others.images, (weights / (distances + tolerance))[:, None])
    return colour


def motion_evidence(
    image: Float[Tensor, "3 height width"], others: OtherTimes, parallax_px: Float[Tensor, "height width"]
) -> Float[Tensor, "channel height width"]:
    """Return channels from −1 to 1. `parallax_px` is the still scene's inverse depth times a typical baseline."""
    others = match_exposures(image, others)
    weights = others.usable + _UNSEEN_WEIGHT
    background = consensus(others)
    errors = (others.images - image).abs().mean(dim=1)
    # A colour that lies between those of its neighbours may only be misaligned.
    above = others.images - _local_maximum(image)
    below = -_local_maximum(-image) - others.images
    shift_free_errors = torch.maximum(above, below).clamp_min(0).mean(dim=1)
    # A shadow changes brightness, and leaves the pattern of local contrast as it was.
    greys = torch.stack([image.mean(dim=0), background.mean(dim=0)])
    contrasts = _local_contrast(greys)

    agreement = 1 / (1 + (errors / 0.03).square())
    usual_error = _squash(_mean(shift_free_errors, weights), 0.03)
    sparse = (..., slice(None, None, 2), slice(None, None, 2))

    def least(values: Tensor, among: Tensor = others.usable) -> Tensor:
        return (values + (among < 0.5)).amin(dim=0)

    channels = [
        *(2 * image - 1),
        *_squash(image - background, 0.08),
        _squash((image - background).abs().mean(dim=0), 0.04),
        _squash(((greys[0] + 0.02) / (greys[1] + 0.02)).log(), 0.3),
        _squash((_chromaticity(image) - _chromaticity(background)).abs().mean(dim=0), 0.02),
        _squash(least(errors), 0.03),
        _squash(_mean(errors, weights), 0.05),
        _squash(least(shift_free_errors), 0.02),
        usual_error,
        _mean(agreement, weights),
        # What is known to move may be too much, so the views are also compared without regard to it.
        _squash(least(_smooth(errors), among=others.inside), 0.03),
        _mean(agreement, others.inside + _UNSEEN_WEIGHT),
        # Where no other time shows the background, a colour can tell: some are found only on what moves.
        _mean_by_colour(image, image[None], usual_error[None]),
        _mean_by_colour(image, others.images[sparse], others.moving[sparse]),
        _squash(_mean((others.images - background).abs().mean(dim=1), weights), 0.04),
        _squash(contrasts[0], 1),
        _squash(contrasts[1], 1),
        _squash(_smooth((contrasts[:1] - contrasts[1:]).abs())[0], 0.5),
        others.inside.mean(dim=0),
        _mean(others.moving, others.inside + _UNSEEN_WEIGHT),
        _squash(parallax_px - parallax_px.median(), 8),
        _squash(_local_maximum(parallax_px[None])[0] + _local_maximum(-parallax_px[None])[0], 1),
    ]
    return torch.stack(channels)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(dim=0) / weights.sum(dim=0)


def _mean_by_colour(image: Tensor, samples: Float[Tensor, "view 3 h w"], values: Float[Tensor, "view h w"]) -> Tensor:
    """Return for each pixel of `image` the mean of the `values` of the `samples` that have its colour."""

    def bins(colours: Tensor) -> Tensor:
        red, green, blue = (colours.clamp(0, 0.999).sqrt() * _COLOUR_BINS).long().unbind(-3)
        return (red * _COLOUR_BINS + green) * _COLOUR_BINS + blue

    members = bins(samples).flatten()
    counts = members.bincount(minlength=_COLOUR_BINS**3)
    sums = members.bincount(values.flatten(), minlength=_COLOUR_BINS**3)
    return ((sums + values.mean()) / (counts + 1))[bins(image)]


def _squash(values: Tensor, scale: float) -> Tensor:
    return values / (values.abs() + scale)


def _chromaticity(image: Tensor) -> Tensor:
    return (image + 0.03) / (image + 0.03).sum(dim=0)


def _local_maximum(maps: Tensor) -> Tensor:
    return torch.stack([dilated(plane, 1) for plane in maps])


def _smooth(maps: Tensor) -> Tensor:
    return blurred(maps, 1.4)


def _local_contrast(greys: Tensor) -> Tensor:
    high_pass = greys - _smooth(greys)
    return high_pass / (_smooth(high_pass.square()).sqrt() + 0.01)
