import torch
import torch.nn.functional as F

from fsm.motion.stereo import stereo_depths
from tests.fsm.gaussians.toy_world import SIZE, camera
from vision.geometry.cameras import back_project, pixel_grid
from vision.io.pixels import resize

TEXTURE = torch.rand(1, 3, 60, 60, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_cameras_that_differ_in_exposure_find_the_depth_of_a_wall():
    views = [camera([x, y, -3], 0) for x in (-0.8, 0.8) for y in (-0.5, 0.5)]
    poses = torch.stack([view.world_from_camera for view in views])
    intrinsics_px = torch.stack([view.intrinsics_px for view in views])
    rays = back_project(pixel_grid(SIZE, poses), poses, intrinsics_px).unflatten(1, SIZE)
    truths = 3 / rays[..., 2]
    on_wall = poses[:, None, None, :2, 3] + truths[..., None] * rays[..., :2]
    images = F.grid_sample(TEXTURE.expand(4, -1, -1, -1), on_wall / 4, align_corners=False).float()
    gains = torch.linspace(0.5, 1, 4).view(-1, 1, 1, 1)
    depths, confirmed = stereo_depths(gains * images, poses, intrinsics_px, torch.tensor([[0.1, 0.6]] * 4))
    errors = (depths / resize(truths[None], depths.shape[1:])[0] - 1).abs()
    assert confirmed.float().mean() > 0.5
    assert errors[confirmed].median() < 0.01
    assert errors.quantile(0.95) < 0.05
