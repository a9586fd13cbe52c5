"""Encoding a capture's frames with the network. Only one chunk of images is decoded at a time."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import torch
from torch import Tensor

from fsm.gaussians.four_d import Gaussians4D
from fsm.gaussians.model import GaussianModel, Placement
from fsm.model.decoders.base import PredictedGaussians
from fsm.model.lacet.backbone import Backbone, Memory
from fsm.model.lacet.tokens import input_size
from fsm.model.network import Network
from fsm.model.views import Views, concatenate_views
from fsm.scene.camera_paths import Trajectory
from fsm.scene.coordinates import Coordinates
from fsm.scene.depth_range import find_sweep_ranges
from fsm.scene.frame_store import FrameStore
from fsm.scene.repainting import repaint_views
from fsm.scene.state import SceneState, StoredViews, Stream
from vision.core.console import log_warnings, progress
from vision.data.captures.ignore_masks import without_hidden_frames
from vision.data.captures.loading import fitted_images, fitted_intrinsics, fitted_visibility
from vision.data.captures.record import Capture, Frame, stack_poses, stack_times
from vision.data.splits import evenly_spaced
from vision.io.images import Pixels
from vision.io.pixels import from_pixels
from vision.sfm.pose_check import check_poses

logger = logging.getLogger(__name__)
_MAX_COORDINATE = 6  # Twice as far as training takes a stream, in the normalised coordinates of its first views


def input_frames(capture: Capture) -> list[Frame]:
    """Log the capture's warnings, and return the frames that are not marked for validation or testing."""
    log_warnings([*capture.warnings, *check_poses(capture, quick=True).warnings], __name__)
    frames = [frame for frame in capture.frames if frame.split in (None, "train")] or list(capture.frames)
    left_out = len(capture.frames) - len(frames)
    if left_out:
        logger.info("Left out the %d frames that are marked for validation or testing.", left_out)
    masked = sum(frame.ignore_mask is not None for frame in frames)
    if masked:
        logger.info("%d of %d frames have a mask, whose black pixels are ignored.", masked, len(frames))
    return without_hidden_frames(frames)


def most_common_size(frames: Sequence[Frame]) -> tuple[int, int]:
    """Return the height and width that most of the frames have."""
    return Counter(frame.size_hw for frame in frames).most_common(1)[0][0]


@torch.no_grad()
def encode_frames(
    network: Network, frames: Sequence[Frame], size_hw: tuple[int, int], dynamic: bool
) -> tuple[SceneState, GaussianModel | None]:
    """Encode `frames` as a scene of `size_hw`. Return its state, and Gaussians if the decoder predicts them."""
    inputs = Trajectory(stack_poses(frames), stack_times(frames))
    coordinates = Coordinates.fit(*inputs)
    input_hw = input_size(size_hw, network.config)
    stored = _store_views(frames, size_hw, inputs.world_from_camera) if network.decoder.uses_source_views else None
    fx, fy, cx, cy = fitted_intrinsics(evenly_spaced(frames, 32), size_hw).median(dim=0).values.tolist()
    state = SceneState(network, (), coordinates, inputs, input_hw, size_hw, (fx, fy, cx, cy), dynamic, None, stored)

    views = _single_views(state, frames)
    if network.config.causal:
        memory, stream = _advance_stream(network.backbone, Stream(network.backbone.initial_memory(1)), views)
        return repaint_views(replace(state, memory=memory, stream=stream), len(frames)), None
    encoding = network.decoder.encode(network.backbone, _in_chunks(views, network.config.chunk_views))
    gaussians = _place_gaussians(encoding.gaussians, state) if encoding.gaussians else None
    return repaint_views(replace(state, memory=encoding.memory), len(frames)), gaussians


@torch.no_grad()
def encode_more_frames(state: SceneState, frames: Sequence[Frame]) -> SceneState:
    """Return a causal scene's state after more frames. Its coordinates stay, since the memory is written in them."""
    assert state.stream is not None
    added = Trajectory(stack_poses(frames), stack_times(frames))
    cameras = state.coordinates.normalize(added.world_from_camera, torch.zeros(len(frames), 4), added.times)
    if max(cameras.world_from_camera[:, :3, 3].abs().max().item(), cameras.times.max().item()) > _MAX_COORDINATE:
        logger.warning(
            "The new frames lie far outside the space or time that the scene began with, where the network was not "
            "trained. Reconstructing from all the frames will give better images."
        )
    inputs = Trajectory(*(torch.cat(pair) for pair in zip(state.inputs, added, strict=True)))
    longer = replace(state, inputs=inputs)
    if state.budget:
        indices = torch.cat([state.budget.indices, torch.arange(len(state.inputs.times), len(inputs.times))])
        longer = replace(longer, budget=state.budget._replace(indices=indices))
    if state.network.decoder.uses_source_views:
        poses = inputs.world_from_camera[longer.stored_indices]
        longer = replace(longer, stored_views=_store_views(frames, state.size_hw, poses, state.stored_views))
    memory, stream = _advance_stream(state.network.backbone, state.stream, _single_views(longer, frames))
    return repaint_views(replace(longer, memory=memory, stream=stream), len(frames))


def _store_views(
    frames: Sequence[Frame], size_hw: tuple[int, int], world_from_camera: Tensor, earlier: StoredViews | None = None
) -> StoredViews:
    """Store `frames` after any `earlier` views. `world_from_camera` has the poses of both."""
    images = progress(fitted_images(frames, size_hw), "Reading", len(frames))
    store = FrameStore.from_images(
        images, fitted_visibility(frames, size_hw), after=earlier.frames if earlier else None
    )
    intrinsics_px = fitted_intrinsics(frames, size_hw)
    if earlier:
        intrinsics_px = torch.cat([earlier.intrinsics_px, intrinsics_px])
    sweep_ranges = find_sweep_ranges(store.pixels, world_from_camera, intrinsics_px, size_hw)
    return StoredViews(store, intrinsics_px, sweep_ranges)


def _single_views(state: SceneState, frames: Sequence[Frame]) -> Iterator[Views]:
    """Yield each frame as a batch of one view. If views are stored, `frames` are the last, and are not read again."""
    if state.stored_views:
        store = state.stored_views.frames
        images: Iterator[Pixels] = map(store.pixels, range(len(store) - len(frames), len(store)))
    else:
        images = fitted_images(frames, state.input_hw)
    device = state.network.device
    for frame, pixels in progress(zip(frames, images, strict=True), "Encoding", len(frames)):
        intrinsics_px = fitted_intrinsics([frame], (pixels.shape[0], pixels.shape[1]))
        cameras = state.coordinates.normalize(stack_poses([frame]), intrinsics_px, stack_times([frame]))
        yield Views(from_pixels([pixels]).to(device), cameras.to(device)).at(None).resized(state.input_hw)


def _in_chunks(views: Iterable[Views], chunk_views: int) -> Iterator[Views]:
    remaining = iter(views)
    while group := list(islice(remaining, chunk_views or None)):
        yield concatenate_views(group)


def _advance_stream(backbone: Backbone, stream: Stream, views: Iterable[Views]) -> tuple[Memory, Stream]:
    """Take in more single views. Return the memory of all views so far, and the stream to go on from."""
    settled = stream.settled
    pending = stream.pending.chunks(1) if stream.pending else ()
    for chunk in _in_chunks(chain(pending, views), backbone.config.chunk_views):
        memory = backbone.stream(settled, chunk)
        if chunk.images.shape[1] < backbone.config.chunk_views:
            return memory, Stream(settled, chunk)
        settled = memory
    return settled, Stream(settled)


def _place_gaussians(predicted: PredictedGaussians, state: SceneState) -> GaussianModel:
    """Rotate predicted Gaussians from the network's axes to the capture's, and note their origin and scale there."""
    world_from_normalized, scale = state.coordinates.world
    on_cpu = Gaussians4D(*(field.cpu() for field in predicted.samples[0]))
    parameters = on_cpu.as_parameters(world_from_normalized[:3, :3]).to(state.network.device)
    placement = Placement(tuple(world_from_normalized[:3, 3].tolist()), scale, predicted.near)
    return GaussianModel(parameters, placement, predicted.background, predicted.min_presence)
