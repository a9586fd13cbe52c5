"""What the networks for training take and give."""

from typing import NamedTuple, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from rppg.faces.clip import TrackedClip
from rppg.model.backbones.base import Bvp, Features, PixelWeights


class Track(NamedTuple):
    """Where the face is in each frame of one clip, or of a batch. Points are in the frames' pixels."""

    landmarks: Float[Tensor, "*batch frame landmark 2"]  # The four anchors come first.
    boxes: Float[Tensor, "*batch frame 4 2"]
    yaws_deg: Float[Tensor, "*batch frame"]
    rotations: Float[Tensor, "*batch frame 3 3"]
    valid: Bool[Tensor, "*batch frame"]

    @classmethod
    def of(cls, clip: TrackedClip) -> Self:
        arrays = clip.in_window(clip.landmarks), clip.in_window(clip.boxes), clip.yaws_deg, clip.rotations
        landmarks, boxes, yaws_deg, rotations = (torch.tensor(array).float() for array in arrays)
        return cls(landmarks, boxes, yaws_deg, rotations, torch.tensor(clip.valid))


class Prediction(NamedTuple):
    """The BVP signal, and what the losses need of the steps before it."""

    wave: Bvp
    features: Features
    faces: Float[Tensor, "batch frame 3 72 72"]  # the canonical frames
    facing: PixelWeights  # the Lambertian weights, whether or not the backbone was given them
