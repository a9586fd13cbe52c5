import numpy as np
import torch
from scipy.spatial.transform import Rotation

from fsm.gaussians.parameters import GaussianParameters
from fsm.scene.camera import Camera
from fsm.scene.upright import cameras_relative_to, find_ground, relative_to
from vision.geometry.poses import look_along


def test_a_tilted_floor_and_wall_are_stood_up_although_the_cameras_look_down():
    spread = 2 * torch.rand(2, 2000, 3) - 1
    means = torch.cat(
        [spread[0] * torch.tensor([2, 0, 2]), spread[1] * torch.tensor([2, 1, 0]) + torch.tensor([0, -1, 2])]
    )
    log_scales = torch.tensor([[-3.0, -6, -3], [-3, -3, -6]]).repeat_interleave(2000, dim=0)
    level = GaussianParameters(means, log_scales, torch.eye(4)[[0] * 4000], torch.zeros(4000), torch.zeros(4000, 1, 3))
    centres = torch.tensor([[x, -1.5, -2] for x in (-0.2, 0, 0.2)], dtype=torch.float64)
    poses = look_along(centres, centres.new_tensor([[0, 0.3, 1]] * 3), down=centres.new_tensor([0.1, 1, 0]))
    tilt = np.eye(4)
    tilt[:3] = np.column_stack([Rotation.from_rotvec([1, 2, -0.5]).as_matrix(), [5, -3, 8]])

    tilted = relative_to(torch.from_numpy(tilt), level)
    cameras = cameras_relative_to(tilt, [Camera(pose.numpy(), (1, 1, 1, 1), (2, 2)) for pose in poses])
    heights = relative_to(find_ground(tilted, cameras), tilted).means[:, 1]
    torch.testing.assert_close(heights, means[:, 1], rtol=0, atol=0.05)
