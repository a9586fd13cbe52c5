"""MediaPipe's face mesh of 468 landmarks, and the anchors, pose and bounding box that are read from it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rppg.faces.canonical.framing import box_around
from rppg.faces.detector import MARGIN, Region, roll_angle
from rppg.faces.mean_face import TRACKED_INDICES, mean_positions
from vision.geometry.quads import Floats
from vision.io.frame_source import FramePixels, to_255_scale

_SIDE = 192  # of the network's input
_MEAN_SHAPE = mean_positions(TRACKED_INDICES) - mean_positions(TRACKED_INDICES).mean(axis=0)
_LEFT_EYE_AND_TEMPLE = [33, 234]
_RIGHT_EYE_AND_TEMPLE = [263, 454]


class Mesh(NamedTuple):
    """One face's landmarks."""

    points: Floats  # (468, 3) in pixels, with z growing away from the camera
    presence: float = 1  # The model's logit that this is a face

    @property
    def landmarks(self) -> Floats:
        """The points of `TRACKED_INDICES`."""
        return self.points[TRACKED_INDICES, :2]

    @property
    def anchors(self) -> Floats:
        return self.landmarks[:4]

    @property
    def rotation(self) -> Floats:
        """The rotation that best takes the mean face to this one (Kabsch 1976), with y up and z towards the camera."""
        left, _, right = np.linalg.svd((self.points[TRACKED_INDICES, :] * [1, -1, -1]).T @ _MEAN_SHAPE)
        return np.asarray(left * [1, 1, np.linalg.det(left @ right)] @ right)

    @property
    def yaw_deg(self) -> float:
        """The head's yaw, which is positive when the nose points to the image's right."""
        x, y, z = self.points[_RIGHT_EYE_AND_TEMPLE].sum(axis=0) - self.points[_LEFT_EYE_AND_TEMPLE].sum(axis=0)
        return math.degrees(math.atan2(z, math.hypot(x, y)))

    @property
    def region(self) -> Region:
        """Where to fit the mesh in the next frame."""
        box = box_around(self.points[:, :2])
        return Region(box[:2], MARGIN * float(box[2]), roll_angle(*self.anchors[:2]))


def fit_mesh(network: cv2.dnn.Net, pixels: FramePixels, region: Region) -> Mesh | None:
    """Return the landmarks of the face in `region`, or None if there is none."""
    scale = region.side / _SIDE
    cosine = scale * math.cos(region.angle)
    sine = scale * math.sin(region.angle)
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    # OpenCV puts pixel centres at whole numbers.
    image_from_crop = np.column_stack([rotation, region.centre - 0.5 + rotation @ np.full(2, 0.5 - _SIDE / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(pixels, image_from_crop, (_SIDE, _SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    network.setInput(cv2.dnn.blobFromImage(to_255_scale(crop, pixels), 1 / 255))
    output, presence_logit = network.forward(["conv2d_21", "conv2d_31"])  # OpenCV 4 and 5 order them differently.
    if not presence_logit.item() > 0:
        return None
    points = np.asarray(output, np.float64).reshape(-1, 3)
    in_image = (points[:, :2] - _SIDE / 2) @ rotation.T + region.centre
    return Mesh(np.column_stack([in_image, points[:, 2] * scale]), float(presence_logit.item()))
