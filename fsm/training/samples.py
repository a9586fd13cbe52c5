"""A training sample: input views and target views of one scene, in the inputs' coordinates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.model.decoders.kept_views import most_useful_views
from fsm.model.decoders.source_views import SourceViews, in_memory_loader, in_memory_source_views
from fsm.model.views import Views
from fsm.scene.coordinates import Coordinates
from vision.core.settings import require_at_least

_BLANK_MEMORY_PROBABILITY = 0.1


@dataclass(frozen=True)
class ViewSampling:
    """Which views make a sample.

    Args:
        inputs: Views written to the memory.
        targets: Other views, to be predicted.
        window: Both come from this many consecutive frames of a capture.
        target_crop: In training, predict only a random square of this side from each target.
        few_sources_share: In this fraction of generated training samples, the guided decoder may sweep only the last
            few inputs, and the memory has to supply the rest.
        normalize_with_targets: In training, fit the coordinates to inputs and targets together, as the authors do.
            Validation and inference always fit them to the inputs alone.
        keep_views: Train for scenes that drop views: only the most useful inputs, from 2 to this many, are source
            views. Generated cameras then mostly wander and drift as in a long video, and otherwise are scattered.
    """

    inputs: int = 8
    targets: int = 4
    window: int = 128
    target_crop: int | None = None
    few_sources_share: float = 0.15
    normalize_with_targets: bool = False
    keep_views: int | None = None

    def __post_init__(self) -> None:
        require_at_least(self, 1, "inputs", "targets")
        require_at_least(self, 0, "few_sources_share")
        require_at_least(self, 2, "window", "keep_views")
        require_at_least(self, 4, "target_crop")


class Sample(NamedTuple):
    """One training sample, or a batch of them, in normalised coordinates."""

    inputs: Views
    targets: Views
    dynamic: bool
    sweep_ranges: Float[Tensor, "*batch input 2"]
    sweepable: Bool[Tensor, "*batch input"]  # The decoder reaches the other inputs only through the memory.
    inverse_depths: Float[Tensor, "*batch target height width"]  # 0 where unknown
    blank_memory: bool  # The decoder also learns to do without the memory, which may know little of a strange capture.
    hidden: Float[Tensor, "*batch input height width"] | None = None  # 1 where the decoder is to ignore an input
    targets_visible: Bool[Tensor, "*batch target 1 height width"] | None = None  # False where no loss applies

    def source_views(self) -> list[SourceViews]:
        """Return the source views of each sample of a batch."""
        source_views = []
        for sample, (sweepable, dynamic) in enumerate(zip(self.sweepable, torch.as_tensor(self.dynamic), strict=True)):
            views = self.inputs.at(sample).at(sweepable)
            ranges = self.sweep_ranges[sample, sweepable]
            source_views.append(in_memory_source_views(views, ranges, dynamic=bool(dynamic)))
            if self.hidden is not None and self.hidden[sample].any():
                source_views[-1].visibility = in_memory_loader(1 - self.hidden[sample, sweepable, None])
        return source_views

    def scored_pixels(self) -> Bool[Tensor, "view 1 height width"] | None:
        """Return which pixels count in all the targets of a batch, or None if all do."""
        visible = self.targets_visible
        return None if visible is None or visible.all() else visible.flatten(0, 1)

    def all_views(self) -> list[SourceViews]:
        """Return all the inputs of each sample of a batch, whether or not the decoder may sweep them."""
        return self._replace(sweepable=torch.ones_like(self.sweepable)).source_views()


class RawViews(NamedTuple):
    """Views in a scene's own coordinates, with cameras in float64."""

    images: Float[Tensor, "view 3 height width"]
    world_from_camera: Float[Tensor, "view 4 4"]
    intrinsics_px: Float[Tensor, "view 4"]
    times: Float[Tensor, " view"]


class RawSample(NamedTuple):
    """A sample before normalisation. Its inputs are in order of time."""

    inputs: RawViews
    targets: RawViews
    dynamic: bool
    sweep_ranges: Float[Tensor, "input 2"] | None = None
    sweepable: Bool[Tensor, " input"] | None = None
    inverse_depths: Float[Tensor, "target height width"] | None = None
    hidden: Float[Tensor, "input height width"] | None = None
    targets_visible: Bool[Tensor, "target 1 height width"] | None = None


@dataclass(frozen=True)
class SampleMaker:
    """What samples of every source share: their size, the crops of their targets, and their normalisation."""

    sampling: ViewSampling
    size_hw: tuple[int, int]
    causal: bool
    uses_source_views: bool
    training: bool

    @property
    def target_hw(self) -> tuple[int, int]:
        side = self.sampling.target_crop if self.training and self.sampling.target_crop else max(self.size_hw)
        return min(side, self.size_hw[0]), min(side, self.size_hw[1])

    def crop_corners(self, rng: np.random.Generator, count: int) -> list[list[int]]:
        """Choose the left and top of each target's crop. Many touch an edge, where views are hardest to predict."""
        slack = np.subtract(self.size_hw, self.target_hw)[::-1]
        corners: list[list[int]] = (rng.uniform(-0.3, 1.3, (count, 2)).clip(0, 1) * slack).astype(int).tolist()
        return corners

    def normalize(self, raw: RawSample, rng: np.random.Generator) -> Sample:
        """Convert a sample to the coordinates that are fitted to its inputs."""
        inputs = len(raw.inputs.times)
        fitted = inputs
        if self.training and self.causal:
            # A stream that is continued keeps the coordinates of its first views, so train on that too.
            fitted = inputs if rng.random() < 0.5 else int(rng.integers((inputs + 1) // 2, inputs + 1))
        elif self.training and self.sampling.normalize_with_targets:
            fitted += len(raw.targets.times)
        poses = torch.cat([raw.inputs.world_from_camera, raw.targets.world_from_camera])
        times = torch.cat([raw.inputs.times, raw.targets.times])
        coordinates = Coordinates.fit(poses[:fitted], times[:fitted])
        scale = coordinates.world.scale
        sample = Sample(
            Views(raw.inputs.images, coordinates.normalize(*raw.inputs[1:])),
            Views(raw.targets.images, coordinates.normalize(*raw.targets[1:])),
            raw.dynamic,
            torch.zeros(inputs, 2) if raw.sweep_ranges is None else (raw.sweep_ranges * scale).float(),
            torch.ones(inputs, dtype=torch.bool) if raw.sweepable is None else raw.sweepable,
            torch.zeros_like(raw.targets.images[:, 0]) if raw.inverse_depths is None else raw.inverse_depths * scale,
            self.training and self.uses_source_views and bool(rng.random() < _BLANK_MEMORY_PROBABILITY),
            torch.zeros_like(raw.inputs.images[:, 0]) if raw.hidden is None else raw.hidden,
            torch.ones_like(raw.targets.images[:, :1]).bool() if raw.targets_visible is None else raw.targets_visible,
        )
        if self.sampling.keep_views is None or not self.uses_source_views:
            return sample
        views = in_memory_source_views(sample.inputs, sample.sweep_ranges, dynamic=sample.dynamic)
        kept = most_useful_views(views, int(rng.integers(2, self.sampling.keep_views + 1)))
        return sample._replace(sweepable=torch.isin(torch.arange(inputs), torch.tensor(kept)))


def cropped_intrinsics(intrinsics_px: Float[Tensor, "view 4"], corners: list[list[int]]) -> Float[Tensor, "view 4"]:
    """Shift the principal points for crops whose left and top are `corners`."""
    return intrinsics_px - intrinsics_px.new_tensor([[0, 0, *corner] for corner in corners])
