"""Poses from video and photographs alone."""

import sys

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests import captures
from vision.core.errors import InputError
from vision.data.captures.motion_masks import attach_motion_masks
from vision.io.animation import write_frames, write_lossless
from vision.sfm import keyframes, structure_from_motion
from vision.sfm.unposed import load_or_estimate_poses

pytestmark = pytest.mark.usefixtures("own_cache")


def relative_to_first(poses):
    return np.linalg.inv(poses[0]) @ poses


def test_photographs_get_their_true_poses_once(detailed_truth, tmp_path, monkeypatch):
    captures.write_images(detailed_truth, tmp_path)
    (tmp_path / "broken.jpg").write_text("no")
    capture = load_or_estimate_poses(tmp_path)
    found = relative_to_first(np.array([frame.world_from_camera for frame in capture.frames]))
    true = relative_to_first(detailed_truth.poses)
    assert np.degrees(Rotation.from_matrix(found[:, :3, :3] @ true[:, :3, :3].mT).magnitude()).max() < 3
    assert np.corrcoef(found[:, :3, 3].ravel(), true[:, :3, 3].ravel())[0, 1] > 0.99
    assert capture.dynamic is False
    assert [frame.name for frame in capture.frames] == detailed_truth.names
    assert "broken.jpg" in capture.warnings[0]

    # The second load comes from the cache, and the third repairs it.
    monkeypatch.delattr(structure_from_motion, "find_cameras")
    assert load_or_estimate_poses(tmp_path).warnings == capture.warnings
    monkeypatch.undo()
    capture.frames[0].stored.path.unlink()
    assert load_or_estimate_poses(tmp_path).warnings == capture.warnings


def test_a_camera_that_only_turns_is_refused(detailed_truth, tmp_path):
    fx, fy, cx, cy = detailed_truth.intrinsics
    calibration = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    turns = Rotation.from_euler("y", np.linspace(-6, 6, 5)[:, None], degrees=True).as_matrix()
    frames = [
        cv2.warpPerspective(detailed_truth.images[0], calibration @ turn @ np.linalg.inv(calibration), (320, 240))
        for turn in turns
    ]
    write_frames(frames, tmp_path / "pan.mp4")
    with pytest.raises(InputError, match=r"pan\.mp4 has too little parallax"):
        load_or_estimate_poses(tmp_path)


def test_images_with_nothing_in_common_are_refused(tmp_path):
    write_frames(np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8), tmp_path / "noise")
    with pytest.raises(InputError, match=r"Only 0 of 4 images of .*noise"):
        load_or_estimate_poses(tmp_path / "noise")


def test_without_pycolmap_it_says_how_to_get_it(truth, tmp_path, monkeypatch):
    captures.write_images(truth, tmp_path)
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(InputError, match="pip install pycolmap"):
        load_or_estimate_poses(tmp_path)


def test_the_sharpest_frame_of_each_segment_is_chosen(truth, tmp_path, monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_KEYFRAMES", 4)
    sharp = [1, 6, 8, 13]
    blurred = cv2.blur(truth.images[0], (3, 3))
    write_lossless([truth.images[0] if index in sharp else blurred for index in range(15)], tmp_path / "a.mkv", 10)
    assert [round(10 * keyframe.time) for keyframe in keyframes.select_keyframes(tmp_path / "a.mkv", [])] == sharp


def test_photographs_beyond_the_limit_are_thinned_to_it(truth, tmp_path, monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_KEYFRAMES", 7)
    captures.write_images(truth, tmp_path / "images")
    (tmp_path / "preview.png").touch()
    warnings = []
    assert len(keyframes.select_keyframes(tmp_path, warnings)) == 7
    assert "Of the 8 photographs" in warnings[0]


@pytest.mark.parametrize(("names", "cause"), [("a.mpg a.jpg b.jpg", r"a\.mpg is empty"), ("a.mov b.MP4", "2 videos")])
def test_videos_in_a_folder_are_noticed(tmp_path, names, cause):
    for name in names.split():
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=cause):
        load_or_estimate_poses(tmp_path)


def test_masks_follow_the_frame_numbers_of_a_video_and_not_those_of_its_keyframes(truth, tmp_path, monkeypatch):
    def true_cameras(folder, shapes, source):
        entries = zip(shapes, captures.camera_entries(truth), strict=False)
        return {name: entry | {"file_path": name} for name, entry in entries}

    monkeypatch.setattr(keyframes, "MAX_KEYFRAMES", 4)
    monkeypatch.setattr(structure_from_motion, "find_cameras", true_cameras)
    write_lossless(truth.images, tmp_path / "a.mkv", 10)
    captures.write_images(truth, tmp_path / "masks", [f"{index:05d}.png" for index in range(8)])
    frames = attach_motion_masks(load_or_estimate_poses(tmp_path / "a.mkv"), tmp_path / "masks").frames
    assert len(frames) == 4
    assert [int(frame.motion_mask.stem) for frame in frames] == [round(10 * frame.time) for frame in frames]
