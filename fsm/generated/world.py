"""A world of textured, moving shapes, and its rendering. Time runs from 0 to 1, and y points down."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from fsm.generated.raycast import ROOM, SUPERSAMPLING, Array, Floats, intersect, shade
from fsm.generated.shadows import shadow_cover
from fsm.generated.textures import TEXTURE_COUNT, TEXTURE_SIZE, mipmapped_texture


class Material(NamedTuple):
    """A surface whose albedo is `colour + palette @ texel`. `uv_scale` is in texels per unit of length."""

    colour: Floats
    palette: Floats
    uv_offset: Floats
    uv_scale: float
    gloss: float
    texture: int
    reflection_depth: float = 0.0  # The texture seems to lie this far behind the surface, as in a window.


class Shape(NamedTuple):
    """A primitive: an ellipsoid, a box or a room. `rotation` and `spin` (per unit of time) are rotation vectors."""

    kind: int
    centre: ArrayLike
    half_size: ArrayLike
    material: Material
    rotation: ArrayLike = (0, 0, 0)
    velocity: ArrayLike = (0, 0, 0)  # The shape passes through `centre` at time 0.5.
    sway: ArrayLike = (0, 0, 0)  # The amplitude of one period of a sine
    spin: ArrayLike = (0, 0, 0)


# The kernels read both classes as NumPy records.
_MATERIAL_RECORD = list(zip(Material._fields, ["3f8", "(3,3)f8", "2f8", "f8", "f8", "i8", "f8"], strict=True))
_SHAPE_RECORD = np.dtype(list(zip(Shape._fields, ["i8", "3f8", "3f8", _MATERIAL_RECORD, *["3f8"] * 4], strict=True)))
_VISIBLE_SHADOW = 0.06
_CUBE_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))


class Jointed(Protocol):
    """A group of shapes that has its own rule for where each is at a time."""

    @property
    def parts(self) -> list[Shape]: ...

    def pose(self, time: float) -> tuple[Floats, Floats]:
        """Return the centre and the rotation matrix of each part."""


class RenderedFrames(NamedTuple):
    """Antialiased images, and the inverse depth of one ray in each pixel, which is 0 where it hits nothing."""

    images: Float[Tensor, "view 3 height width"]
    inverse_depths: Float[Tensor, "view height width"]
    subjects: Float[Tensor, "view height width"]  # The fraction of each pixel that moving shapes cover
    shadows: Float[Tensor, "view height width"]  # The fraction of its light that their shadows take

    @property
    def changed(self) -> Float[Tensor, "view height width"]:
        """A mask of the moving shapes together with their visible shadows."""
        return torch.maximum(self.subjects, (self.shadows / _VISIBLE_SHADOW - 0.5).clamp(0, 1))


@dataclass(frozen=True)
class World:
    """Shapes that are lit by ambient light and by one point light, which is half as bright at `lamp_range`."""

    shapes: list[Shape]
    lamp: Floats
    background: Floats = field(default_factory=lambda: np.ones(3))
    lamp_range: float = 20.0
    ambient: float = 0.6
    figures: Sequence[Jointed] = ()
    shadow_strength: float = 0.0  # Only moving shapes cast shadows. Those of the others would be like any texture.
    shadow_softness: float = 0.5

    def render(
        self,
        world_from_camera: Float[Tensor, "view 4 4"],
        intrinsics_px: Float[Tensor, "view 4"],
        times: Float[Tensor, " view"],
        size_hw: tuple[int, int],
    ) -> RenderedFrames:
        """Render each camera at its own time."""
        images = np.empty((len(times), *size_hw, 3), np.float32)
        maps = np.empty((3, len(times), *size_hw), np.float32)
        ys, xs = ((np.arange(side * SUPERSAMPLING) + 0.5) / SUPERSAMPLING for side in size_hw)
        cameras = zip(world_from_camera.numpy(), intrinsics_px.tolist(), times.tolist(), strict=True)
        for view, (pose, (fx, fy, cx, cy), time) in enumerate(cameras):
            images[view], maps[:, view] = self._render_view(pose, time, (xs - cx) / fx, (ys - cy) / fy)
        channels_first = torch.from_numpy(images).permute(0, 3, 1, 2)
        return RenderedFrames(channels_first.clamp(0, 1), *torch.from_numpy(maps))

    def without_motion(self) -> "World":
        """Return what stands still."""
        still = [shape for shape, moves in zip(self.shapes, self._moving, strict=False) if not moves]
        return replace(self, shapes=still, figures=(), shadow_strength=0)

    def shapes_clear_of(self, points: Floats, margin: float) -> list[Shape]:
        """Return any room, and the shapes whose boxes stay `margin` away from all `points` as they travel."""
        shapes, rotations = self._records
        shapes, rotations = shapes[: len(self.shapes)], rotations[: len(self.shapes)]
        local_points = np.einsum("sji,spj->spi", rotations, points - shapes["centre"][:, None])
        outside = np.maximum(np.abs(local_points) - shapes["half_size"][:, None], 0)
        gaps = np.linalg.norm(outside, axis=-1).min(axis=1) - np.linalg.norm(shapes["velocity"], axis=-1) / 2
        return [shape for shape, gap in zip(self.shapes, gaps, strict=True) if gap > margin or shape.kind == ROOM]

    def _render_view(self, pose: Floats, time: float, xs: Floats, ys: Floats) -> tuple[Array, Floats]:
        shapes, rotations = self._records
        centres = shapes["centre"] + (time - 0.5) * shapes["velocity"] + math.sin(2 * math.pi * time) * shapes["sway"]
        if shapes["spin"].any():
            rotations = Rotation.from_rotvec(time * shapes["spin"]).as_matrix() @ rotations
        if self.figures:
            part_centres, part_rotations = zip(*(figure.pose(time) for figure in self.figures), strict=True)
            centres = np.concatenate([centres[: len(self.shapes)], *part_centres])
            rotations = np.concatenate([rotations[: len(self.shapes)], *part_rotations])
        # Everything below is in the camera's frame.
        centres = (centres - pose[:3, 3]) @ pose[:3, :3]
        inverse_rotations = (pose[:3, :3].T @ rotations).mT
        shape_from_camera = np.concatenate([inverse_rotations, -inverse_rotations @ centres[..., None]], axis=2)
        transforms = np.ascontiguousarray(shape_from_camera / shapes["half_size"][..., None])
        corners = (_CUBE_CORNERS * shapes["half_size"][:, None]) @ inverse_rotations + centres[:, None]
        light = (self.lamp - pose[:3, 3]) @ pose[:3, :3], self.lamp_range, self.ambient, self.background
        hits, depths = intersect(shapes, transforms, _ray_bounds(corners, xs, ys), xs, ys)
        image = shade(shapes, transforms, self._textures, light, (xs, ys, hits, depths))
        first_rays = np.s_[::SUPERSAMPLING, ::SUPERSAMPLING]
        inverse_depth = (hits[first_rays] >= 0) / depths[first_rays]
        moving = self._moving[hits] & (hits >= 0)
        subject = moving.reshape(len(image), SUPERSAMPLING, -1, SUPERSAMPLING).mean(axis=(1, 3))
        shadow = np.zeros_like(subject)
        if self.shadow_strength:
            first_xs, first_ys = (np.ascontiguousarray(axis[::SUPERSAMPLING]) for axis in (xs, ys))
            rays = first_xs, first_ys, hits[first_rays].copy(), depths[first_rays].copy()
            cover = shadow_cover(transforms, np.flatnonzero(self._moving), light[0], self.shadow_softness, rays)
            shadow = self.shadow_strength * cover
        return image * (1 - shadow[..., None]), np.stack([inverse_depth, subject, shadow])

    @cached_property
    def _all_shapes(self) -> list[Shape]:
        return [*self.shapes, *(part for figure in self.figures for part in figure.parts)]

    @cached_property
    def _moving(self) -> Array:
        """Whether each of `_all_shapes` moves."""
        shapes, _ = self._records
        moving = np.asarray(np.hstack([shapes["velocity"], shapes["sway"], shapes["spin"]]).any(axis=1))
        moving[len(self.shapes) :] = True
        return moving

    @cached_property
    def _records(self) -> tuple[Array, Floats]:
        """The shapes as records, and their rotation matrices at time 0."""
        shapes = np.array(self._all_shapes, _SHAPE_RECORD)
        return shapes, Rotation.from_rotvec(shapes["rotation"]).as_matrix()

    @cached_property
    def _textures(self) -> tuple[Array, Array]:
        """The textures in use, and each shape's index among them."""
        numbers, indices = np.unique([shape.material.texture for shape in self._all_shapes], return_inverse=True)
        return np.stack([mipmapped_texture(number) for number in numbers.tolist()]), indices


def random_material(rng: np.random.Generator, *, plain_probability: float = 0.2, vivid: bool = False) -> Material:
    """Return a random material. Unless `vivid`, it is usually greyish and often almost plain, as real ones are."""
    colour = rng.uniform(0.08, 0.9) + rng.normal(0, 0.2 if vivid or rng.random() < 0.25 else 0.05, 3)
    contrast = log_uniform(rng, 0.002, 0.02) if rng.random() < plain_probability else log_uniform(rng, 0.025, 0.22)
    contrast = max(contrast, 0.09) if vivid else contrast
    luminance = rng.normal(1, 0.12, (3, 1))
    chrominance = rng.normal(0, log_uniform(rng, 0.03, 0.5), (3, 2))
    palette = contrast * np.hstack([luminance, chrominance])
    uv_scale = log_uniform(rng, 20, 60 if vivid else 200)
    gloss = rng.uniform(0, 0.6) if rng.random() < 0.3 else 0
    uv_offset = rng.uniform(0, TEXTURE_SIZE, 2)
    return Material(colour.clip(0.03, 1), palette, uv_offset, uv_scale, gloss, int(rng.integers(TEXTURE_COUNT)))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a number between `low` and `high` whose logarithm is uniformly distributed."""
    return float(low * (high / low) ** rng.random())


def _ray_bounds(corners: Floats, xs: Floats, ys: Floats) -> Array:
    """For each box's corners in the camera's frame, return the left, top, right and bottom of the rays to test."""
    depths = corners[..., 2:]
    projected = corners[..., :2] / np.maximum(depths, 1e-9)
    crosses_camera_plane = depths.min(axis=1) <= 0
    low = np.where(crosses_camera_plane, -np.inf, projected.min(axis=1))
    high = np.where(crosses_camera_plane, np.inf, projected.max(axis=1))
    edges = [np.searchsorted(rays, ends[:, axis]) for ends in (low, high) for axis, rays in enumerate((xs, ys))]
    return np.where(depths.max(axis=1) > 0, np.stack(edges, axis=1), 0)
