"""What structure from motion finds: cameras and points, in a form that suits images of any size."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vision.geometry.distortion import Distortion, distortion_from
from vision.io.atomic import atomic_file

MIN_IMAGES = 3


@dataclass(frozen=True)
class Solution:
    """Lengths in an image are fractions of its long side, and places in it are measured from its centre."""

    numbers: NDArray[np.int64]  # The position of each image in the footage, in rising order
    times: NDArray[np.float64]
    world_from_camera: NDArray[np.float64]  # (image, 4, 4), with OpenCV camera axes
    lenses: NDArray[np.float64]  # (image, 2): the focal length, and the coefficient of radial distortion
    points: NDArray[np.float64]  # (point, 3), of what stands still
    observers: NDArray[np.int64]  # (observation, 2): an image, and a point that it sees
    observed: NDArray[np.float64]  # (observation, 2): where it sees it
    moves: bool | None = None  # Whether something in the scene moves. Photographs do not tell.
    warnings: tuple[str, ...] = ()

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            arrays = dict(stored)
        moves = bool(arrays.pop("moves")) if "moves" in arrays else None
        warnings = tuple(arrays.pop("warnings").tolist())
        return cls(**arrays, moves=moves, warnings=warnings)

    def save(self, path: Path) -> None:
        with atomic_file(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **{name: value for name, value in asdict(self).items() if value is not None})

    @property
    def travels(self) -> bool:
        """Whether the camera leaves its place. If not, the points' distances are arbitrary."""
        return bool(np.ptp(self.world_from_camera[:, :3, 3], axis=0).any())

    def intrinsics_px(self, image: int, size_hw: tuple[int, int]) -> tuple[float, float, float, float]:
        """Return fx, fy, cx and cy for an image at some size."""
        focal_px = float(self.lenses[image, 0]) * max(size_hw)
        return focal_px, focal_px, size_hw[1] / 2, size_hw[0] / 2

    def distortion(self, image: int) -> Distortion | None:
        return distortion_from([float(self.lenses[image, 1]), 0, 0, 0])

    def errors(self) -> NDArray[np.float64]:
        """Return how far each observation is from where its camera sees its point."""
        images, points = self.observers.T
        poses = self.world_from_camera[images]
        local = np.einsum("oji,oj->oi", poses[:, :3, :3], self.points[points] - poses[:, :3, 3])
        plane = local[:, :2] / local[:, 2:]
        focal, distortion = self.lenses[images].T
        projected = plane * (focal * (1 + distortion * np.square(plane).sum(axis=1)))[:, None]
        return np.asarray(np.linalg.norm(projected - self.observed, axis=1))

    def describe_reach(self) -> str:
        """Say how the camera moved, and so how far a novel view can."""
        _, _, forwards, centres = self.world_from_camera[:, :3].transpose(2, 0, 1)
        if self.travels:
            images, points = self.observers.T
            distance = np.median(np.linalg.norm(self.points[points] - centres[images], axis=1))
            farthest = centres[np.linalg.norm(centres - centres[0], axis=1).argmax()]
            reach = np.linalg.norm(centres - farthest, axis=1).max() / distance
            percent = f"{100 * reach:.{int(reach < 0.02)}f}%"
            advice = " Walk further for more." if reach < 0.1 else ""
            return f"The camera travels {percent} of its distance from the scene, and a view can move as far.{advice}"
        advice = "Walk while you film to get depth."
        if not np.ptp(forwards, axis=0).any():
            return f"The camera stands still, so a view cannot move. {advice}"
        widest = forwards[(forwards @ forwards[0]).argmin()]
        angle_deg = math.degrees(math.acos(np.clip((forwards @ widest).min(), -1, 1)))
        angle = f"{angle_deg:.{int(angle_deg < 2)}f} degrees"
        return f"The camera only turns, by {angle}, so a view can turn but not move. {advice}"

    def describe_motion(self) -> str:
        """Say what was found out about motion, and what follows from it."""
        if self.moves is None:
            return "The images are too far apart to tell whether anything moves, so the scene is taken to be static."
        return "Something moves, so the scene is dynamic." if self.moves else "Nothing moves, so the scene is static."
