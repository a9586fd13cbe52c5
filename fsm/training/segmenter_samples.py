"""Samples for the segmenter: the evidence of motion in generated scenes, found as it is in a real capture."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Int8
from torch import Tensor

from fsm.generated.camera_noise import add_camera_noise, add_compression, perturb_rotations
from fsm.generated.filming import FILMINGS, film
from fsm.generated.scenes import random_scene
from fsm.generated.world import log_uniform
from fsm.model.decoders.source_views import in_memory_source_views
from fsm.model.network import Network
from fsm.model.views import Views
from fsm.model.weights import load_weights
from fsm.motion.filters import dilated
from fsm.scene.background import Backgrounds
from fsm.scene.coordinates import Coordinates
from fsm.training.generated_samples import noisy_sweep_ranges

LEVELS = 127  # Samples are kept as bytes, so that thousands fit in memory.
_SIZE_HW = 144, 256
_VIEWS = 9
_FILMING_PROBABILITIES = (0.35, 0.53, 0.12, 0)  # Each camera of a rig is a fixed one.
_STILL_PROBABILITY = 0.06


class MotionSample(NamedTuple):
    """The segmenter's input and its two true masks, times `LEVELS`."""

    evidence: Int8[Tensor, "*batch channel height width"]
    masks: Int8[Tensor, "*batch 2 height width"]


def sweeping_network() -> Network:
    """Return the shipped network, set to sweep at half the samples' size, as it does for larger pictures."""
    shipped = load_weights(None)
    network = Network(replace(shipped.config, guided=replace(shipped.config.guided, resolution=64)))
    network.start_from(shipped, "shipped")
    return network.eval()


@torch.no_grad()
def scene_samples(network: Network, rng: np.random.Generator) -> Iterator[MotionSample]:
    """Film one random scene. Yield a view as the first pass sees it, and others as the second does."""
    scene = random_scene(rng, dynamic=rng.random() > _STILL_PROBABILITY)
    poses, times = film(rng, scene.path, FILMINGS[rng.choice(len(FILMINGS), p=_FILMING_PROBABILITIES)], _VIEWS)
    intrinsics_px = scene.path.intrinsics_px(_SIZE_HW, _VIEWS)
    truth = scene.world.render(poses, intrinsics_px, times, _SIZE_HW)
    changed = truth.changed
    (images,) = add_camera_noise(rng, truth.images)
    if not torch.equal(poses[0], poses[1]):
        poses = perturb_rotations(rng, poses, log_uniform(rng, 0.03, 0.8) / float(intrinsics_px[0, 0]))

    coordinates = Coordinates.fit(poses, times)
    views = Views(add_compression(rng, images), coordinates.normalize(poses, intrinsics_px, times))
    ranges = noisy_sweep_ranges(truth.inverse_depths, intrinsics_px, rng) * coordinates.world.scale
    sources = in_memory_source_views(views, ranges.float(), dynamic=True)
    first_pass = Backgrounds(network, network.encode(views.at(None)), sources)
    margin_px = int(rng.integers(1, 6))
    rough_masks = [_roughen(rng, mask, margin_px) for mask in changed]
    second_pass = replace(first_pass, moving=rough_masks.__getitem__)
    for backgrounds, view in zip(
        (first_pass, second_pass, second_pass), rng.permutation(_VIEWS).tolist(), strict=False
    ):
        references = backgrounds.references(view)
        references = references if rng.random() < 0.85 else references[: rng.integers(2, 6)]
        evidence = backgrounds.evidence(view, references, backgrounds.inverse_depth(view, references), _SIZE_HW)
        masks = torch.stack([truth.subjects[view], changed[view]])
        yield MotionSample(*((LEVELS * maps).round().to(torch.int8) for maps in (evidence, masks)))


def _roughen(rng: np.random.Generator, mask: Tensor, margin_px: int) -> Tensor:
    """Imitate the masks of the first pass, which have a margin, holes and false patches."""
    holes, patches = (cv2.resize(rng.normal(size=(9, 16)), _SIZE_HW[::-1], interpolation=cv2.INTER_CUBIC) for _ in "hp")
    kept = mask * torch.from_numpy(holes < rng.uniform(0.3, 3))
    rough = (kept > 0.5) | torch.from_numpy(patches > rng.uniform(1.8, 4))
    return dilated(rough.float(), margin_px)
