"""A random world, and the path of the camera that films it. Time runs from 0 to 1, and y points down."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from fsm.generated.raycast import BOX, ROOM, SPHERE, Floats, cast
from fsm.generated.textures import random_texture
from vision.geometry.poses import look_along

_ROOM_HALF_SIZE, _FLOOR = (6.5, 4.0, 6.5), 1.6


class Footage(NamedTuple):
    images: Float[Tensor, "view 3 height width"]
    depths: Float[Tensor, "view height width"]


@dataclass(frozen=True)
class World:
    """The arrays have a row for each object."""

    shapes: np.typing.NDArray[np.int64]
    textures: np.typing.NDArray[np.float32]
    half_sizes: Floats
    centres: Floats
    velocities: Floats
    sways: Floats
    orientations: Rotation
    spins: Floats
    towards_light: Floats

    def film(
        self,
        world_from_camera: Float[Tensor, "view 4 4"],
        intrinsics_px: Float[Tensor, "view 4"],
        times: Float[Tensor, " view"],
        size_hw: tuple[int, int],
    ) -> Footage:
        images = np.zeros((len(times), *size_hw, 3), np.float32)
        depths = np.empty((len(times), *size_hw), np.float32)
        for view, (pose, time) in enumerate(zip(world_from_camera.numpy(), times.tolist(), strict=True)):
            centres = self.centres + (time - 0.5) * self.velocities + math.sin(2 * math.pi * time) * self.sways
            unturn = (Rotation.from_rotvec(time * self.spins) * self.orientations).inv().as_matrix()
            offsets = np.concatenate(
                [np.tile(pose[:3, :3], (len(centres), 1, 1)), (pose[:3, 3] - centres)[..., None]], 2
            )
            shape_from_camera = unturn @ offsets / self.half_sizes[..., None]
            light = unturn @ self.towards_light
            cast(
                self.shapes,
                shape_from_camera,
                light,
                self.textures,
                intrinsics_px[view].numpy(),
                images[view],
                depths[view],
            )
        return Footage(torch.from_numpy(images).permute(0, 3, 1, 2).clamp(0, 1), torch.from_numpy(depths))


@dataclass(frozen=True)
class CameraPath:
    """An arc around the objects. Each pair holds the values at its start and end."""

    azimuths: tuple[float, float]
    elevations: tuple[float, float]
    distances: tuple[float, float]
    aim: Floats
    field_of_view: float

    def poses(self, progress: Floats, detours: Floats | None = None) -> Float[Tensor, "view 4 4"]:
        """`detours`, a row for each view, add to the azimuth, elevation and distance."""
        ends = np.array([self.azimuths, self.elevations, self.distances])
        places = ends[:, 0] + progress[:, None] * (ends[:, 1] - ends[:, 0])
        azimuth, elevation, distance = (places if detours is None else places + detours).T
        outwards = np.stack(
            [np.sin(azimuth) * np.cos(elevation), -np.sin(elevation), -np.cos(azimuth) * np.cos(elevation)], 1
        )
        centres = torch.from_numpy(distance[:, None] * outwards)
        return look_along(centres, torch.from_numpy(self.aim) - centres, centres.new_tensor([0, 1, 0]))

    def intrinsics_px(self, size_hw: tuple[int, int], views: int) -> Float[Tensor, "view 4"]:
        focal = min(size_hw) / (2 * math.tan(self.field_of_view / 2))
        return torch.tensor([[focal, focal, size_hw[1] / 2, size_hw[0] / 2]] * views, dtype=torch.float64)


def random_world(rng: np.random.Generator) -> World:
    """Three to six ellipsoids and boxes in a room; most of them drift, sway and spin."""
    count = int(rng.integers(3, 7))
    moving = (rng.random((count, 1)) < 0.7) | (np.arange(count)[:, None] == 0)

    def after_the_room(room: tuple[float, float, float], objects: Floats) -> Floats:
        return np.vstack([room, objects])

    light = rng.normal(size=3) + np.array([0, -1.5, 0])
    return World(
        shapes=np.array([ROOM, *rng.choice([SPHERE, BOX], count)]),
        textures=np.stack([random_texture(rng, rng.uniform(0.15, 0.95, 3)) for _ in range(count + 1)]),
        half_sizes=after_the_room(
            _ROOM_HALF_SIZE, rng.uniform(0.3, 0.6, (count, 1)) * rng.uniform(0.7, 1.3, (count, 3))
        ),
        centres=after_the_room((0, _FLOOR - _ROOM_HALF_SIZE[1], 0), rng.uniform(-1, 1, (count, 3)) * [1.1, 0.8, 1.1]),
        velocities=after_the_room((0, 0, 0), moving * rng.uniform(-1, 1, (count, 3))),
        sways=after_the_room((0, 0, 0), moving * rng.uniform(-0.12, 0.12, (count, 3))),
        orientations=Rotation.from_rotvec(after_the_room((0, 0, 0), rng.normal(size=(count, 3)))),
        spins=after_the_room((0, 0, 0), moving * rng.normal(0, 0.6, (count, 3))),
        towards_light=light / np.linalg.norm(light),
    )


def random_path(rng: np.random.Generator) -> CameraPath:
    start, sweep = rng.uniform(0, 2 * math.pi), rng.choice([-1, 1]) * math.radians(rng.uniform(15, 60))
    return CameraPath(
        azimuths=(start, start + sweep),
        elevations=(rng.uniform(0.05, 0.35), rng.uniform(0.05, 0.35)),
        distances=(rng.uniform(3.9, 4.7), rng.uniform(3.9, 4.7)),
        aim=rng.uniform(-0.25, 0.25, 3),
        field_of_view=math.radians(rng.uniform(42, 60)),
    )
