"""Writing a capture's frames to a memory, with one chunk of images decoded at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import torch

from fsm.coordinates import Coordinates
from fsm.model.backbone import Backbone, Memory
from fsm.model.views import Cameras, Views
from fsm.pixels import from_pixels
from vision.console import progress
from vision.data.captures.loading import fitted_images, fitted_intrinsics
from vision.data.captures.record import Frame, stack_poses, stack_times


class Stream(NamedTuple):
    """What a causal network needs to go on.

    Views that do not fill a chunk wait in `pending`, so the result does not depend on how frames were grouped as
    they arrived.
    """

    settled: Memory
    pending: Views | None = None


def single_views(
    frames: Sequence[Frame], coordinates: Coordinates, size_hw: tuple[int, int], device: torch.device
) -> Iterator[Views]:
    """Each frame as a batch of one view."""
    for frame, pixels in progress(zip(frames, fitted_images(frames, size_hw), strict=True), "Encoding", len(frames)):
        cameras = coordinates.cameras(stack_poses([frame]), fitted_intrinsics([frame], size_hw), stack_times([frame]))
        yield Views(from_pixels([pixels]).to(device), cameras.to(device)).at(None)


def in_chunks(views: Iterable[Views], chunk_views: int) -> Iterator[Views]:
    remaining = iter(views)
    while group := list(islice(remaining, chunk_views or None)):
        cameras = Cameras(*(torch.cat(field, dim=1) for field in zip(*(view.cameras for view in group), strict=True)))
        yield Views(torch.cat([view.images for view in group], dim=1), cameras)


def advance(backbone: Backbone, stream: Stream, views: Iterable[Views]) -> tuple[Memory, Stream]:
    """Take in more single views. Returns the memory of all views so far, and the stream to go on from."""
    chunk_views, settled = backbone.config.chunk_views, stream.settled
    for chunk in in_chunks(chain(stream.pending.chunks(1) if stream.pending else (), views), chunk_views):
        memory = backbone.stream(settled, chunk)
        if chunk.images.shape[1] < chunk_views:
            return memory, Stream(settled, chunk)
        settled = memory
    return settled, Stream(settled)
