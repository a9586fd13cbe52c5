"""Scoring a network on the held-out views of captures, beside copying the nearest input view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from fsm.model.network import Network
from fsm.scene.camera import Camera
from fsm.scene.coordinates import Coordinates, view_distances
from fsm.scene.encoding import most_common_size
from fsm.scene.scene import build_scene
from vision.core.errors import InputError
from vision.data.captures.loading import fitted_images, fitted_intrinsics
from vision.data.captures.record import Capture, Frame, stack_poses, stack_times
from vision.data.splits import evenly_spaced, split_views
from vision.geometry.cameras import limit_long_side
from vision.io.images import Pixels
from vision.io.pixels import from_pixels

Metric = Callable[[Tensor, Tensor], Tensor]
_PAPER_INPUTS = 32
_PAPER_TARGETS = 8


@dataclass(frozen=True)
class Protocol:
    """Which views are scored, and at what size. A count of None means the paper's, or the capture's own split."""

    size: int = 256
    square: bool = False
    inputs: int | None = None
    targets: int | None = None


@dataclass(frozen=True)
class CaptureScores:
    """The mean scores of one capture, with the names of the views that were used."""

    capture: str
    inputs: list[str]
    targets: list[str]
    size_hw: tuple[int, int]
    model: dict[str, float]
    copy_nearest: dict[str, float]


def choose_views(capture: Capture, protocol: Protocol) -> tuple[list[Frame], list[Frame]]:
    """Return inputs and targets, which never share a frame. Training does not see these targets either."""
    test = split_views(capture.frames).test
    has_own_split = any(frame.split == "test" for frame in test)
    held_out = set(test)
    rest = [frame for frame in capture.frames if frame not in held_out and frame.split != "val"]
    marked_inputs = [frame for frame in rest if frame.split == "train"] if has_own_split else []
    inputs = evenly_spaced(marked_inputs or rest, protocol.inputs or (None if marked_inputs else _PAPER_INPUTS))
    targets = evenly_spaced(test, protocol.targets or (None if has_own_split else _PAPER_TARGETS))
    if not inputs or not targets:
        raise InputError(f"{capture.path} has no split into inputs and targets. It needs 3 frames, not all for tests.")
    return inputs, targets


def evaluate_capture(
    network: Network, capture: Capture, protocol: Protocol, metrics: Mapping[str, Metric]
) -> CaptureScores:
    """Encode a capture's input views, and score the render and the nearest input against each target view."""
    inputs, targets = choose_views(capture, protocol)
    full_hw = most_common_size(inputs)
    size_hw = limit_long_side((min(full_hw), min(full_hw)) if protocol.square else full_hw, protocol.size)
    scene = build_scene(network, inputs, size_hw, dynamic=capture.dynamic, gaussians=False, steps=0)
    coordinates = Coordinates.fit(stack_poses(inputs), stack_times(inputs))
    input_cameras, target_cameras = (
        coordinates.normalize(stack_poses(frames), fitted_intrinsics(frames, size_hw), stack_times(frames))
        for frames in (inputs, targets)
    )

    def score(image: Pixels, truth: Pixels) -> dict[str, float]:
        pair = [from_pixels([pixels]).to(network.device) for pixels in (image, truth)]
        return {name: float(metric(*pair)) for name, metric in metrics.items()}

    model_scores = []
    copy_scores = []
    for index, (target, truth) in enumerate(zip(targets, fitted_images(targets, size_hw), strict=True)):
        fx, fy, cx, cy = target_cameras.intrinsics_px[index].tolist()
        rendered = scene.render(Camera(target.world_from_camera, (fx, fy, cx, cy), size_hw, target.time))
        model_scores.append(score(rendered.image, truth))
        nearest = int(view_distances(target_cameras.at(index), input_cameras, dynamic=capture.dynamic).argmin())
        (copied,) = fitted_images([inputs[nearest]], size_hw)
        copy_scores.append(score(copied, truth))
    input_names, target_names = ([frame.name for frame in frames] for frames in (inputs, targets))
    means = mean_scores(model_scores), mean_scores(copy_scores)
    return CaptureScores(str(capture.path), input_names, target_names, size_hw, *means)


def mean_scores(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Average each metric over the rows."""
    return {name: fmean(row[name] for row in scores) for name in scores[0]}
