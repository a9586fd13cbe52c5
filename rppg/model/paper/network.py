"""The authors' network: crops are warped and weighted, and then differenced by FactorizePhys."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from rppg.faces.canonical.template import SIDE
from rppg.faces.clip import TrackedClip
from rppg.model.backbones.base import Backbone
from rppg.model.paper.homography import chunk_homographies, warp, whole_pixels
from rppg.model.paper.weight import lambertian_weights, mean_face_tables, pixel_normals
from rppg.model.records import Prediction, Track
from vision.core.errors import InputError
from vision.geometry.quads import Floats


class PaperNetwork(nn.Module):
    """Predicts the differences of the BVP signal from the crops of a `FixedBox`."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.normals: Tensor
        self.register_buffer("normals", pixel_normals(*mean_face_tables()), persistent=False)

    def forward(self, frames: Tensor, track: Track) -> Prediction:
        """Predict T values from T + 1 frames of shape (batch, frame, 3, 72, 72). The last is no part of the chunk."""
        if frames.shape[-2:] != (SIDE, SIDE):
            raise InputError("The paper's formulas need its crops. Give `pulse_data` the module's `network`.")
        crops = frames.to(track.landmarks.dtype).transpose(1, 2)
        crops = _diff_normalize(crops) if self.backbone.config.diff_normalized else crops[:, :, :-1]
        anchors = whole_pixels(track.landmarks[:, :-1, :4])
        return self.predict_chunk(crops, anchors, track.rotations[:, :-1], track.valid[:, :-1])

    @torch.inference_mode()
    def predict(self, clip: TrackedClip) -> Floats:
        """Return one value for each frame of a chunk."""
        padded = [*range(len(clip)), -1]
        frames, *track = (
            rows[padded][None].to(self.normals.device) for rows in (torch.tensor(clip.frames), *Track.of(clip))
        )
        return self.forward(frames.movedim(-1, 2), Track(*track)).wave[0].cpu().numpy().astype(np.float64)

    def predict_chunk(
        self, crops: Float[Tensor, "batch 3 frame 72 72"], anchors: Tensor, rotations: Tensor, valid: Tensor
    ) -> Prediction:
        """Predict T values from T frames, whose last is repeated. Anchors run from 0 to 1."""
        config = self.backbone.config
        padded = [*range(crops.shape[2]), -1]
        faces = crops[:, :, padded]
        with torch.autocast(crops.device.type, enabled=False):  # The pulse is finer than half precision.
            if config.warp == "homography":
                faces = warp(faces, chunk_homographies(anchors[:, padded]), valid[:, padded])
            weights = lambertian_weights(self.normals, rotations[:, padded])
            weighted = faces * weights[:, None] if config.lambertian else faces
        features = self.backbone.features(weighted.contiguous(memory_format=torch.channels_last_3d))
        return Prediction(self.backbone.bvp(features), features, faces.transpose(1, 2), weights)


def _diff_normalize(crops: Float[Tensor, "batch 3 frame 72 72"]) -> Tensor:
    """Return the rPPG-Toolbox's `DiffNormalized` frames, which are one fewer."""
    ratios = crops.diff(dim=2) / (crops[:, :, 1:] + crops[:, :, :-1] + 1e-7)
    return ratios / (ratios.std(dim=(1, 2, 3, 4), keepdim=True) + 1e-12)
