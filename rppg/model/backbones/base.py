"""What training and inference ask of a backbone."""

import pkgutil
from abc import ABC, abstractmethod

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor, nn

from rppg.faces.canonical.lambertian import lambertian_weights
from rppg.faces.canonical.template import ROIS, Patch
from rppg.model.backbones import BACKBONES
from rppg.model.config import NetworkConfig
from vision.core.errors import InputError, first_line
from vision.geometry.quads import Floats

Frames = Float[Tensor, "batch 3 frame 72 72"]  # RGB from 0 to 255, 30 a second
PixelWeights = Float[Tensor, "batch frame 72 72"]  # Lambertian weights from 0 to 1
Features = Float[Tensor, "batch channel step height width"]  # A step lies between two frames.
Bvp = Float[Tensor, "batch step"]
_WEIGHT_FLOOR = 0.1  # for a pixel that faces away from the camera


class Backbone(nn.Module, ABC):
    """Maps T + 1 canonical frames to T values of a BVP signal, through a feature map that the ROI loss reads."""

    roi_cells: tuple[Patch, ...] = ROIS  # Where the ROIs lie in the feature map. Override it unless that is 72 × 72.
    activation_checkpointing = False  # Training sets this, and a backbone may honour it to save memory.

    def __init__(self, config: NetworkConfig, dropout: float) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def features(self, frames: Frames, weights: PixelWeights | None = None) -> Features:
        """Return the feature map of the frames. Start with `frame_differences`, which applies the weights."""

    @abstractmethod
    def bvp(self, features: Features) -> Bvp:
        """Return the BVP signal of a feature map. It rises with blood volume, as a contact sensor's does."""

    def forward(self, frames: Frames, weights: PixelWeights | None = None) -> Bvp:
        return self.bvp(self.features(frames, weights))

    @torch.inference_mode()
    def predict(self, faces: NDArray[np.float32], yaws_deg: Floats) -> Floats:
        """Return the BVP signal of one clip of shape (time, 72, 72, 3). With NaN yaws, no pixel is weighted."""
        frames = torch.from_numpy(faces).to(next(self.parameters()).device).movedim(-1, 0)[None]
        weights = None
        if self.config.weighs_pixels and not np.isnan(yaws_deg).any():
            weights = torch.stack([frames.new_tensor(lambertian_weights(yaw)) for yaw in yaws_deg])[None]
        return self.forward(frames, weights)[0].cpu().numpy().astype(np.float64)


def build_backbone(config: NetworkConfig, dropout: float = 0) -> Backbone:
    """Return a new backbone of the kind that `config` names."""
    try:
        kind = pkgutil.resolve_name(BACKBONES.get(config.backbone, config.backbone))
    except (ImportError, AttributeError, ValueError) as error:
        cause = f"The backbone {config.backbone} cannot be imported ({first_line(error)})."
        raise InputError(f"{cause} Install its package, or add its folder to PYTHONPATH.") from error
    if not (isinstance(kind, type) and issubclass(kind, Backbone)):
        raise InputError(f"{config.backbone} is not a subclass of rppg.model.backbones.base.Backbone.")
    return kind(config, dropout)


def frame_differences(frames: Frames, weights: PixelWeights | None) -> Features:
    """Return (0.1 + 0.9 W[t + 1]) · (C[t + 1] − C[t]) for frames C and Lambertian weights W. The formula is ours."""
    differences = frames[:, :, 1:] - frames[:, :, :-1]
    if weights is None:
        return differences
    # Weighting the frames instead would turn the weights' own change, which is head motion, into signal.
    return differences * (_WEIGHT_FLOOR + (1 - _WEIGHT_FLOOR) * weights[:, None, 1:])
