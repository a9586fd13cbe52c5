"""The compiled bundle adjustment, against dense normal equations from finite differences."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from vision.sfm.video import bundle_kernels
from vision.sfm.video.bundle import adjust, triangulate
from vision.sfm.video.model import Model
from vision.sfm.video.tracks import MAX_VIEWS, Sightings, Tracks

pytestmark = pytest.mark.slow  # The kernels take a while to compile.
VIEWS = 6


def true_model(count, rng):
    """Return a model that fits its tracks exactly. Each is seen in a run of at least three views."""
    starts = np.sort(rng.integers(0, VIEWS - 2, count))
    stops = rng.integers(starts + 3, VIEWS + 1)
    offsets = np.cumsum(stops - starts) - (stops - starts)
    tracks = Tracks(starts, stops, offsets, np.zeros(((stops - starts).sum(), 2)), np.ones(count), (360, 640))
    model = Model.start(tracks, 0, 1)
    model.views = range(VIEWS)
    model.lens = np.array([450.0, 0.04])
    model.poses[1:, :, :3] = Rotation.from_rotvec(rng.normal(0, 0.1, (VIEWS - 1, 3))).as_matrix()
    model.poses[1:, :, 3] = rng.normal(0, 0.12, (VIEWS - 1, 3))
    directions = rng.uniform([-0.5, -0.3, 1], [0.5, 0.3, 1], (count, 3))
    model.points[:] = 0
    model.points[:, :3] = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    model.points[:, 3] = rng.uniform(0.3, 1.5, count)
    model.typical[:] = 1
    for view in model.views:
        seen = tracks.throughout(view, view)
        tracks.points_px[offsets[seen] + view - starts[seen]] = -model.residuals_px(seen, view)
    return model


def moved(model, step):
    """Apply a step: 6 numbers for each view but the first, 2 for the lens, and 3 for each point."""
    model = model.copy()
    poses, lens, points = np.split(step, [6 * VIEWS - 6, 6 * VIEWS - 4])
    model.poses[1:, :, :3] = model.poses[1:, :, :3] @ Rotation.from_rotvec(poses.reshape(-1, 6)[:, :3]).as_matrix()
    model.poses[1:, :, 3] += poses.reshape(-1, 6)[:, 3:]
    model.lens = model.lens * [np.exp(lens[0]), 1] + [0, lens[1]]
    for point, change in zip(model.points, points.reshape(-1, 3), strict=True):
        point[:3] += change[:2] @ np.linalg.svd(point[None, :3])[2][1:]
        point[3] += change[2]
    return model


def residuals(model):
    errors = [model.residuals_px(model.tracks.throughout(view, view), view).ravel() for view in model.views]
    return np.concatenate([*errors, bundle_kernels._DEPTH_PRIOR**0.5 * (model.points[:, 3] - 1)])


def test_the_reduced_system_is_the_schur_complement_of_the_dense_one():
    rng = np.random.default_rng(0)
    model = true_model(12, rng)
    model.tracks.points_px[:] += rng.normal(0, 2, model.tracks.points_px.shape)
    free = 6 * VIEWS - 6
    steps = 1e-6 * np.eye(free + 2 + 3 * 12)
    jacobian = np.stack([residuals(moved(model, step)) - residuals(moved(model, -step)) for step in steps], 1) / 2e-6
    cameras, points = np.split(jacobian, [free + 2], axis=1)
    unexplained = np.eye(len(points)) - points @ np.linalg.pinv(points)
    expected = cameras.T @ unexplained @ np.column_stack([cameras, residuals(model)])

    band, border = np.zeros((free, free)), np.zeros((3, free + 2))
    spans = model.spans(np.arange(12), model.views)
    observations = model.typical, spans, model.tracks.points_px, 1e9  # At this scale the loss is plain least squares.
    bundle_kernels.reduced_system(model.poses, model.lens, model.points, *observations, model.weights, 1, band, border)
    for row in range(free):
        np.testing.assert_allclose(band[row, : free - row], expected[row, row:free], rtol=1e-3, atol=2)
    np.testing.assert_allclose(border.T, expected[:, free:], rtol=1e-3, atol=2)


def test_wrong_poses_and_a_wrong_lens_are_put_right_despite_outliers():
    rng = np.random.default_rng(1)
    true = true_model(300, rng)
    outliers = rng.random(len(true.tracks.points_px)) < 0.03
    true.tracks.points_px[outliers] += rng.normal(0, 30, (outliers.sum(), 2))
    model = moved(true, np.concatenate([rng.normal(0, 0.01, 6 * VIEWS - 6), [0.15, -0.04], np.zeros(900)]))
    triangulate(model, np.arange(300), model.views)
    adjust(model, model.views[1:], lens=True, steps=50)
    turns = Rotation.from_matrix(model.poses[:, :, :3].mT @ true.poses[:, :, :3])
    assert np.degrees(turns.magnitude()).max() < 0.05
    assert model.lens[0] == pytest.approx(450, rel=0.005)


def test_long_tracks_are_cut_at_different_views():
    sightings = Sightings(np.arange(50), np.zeros((50, 2), np.float32), np.ones(50, np.float32))
    tracks = Tracks.from_sightings([sightings] * 3 * MAX_VIEWS, (9, 9))
    assert (tracks.stops - tracks.starts).max() == MAX_VIEWS
    assert min(len(tracks.throughout(view, view + 1)) for view in range(3 * MAX_VIEWS - 1)) >= 48
