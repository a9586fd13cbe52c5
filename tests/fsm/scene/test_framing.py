"""Named paths show only what the inputs saw."""

import numpy as np
import pytest
import torch

from fsm.scene.camera import Camera
from fsm.scene.camera_paths import PATHS, Trajectory, path_cameras
from tests.fsm.gaussians.toy_world import camera
from vision.geometry.cameras import back_project, pixel_grid, project

LENS = Camera(np.eye(4), (40, 40, 16, 12), (24, 32))
DEPTHS = (2.0, 6.0)


def path(name, poses, depth_range=DEPTHS):
    return path_cameras(
        name, Trajectory(poses, torch.arange(len(poses)).double()), 24, LENS, depth_range=depth_range, framed=True
    )


def unseen_pixels(cameras, inputs, depth):
    count = 0
    for each in cameras:
        pose = torch.from_numpy(each.world_from_camera)
        rays = back_project(pixel_grid(LENS.size_hw, pose), pose, pose.new_tensor(each.intrinsics_px))
        lens = pose.new_tensor(LENS.intrinsics_px)
        pixels = torch.stack([project(pose[:3, 3] + depth * rays, source, lens)[0] for source in inputs])
        count += int((~((pixels >= 0) & (pixels <= pose.new_tensor([32, 24]))).all(dim=2).any(dim=0)).sum())
    return count


@pytest.mark.parametrize("name", PATHS)
def test_a_path_stays_inside_a_sideways_capture(name):
    poses = torch.eye(4, dtype=torch.float64).repeat(6, 1, 1)
    poses[:, 0, 3] = torch.linspace(-1, 1, 6)
    cameras = path(name, poses)
    assert unseen_pixels(cameras, poses, depth=2.8) < len(cameras)
    assert 40 <= cameras[0].intrinsics_px[0] <= 48
    if name in ("orbit", "bullet-time"):
        as_wide_as_the_inputs = [Camera(each.world_from_camera, LENS.intrinsics_px, LENS.size_hw) for each in cameras]
        assert unseen_pixels(as_wide_as_the_inputs, poses, depth=2.8) > 2 * len(cameras)


def test_the_path_of_shuffled_photographs_goes_round_their_subject():
    angles = np.random.default_rng(0).permutation(np.linspace(0, 2 * np.pi, 30, endpoint=False))
    poses = torch.stack([camera([3 * np.sin(angle), 0, 3 * np.cos(angle)], 0).world_from_camera for angle in angles])
    centres = np.stack([each.world_from_camera[:3, 3] for each in path("capture", poses)])
    assert np.linalg.norm(centres, axis=1) == pytest.approx(3, abs=0.01)
    assert np.linalg.norm(np.diff(centres, axis=0), axis=1).max() < 0.8
