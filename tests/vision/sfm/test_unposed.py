"""A video or photographs as a capture: finding the footage, the cache, and the frames' names and sizes."""

import numpy as np
import pytest

from benchmarks.generated_videos import position_errors, turn_errors_deg
from tests import captures
from vision.core.errors import InputError
from vision.data.captures.motion_masks import attach_motion_masks
from vision.io.animation import write_lossless
from vision.sfm import unposed
from vision.sfm.footage import find_footage
from vision.sfm.solution import Solution
from vision.sfm.unposed import load_or_estimate_poses

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def video(truth, tmp_path, monkeypatch):
    """A video of which three frames get cameras, without any search."""
    numbers = np.array([1, 4, 6])
    observations = np.zeros((1, 2), int), np.zeros((1, 2))
    lenses = np.tile([0.9, 0], (3, 1))
    solution = Solution(numbers, numbers / 10, truth.poses[numbers], lenses, np.zeros((1, 3)), *observations, True)
    monkeypatch.setattr(unposed, "_solve", lambda _: solution)
    write_lossless(truth.images, tmp_path / "a.mkv", 10)
    return tmp_path / "a.mkv"


def test_photographs_get_their_true_poses_once(detailed_truth, tmp_path, monkeypatch):
    captures.write_images(detailed_truth, tmp_path)
    (tmp_path / "broken.jpg").write_text("no")
    capture = load_or_estimate_poses(tmp_path)
    found = np.array([frame.world_from_camera for frame in capture.frames])
    assert turn_errors_deg(found, detailed_truth.poses).max() < 2
    assert position_errors(found, detailed_truth.poses).max() < 0.03
    assert capture.dynamic is False
    assert [frame.name for frame in capture.frames] == detailed_truth.names
    assert "broken.jpg" in capture.warnings[0]

    # The second load comes from the cache, and repairs it.
    monkeypatch.delattr(unposed, "_solve")
    damaged = capture.frames[2].stored.path
    content = damaged.read_bytes()
    damaged.write_bytes(content[:100])
    assert load_or_estimate_poses(tmp_path).warnings == capture.warnings
    assert damaged.read_bytes() == content


def test_frames_are_as_large_as_is_asked_for(video, monkeypatch):
    monkeypatch.setattr(unposed, "_MIN_LONG_SIDE", 16)
    for size, size_hw in ((0, (12, 16)), (32, (24, 32)), (500, (48, 64))):
        frame = load_or_estimate_poses(video, size=size).frames[0]
        assert frame.size_hw == size_hw
        assert frame.intrinsics_px == pytest.approx(np.multiply([0.9, 0.9, 0.5, 0.375], size_hw[1]))


def test_the_verdict_on_motion_is_said_unless_it_is_overruled(video, caplog):
    caplog.set_level("INFO")
    assert not load_or_estimate_poses(video, dynamic=False).dynamic
    assert "moves" not in caplog.text
    assert load_or_estimate_poses(video).motion_seen
    assert "Something moves" in caplog.text


def test_masks_follow_the_frame_numbers_of_a_video_and_not_those_of_its_keyframes(video, truth, tmp_path):
    captures.write_images(truth, tmp_path / "masks", [f"{index:05d}.png" for index in range(8)])
    frames = attach_motion_masks(load_or_estimate_poses(video), tmp_path / "masks").frames
    assert [int(frame.motion_mask.stem) for frame in frames] == [1, 4, 6]


@pytest.mark.parametrize(("names", "cause"), [("a.mpg a.jpg b.jpg", r"a\.mpg is empty"), ("a.mov b.MP4", "2 videos")])
def test_videos_in_a_folder_are_noticed(tmp_path, names, cause):
    for name in names.split():
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=cause):
        load_or_estimate_poses(tmp_path)


@pytest.mark.parametrize(("folder", "footage"), [("frames", "a.mp4"), ("images", ""), ("", "")])
def test_a_video_wins_only_over_images_in_other_subfolders(truth, tmp_path, folder, footage):
    captures.write_images(truth, tmp_path / folder)
    (tmp_path / "a.mp4").touch()
    assert find_footage(tmp_path) == tmp_path / footage
