"""A view's subjects cut into patches, and what each patch says about its depth."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from fsm.motion.filters import blurred, continued, spread
from fsm.motion.subjects import Cutout, Matches
from fsm.motion.warps import Pinhole
from vision.geometry.quads import Floats

Indices = NDArray[np.int64]
_PATCHES = 80  # About this many in a view
_MIN_PATCH_SIDE = 6
_MIN_GROUND_COSINE = 0.6  # Between the normal of what can be stood on and the camera's upward axis
_CONE_SLOPE = 1.0
_COLOUR_TOLERANCE = 0.12
_MIN_SUBJECT_PX = 150  # A smaller piece of a mask counts for less.


class Patches(NamedTuple):
    """The patches of one view. Depths are logarithms of the distance along the camera's axis."""

    labels: NDArray[np.int16]  # Each pixel's patch, or −1
    centre: Floats  # Of the camera
    down: Floats  # The normal of the ground in the world. It is the longer, the more ground is in view.
    rays: Floats  # Through each patch, in the world
    forward: Floats  # The camera's axis
    shares: Floats  # Each patch's part of its subject's area
    subjects: Indices  # The connected piece of the mask that each patch is in
    background_depths: Floats
    contact_depths: Floats  # Of the ground under a patch that may stand on it, and otherwise NaN
    neighbours: Indices  # Pairs of patches that touch
    affinities: Floats  # How likely each pair is to be one surface


class Links(NamedTuple):
    """Where each patch of a view is in the view of a neighbouring time."""

    patches: Indices
    rays: Floats  # The patch's own ray, in the world
    other_rays: Floats
    confidences: Floats


def cut_patches(cutout: Cutout, background_inverse_depth: Tensor) -> Patches:
    """Cut the subjects along a grid. The background's inverse depth has the cutout's size."""
    solid = cutout.alpha.cpu().numpy() > 0.5
    pieces, _ = ndimage.label(solid, np.ones((3, 3)))
    side = max(_MIN_PATCH_SIDE, round(np.sqrt(solid.sum() / _PATCHES)))
    rows, columns = np.nonzero(solid)
    keys = np.ravel_multi_index((pieces[solid], rows // side, columns // side), (pieces.max() + 1, *solid.shape))
    _, first_pixels, members, areas = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    labels = np.full(solid.shape, -1, np.int16)
    labels[solid] = members
    subjects = pieces[solid][first_pixels].astype(np.int64)
    shares = areas / (np.bincount(subjects, areas)[subjects] + _MIN_SUBJECT_PX)

    depths = -background_inverse_depth.clamp_min(1e-4).log().cpu().numpy()
    contact_depths = np.full(len(areas), np.nan)
    normals = _normals(cutout.camera, background_inverse_depth)
    is_ground = normals[..., 1] > _MIN_GROUND_COSINE
    soles = _soles(solid) & is_ground
    np.fmin.at(contact_depths, labels[soles], depths[soles])

    colours = np.stack([np.bincount(members, channel[solid]) / areas for channel in cutout.colour.cpu().numpy()], 1)
    neighbours, border_px = _touching(labels)
    colour_gaps = np.abs(colours[neighbours[:, 0]] - colours[neighbours[:, 1]]).mean(axis=1)
    affinities = border_px / side / (1 + (colour_gaps / _COLOUR_TOLERANCE) ** 2)
    pose = cutout.camera.world_from_camera.double().cpu().numpy()
    # A little of the camera's own downward axis stands in where there is no ground.
    down = np.median(normals[is_ground], axis=0) * is_ground.mean() if is_ground.any() else np.zeros(3)
    down = pose[:3, :3] @ (down + np.array([0, 0.01, 0]))
    centres_px = np.stack([np.bincount(members, axis + 0.5) / areas for axis in (columns, rows)], axis=1)
    rays = cutout.camera.rays(cutout.alpha.new_tensor(centres_px)).double().cpu().numpy()
    background_depths = np.bincount(members, depths[solid]) / areas
    return Patches(
        labels,
        pose[:3, 3],
        down,
        rays,
        pose[:3, 2],
        shares,
        subjects,
        background_depths,
        contact_depths,
        neighbours,
        affinities,
    )


def link_patches(patches: Patches, camera: Pinhole, other: Patches, other_camera: Pinhole, matches: Matches) -> Links:
    """Average the matches of each patch's pixels."""
    solid = patches.labels >= 0
    members = patches.labels[solid]
    weights = matches.confidence.cpu().numpy()[solid] + 1e-6
    totals = np.bincount(members, weights)

    def mean(points_px: Tensor) -> Tensor:
        sums = [np.bincount(members, weights * axis) / totals for axis in points_px.cpu().numpy()[solid].T]
        return points_px.new_tensor(np.stack(sums, axis=1))

    own_px, other_px = mean(camera.pixels()), mean(matches.points_px)
    columns, rows = other_px.long().cpu().numpy().clip(0, np.subtract(camera.size_hw[::-1], 1)).T
    other_labels = torch.from_numpy(other.labels)
    landed = continued(other_labels, other_labels >= 0).numpy()[rows, columns].astype(np.int64)
    rays = (view.rays(points).double().cpu().numpy() for view, points in ((camera, own_px), (other_camera, other_px)))
    return Links(landed, *rays, confidences=totals / np.bincount(members) * (landed >= 0))


def unlinked(patches: Patches) -> Links:
    """Return the links of a view that has no neighbour to match."""
    count = len(patches.shares)
    return Links(np.zeros(count, np.int64), patches.rays, patches.rays, np.zeros(count))


def paint_depths(patches: Patches, depths: Floats) -> Tensor:
    """Return a smooth map of inverse depth from the depths of a view's patches, of which there is at least one."""
    labels = torch.from_numpy(patches.labels).long()
    solid = labels >= 0
    inverse_depth = torch.from_numpy(np.exp(-depths)).float()[labels]
    return continued(spread(inverse_depth[None], solid.float(), sigma_px=2)[0], solid)


def _soles(solid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the lowest pixels of downward tips of a mask, unless the frame cuts them off."""
    reach = max(2, len(solid) // 40)
    below = np.zeros((4 * reach + 1, 2 * reach + 1), np.uint8)
    below[2 * reach + 1 :] = 1
    soles: NDArray[np.bool_] = solid & (cv2.dilate(solid.astype(np.uint8), below) == 0)
    soles[-2:] = False
    # A hand that hangs beside a leg is such a tip too, but has more of the mask in a cone below it.
    rows, columns = np.nonzero(soles)
    lowest_rows = (solid * np.arange(len(solid))[:, None]).max(axis=0)
    drops = lowest_rows - rows[:, None] - _CONE_SLOPE * np.abs(np.arange(len(lowest_rows)) - columns[:, None])
    soles[rows, columns] = drops.max(axis=1) <= 0
    return soles


def _normals(camera: Pinhole, inverse_depth: Tensor) -> Floats:
    """Return normals that face away from the camera. On a plane, they are the coefficients of the inverse depth."""
    smooth = blurred(inverse_depth[None], len(inverse_depth) / 30)
    padded = F.pad(smooth, (1, 1, 1, 1), mode="replicate")[0]
    slopes = torch.stack([padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]], dim=-1) / 2
    forward = smooth[0] - (slopes * (camera.pixels() - camera.intrinsics_px[2:])).sum(dim=-1)
    normals = F.normalize(torch.cat([slopes * camera.intrinsics_px[:2], forward[..., None]], dim=-1), dim=-1)
    return normals.double().cpu().numpy()


def _touching(labels: NDArray[np.int16]) -> tuple[Indices, Indices]:
    """Return the pairs of patches that touch, and the lengths of their borders."""
    across = np.stack([labels[:, :-1], labels[:, 1:]], axis=-1).reshape(-1, 2)
    down = np.stack([labels[:-1], labels[1:]], axis=-1).reshape(-1, 2)
    pairs = np.concatenate([across, down])
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 0] >= 0) & (pairs[:, 1] >= 0)]
    neighbours, lengths = np.unique(pairs, axis=0, return_counts=True)
    return neighbours.astype(np.int64), lengths
