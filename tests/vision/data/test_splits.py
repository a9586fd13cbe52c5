"""Views and scenes are split into disjoint, reproducible parts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests import captures
from vision.data.captures.discovery import load_capture
from vision.data.captures.record import CaptureSource, Frame
from vision.data.splits import split_scenes, split_views, thin_views


@pytest.mark.parametrize("count", [4, 5, 9, 16, 100])
def test_views_split_into_three_disjoint_parts(count, truth, tmp_path):
    first = load_capture(captures.manifest(truth, tmp_path)).frames[0]
    splits = split_views([replace(first, time=time) for time in range(count)])
    assert all(splits)
    assert sorted(frame.time for part in splits for frame in part) == list(range(count))
    assert (splits.train[0].time, splits.train[-1].time) == (0, count - 1)


def test_given_test_views_are_kept(truth, tmp_path):
    captures.blender(truth, tmp_path)
    assert [frame.time for frame in split_views(load_capture(tmp_path).frames).test] == [0.1, 0.5]


@pytest.mark.parametrize(
    ("cameras_by_time", "count", "dynamic", "times"),
    [
        ([1] * 9, 3, True, [0, 4, 8]),
        ([3] * 9, 11, True, [0, 0, 0, 4, 4, 4, 8, 8, 8]),
        ([3, 1, 1, 1, 3, 1, 1, 1, 3], 7, True, [0, 0, 0, 8, 8, 8]),
        ([3] * 9, 5, True, [4, 4, 4]),
        ([3] * 9, 2, True, [4, 4]),
        ([3] * 9, 3, False, [0, 4, 8]),
    ],
)
def test_thinning_keeps_whole_moments_of_what_moves(cameras_by_time, count, dynamic, times, truth, tmp_path, caplog):
    first = load_capture(captures.manifest(truth, tmp_path)).frames[0]
    frames = [replace(first, time=time) for time, cameras in enumerate(cameras_by_time) for _ in range(cameras)]
    assert [frame.time for frame in thin_views(frames, count, dynamic=dynamic)] == times
    assert ("nothing will move" in caplog.text) == (len(set(times)) == 1)


def scenes(root, names):
    root.mkdir(exist_ok=True)
    return [CaptureSource(root / name / "transforms.json", "transforms", None) for name in names]


def test_scene_split_survives_moving_and_reordering(tmp_path):
    names = [f"scene{index}" for index in range(30)]
    first = split_scenes(scenes(tmp_path / "a", names), tmp_path / "a")
    second = split_scenes(scenes(tmp_path / "test", names[::-1]), tmp_path / "test")
    assert (len(first.train), len(first.val)) == (27, 3)
    assert [source.path.parent.name for source in first.val] == [source.path.parent.name for source in second.val]


def test_folders_name_the_splits_of_a_set(tmp_path):
    splits = split_scenes(scenes(tmp_path, ["train/a", "val/b", "re10k/Test/c"]), tmp_path)
    assert [[Path(source.path).parent.name for source in part] for part in splits] == [["a"], ["b"], ["c"]]


def frame_at(place, time):
    pose = np.eye(4)
    pose[0, 3] = place
    return Frame(str(place), None, (1, 1), (1, 1, 0.5, 0.5), pose, time)


@pytest.mark.parametrize(("cameras", "test", "val"), [(4, {"2"}, {"1"}), (18, {"4", "12"}, {"8"})])
def test_a_rig_holds_out_whole_cameras(cameras, test, val):
    splits = split_views([frame_at(camera, time) for time in range(3) for camera in range(cameras)])
    train_names, val_names, test_names = ({frame.name for frame in part} for part in splits)
    assert (test_names, val_names) == (test, val)
    assert not train_names & (test | val)


def test_a_camera_that_rests_for_a_while_is_no_rig():
    frames = [frame_at(min(time, 6), time) for time in range(22)]
    assert [frame.time for frame in split_views(frames).test] == [4, 12, 20]


def test_every_8th_view_is_for_testing_and_every_16th_for_validation():
    frames = [frame_at(time, time) for time in range(34)]
    splits = split_views(frames)
    assert [frame.time for frame in splits.test] == [4, 12, 20, 28]
    assert [frame.time for frame in splits.val] == [8, 24]
