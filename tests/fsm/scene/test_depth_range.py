import tracemalloc

import numpy as np
import pytest
import torch

from fsm.generated.scenes import sample_scene
from fsm.scene import depth_range
from fsm.scene.depth_range import add_margin, find_sweep_ranges
from vision.io.pixels import to_pixels
from vision.sfm.matching import detect_features

SIZE_HW = (96, 128)


@pytest.fixture(scope="module")
def views_of_a_room():
    world, path, _ = sample_scene(np.random.default_rng(2))
    poses = path.poses(np.linspace(0, 1, 6))
    intrinsics = path.intrinsics_px(SIZE_HW, 6)
    images, inverse_depths, *_ = world.render(poses, intrinsics, torch.zeros(6), SIZE_HW)
    return [to_pixels(image) for image in images], poses, intrinsics, inverse_depths


def blank(_):
    return np.full((*SIZE_HW, 3), 128, np.uint8)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1e3, 6e6)])
def test_the_range_holds_the_scene_closely_at_any_scale(scale, offset, views_of_a_room):
    images, poses, intrinsics, truth = views_of_a_room
    poses = poses.clone()
    poses[:, :3, 3] = poses[:, :3, 3] * scale + offset
    farthest, nearest = (find_sweep_ranges(images.__getitem__, poses, intrinsics, SIZE_HW) * scale).T[..., None, None]
    assert ((farthest < truth) & (truth < nearest)).float().mean() > 0.97
    assert nearest.max() < 2 * truth.max()
    assert farthest.min() > truth.min() / 2


def test_without_texture_the_range_surrounds_what_the_cameras_look_at(views_of_a_room):
    _, poses, intrinsics, _ = views_of_a_room
    nearest, farthest = 1 / find_sweep_ranges(blank, poses, intrinsics, SIZE_HW)[0].flip(0)
    assert 1 < nearest < 4.2 < 4.5 < farthest < 20


@pytest.mark.parametrize("stride", [0, 1e-3, 1])
@pytest.mark.parametrize("views", [1, 6])
def test_without_parallax_the_range_is_still_valid(stride, views, views_of_a_room):
    images, poses, intrinsics, _ = views_of_a_room
    poses = poses[[0] * views]
    poses[:, 0, 3] += stride * torch.arange(views)
    ranges = find_sweep_ranges(lambda _: images[0], poses, intrinsics[:views], SIZE_HW)
    assert ranges.isfinite().all()
    assert ((ranges[:, 0] >= 0) & (ranges[:, 0] < ranges[:, 1])).all()


def test_a_long_video_is_matched_in_256_views_whose_features_are_not_held(views_of_a_room, monkeypatch):
    images, poses, intrinsics, _ = views_of_a_room
    features = detect_features(images[0])
    held_bytes = []

    def detect(*_, **__):
        held_bytes.append(tracemalloc.get_traced_memory()[0])
        return features._replace(descriptors=features.descriptors.copy())

    monkeypatch.setattr(depth_range, "detect_features", detect)
    tracemalloc.start()
    try:
        ranges = find_sweep_ranges(blank, poses[[0] * 1200], intrinsics[[0] * 1200], SIZE_HW)
    finally:
        tracemalloc.stop()
    assert ranges.isfinite().all()
    assert len(held_bytes) == 256
    assert held_bytes[-1] - held_bytes[1] < 0.2 * 256 * features.descriptors.nbytes


@pytest.mark.parametrize("count", [0, 19_999, 20_000, 70_001])
def test_points_are_thinned_as_by_slicing_all_of_them(count):
    points = torch.rand(count, 3, dtype=torch.float64)
    assert torch.equal(depth_range._thin_points(points.split(333)), points[:: count // 20_000 + 1])


def test_the_margin_grows_with_the_field_of_view_up_to_a_limit():
    ranges = add_margin(torch.tensor([[1.0, 2.0], [1.0, 2.0]]), tan_half_fov=torch.tensor([0.25, 5.0]))
    torch.testing.assert_close(ranges, torch.tensor([[1 / 1.25, 2 * 1.25], [1 / 1.55, 2 * 1.55]]))
