"""Meshes of a head and a body, each a stack of rings on which a point has a height and an angle from the front.

Lengths are in eye spans, the distance between the eyes' outer corners. x runs to the image's right, y down from the
eyes, and z away from the camera.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from rppg.faces.mean_face import frontal_positions
from rppg.generated.randomness import Float32s
from vision.geometry.quads import Floats

CROWN_Y = -1.3
CHIN_Y = 1.3
NAPE_Y = 0.5
CHEST_Y = 3.5
# A profile maps a height to its ring's half-width and to the depths of its front and back.
_HEAD_PROFILE = PchipInterpolator(
    [CROWN_Y, -1.25, -1.05, -0.7, -0.25, 0.2, 0.6, 0.95, 1.17, 1.27, CHIN_Y],
    [
        [0.01, 0.25, 0.56, 0.77, 0.84, 0.82, 0.75, 0.60, 0.39, 0.19, 0.01],
        [0.04, -0.25, -0.62, -0.88, -0.98, -0.97, -0.98, -0.96, -0.93, -0.82, -0.66],
        [0.06, 0.36, 0.75, 1.00, 1.08, 0.98, 0.70, 0.30, -0.10, -0.45, -0.64],
    ],
    axis=1,
)
_BODY_PROFILE = PchipInterpolator(
    [NAPE_Y, 1.4, 1.7, 2.0, 2.4, CHEST_Y],
    [[0.55, 0.56, 0.8, 1.7, 2.15, 2.3], [-0.4, -0.38, -0.42, -0.6, -0.8, -1.0], [0.75, 0.75, 0.9, 1.1, 1.2, 1.3]],
    axis=1,
)
_HEAD_ANGLES = np.pi * (0.3 * np.linspace(-1, 1, 45) + 0.7 * np.linspace(-1, 1, 45) ** 3)  # Densest on the face
_HEAD_HEIGHTS = np.r_[CROWN_Y, -1.28, -1.22, -1.1, -0.95, -0.75, -0.55, np.linspace(-0.38, 1.22, 27), 1.27, CHIN_Y]
_BODY_HEIGHTS = np.r_[NAPE_Y, np.linspace(1.1, 2.5, 10), CHEST_Y]


class Mesh(NamedTuple):
    """A grid of vertices. Each field has the shape (ring, angle, coordinate)."""

    points: Float32s
    jaw_offsets: Float32s  # How far each point moves when the mouth opens fully
    normals: Float32s
    hull_normals: Float32s  # Without the nose and eye sockets, so that they tell how near a point is to the silhouette
    uv: Float32s  # From 0 to 1


class Face:
    """The random proportions of one face."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.mouth_y = rng.uniform(0.68, 0.8)
        self.nose_y = self.mouth_y * rng.uniform(0.54, 0.6)
        self.nose_length = rng.uniform(0.17, 0.28)
        self.nose_width = rng.uniform(0.1, 0.14)
        self.width = rng.uniform(0.98, 1.13)
        self.mouth_half_width = rng.uniform(0.26, 0.32)

    def midline_distance(self, heights: Floats, angles: Floats) -> Floats:
        """Return |x| on the front half of the head. It keeps growing behind, so that nothing is painted twice."""
        sines = np.where(np.abs(angles) < np.pi / 2, np.sin(angles), angles * 2 / np.pi)
        return np.asarray(np.abs(self.width * _HEAD_PROFILE(heights)[0] * sines))

    def mesh(self) -> Mesh:
        """Return the mesh of the whole head."""
        heights, angles = np.meshgrid(_HEAD_HEIGHTS, _HEAD_ANGLES, indexing="ij")
        hull = _ring_points(_HEAD_PROFILE, heights, angles) * [self.width, 1, 1]
        return _mesh(*self._points(heights, angles), hull, angles, v=(heights - CROWN_Y) / (CHIN_Y - CROWN_Y))

    def landmarks(self) -> tuple[Floats, Floats]:
        """Return the 3-D points and jaw offsets of the four anchors, of five that outline the face, and of the rest."""
        heights = np.array([0, 0, self.mouth_y, self.mouth_y, -0.68, 1.26, 0.1, 0.1, self.nose_y])
        x = np.array([-0.5, 0.5, self.mouth_half_width, -self.mouth_half_width, 0, 0, -0.75, 0.75, 0])
        mean_x, mean_y = frontal_positions().T
        other_heights = np.interp(mean_y[4:], [-1, 0, mean_y[2], CHIN_Y], [-1, 0, self.mouth_y, CHIN_Y])
        heights, x = np.r_[heights, other_heights], np.r_[x, mean_x[4:]]
        return self._points(heights, np.arcsin((x / (self.width * _HEAD_PROFILE(heights)[0])).clip(-0.97, 0.97)))

    def _points(self, heights: Floats, angles: Floats) -> tuple[Floats, Floats]:
        x = self.midline_distance(heights, angles)

        def bump(centre_x: float, centre_y: float, radius_x: float, radius_y: float | Floats) -> Floats:
            return np.exp(-(((x - centre_x) / radius_x) ** 2) - ((heights - centre_y) / radius_y) ** 2)

        nose = self.nose_length * bump(0, self.nose_y, self.nose_width, np.where(heights < self.nose_y, 0.3, 0.09))
        cheeks = 0.07 * bump(0.48, 0.33, 0.22, 0.22)
        lips = 0.05 * bump(0, self.mouth_y, 0.28, 0.12)
        brows = 0.05 * bump(0.35, -0.22, 0.3, 0.1)
        eye_sockets = 0.08 * bump(0.3, 0, 0.2, 0.13)
        points = _ring_points(_HEAD_PROFILE, heights, angles) * [self.width, 1, 1]
        points[..., 2] -= nose + cheeks + lips + brows - eye_sockets
        jaw_weights = (0.5 + (heights - self.mouth_y) / (0.06 + 0.5 * x)).clip(0, 1) * np.exp(-(x**2) / 0.4)
        return points, jaw_weights[..., None] * [0, 0.14, 0.04]


def body_mesh() -> Mesh:
    """Return the mesh of the neck and shoulders, which all subjects share."""
    heights, angles = np.meshgrid(_BODY_HEIGHTS, np.linspace(-2, 2, 21), indexing="ij")
    points = _ring_points(_BODY_PROFILE, heights, angles)
    return _mesh(points, np.zeros_like(points), points, angles, v=(heights - NAPE_Y) / (CHEST_Y - NAPE_Y))


def _ring_points(profile: PchipInterpolator, heights: Floats, angles: Floats) -> Floats:
    half_width, front, back = profile(heights)
    depths = (front + back) / 2 - (back - front) / 2 * np.cos(angles) * (1 + 0.18 * np.sin(angles) ** 2)
    return np.stack([half_width * np.sin(angles), heights, depths], axis=-1)


def _mesh(points: Floats, jaw_offsets: Floats, hull: Floats, angles: Floats, v: Floats) -> Mesh:
    uv = np.stack([angles / (2 * np.pi) + 0.5, v], axis=-1)
    return Mesh(*(part.astype(np.float32) for part in (points, jaw_offsets, _normals(points), _normals(hull), uv)))


def _normals(points: Floats) -> Floats:
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    return np.asarray(normals / np.linalg.norm(normals, axis=-1, keepdims=True))
