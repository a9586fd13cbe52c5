"""A view's subjects cut into patches, and what each patch says about its depth."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from fsm.motion.filters import continued
from fsm.motion.ground import find_down, find_soles, surface_normals
from fsm.motion.least_squares import Indices
from fsm.motion.subjects import Cutout, Matches
from fsm.motion.warps import Pinhole
from vision.geometry.quads import Floats

_PATCHES = 80  # About this many in a view
_MIN_PATCH_SIDE = 6
_REACH_PX = 2
_MIN_GROUND_COSINE = 0.6  # Between the normal of what can be stood on and the camera's upward axis
_COLOUR_TOLERANCE = 0.1  # This difference in colour keeps a pixel from a patch as much as one side's distance.
_MIN_SUBJECT_PX = 150  # A smaller piece of a mask counts for less.


class Patches(NamedTuple):
    """The patches of one view. Depths are logarithms of the distance along the camera's axis."""

    labels: NDArray[np.int16]  # Each pixel's patch, or −1
    centre: Floats  # Of the camera
    down: Floats  # The direction of gravity in the world
    rays: Floats  # Through each patch, in the world
    forward: Floats  # The camera's axis
    shares: Floats  # Each patch's part of its subject's area
    background_depths: Floats
    contact_depths: Floats  # Of the ground under a patch that may stand on it, and otherwise NaN
    contact_shares: Floats  # Each counts for less, the more of them its subject has.
    neighbours: Indices  # Pairs of patches that touch
    borders: Floats  # The length of each pair's border, in sides of a patch
    colour_gaps: Floats


class Links(NamedTuple):
    """Where each patch of a view is in the view of a neighbouring time."""

    patches: Indices
    rays: Floats  # The patch's own ray, in the world
    other_rays: Floats
    confidences: Floats


def cut_patches(cutout: Cutout, background_inverse_depth: Tensor) -> Patches:
    """Cut the subjects into patches of one colour each. The background's inverse depth has the cutout's size."""
    solid = cutout.alpha.cpu().numpy() > 0.5
    pieces, _ = scipy.ndimage.label(solid, np.ones((3, 3)))
    side = max(_MIN_PATCH_SIDE, round(np.sqrt(solid.sum() / _PATCHES)))
    rows, columns = np.nonzero(solid)
    pixel_colours = cutout.colour.cpu().numpy()[:, solid].T / cutout.alpha.cpu().numpy()[solid, None]
    keys = pieces[solid] * np.int64(solid.size) + _superpixels(np.stack([rows, columns], axis=1) / side, pixel_colours)
    _, first_pixels, members, areas = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    labels = np.full(solid.shape, -1, np.int16)
    labels[solid] = members
    subjects = pieces[solid][first_pixels].astype(np.int64)
    shares = areas / (np.bincount(subjects, areas)[subjects] + _MIN_SUBJECT_PX)

    depths = -background_inverse_depth.clamp_min(1e-4).log().cpu().numpy()
    contact_depths = np.full(len(areas), np.nan)
    normals = surface_normals(cutout.camera, background_inverse_depth)
    soles = find_soles(solid) & (normals[..., 1] > _MIN_GROUND_COSINE)
    np.fmin.at(contact_depths, labels[soles], np.roll(depths, -1, axis=0)[soles])  # The ground begins below.
    in_contact = np.isfinite(contact_depths)
    contact_shares = in_contact / np.sqrt(np.bincount(subjects, in_contact)[subjects].clip(1))

    colours = _means(members, pixel_colours)
    # A mask may be broken at a thin wrist or ankle, so patches also touch across a small gap.
    reached = continued(torch.from_numpy(labels), torch.from_numpy(solid)).numpy()
    neighbours, border_px = _touching(np.where(scipy.ndimage.binary_dilation(solid, iterations=_REACH_PX), reached, -1))
    colour_gaps = np.abs(colours[neighbours[:, 0]] - colours[neighbours[:, 1]]).mean(axis=1)
    pose = cutout.camera.world_from_camera.double().cpu().numpy()
    down = pose[:3, :3] @ find_down(normals[::4, ::4].reshape(-1, 3))
    centres_px = _means(members, np.stack([columns, rows], axis=1).astype(float) + 0.5)
    rays = cutout.camera.rays(cutout.alpha.new_tensor(centres_px)).double().cpu().numpy()
    background_depths = np.bincount(members, depths[solid]) / areas
    return Patches(
        labels,
        pose[:3, 3],
        down,
        rays,
        pose[:3, 2],
        shares,
        background_depths,
        contact_depths,
        contact_shares,
        neighbours,
        border_px / side,
        colour_gaps,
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
    rays, other_rays = (
        view.rays(points).double().cpu().numpy() for view, points in ((camera, own_px), (other_camera, other_px))
    )
    return Links(landed, rays, other_rays, confidences=totals / np.bincount(members) * (landed >= 0))


def unlinked(patches: Patches) -> Links:
    """Return the links of a view that has no neighbour to match."""
    count = len(patches.shares)
    return Links(np.zeros(count, np.int64), patches.rays, patches.rays, np.zeros(count))


def paint_depths(patches: Patches, depths: Floats) -> Tensor:
    """Return a smooth map of inverse depth from the depths of a view's patches, of which there is at least one."""
    labels = torch.from_numpy(patches.labels).long()
    solid = labels >= 0
    log_depth = torch.from_numpy(depths).float()[labels]
    # A bilateral filter smooths the steps between patches, and keeps those between subjects.
    smooth = cv2.bilateralFilter(continued(log_depth, solid).numpy(), 0, sigmaColor=0.04, sigmaSpace=3)
    return torch.from_numpy(np.exp(-smooth))


def _superpixels(places: Floats, colours: Floats) -> Indices:
    """Cluster pixels by k-means, starting from the squares of a grid whose side is 1."""
    features = np.hstack([places, colours / (_COLOUR_TOLERANCE * np.sqrt(3))])
    members = np.unique(places.astype(np.int64), axis=0, return_inverse=True)[1]
    for _ in range(3 if len(places) else 0):
        members = np.unique(scipy.cluster.vq.vq(features, _means(members, features))[0], return_inverse=True)[1]
    return members


def _means(members: Indices, values: Floats) -> Floats:
    return np.stack([np.bincount(members, column) for column in values.T], axis=1) / np.bincount(members)[:, None]


def _touching(labels: NDArray[np.int16]) -> tuple[Indices, Indices]:
    """Return the pairs of patches that touch, and the lengths of their borders."""
    across = np.stack([labels[:, :-1], labels[:, 1:]], axis=-1).reshape(-1, 2)
    down = np.stack([labels[:-1], labels[1:]], axis=-1).reshape(-1, 2)
    pairs = np.concatenate([across, down])
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 0] >= 0) & (pairs[:, 1] >= 0)]
    neighbours, lengths = np.unique(pairs, axis=0, return_counts=True)
    return neighbours.astype(np.int64), lengths
