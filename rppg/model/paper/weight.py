"""The authors' Lambertian weight: W = sigmoid(8 ((R n)_z + 0.55)), for the normal n of a pixel's nearest landmark.

The authors store the 68 landmarks' normals and canonical positions in two tables that are not public. Ours are made
by their formulas from MediaPipe's mean face.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from rppg.faces.canonical.template import SIDE
from rppg.faces.mean_face import ANCHOR_INDICES, mean_positions
from rppg.model.paper.homography import fit_homography, grid_positions

MESH_INDICES = (
    *(127, 234, 93, 132, 58, 172, 136, 150, 152, 149, 176, 148, 377, 400, 378, 379, 365),  # jaw
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),  # eyebrows
    *(168, 6, 197, 195, 98, 97, 2, 326, 327),  # nose
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),  # eyes
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 81, 13, 311, 308, 402, 14, 178),  # lips
)
_SHARPNESS = 8
_OFFSET = 0.55


def mean_face_tables() -> tuple[Float[Tensor, "68 3"], Float[Tensor, "68 2"]]:
    """Return the landmarks' positions in space, and where the homography takes them in a frontal view."""
    vertices, anchors = (torch.from_numpy(mean_positions(indices)) for indices in (MESH_INDICES, ANCHOR_INDICES))
    mapped = F.pad(vertices[:, :2], (0, 1), value=1) @ fit_homography(anchors[:, :2]).T
    return vertices.float(), (mapped[:, :2] / mapped[:, 2:]).float()


def pixel_normals(vertices: Float[Tensor, "68 3"], positions: Float[Tensor, "68 2"]) -> Float[Tensor, "72 72 3"]:
    """Return each canonical pixel's normal, which points from the landmarks' centre to the nearest of them."""
    nearest = (grid_positions(SIDE)[:, :, None] - positions).square().sum(dim=-1).argmin(dim=-1)
    return F.normalize(vertices - vertices.mean(dim=0))[nearest]


def lambertian_weights(
    normals: Float[Tensor, "72 72 3"], rotations: Float[Tensor, "*batch 3 3"]
) -> Float[Tensor, "*batch 72 72"]:
    """Return the weights under the head's rotations, for which z points towards the camera."""
    cosines = torch.einsum("...k,hwk->...hw", rotations[..., 2, :], normals)
    return (_SHARPNESS * (cosines + _OFFSET)).sigmoid()
