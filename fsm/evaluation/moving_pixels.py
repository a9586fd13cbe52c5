"""Which pixels of a target view move. Only the capture says so, and never the scene that is being scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from vision.data.captures.loading import fitted_images, fitted_motion_masks
from vision.data.captures.record import Frame
from vision.data.splits import evenly_spaced, group_by_camera
from vision.io.images import Pixels

Mask = NDArray[np.bool_]
MotionSource = Literal["median", "masks"]
MIN_MEDIAN_FRAMES = 5
MIN_MOVING_PIXELS = 100
_MAX_MEDIAN_FRAMES = 50
_BLUR_SIGMA_PX = 1.5
_MIN_DEPARTURE = 20  # Of 255 levels


@dataclass(frozen=True)
class MovingPixels:
    """Finds the moving pixels of a capture's targets, all by one rule."""

    source: MotionSource
    medians: dict[Frame, NDArray[np.float32]]  # For each target, its camera's median image over time.

    @classmethod
    def find(
        cls, targets: Sequence[Frame], held_out: Sequence[Frame], frames: Sequence[Frame], size_hw: tuple[int, int]
    ) -> Self | None:
        """Use the medians of fixed cameras, or else the targets' masks. Return None if there are neither.

        A median is taken over the camera's `held_out` frames, or over all its `frames` if those are too few. Medians
        come first so that the same pixels are scored whether or not the reconstruction is given masks.
        """
        medians = dict(_medians(targets, held_out, size_hw)) or dict(_medians(targets, frames, size_hw))
        if medians:
            return cls("median", medians)
        return cls("masks", {}) if any(target.motion_mask for target in targets) else None

    def mask(self, target: Frame, truth: Pixels, visible: Mask | None = None) -> Mask | None:
        """Return which `visible` pixels of a target's image move, or None if that is unknown or too few do."""
        if self.source == "masks":
            (mask,) = fitted_motion_masks([target], (truth.shape[0], truth.shape[1]))
        elif target in self.medians:
            departure = np.abs(truth - self.medians[target]).max(axis=2)
            mask = cv2.GaussianBlur(departure, (0, 0), _BLUR_SIGMA_PX) > _MIN_DEPARTURE
        else:
            return None
        if mask is not None and visible is not None:
            mask = mask & visible
        return mask if mask is not None and mask.sum() >= MIN_MOVING_PIXELS else None


def _medians(
    targets: Sequence[Frame], frames: Sequence[Frame], size_hw: tuple[int, int]
) -> Iterator[tuple[Frame, NDArray[np.float32]]]:
    """Yield each target whose camera took enough of `frames`, with the median of those."""
    for camera in group_by_camera(frames):
        own_targets = set(camera).intersection(targets)
        if own_targets and len(camera) >= MIN_MEDIAN_FRAMES:
            images = list(fitted_images(evenly_spaced(camera, _MAX_MEDIAN_FRAMES), size_hw))
            median = np.median(images, axis=0).astype(np.float32)
            yield from ((target, median) for target in own_targets)
