"""Which Gaussians move, in a rig: those whose pixels change, at some time, in most of the cameras that see them."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.gaussians.fitting.moving.nodes import nearest
from fsm.gaussians.fitting.moving.rig_layout import Rig
from fsm.gaussians.fitting.views import ViewPyramid, is_in_front, look_up
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import rasterize
from vision.data.splits import evenly_spaced

_MAX_TIMES = 12
_CHANGE = 0.04  # A pixel has changed if a channel differs by this much, on average over its surroundings.
_DOUBT = 1.5  # So many votes for standing still. In one or two cameras, something may just have passed in front.
_INSIDE = 0.04  # How far within a subject a Gaussian may lie, as a fraction of the median depth.
_GROWTH_ROUNDS = 3
_NEIGHBOURS = 24
_SURE = 0.55  # The fraction of votes above which a Gaussian moves,
_POSSIBLE = 0.25  # and the fraction of its neighbours above which it may.


def find_moving(
    gaussians: GaussianParameters, views: ViewPyramid, rig: Rig, level: int
) -> tuple[Bool[Tensor, " gaussian"], Bool[Tensor, " gaussian"]]:
    """Tell which Gaussians of the canonical time may stand still, and which may move. Those in doubt may do both."""
    changed, seen = _votes(gaussians, views, rig, level)
    _, neighbours = nearest(gaussians.means, gaussians.means, _NEIGHBOURS)

    def around(values: Tensor) -> Tensor:
        return values.float()[neighbours].mean(dim=1)

    shares = [around(ayes) / (around(voters) + _DOUBT) for ayes, voters in zip(changed, seen, strict=True)]
    sure = torch.stack(shares).amax(dim=0) > _SURE
    if not sure.any():
        return ~sure, sure
    possible = sure
    for _ in range(_GROWTH_ROUNDS):
        possible = around(possible) > _POSSIBLE
    # The inside of a subject gets no votes, as no camera sees it. It must not be left behind.
    hidden = seen.amax(dim=0) <= _DOUBT
    distances, _ = nearest(gaussians.means[sure], gaussians.means, 1)
    sure |= (hidden | (around(sure) > _POSSIBLE)) & (distances[:, 0] < _INSIDE)
    return ~sure, possible | sure


def _votes(
    gaussians: GaussianParameters, views: ViewPyramid, rig: Rig, level: int
) -> tuple[Float[Tensor, "time gaussian"], Float[Tensor, "time gaussian"]]:
    """Count the cameras in which a Gaussian's pixel has changed by each of some other times, and those that see it."""
    others = evenly_spaced([at_once for knot, at_once in enumerate(rig.views) if knot != rig.canonical], _MAX_TIMES)
    changed = gaussians.means.new_zeros(len(others), len(gaussians))
    seen = torch.zeros_like(changed)
    for camera, view in rig.views[rig.canonical].items():
        pinhole = views.pinhole(view, level)
        raster = rasterize(gaussians.activate(0, pinhole.centre), pinhole)
        visible = is_in_front(gaussians.means, raster, pinhole)
        for row, at_once in enumerate(others):
            if camera in at_once:
                difference = (views.image(at_once[camera], level) - views.image(view, level)).abs().amax(dim=0)
                shown = views.visible_part(torch.ones_like(difference), view, level)
                shown = views.visible_part(shown, at_once[camera], level)
                difference = F.avg_pool2d((shown * difference)[None], 3, stride=1, padding=1)
                (change, is_shown), _, _ = look_up(torch.cat([difference, shown[None]]), gaussians.means, pinhole)
                voters = visible & (is_shown > 0.5)  # A camera abstains where either image is masked.
                changed[row] += voters & (change > _CHANGE)
                seen[row] += voters
    return changed, seen
