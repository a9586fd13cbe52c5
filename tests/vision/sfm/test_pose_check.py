"""The pose check names each usual mistake, and raises no false alarm."""

from dataclasses import replace

import numpy as np
import pytest

from tests import captures
from tests.captures import OPENGL, Truth
from vision.data.captures.discovery import find_captures, load_capture
from vision.sfm import pose_check
from vision.sfm.matching import detect_features
from vision.sfm.pose_check import check_poses


def check(truth, folder, writer=captures.manifest):
    """Check a capture, and make sure that the quick check comes to the same verdict and warnings."""
    capture = load_capture(writer(truth, folder))
    result = check_poses(capture)
    quick = check_poses(capture, quick=True)
    assert (quick.consistent, quick.warnings) == (result.consistent, result.warnings)
    return result


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1, 6e6)])
def test_good_poses_pass_in_any_world(scale, offset, detailed_truth, tmp_path):
    poses = detailed_truth.poses.copy()
    poses[:, :3, 3] = poses[:, :3, 3] * scale + offset
    result = check(detailed_truth.with_poses(poses), tmp_path)
    assert result.consistent
    assert result.epipolar_error_px < 0.5
    assert not result.warnings


@pytest.mark.parametrize(
    ("writer", "mistake", "named", "not_named"),
    [
        (captures.manifest, lambda poses: poses @ OPENGL, "axes", "inverted"),
        (captures.manifest, lambda poses: poses @ np.diag([1, -1, 1, 1]), "axes", "inverted"),
        (captures.manifest, np.linalg.inv, "inverted", "axes"),
        (captures.transforms, lambda poses: np.linalg.inv(poses @ OPENGL) @ OPENGL, "inverted", "axes"),
        (captures.manifest, lambda poses: np.linalg.inv(poses @ OPENGL), "inverted", "no other"),
    ],
)
def test_the_mistake_is_named(writer, mistake, named, not_named, detailed_truth, tmp_path):
    result = check(detailed_truth.with_poses(mistake(detailed_truth.poses)), tmp_path, writer)
    assert result.consistent is False
    assert named in result.warnings[0]
    assert not_named not in result.warnings[0]


def test_the_quick_check_needs_large_images_only_for_doubtful_poses(detailed_truth, tmp_path, monkeypatch):
    def long_sides_searched(poses):
        sides = set()

        def detect(pixels, long_side):
            sides.add(long_side)
            return detect_features(pixels, long_side=long_side)

        monkeypatch.setattr(pose_check, "detect_features", detect)
        check_poses(load_capture(captures.manifest(detailed_truth.with_poses(poses), tmp_path)), quick=True)
        return sides

    assert long_sides_searched(detailed_truth.poses) == {256}
    assert long_sides_searched(detailed_truth.poses @ OPENGL) == {256, 640}


def test_poses_of_other_images_do_not_pass(detailed_truth, tmp_path):
    assert check(detailed_truth.with_poses(detailed_truth.poses[[3, 0, 5, 1, 4, 2]]), tmp_path).consistent is False


def test_a_fixed_rig_is_judged_between_its_cameras(detailed_truth, tmp_path):
    def check_rig(poses):
        cameras = [0, 1, 2] * 30  # So many that the check would pair each camera with itself, three frames on.
        rig = Truth([detailed_truth.images[camera] for camera in cameras[:3]], poses[:3], detailed_truth.intrinsics)
        capture = load_capture(captures.manifest(rig, tmp_path))
        frames = [replace(capture.frames[camera], time=index // 3) for index, camera in enumerate(cameras)]
        return check_poses(replace(capture, frames=tuple(frames)))

    assert check_rig(detailed_truth.poses).consistent
    assert check_rig(detailed_truth.poses @ OPENGL).consistent is False


def test_a_fixed_camera_passes_only_if_the_images_agree(detailed_truth, tmp_path):
    fixed = detailed_truth.with_poses(detailed_truth.poses[[0] * 6])
    assert check(Truth(fixed.images[:1] * 6, fixed.poses, fixed.intrinsics), tmp_path).consistent
    assert check(fixed, tmp_path).consistent is False


def test_blank_images_cannot_be_checked(truth, tmp_path):
    result = check(Truth([np.zeros_like(image) for image in truth.images], truth.poses, truth.intrinsics), tmp_path)
    assert (result.consistent, result.epipolar_error_px) == (None, None)


@pytest.mark.slow
def test_no_false_alarm_on_hard_real_captures(third_party):
    for name in ("middlebury_dino", "sevenscenes_kitchen", "gso_character"):
        (source,) = find_captures(third_party(f"fsm/data/{name}"))
        assert check_poses(source.load()).consistent, name
