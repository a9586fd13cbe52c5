"""The ablations' alignments: a similarity and a box crop. Each is four points that stand in for the anchors."""

from typing import Literal

import numpy as np

from rppg.faces.canonical.homography import ANCHORS
from rppg.faces.canonical.template import FPS, SIDE
from vision.geometry.quads import Floats

Warp = Literal["homography", "similarity", "box", "mesh"]
Framing = Warp | Literal["fixed box"]
_BOX_MARGIN = 1.5
# A similarity takes (x, y) to (ax − by + c, bx + ay + d). The projection is the least-squares fit of a, b, c and d.
_DESIGN = np.array([row for x, y in ANCHORS for row in ([x, -y, 1, 0], [y, x, 0, 1])])
SIMILARITY_PROJECTION: Floats = _DESIGN @ np.linalg.pinv(_DESIGN)


def similarity_points(anchors: Floats) -> Floats:
    """Return the nearest points that are only a shifted, rotated and scaled copy of the canonical anchors."""
    return (anchors.reshape(-1, 8) @ SIMILARITY_PROJECTION).reshape(anchors.shape)


def box_around(points: Floats) -> Floats:
    """Return the centre and the longer side, of shape (..., 3), of the bounding box of points (..., point, 2)."""
    low = points.min(axis=-2)
    high = points.max(axis=-2)
    return np.concatenate([(low + high) / 2, (high - low).max(axis=-1, keepdims=True)], axis=-1)


def box_points(boxes: Floats) -> Floats:
    """Return the points that give FactorizePhys's crop: the square `box_around` the face, enlarged 1.5 times."""
    return boxes[..., None, :2] + _BOX_MARGIN * boxes[..., None, 2:] * (ANCHORS / SIDE - 0.5)


def held_boxes(boxes: Floats, first: int = 0) -> Floats:
    """Return `box_points` of a box that is renewed every 30 frames, as FactorizePhys's is, from frame `first` on."""
    frames = np.arange(len(boxes))
    return box_points(boxes[(frames - (frames - first) % FPS).clip(0)])
