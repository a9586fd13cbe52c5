"""The cameras and points of a video, while they are being solved."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vision.sfm.video.tracks import Floats, Indices, Tracks

USUAL_FOCAL = 0.85  # A phone's main camera, as a fraction of the image's long side


@dataclass
class Model:
    """One pose for each view and one point for each track. Only `views`, and the tracks that they see, are solved."""

    tracks: Tracks
    views: range
    poses: Floats  # (view, 3, 4), world from camera
    lens: Floats  # The focal length in pixels, and the coefficient of radial distortion
    points: Floats  # (track, 7): a direction and an inverse distance, and the origin of both
    typical: Floats  # The inverse distance of each point until parallax tells. It is 0 if the camera only turns.
    errors_px: Floats  # Each track's root mean square reprojection error
    weights: Floats  # From 0 for a track that moves to 1 for one that stands still

    @classmethod
    def start(cls, tracks: Tracks, view: int, inverse_distance: float, focal_px: float | None = None) -> Self:
        """Return a model of one view, whose points are all equally far away."""
        count = len(tracks.starts)
        poses = np.tile(np.eye(3, 4), (tracks.view_count, 1, 1))
        lens = np.array([focal_px or USUAL_FOCAL * max(tracks.size_hw), 0])
        zeros = np.zeros(count)
        model = cls(tracks, range(view, view + 1), poses, lens, np.zeros((count, 7)), zeros, zeros.copy(), zeros + 1)
        model.place_points(tracks.throughout(view, view), view, inverse_distance)
        return model

    def copy(self) -> Self:
        return replace(deepcopy(self, {id(self.tracks): self.tracks}))

    def bearings(self, tracks: Indices, view: int) -> Floats:
        """Return the unit directions in which a view sees `tracks`, in its own axes."""
        focal_px, distortion = self.lens
        plane = self.tracks.at(tracks, view) / focal_px
        plane = plane / (1 + distortion * np.square(plane).sum(axis=1, keepdims=True)).clip(0.5)
        rays = np.column_stack([plane, np.ones(len(plane))])
        return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))

    def place_points(self, tracks: Indices, view: int, inverse_distance: float) -> None:
        """Put the points of `tracks` on the rays of a view."""
        self.points[tracks, :3] = self.bearings(tracks, view) @ self.poses[view, :, :3].T
        self.points[tracks, 3] = inverse_distance
        self.points[tracks, 4:] = self.poses[view, :, 3]
        self.typical[tracks] = inverse_distance

    def inverse_distances(self, tracks: Indices, view: int) -> Floats:
        """Return the inverse distances of points from a view."""
        points = self.points[tracks]
        rays = points[:, :3] + points[:, 3:4] * (points[:, 4:] - self.poses[view, :, 3])
        return np.asarray(points[:, 3].clip(0) / np.linalg.norm(rays, axis=1))

    def residuals_px(self, tracks: Indices, view: int) -> Floats:
        """Return how far a view sees `tracks` from where their points should be."""
        points = self.points[tracks]
        rays = (points[:, :3] + points[:, 3:4] * (points[:, 4:] - self.poses[view, :, 3])) @ self.poses[view, :, :3]
        plane = rays[:, :2] / rays[:, 2:].clip(1e-3)
        focal_px, distortion = self.lens
        stretch = 1 + distortion * np.square(plane).sum(axis=1, keepdims=True)
        return np.asarray(self.tracks.at(tracks, view) - focal_px * stretch * plane)

    def spans(self, tracks: Indices, views: range) -> Indices:
        """Return for each track the first of `views` that sees it, how many do, and the place of that observation."""
        firsts = np.maximum(self.tracks.starts[tracks], views.start)
        counts = np.minimum(self.tracks.stops[tracks], views.stop) - firsts
        return np.stack([firsts, counts, self.tracks.offsets[tracks] + firsts - self.tracks.starts[tracks]], axis=1)
