import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fsm.generated import world as world_module
from fsm.generated.raycast import BOX, ROOM, SPHERE
from fsm.generated.scenes import random_scene, sample_scene
from fsm.generated.world import Material, Shape, World
from vision.geometry.cameras import back_project, pixel_grid, project

GREY = Material(np.full(3, 0.5), palette=np.zeros((3, 3)), uv_offset=np.zeros(2), uv_scale=1, gloss=0, texture=0)
IDENTITY = torch.eye(4, dtype=torch.float64)


def render_row(world, time=0.5, pose=IDENTITY, focal=10):
    """Render eight pixels. The depth of pixel i is that of the ray (i / focal, 0, 1)."""
    intrinsics_px = torch.tensor([[focal, focal, 0.25, 0.25]], dtype=torch.float64)
    return world.render(pose[None], intrinsics_px, torch.tensor([time]), (1, 8))


def row_depths(shapes, **options):
    return (1 / render_row(World(shapes, lamp=np.zeros(3)), **options).inverse_depths[0, 0]).tolist()


# The ray (0.1, 0, 1) meets the sphere where (0.1 d)² + (d − 4)² = 1, that is 1.01 d² − 8 d + 15 = 0.
@pytest.mark.parametrize(("kind", "off_axis_depth"), [(SPHERE, (4 - math.sqrt(16 - 1.01 * 15)) / 1.01), (BOX, 3)])
def test_rays_hit_the_near_side_of_a_shape_and_the_far_side_of_a_room(kind, off_axis_depth):
    depths = row_depths([Shape(ROOM, (0, 0, 0), (9, 9, 9), GREY), Shape(kind, (0, 0, 4), (1, 1, 1), GREY)])
    assert [depths[0], depths[1], depths[7]] == pytest.approx([3, off_axis_depth, 9])


def test_a_shape_is_scaled_and_then_rotated():
    # Turned by 45° about y, the face at z = −1 becomes the plane x + z = 4 − √2.
    depths = row_depths([Shape(BOX, (0, 0, 4), (3, 1, 1), GREY, rotation=(0, math.pi / 4, 0))])
    assert depths[:2] == pytest.approx([4 - math.sqrt(2), (4 - math.sqrt(2)) / 1.1])


def test_depth_is_measured_in_the_frame_of_the_camera():
    facing_x = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 0], [-1, 0, 0, 2], [0, 0, 0, 1]], dtype=torch.float64)
    assert row_depths([Shape(SPHERE, (6, 0, 2), (2, 1, 1), GREY)], pose=facing_x)[0] == pytest.approx(6 - 2 - 1)


@pytest.mark.parametrize(
    ("motion", "depth"),
    [
        ({"velocity": (0, 0, 2)}, 3 + (0.25 - 0.5) * 2),
        ({"sway": (0, 0, 0.5)}, 3 + 0.5),  # sin(2π / 4) = 1
        ({"spin": (0, 2 * math.pi, 0)}, 4 - 2),  # A quarter turn points the long axis at the camera.
    ],
)
def test_a_shape_moves_by_a_quarter_of_the_time(motion, depth):
    assert row_depths([Shape(SPHERE, (0, 0, 4), (2, 1, 1), GREY, **motion)], time=0.25)[0] == pytest.approx(depth)


def test_rays_that_miss_show_the_background_at_infinite_depth():
    behind_the_camera = Shape(BOX, (0, 0, -4), (1, 1, 1), GREY)
    images, inverse_depths, *_ = render_row(
        World([behind_the_camera], np.zeros(3), background=np.array([0.25, 0.5, 1]))
    )
    assert images[0, :, 0].T.tolist() == [[0.25, 0.5, 1]] * 8
    assert not inverse_depths.any()


@pytest.mark.parametrize(
    ("lamp", "gloss", "level"),
    [
        # albedo · (ambient + (1 − ambient) · (1 + cosine) · range / (range + distance)) + highlight
        ((0, 0, -2), 0, 0.5 * (0.2 + 0.8 * 2 * 0.5)),
        ((4, 0, 0), 0, 0.5 * (0.2 + 0.8 * 1.6 * 0.5)),
        ((0, 0, -2), 0.25, 0.5 + 0.25),
        ((4, 0, 0), 0.25, 0.42),  # The highlight, 0.25 · 0.6²⁴, is too faint to see.
    ],
)
def test_a_surface_is_lit_by_a_lamp_at_a_distance_of_five(lamp, gloss, level):
    box = Shape(BOX, (0, 0, 4), (1, 1, 1), GREY._replace(gloss=gloss))
    world = World([box], np.array(lamp, float), lamp_range=5.0, ambient=0.2)
    assert render_row(world, focal=1e6).images[0, :, 0, 0].tolist() == pytest.approx([level] * 3, abs=1e-5)


def test_shapes_that_come_near_a_point_are_left_out():
    room = Shape(ROOM, (0, 0, 0), (9, 9, 9), GREY)
    far = Shape(BOX, (0, 0, 2), (1, 1, 1), GREY)
    near = far._replace(centre=(0, 0, 1.5))
    passing = far._replace(velocity=(0, 0, 1))
    world = World([room, far, near, passing], lamp=np.zeros(3))
    assert world.shapes_clear_of(np.zeros((1, 3)), margin=0.7) == [room, far]


def test_views_agree_through_their_depth_and_objects_move():
    world, path, _ = sample_scene(np.random.default_rng(1))
    poses = path.poses(np.array([0.4, 0.5, 0.4]))
    intrinsics_px = path.intrinsics_px((64, 64), 3)
    images, inverse_depths, *_ = world.render(poses, intrinsics_px, torch.tensor([0.0, 0.0, 0.5]), (64, 64))
    rays = back_project(pixel_grid((64, 64), poses), poses[0], intrinsics_px[0])
    points_px, _ = project(poses[0, :3, 3] + rays / inverse_depths[0].view(-1, 1), poses[1], intrinsics_px[1])
    warped = F.grid_sample(images[1:2], (points_px.float() / 32 - 1).view(1, 64, 64, 2), align_corners=False)
    assert (warped[0] - images[0]).abs().median() < 0.4 * (images[1] - images[0]).abs().median()
    assert 0.02 < (inverse_depths[2] != inverse_depths[0]).float().mean() < 0.9


@pytest.mark.parametrize("seed", range(6))
def test_culling_rays_by_bounds_changes_nothing(seed, monkeypatch):
    def all_rays(corners, xs, ys):
        return np.tile([0, 0, len(xs), len(ys)], (len(corners), 1))

    world, path, _ = random_scene(np.random.default_rng(seed), dynamic=seed % 2 == 0)
    times = np.array([0.1, 0.9])
    cameras = path.poses(times), path.intrinsics_px((24, 32), 2), torch.from_numpy(times)
    culled = world.render(*cameras, (24, 32))
    monkeypatch.setattr(world_module, "_ray_bounds", all_rays)
    torch.testing.assert_close(culled, world.render(*cameras, (24, 32)))
    assert culled.images.std() > 0
