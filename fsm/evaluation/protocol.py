"""Scoring a network on the held-out views of captures, beside copying the nearest input view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from fsm.evaluation.metrics import LPIPS_MIN_SIDE, Visible, has_scored_pixels, psnr
from fsm.evaluation.moving_pixels import Mask, MotionSource, MovingPixels
from fsm.evaluation.neighbours import Neighbours
from fsm.evaluation.random_views import PAPER_INPUTS, PAPER_TARGETS, RandomViews
from fsm.model.network import Network
from fsm.scene.camera import Camera
from fsm.scene.encoding import most_common_size
from fsm.scene.quality import QUALITIES
from fsm.scene.scene import build_scene
from vision.core.console import progress
from vision.core.errors import InputError
from vision.data.captures.ignore_masks import without_hidden_frames
from vision.data.captures.loading import fitted_covisibility_masks, fitted_images, fitted_intrinsics, fitted_visibility
from vision.data.captures.record import Capture, Frame
from vision.data.splits import evenly_spaced, is_rig, split_views, thin_views
from vision.geometry.cameras import limit_long_side
from vision.io.images import Pixels, encode_png
from vision.io.pixels import from_pixels

Metric = Callable[[Tensor, Tensor, Visible], Tensor]  # Scores several images against one truth.
Scores = dict[str, float]


@dataclass(frozen=True)
class Protocol:
    """Which views are scored, at what size, and from what kind of scene. `choose_views` says what None counts as."""

    size: int = 256
    square: bool = False
    inputs: int | None = None
    targets: int | None = None
    gaussians: bool = False
    steps: int = 2000
    random_views: RandomViews | None = None  # One of the paper's protocols, in place of the capture's split.
    keep_views: int | None = None
    quality: str = "draft"  # Of the Gaussians, apart from their size and steps


@dataclass(frozen=True)
class CaptureScores:
    """The mean scores of one capture, and what they were measured on. A score that could not be had is absent."""

    capture: str
    inputs: list[str]
    targets: list[str]
    size_hw: tuple[int, int]
    model: Scores
    copy_nearest: Scores  # For each metric, the best of `copies`.
    copies: dict[str, Scores]  # For each rule of `Neighbours.nearest`.
    dynamic: bool
    split: str  # As `split_kind` names it, or the name of the paper's protocol.
    interpolation: bool  # Whether at least half of the targets lie between neighbouring input frames.
    repeated_targets: int  # Those with the camera and time of an input.
    moving_pixels: MotionSource | None
    moving_targets: int  # Those that have a `moving_psnr`.
    masked_targets: int = 0  # Those with pixels that are not scored.
    hidden_targets: int = 0  # Those whose masks leave nothing to score. They are not among `targets`.


def split_kind(capture: Capture) -> str:
    """Say what is held out: the capture's `own` test views, whole `cameras` of a rig, or single `frames`."""
    if any(frame.split == "test" for frame in capture.frames):
        return "own"
    return "cameras" if is_rig([frame for frame in capture.frames if frame.split != "val"]) else "frames"


def choose_views(capture: Capture, protocol: Protocol) -> tuple[list[Frame], list[Frame]]:
    """Return inputs and targets, which never share a frame. Unless they are random, training does not see the targets.

    Unless `protocol` gives counts, a capture's own split and a rig are used whole, and others with the paper's counts.
    """
    if protocol.random_views:
        return protocol.random_views.draw(capture, protocol.inputs, protocol.targets)
    kind = split_kind(capture)
    test = split_views(capture.frames).test
    held_out = set(test)
    rest = [frame for frame in capture.frames if frame not in held_out and frame.split != "val"]
    marked_inputs = [frame for frame in rest if frame.split == "train"] if kind == "own" else []
    input_count = protocol.inputs or (PAPER_INPUTS if kind == "frames" else None)
    inputs = thin_views(marked_inputs or rest, input_count, dynamic=capture.dynamic)
    targets = evenly_spaced(test, protocol.targets or (PAPER_TARGETS if kind == "frames" else None))
    if not inputs or not targets:
        raise InputError(f"{capture.path} has no split into inputs and targets. It needs 3 frames, not all for tests.")
    return inputs, targets


def evaluate_capture(
    network: Network,
    capture: Capture,
    protocol: Protocol,
    metrics: Mapping[str, Metric],
    picture_prefix: Path | None = None,
) -> CaptureScores:
    """Reconstruct a capture from its input views, and score the render and the nearest inputs against each target.

    With a `picture_prefix`, each render is saved beside the truth, as `PREFIX_00000.png` and so on.
    """
    inputs, targets = choose_views(capture, protocol)
    inputs = without_hidden_frames(inputs)
    full_hw = most_common_size(inputs)
    size_hw = limit_long_side((min(full_hw), min(full_hw)) if protocol.square else full_hw, protocol.size)
    if min(size_hw) < LPIPS_MIN_SIDE:
        metrics = {name: metric for name, metric in metrics.items() if name != "lpips"}
    dynamic = capture.dynamic
    held_out = capture.frames if protocol.random_views else split_views(capture.frames).test
    moving = MovingPixels.find(targets, held_out, capture.frames, size_hw) if dynamic else None
    chosen_count = len(targets)
    targets = [target for target in targets if _is_scored(target, size_hw)]
    if not targets:
        raise InputError(f"The masks of {capture.path} hide all of every target. Black is ignored: invert them.")
    neighbours = Neighbours(inputs, dynamic=dynamic)
    scene = build_scene(
        network,
        capture,
        inputs,
        size_hw,
        fit=QUALITIES[protocol.quality]._replace(steps=protocol.steps) if protocol.gaussians else None,
        keep_views=protocol.keep_views,
    )

    model_rows = []
    copy_rows = []
    masked_count = 0
    truths = progress(fitted_images(targets, size_hw), "Scoring", len(targets))
    for index, (target, truth) in enumerate(zip(targets, truths, strict=True)):
        fx, fy, cx, cy = fitted_intrinsics([target], size_hw)[0].tolist()
        image = scene.render(Camera(target.world_from_camera, (fx, fy, cx, cy), size_hw, target.time)).image
        visible = _scored_pixels(target, size_hw)
        masked_count += visible is not None
        mask = moving.mask(target, truth, visible) if moving else None
        nearest = neighbours.nearest(target)
        copied = list(dict.fromkeys(nearest.values()))
        images = [image, *fitted_images(copied, size_hw)]
        model_row, *rows = _score(images, truth, visible, mask, metrics, network.device)
        model_rows.append(model_row)
        copy_rows.append({rule: rows[copied.index(frame)] for rule, frame in nearest.items()})
        if picture_prefix:
            truth = truth if visible is None else truth * visible[..., None]
            Path(f"{picture_prefix}_{index:05d}.png").write_bytes(encode_png(_side_by_side(image, truth, mask)))

    copies = {rule: mean_scores([row[rule] for row in copy_rows]) for rule in copy_rows[0]}
    return CaptureScores(
        capture=str(capture.path),
        inputs=[frame.name for frame in inputs],
        targets=[frame.name for frame in targets],
        size_hw=size_hw,
        model=mean_scores(model_rows),
        copy_nearest=_best_scores(list(copies.values())),
        copies=copies,
        dynamic=dynamic,
        split=protocol.random_views.name if protocol.random_views else split_kind(capture),
        interpolation=fmean(map(neighbours.is_between_frames, targets)) >= 0.5,
        repeated_targets=sum(map(neighbours.repeats_an_input, targets)),
        moving_pixels=moving.source if moving else None,
        moving_targets=sum("moving_psnr" in row for row in model_rows),
        masked_targets=masked_count,
        hidden_targets=chosen_count - len(targets),
    )


def mean_scores(scores: Sequence[Mapping[str, float]]) -> Scores:
    """Average each metric over the rows that have it."""
    names = dict.fromkeys(name for row in scores for name in row)
    return {name: fmean(row[name] for row in scores if name in row) for name in names}


def _best_scores(scores: Sequence[Scores]) -> Scores:
    return {name: (min if name == "lpips" else max)(row[name] for row in scores) for name in scores[0]}


def _scored_pixels(target: Frame, size_hw: tuple[int, int]) -> Mask | None:
    """Return which pixels of a target are neither to be ignored nor unseen by the inputs, or None if all count."""
    masks = *fitted_visibility([target], size_hw), *fitted_covisibility_masks([target], size_hw)
    given = [mask for mask in masks if mask is not None]
    return np.logical_and.reduce(given) if given else None


def _is_scored(target: Frame, size_hw: tuple[int, int]) -> bool:
    visible = _scored_pixels(target, size_hw)
    return visible is None or bool(has_scored_pixels(torch.from_numpy(visible)[None, None]))


@torch.no_grad()
def _score(
    images: Sequence[Pixels],
    truth: Pixels,
    visible: Mask | None,
    mask: Mask | None,
    metrics: Mapping[str, Metric],
    device: torch.device,
) -> list[Scores]:
    """Score each image against the `visible` pixels of one truth, and against any `mask` of its moving ones."""
    pair = from_pixels(images).to(device), from_pixels([truth]).to(device)
    scored = None if visible is None else torch.from_numpy(visible)[None, None].to(device)
    columns = {name: metric(*pair, scored).tolist() for name, metric in metrics.items()}
    if mask is not None:
        moving_images = from_pixels(image[mask][None] for image in images)
        columns["moving_psnr"] = psnr(moving_images, from_pixels([truth[mask][None]])).tolist()
    return [{name: column[index] for name, column in columns.items()} for index in range(len(images))]


def _side_by_side(image: Pixels, truth: Pixels, mask: Mask | None) -> Pixels:
    """Join the render, the truth and, if there is a `mask`, the truth with all but its moving pixels dimmed."""
    moving = [] if mask is None else [np.where(mask[..., None], truth, truth // 4)]
    return np.hstack([image, truth, *moving])
