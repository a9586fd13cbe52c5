"""Every format reads as the capture that it was written from."""

import shutil

import cv2
import numpy as np
import pytest
import torch

from tests import captures
from tests.captures import WRITERS, edit_json, write_images, write_json
from vision.core.errors import InputError
from vision.data.captures.discovery import find_captures, load_capture
from vision.data.captures.loading import decode_frames, fitted_images, fitted_intrinsics
from vision.data.captures.manifest import to_manifest


def assert_matches(capture, truth, shrink=1):
    assert len(capture.frames) == len(truth.poses)
    for frame, pose in zip(capture.frames, truth.poses, strict=True):
        np.testing.assert_allclose(frame.world_from_camera, pose, atol=1e-5)
        np.testing.assert_allclose(frame.intrinsics_px, np.array(truth.intrinsics) / shrink, atol=1e-4)
    if shrink == 1:
        decoded = np.array([pixels for _, pixels in decode_frames(capture.frames)], dtype=float)
        errors = np.abs(decoded[:, None] - np.array(truth.images)).mean(axis=(2, 3, 4))
        assert errors.argmin(axis=1).tolist() == list(range(len(errors)))
        assert errors.diagonal().max() < 6  # Lossy formats are near, not equal.


@pytest.mark.parametrize("writer", WRITERS)
def test_format_is_detected_and_read(writer, truth, tmp_path):
    pose_file = writer(truth, tmp_path)
    capture = load_capture(tmp_path)
    assert_matches(capture, truth)
    assert capture.format == WRITERS[writer]
    assert capture.dynamic == (writer in (captures.video_manifest, captures.blender))
    assert not capture.warnings
    assert load_capture(pose_file).format == capture.format


@pytest.mark.parametrize("writer", [captures.manifest, captures.video_manifest, captures.blender, captures.realestate])
def test_our_manifest_reads_back_as_the_same_capture(writer, truth, tmp_path):
    writer(truth, tmp_path)
    before = load_capture(tmp_path)
    after = load_capture(write_json(tmp_path / "again.json", to_manifest(before)))
    assert_matches(after, truth)
    assert after.dynamic == before.dynamic
    assert [(frame.time, frame.split) for frame in after.frames] == [(f.time, f.split) for f in before.frames]


def test_order_of_preference_and_choosing_a_format(truth, tmp_path):
    for writer in (captures.llff, captures.colmap_binary, captures.transforms, captures.manifest):
        writer(truth, tmp_path)
        assert load_capture(tmp_path).format == WRITERS[writer]
    assert load_capture(tmp_path, "llff").format == "llff"
    with pytest.raises(InputError, match="no capture in the pixelsplat format"):
        load_capture(tmp_path, "pixelsplat")


def test_times_order_the_frames_and_make_a_capture_dynamic(truth, tmp_path):
    captures.manifest(truth, tmp_path, times=[7.5 - index for index in range(8)])
    capture = load_capture(tmp_path)
    assert capture.dynamic
    assert [frame.name for frame in capture.frames] == [f"images/{name}" for name in reversed(truth.names)]


def test_dl3dv_layout(truth, tmp_path):
    captures.transforms(truth, tmp_path / "nerfstudio")
    shutil.rmtree(tmp_path / "nerfstudio/images")
    write_images(truth, tmp_path / "nerfstudio/images_4", shrink=4)
    assert_matches(load_capture(tmp_path), truth, shrink=4)


def test_nvidia_layout_is_dynamic_and_tests_on_the_other_cameras(truth, tmp_path):
    captures.llff(truth, tmp_path / "dense")
    captures.colmap_binary(truth, tmp_path / "dense")
    write_images(truth, tmp_path / "dense/mv_images/00000002", [f"cam{index + 1:02d}.jpg" for index in range(8)])
    capture = load_capture(tmp_path)
    others = [frame for frame in capture.frames if frame.split == "test"]
    assert capture.dynamic
    assert [frame.time for frame in capture.frames if frame.split == "train"] == list(range(8))
    assert {frame.time for frame in others} == {2}
    np.testing.assert_allclose([frame.world_from_camera for frame in others], np.delete(truth.poses, 2, 0), atol=1e-9)


@pytest.mark.parametrize("fisheye", [False, True])
def test_distorted_images_are_undistorted(fisheye, detailed_truth, tmp_path):
    fx, fy, cx, cy = detailed_truth.intrinsics
    matrix = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
    lens = np.array([0.15, 0, 0, 0])
    grid = np.stack(np.meshgrid(np.arange(320.0), np.arange(240.0)), axis=-1).reshape(-1, 1, 2)
    undistort = cv2.fisheye.undistortPoints if fisheye else cv2.undistortPoints
    seen_at = undistort(grid, matrix, lens, P=matrix).reshape(240, 320, 2).astype(np.float32)
    captures.colmap_binary(detailed_truth, tmp_path, 8 if fisheye else 2, [fx, cx, cy, 0.15])
    clean = detailed_truth.images[0]
    distorted = cv2.remap(clean, seen_at, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    cv2.imwrite(str(tmp_path / "images/view_000.png"), distorted[..., ::-1])
    _, restored = next(decode_frames(load_capture(tmp_path).frames))
    before, after = (np.abs(image.astype(float) - clean)[30:-30, 30:-30].mean() for image in (distorted, restored))
    assert after < 0.5 * before


def test_frames_may_differ_in_size_and_intrinsics(truth, tmp_path):
    def halve_last(content):
        content["frames"][0] |= {"h": 24, "cy": truth.intrinsics[3] - 12}

    edit_json(captures.transforms(truth, tmp_path), halve_last)
    cv2.imwrite(str(tmp_path / "images/view_007.png"), truth.images[7][12:36, :, ::-1])
    frames = load_capture(tmp_path).frames
    assert [frame.size_hw for frame in frames[6:]] == [(48, 64), (24, 64)]
    np.testing.assert_array_equal(list(fitted_images(frames, (24, 24)))[7], truth.images[7][12:36, 20:44])
    focal = truth.intrinsics[0]
    expected = torch.tensor([[focal / 2, focal / 2, 12, 12], [focal, focal, 12, 12]], dtype=torch.float64)
    torch.testing.assert_close(fitted_intrinsics(frames[6:], (24, 24)), expected)


def test_a_folder_of_mixed_formats_is_a_set(truth, tmp_path):
    captures.transforms(truth, tmp_path / "objects/a")
    captures.colmap_text(truth, tmp_path / "objects/b")
    captures.realestate(truth, tmp_path, "one")
    captures.realestate(truth, tmp_path, "two")
    captures.pixelsplat(truth, tmp_path / "shards", keys=("x", "y"))
    (tmp_path / "objects/loop").symlink_to(tmp_path)
    sources = find_captures(tmp_path)
    assert len(sources) == 6
    for source in sources:
        assert_matches(source.load(), truth)
    assert_matches(load_capture(tmp_path / "one"), truth)
    assert_matches(load_capture(tmp_path / "shards/000000.torch/y"), truth)
    with pytest.raises(InputError, match="holds 6 captures"):
        load_capture(tmp_path)


def test_index_lists_scenes_and_names_missing_ones(truth, tmp_path, caplog):
    captures.manifest(truth, tmp_path / "a")
    captures.video_manifest(truth, tmp_path)
    index = write_json(
        tmp_path / "index.json", ["a/opencv_cameras.json", "static/data/clip.jsonl", "gone/opencv_cameras.json"]
    )
    assert [source.path.name for source in find_captures(index)] == ["opencv_cameras.json", "clip.jsonl"]
    assert "gone/opencv_cameras.json" in caplog.text


def test_shard_index_saves_opening_shards(truth, tmp_path):
    captures.pixelsplat(truth, tmp_path)
    (tmp_path / "000001.torch").write_bytes(b"damaged")
    write_json(tmp_path / "index.json", {"clip": "000000.torch", "other": "000001.torch"})
    good, bad = find_captures(tmp_path)
    assert_matches(good.load(), truth)
    with pytest.raises(InputError, match=r"000001\.torch"):
        bad.load()
