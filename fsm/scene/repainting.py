"""Repainting the ignored pixels of a still scene's source views with what other views saw there.

A target is rendered from its nearest views, and a slow passer-by hides the same place in all of those. So such a view
is rendered once from the views that see behind its mask. The pixels stay ignored, and show only where no source sees.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.model.decoders.base import Encoding
from fsm.model.decoders.source_views import SourceViews
from fsm.model.views import Size
from fsm.motion.warps import warp_from
from fsm.scene.layers import input_camera
from fsm.scene.state import SceneState
from vision.core.console import progress
from vision.geometry.cameras import limit_long_side
from vision.io.images import Pixels
from vision.io.pixels import to_pixels

_COARSE_SIDE = 32  # Views are chosen from masks of this size,
_DISPARITIES = (0.2, 0.5, 0.8)  # at these places in the sweep range.
_MAX_CANDIDATES = 32
_REFERENCES = 6
_NEAR_RAD = 0.3  # A view with this much parallax is worth half as much as one with none.
_FOUND_SHARE = 0.5  # Each view that sees a pixel lowers the worth of the next by this fraction.
_MIN_GAIN = 0.002  # As a fraction of the image. Far views must show this much that the near ones do not.


@torch.no_grad()
def repaint_views(state: SceneState, added: int) -> SceneState:
    """Return the state with its last `added` stored views repainted. A moving scene's plates are filled instead."""
    stored = state.stored_views
    if stored is None or not stored.frames.has_masks or state.dynamic:
        return state
    (views,) = state.source_views
    count = len(stored.frames)

    def repainted(view: int) -> Pixels:
        references = _references(views, view) if view >= count - added else []
        if not references:
            return stored.frames.pixels(view)
        target = views.cameras.at(slice(view, view + 1)).at(None)
        rendering = state.network.render(Encoding(state.memory), target, views.size_hw, [views.subset(references)])
        (image,) = views.images([view], views.size_hw)
        return to_pixels(rendering.images[0, 0].lerp(image, views.visible(view, views.size_hw)))

    images = map(repainted, progress(range(count), "Filling in behind masks"))
    return replace(state, stored_views=stored._replace(frames=stored.frames.with_images(images)))


def _references(views: SourceViews, view: int) -> list[int]:
    """Choose the views that see most of what a view's mask hides, or none if its neighbours see as much."""
    size_hw = limit_long_side(views.size_hw, _COARSE_SIDE)
    wanted = 1 - views.visible(view, size_hw)
    distances = views.distances_from(view)
    others = [other for other in np.argsort(distances).tolist() if other != view]
    if wanted.mean() < _MIN_GAIN or len(others) <= _REFERENCES:
        return []
    ranks = np.unique(np.geomspace(1, len(others), _MAX_CANDIDATES).round().astype(int))
    candidates = [others[rank - 1] for rank in ranks]
    seen = torch.stack([_seen_by(views, other, view, size_hw) for other in candidates])
    gain = seen.amax(dim=0) - seen[: _REFERENCES // 2].amax(dim=0)
    if (wanted * gain).mean() < _MIN_GAIN:
        return []
    nearness = wanted.new_tensor(1 / (1 + (distances[candidates] / _NEAR_RAD) ** 2))
    references = []
    for _ in range(_REFERENCES):
        worths = nearness * ((seen * wanted).sum(dim=(1, 2)) + 1e-6)
        best = int(worths.argmax())
        references.append(candidates[best])
        nearness[best] = 0
        wanted = wanted * (1 - _FOUND_SHARE * seen[best])
    return references


def _seen_by(views: SourceViews, other: int, view: int, size_hw: Size) -> Float[Tensor, "height width"]:
    """Return how likely the `other` view is to show each pixel of a view, whose depth is not known."""
    source, target = (input_camera(views, index, size_hw) for index in (other, view))
    visibility = views.visible(other, size_hw)[None]
    far, near = views.sweep_ranges[view]
    warps = [warp_from(visibility, source, target, far.lerp(near, place).expand(size_hw)) for place in _DISPARITIES]
    return torch.stack([warped[0] * inside for warped, inside in warps]).mean(dim=0)
