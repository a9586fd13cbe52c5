"""Joining layers into a picture. A picture has five channels: RGB, inverse depth, and the opacity of subjects."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.motion.filters import blurred, dilated
from fsm.motion.subjects import Cutout
from fsm.motion.warps import warp_from

Picture = Float[Tensor, "5 height width"]
_HIDDEN_RATIOS = (1.15, 1.35)  # A subject this many times as far as the still layer goes from shown to hidden.
_AGREEMENT = 0.08  # Pictures that differ by this much would start to show as a double image.
_HANDOVER = 0.55  # Past the middle, so that a target halfway between two times shows one of them and not both.


def over(cutout: Cutout, still: Picture) -> Picture:
    """Lay subjects, as the picture's camera sees them, over the still layer, unless that is clearly nearer."""
    ratios = still[3] / cutout.inverse_depth.clamp_min(1e-6)
    shown = ((_HIDDEN_RATIOS[1] - ratios) / (_HIDDEN_RATIOS[1] - _HIDDEN_RATIOS[0])).clamp(0, 1)
    alpha = shown * cutout.alpha
    image = shown * cutout.colour + (1 - alpha) * still[:3]
    inverse_depth = torch.where(alpha > 0.5, cutout.inverse_depth, still[3])
    return torch.cat([image, inverse_depth[None], (alpha + (1 - alpha) * still[4])[None]])


def touches_frame(cutout: Cutout) -> bool:
    """Tell whether the edge of its picture cuts through a subject."""
    return bool(cutout.alpha[[0, -1]].max() > 0.5 or cutout.alpha[:, [0, -1]].max() > 0.5)


def beyond_frame(drawn: Cutout, cut: Cutout) -> Cutout:
    """Keep those parts of `drawn` that continue a subject of `cut` beyond the edge of its picture."""
    near_subject = dilated(cut.alpha, max(cut.alpha.shape) // 25)
    continues, inside = warp_from(near_subject[None], cut.camera, drawn.camera, drawn.inverse_depth)
    kept = continues[0] * dilated(1 - inside, 2) * (drawn.inverse_depth > 0)
    return drawn._replace(colour=kept * drawn.colour, alpha=kept * drawn.alpha)


def cross_fade(earlier: Picture, later: Picture, fraction: float) -> Picture:
    """Blend two pictures of one time where they agree. Where they do not, take the nearer one in time."""
    # Blurring first lets edges that are only a pixel apart agree, as their blend is just a little softer.
    sigma_px = max(earlier.shape) / 100
    difference = blurred(blurred(earlier[:3] - later[:3], sigma_px).abs().mean(dim=0, keepdim=True), sigma_px)
    disagreement = difference**4 / (difference**4 + _AGREEMENT**4)
    handed_over = 1 / (1 + math.exp(-60 * (fraction - _HANDOVER)))
    return earlier.lerp(later, fraction + disagreement * (handed_over - fraction))
