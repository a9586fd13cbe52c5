"""Separating the input views of a moving scene into two layers.

A first pass over some keyframes finds roughly what moves. The second looks at every view through keyframes from which
that is left out, and so has a clean background to compare with. Then the backgrounds are filled, and the subjects get
their depth.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from fsm.model.decoders.base import Encoding
from fsm.model.segmenter import Segmenter, load_segmenter
from fsm.motion.filters import dilated
from fsm.motion.masks import clean_masks
from fsm.motion.plates import MARGIN_LEVEL, fill_plate, fuse_depths
from fsm.motion.warps import Pinhole
from fsm.scene.background import Backgrounds
from fsm.scene.frame_store import FrameStore
from fsm.scene.layers import DEPTH_AREA, MASK_AREA, LayeredViews, Layers, group_moments, input_camera, limit_area
from fsm.scene.state import SceneState
from fsm.scene.subject_depths import find_subject_depths
from vision.core.console import progress
from vision.data.splits import evenly_spaced
from vision.io.images import Pixels
from vision.io.pixels import resize, to_pixels

GivenMask = NDArray[np.bool_] | None
_MIN_KEY_MOMENTS = 16
_MOMENTS_PER_KEY = 5
_PLATE_REFERENCES = 12
_MIN_PROBES = 4
_VIEWS_PER_PROBE = 12
_MARGIN = 1 / 150  # Of a picture's width. Masks are grown by this before the background is trusted.


def can_have_layers(state: SceneState) -> bool:
    """Tell whether a scene is dynamic, has stored views of several times, and has a decoder that gives their depth."""
    if not (state.dynamic and state.stored_views and state.network.decoder.predicts_depth):
        return False
    return len(group_moments(state.source_views[0])) > 1


@torch.no_grad()
def finds_a_subject(state: SceneState) -> bool:
    """Tell whether the segmenter finds something that moves in two of a sample of the views. In one, it often errs."""
    (views,) = state.source_views
    count = len(views.sweep_ranges)
    probes = min(count, max(_MIN_PROBES, count // _VIEWS_PER_PROBE))
    backgrounds = Backgrounds(state.network, Encoding(state.memory), views)
    segment = partial(_segment, load_segmenter().to(state.network.device), range(count), backgrounds)
    needed = 2
    for probe in range(probes):
        needed -= bool(segment(int((probe + 0.5) * count / probes))[0].any())
        if not 0 < needed < probes - probe:
            break
    return not needed


@torch.no_grad()
def separate_layers(state: SceneState, given_masks: Iterable[GivenMask]) -> SceneState:
    """Return the state with layers, if it moves. `given_masks` are the user's, for the views without layers yet."""
    if not can_have_layers(state):
        return state
    assert state.stored_views is not None
    (views,) = state.source_views
    moments = group_moments(views)
    earlier = state.layers
    new = range(len(earlier.masks) if earlier else 0, len(state.stored_views.frames))
    key_moments = evenly_spaced(moments, max(_MIN_KEY_MOMENTS, len(moments) // _MOMENTS_PER_KEY))
    keyframes = [view for moment in key_moments for view in moment.views]
    backgrounds = Backgrounds(state.network, Encoding(state.memory), views)

    depths = torch.zeros(new.stop, 2, *limit_area(state.size_hw, DEPTH_AREA), dtype=torch.float16)
    if earlier:
        depths[: new.start] = earlier.inverse_depths
    found = _find_masks(backgrounds, keyframes, new, given_masks, depths)
    masks = FrameStore.from_images(progress(found, "Finding what moves", len(new)), after=earlier and earlier.masks)

    depths[new.start :] = torch.stack([_fused(backgrounds, view, depths) for view in new])[:, None]
    mask_hw = limit_area(state.size_hw, MASK_AREA)
    backgrounds = replace(backgrounds, moving=lambda view: _hole(masks.images([view], mask_hw)[0]))
    filled = (_plate(backgrounds, view, depths[view, 0]) for view in progress(new, "Filling the background"))
    layers = Layers(FrameStore.from_images(filled, after=earlier and earlier.plates), masks, depths)
    for view, inverse_depths in find_subject_depths(backgrounds, LayeredViews(views, layers), new):
        depths[view] = resize(inverse_depths[None], depths.shape[2:])[0]
    return replace(state, layers=layers)


def _find_masks(
    first_pass: Backgrounds, keyframes: list[int], new: range, given_masks: Iterable[GivenMask], depths: Tensor
) -> Iterator[Pixels]:
    """Yield the masks of each new view as a picture, and write the inverse depth of its background to `depths`."""
    segment = partial(_segment, load_segmenter().to(first_pass.network.device), keyframes)
    given = {view: np.packbits(mask) for view, mask in zip(new, given_masks, strict=False) if mask is not None}

    def given_mask(view: int) -> Tensor:
        height, width = first_pass.views.size_hw
        return torch.from_numpy(np.unpackbits(given[view], count=height * width)).view(height, width).float()

    @cache
    def rough_mask(view: int) -> Tensor:
        mask = given_mask(view) if view in given else segment(first_pass, view)[0][1]
        return _grown(resize(mask[None, None], limit_area(first_pass.views.size_hw, MASK_AREA // 2))[0, 0]).bool()

    second_pass = replace(first_pass, moving=lambda view: rough_mask(view).float())
    for view in new:
        (subject, changed), inverse_depth = segment(second_pass, view)
        depths[view] = resize(inverse_depth[None, None], depths.shape[2:])[0]
        if view in given:
            shadow = resize((changed - subject)[None, None], first_pass.views.size_hw)[0, 0]
            subject = given_mask(view)
            changed = torch.maximum(subject, shadow)
        yield to_pixels(F.pad(torch.stack([subject, changed]), (0, 0, 0, 0, 0, 1)))


def _segment(
    segmenter: Segmenter, keyframes: Sequence[int], backgrounds: Backgrounds, view: int
) -> tuple[Float[Tensor, "2 height width"], Float[Tensor, "h w"]]:
    """Return a view's two masks, and the inverse depth of its background."""
    references = backgrounds.references(view, among=keyframes)
    inverse_depth = backgrounds.inverse_depth(view, references)
    evidence = backgrounds.evidence(view, references, inverse_depth, limit_area(backgrounds.views.size_hw, MASK_AREA))
    # The network is small, so its opinion of the mirror image is cheap, and their mean has fewer holes.
    logits, mirrored = segmenter(torch.stack([evidence, evidence.flip(-1)]))
    probs = ((logits + mirrored.flip(-1)) / 2).sigmoid() * backgrounds.views.visible(view, logits.shape[-2:])
    return clean_masks(probs.cpu()), inverse_depth


def _fused(backgrounds: Backgrounds, view: int, depths: Tensor) -> Tensor:
    def posed(index: int) -> tuple[Pinhole, Tensor]:
        camera = input_camera(backgrounds.views, index, (depths.shape[2], depths.shape[3]))
        return camera, depths[index, 0].to(camera.intrinsics_px)

    return fuse_depths(*posed(view), map(posed, backgrounds.references(view))).cpu()


def _hole(masks: Tensor) -> Tensor:
    return torch.maximum(dilated((masks[0] > 0.3).float(), 1), MARGIN_LEVEL * _grown(masks[1]))


def _plate(backgrounds: Backgrounds, view: int, inverse_depth: Tensor) -> Pixels:
    size_hw = backgrounds.views.size_hw
    (image,) = backgrounds.views.images([view], size_hw)
    references = backgrounds.references(view, count=_PLATE_REFERENCES)
    others = backgrounds.other_times(view, references, inverse_depth.to(image), size_hw)
    distances = image.new_tensor(backgrounds.views.separations(view)[0][references])
    return to_pixels(fill_plate(image, backgrounds.masks([view], size_hw)[0, 0], others, distances))


def _grown(mask: Tensor) -> Tensor:
    return dilated((mask > 0.3).float(), max(1, round(_MARGIN * max(mask.shape))))
