"""The depth of each input view's subjects: by stereo in a rig, and otherwise by following them through time."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.motion.patches import cut_patches, link_patches, paint_depths, unlinked
from fsm.motion.subject_depth import solve_depths
from fsm.motion.subjects import match_subjects
from fsm.scene.background import Backgrounds
from fsm.scene.layers import FLOW_AREA, LayeredViews, group_moments, limit_area
from vision.core.console import progress
from vision.io.pixels import resize

Depths = Iterator[tuple[int, Float[Tensor, "2 h w"]]]  # A view, and the inverse depths of its background and subjects
_OVERLAP = 8  # When a scene is continued, this many earlier views join the new ones.


def find_subject_depths(backgrounds: Backgrounds, layered: LayeredViews, new: range) -> Depths:
    """Yield the depths of the `new` views."""
    moments = group_moments(layered.views)
    stereo = [(view, moment.views) for moment in moments if moment.stereo for view in moment.views if view in new]
    for view, simultaneous in progress(stereo, "Sweeping each moment") if stereo else ():
        yield view, _swept(backgrounds, layered, view, simultaneous)
    single = [view for moment in moments if not moment.stereo for view in moment.views if view >= new.start - _OVERLAP]
    if single:
        yield from ((view, depths) for view, depths in _followed(layered, single) if view in new)


def _swept(backgrounds: Backgrounds, layered: LayeredViews, view: int, simultaneous: list[int]) -> Tensor:
    """Sweep the views of one moment. A view would match itself at any depth, so it is left out if it can be spared."""
    others = [other for other in simultaneous if other != view or len(simultaneous) == 2]
    inverse_depth = replace(backgrounds, moving=None).inverse_depth(view, others)
    return inverse_depth.expand(2, -1, -1)


def _followed(layered: LayeredViews, views: list[int]) -> Depths:
    size_hw = limit_area(layered.views.size_hw, FLOW_AREA)
    patches, before, after = [], [], []
    previous = None
    for view in progress(views, "Following the subjects"):
        cutout = layered.cutout(view, size_hw)
        patches.append(cut_patches(cutout, resize(layered.inverse_depths(view)[None], size_hw)[0, 0]))
        before.append(unlinked(patches[-1]))
        after.append(before[-1])
        if previous is not None and len(patches[-1].shares) and len(patches[-2].shares):
            forward, backward = match_subjects(previous, cutout)
            after[-2] = link_patches(patches[-2], previous.camera, patches[-1], cutout.camera, forward)
            before[-1] = link_patches(patches[-1], cutout.camera, patches[-2], previous.camera, backward)
        previous = cutout

    times = layered.views.separations(0)[1][views]
    for view, view_patches, depths in zip(views, patches, solve_depths(patches, before, after, times), strict=True):
        if len(depths):
            background = layered.inverse_depths(view)[0].cpu()
            subjects = resize(paint_depths(view_patches, depths)[None, None], background.shape)[0, 0]
            yield view, torch.stack([background, subjects])
