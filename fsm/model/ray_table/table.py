"""The ray table: levels of linear fast weights that map a ray to its depth, and then to its colour.

A ray's address is its camera's centre, a point along it, and its time. For depth that point lies at the scene's typical
distance. For colour it lies at the distance that the table itself gives, so the rays that see one surface meet at one
address. Each level has a finer lattice than the one before, and learns what the coarser ones left unexplained.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.model.ray_table.hashing import Code, sparse_code
from fsm.model.ray_table.linear_weights import LinearWeights, blank_weights, read, write
from fsm.model.views import Cameras, Size, Views
from vision.geometry.cameras import back_project, pixel_grid

Addresses: TypeAlias = Float[Tensor, "view pixel axis"]
"""Each ray's camera centre, its point and, if the scene moves, its time, in units of the finest cells."""


class Level(NamedTuple):
    """One lattice. The sides of its cells are multiples of those in `Scales`."""

    camera_cell: float
    point_cell: float
    time_cell: float
    slot_share: float  # Its fraction of the table's slots
    stiffness: float  # λ: how many times what a write leaves behind counts against later writes


class Scales(NamedTuple):
    """The sizes that fit the lattices to one scene, in its normalised coordinates. The first write fixes them."""

    near: float  # The depth range of a typical view
    far: float
    distance: float  # That of a typical surface
    cell_rad: float  # The angle that one of the finest cells spans at that distance
    cell_duration: float  # The finest cell in time, or 0 if the scene is static


class RayTable(NamedTuple):
    """All that the table holds of a scene. Its size does not depend on the number of views."""

    scales: Scales
    depth: tuple[LinearWeights, ...]
    colour: tuple[LinearWeights, ...]


class Recall(NamedTuple):
    """What the table holds for some views."""

    colours: Float[Tensor, "view level 3 height width"]  # Each level's sum with those before it
    presence: Float[Tensor, "view level height width"]  # Near 1 where the level was written, and near 0 elsewhere
    inverse_depths: Float[Tensor, "view height width"]


DEPTH_LEVELS = (Level(3, 16, 16, 0.01, 10), Level(1.5, 8, 8, 0.03, 10), Level(0.75, 4, 4, 0.1, 10))
COLOUR_LEVELS = (
    Level(30, 150, 150, 0.005, 30),  # Wider than any scene, so that a ray like no other gets the mean colour
    Level(4, 16, 16, 0.055, 30),
    Level(2.4, 8, 8, 0.1, 10),
    Level(1.6, 4, 4, 0.2, 4),
    Level(1.2, 2, 2, 0.25, 2),
    Level(1, 1, 1, 0.25, 1),
)
_CAMERA_CELL_RAD = 0.3  # The parallax across a camera cell of size 1
_CHUNK_VIEWS = 4
_GREY = 0.5
_MAX_LOG_DISTANCE = 5


def blank_table(scales: Scales, slots: int, device: torch.device) -> RayTable:
    """Return a table of `slots` slots in all, before any view is written to it."""

    def blank(levels: Sequence[Level], channels: int) -> tuple[LinearWeights, ...]:
        return tuple(blank_weights(max(1, round(slots * level.slot_share)), channels, device) for level in levels)

    return RayTable(scales, blank(DEPTH_LEVELS, 1), blank(COLOUR_LEVELS, 4))


def write_depths(table: RayTable, cameras: Cameras, inverse_depths: Float[Tensor, "view height width"]) -> RayTable:
    """Add the depths of some views. The cameras are those of images of the depths' size."""
    rays = _rays(cameras, (inverse_depths.shape[1], inverse_depths.shape[2]))
    log_ratios = (rays.norm(dim=-1) / inverse_depths.flatten(1) / table.scales.distance).log()
    residuals = log_ratios.clamp(-_MAX_LOG_DISTANCE, _MAX_LOG_DISTANCE)[..., None]
    addresses = _addresses(table.scales, cameras, rays, table.scales.distance)
    rows = zip(DEPTH_LEVELS, table.depth, strict=True)
    return table._replace(depth=tuple(_write_level(state, level, addresses, residuals) for level, state in rows))


def write_colours(table: RayTable, views: Views, visible: Bool[Tensor, "view height width"] | None = None) -> RayTable:
    """Add the colours of some views, or of their `visible` pixels.

    As in the paper's order, a level takes in all chunks before the next begins.
    """
    chunks = views.at(None).chunks(_CHUNK_VIEWS)
    addresses = torch.cat([_surface_addresses(table, chunk.cameras.at(0), views.size_hw)[0] for chunk in chunks])
    residuals = F.pad(views.images.flatten(2).mT, (0, 1)).sub_(_GREY).contiguous()
    states = []
    for level, state in zip(COLOUR_LEVELS, table.colour, strict=True):
        residuals[..., 3] = 1  # Every level learns its own presence.
        states.append(_write_level(state, level, addresses, residuals, visible))
    return table._replace(colour=tuple(states))


def recall(table: RayTable, cameras: Cameras, size_hw: Size) -> Recall:
    """Read the rays through the pixels of some views."""
    addresses, inverse_depths = _surface_addresses(table, cameras, size_hw)
    values = _read_levels(table.colour, COLOUR_LEVELS, addresses).unflatten(2, size_hw).movedim(-1, 2)
    return Recall(_GREY + values[:, :, :3].cumsum(dim=1), values[:, :, 3], inverse_depths.unflatten(1, size_hw))


def _write_level(
    state: LinearWeights,
    level: Level,
    addresses: Addresses,
    residuals: Float[Tensor, "view pixel channel"],
    visible: Tensor | None = None,
) -> LinearWeights:
    """Fit a level to `residuals`, and subtract from them, in place, what it has learnt."""
    earlier_importance = state.importance
    chunks = list(zip(addresses.split(_CHUNK_VIEWS), residuals.split(_CHUNK_VIEWS), strict=True))
    for index, (chunk_addresses, values) in enumerate(chunks):
        code = _code(chunk_addresses, level, state)
        if visible is not None:  # A ray whose code is 0 touches no slot.
            code = code._replace(coefficients=code.coefficients * visible.split(_CHUNK_VIEWS)[index].reshape(-1, 1))
        state = write(state, code, values.flatten(0, 1))
    for chunk_addresses, values in chunks:  # The codes are too large to keep from the first pass.
        values.sub_(read(state, _code(chunk_addresses, level, state)).view_as(values))
    # The finer levels are about to build on these weights. If later views moved them freely, that would be undone.
    return state._replace(importance=torch.lerp(earlier_importance, state.importance, level.stiffness))


def _read_levels(
    states: Sequence[LinearWeights], levels: Sequence[Level], addresses: Addresses
) -> Float[Tensor, "view level pixel channel"]:
    values = [read(state, _code(addresses, level, state)) for state, level in zip(states, levels, strict=True)]
    return torch.stack(values).view(len(levels), *addresses.shape[:2], -1).transpose(0, 1)


def _surface_addresses(table: RayTable, cameras: Cameras, size_hw: Size) -> tuple[Addresses, Tensor]:
    """Return the addresses of rays at the distances that the table holds for them, and those as inverse depths."""
    scales = table.scales
    rays = _rays(cameras, size_hw)
    log_ratios = _read_levels(table.depth, DEPTH_LEVELS, _addresses(scales, cameras, rays, scales.distance)).sum(dim=1)
    distances = scales.distance * log_ratios.clamp(-_MAX_LOG_DISTANCE, _MAX_LOG_DISTANCE).exp()
    return _addresses(scales, cameras, rays, distances), rays.norm(dim=-1) / distances[..., 0]


def _addresses(scales: Scales, cameras: Cameras, rays: Tensor, distances: Tensor | float) -> Addresses:
    centres = cameras.world_from_camera[:, None, :3, 3]
    points = centres + F.normalize(rays, dim=-1) * distances
    camera_cell = _CAMERA_CELL_RAD * scales.distance
    axes = [(centres / camera_cell).expand_as(points), points / (scales.cell_rad * scales.distance)]
    if scales.cell_duration:
        axes.append((cameras.times[:, None, None] / scales.cell_duration).expand_as(points[..., :1]))
    return torch.cat(axes, dim=-1)


def _code(addresses: Addresses, level: Level, state: LinearWeights) -> Code:
    cells = addresses.new_tensor([level.camera_cell] * 3 + [level.point_cell] * 3 + [level.time_cell])
    return sparse_code(addresses.flatten(0, 1) / cells[: addresses.shape[-1]], len(state.weights))


def _rays(cameras: Cameras, size_hw: Size) -> Float[Tensor, "view pixel 3"]:
    return back_project(pixel_grid(size_hw, cameras.intrinsics_px), cameras.world_from_camera, cameras.intrinsics_px)
