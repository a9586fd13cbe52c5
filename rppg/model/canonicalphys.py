"""A differentiable warp and a Lambertian weight in front of a backbone, by our formulas. `paper` has the authors'."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Shaped
from torch import Tensor, nn

from rppg.faces.canonical.framing import SIMILARITY_PROJECTION
from rppg.faces.canonical.homography import canonical_frames
from rppg.faces.canonical.lambertian import NORMALS_XZ
from rppg.faces.canonical.mesh import spline_weights
from rppg.model.backbones.base import Backbone
from rppg.model.records import Prediction, Track

Clips = Shaped[Tensor, "batch frame 3 height width"]


class CanonicalPhys(nn.Module):
    """The network for training. Under a homography, a canonical pixel is the mean of `samples`² bilinear samples."""

    def __init__(self, backbone: Backbone, samples: int = 3) -> None:
        super().__init__()
        self._samples = samples
        self.backbone = backbone

    def forward(self, frames: Clips, track: Track) -> Prediction:
        """Predict from RGB frames of 0 to 255. Gradients reach each input that is used."""
        config = self.backbone.config
        with torch.autocast(frames.device.type, enabled=False):  # The pulse is finer than half precision.
            faces = mesh_frames(frames, track.landmarks) if config.warp == "mesh" else self._align(frames, track)
            lambertian = lambertian_weights(track.yaws_deg)
        features = self.backbone.features(faces.transpose(1, 2), lambertian if config.weighs_pixels else None)
        return Prediction(self.backbone.bvp(features), features, faces, lambertian)

    def _align(self, frames: Clips, track: Track) -> Tensor:
        anchors = track.landmarks[:, :, :4]
        similarity = (anchors.flatten(-2) @ torch.from_numpy(SIMILARITY_PROJECTION).to(anchors)).view_as(anchors)
        points = {"homography": anchors, "similarity": similarity, "box": track.boxes}[self.backbone.config.warp]
        return canonical_frames(frames, points, self._samples)


def mesh_frames(frames: Clips, landmarks: Float[Tensor, "batch frame landmark 2"]) -> Tensor:
    """Return what `faces.canonical.mesh` gives for a face no larger than the canonical one, with gradients."""
    positions = torch.einsum("hwk,nkd->nhwd", torch.from_numpy(spline_weights()).to(landmarks), landmarks.flatten(0, 1))
    grid = 2 * positions / positions.new_tensor(frames.shape[:-3:-1]) - 1
    faces = F.grid_sample(frames.flatten(0, 1).to(grid.dtype), grid, padding_mode="border", align_corners=False)
    return torch.unflatten(faces.contiguous(memory_format=torch.channels_last), 0, frames.shape[:2])


def lambertian_weights(yaw_deg: Float[Tensor, " *batch"]) -> Float[Tensor, "*batch 72 72"]:
    """Return `faces.canonical.lambertian`'s weights, with gradients. A yaw that is not finite counts as frontal."""
    yaw = torch.pi / 180 * torch.where(yaw_deg.isfinite(), yaw_deg, 0)[..., None, None]
    normal_x, normal_z = torch.from_numpy(NORMALS_XZ).to(yaw)
    return torch.clamp_min(normal_z * yaw.cos() - normal_x * yaw.sin(), 0)
