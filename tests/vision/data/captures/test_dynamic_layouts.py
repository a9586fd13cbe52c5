"""Each dynamic layout's cameras and times find a moving point in its images, and those that disagree are refused."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from tests import captures
from tests import dynamic_captures as layouts
from tests.captures import edit_json, write_json
from tests.dynamic_captures import TIMES, WRITERS, find_spot, point_at
from vision.core.errors import InputError
from vision.data.captures.discovery import find_captures, load_capture
from vision.data.captures.loading import decode_frames, fitted_covisibility_masks, fitted_motion_masks
from vision.data.captures.manifest import to_manifest


def projected(frame):
    x, y, depth, _ = np.linalg.inv(frame.world_from_camera) @ [*point_at(frame.time), 1]
    fx, fy, cx, cy = frame.intrinsics_px
    assert depth > 0
    return fx * x / depth + cx, fy * y / depth + cy


def assert_finds_the_point(capture):
    for frame, pixels in decode_frames(capture.frames):
        assert pixels.shape[:2] == frame.size_hw
        np.testing.assert_allclose(find_spot(pixels), projected(frame), atol=0.1, err_msg=frame.name)


def names_in(capture, split):
    return [frame.name for frame in capture.frames if frame.split == split]


@pytest.mark.parametrize("writer", WRITERS)
def test_layout_is_detected_and_its_cameras_find_the_point(writer, truth, tmp_path):
    pose_file = writer(tmp_path / "scene")
    captures.colmap_text(truth, tmp_path / "scene/colmap")  # As preprocessing scripts leave behind.
    for folder in {path.parent for path in tmp_path.rglob("*")}:
        for name in (".DS_Store", "Thumbs.db", "._cam00.mp4", "._0001.png", "notes.txt"):
            (folder / name).write_bytes(b"\0\5\x16\7 stray")
    capture = load_capture(tmp_path)
    assert (capture.format, capture.dynamic, capture.timed, capture.warnings) == (WRITERS[writer], True, True, ())
    assert_finds_the_point(capture)
    assert [source.format for source in find_captures(pose_file)] == [capture.format]


@pytest.mark.parametrize("writer", [layouts.neural3d, layouts.panoptic, layouts.nerfies])
def test_our_manifest_of_it_reads_back(writer, tmp_path):
    before = load_capture(writer(tmp_path))
    after = load_capture(write_json(tmp_path / "again.json", to_manifest(before)))
    assert_finds_the_point(after)
    for field in ("name", "split", "motion_mask"):
        assert [getattr(frame, field) for frame in after.frames] == [getattr(frame, field) for frame in before.frames]


@pytest.mark.parametrize(
    ("writer", "test_names", "counts"),
    [
        (layouts.neural3d, [f"cam00_{time:05d}" for time in range(TIMES)], (18, 0)),
        (layouts.panoptic, [f"ims/0/{time:06d}.jpg" for time in range(TIMES)], (18, 0)),
        (layouts.nerfies, [f"rgb/1x/{['right', 'left'][time % 2]}_{time:06d}.png" for time in range(TIMES)], (6, 0)),
        (layouts.hypernerf, ["rgb/2x/000003.png"], (2, 5)),  # The seventh has no training frame after it.
        (layouts.dycheck, [f"rgb/1x/1_{time:05d}.png" for time in (0, 1, 4)], (6, 0)),
    ],
)
def test_the_test_split_is_the_authors(writer, test_names, counts, tmp_path):
    capture = load_capture(writer(tmp_path))
    assert names_in(capture, "test") == test_names
    assert (len(names_in(capture, "train")), len(names_in(capture, None))) == counts


def test_a_rig_without_camera_zero_and_with_frames_from_one_has_no_split(tmp_path):
    layouts.neural3d(tmp_path, (1, 2, 10), lambda camera, time: f"cam_{camera}/frame{time + 1}.jpg")
    capture = load_capture(tmp_path)
    assert len(names_in(capture, None)) == 18
    assert_finds_the_point(capture)


def test_extracted_frames_replace_the_videos_only_if_they_are_complete(tmp_path):
    layouts.neural3d(tmp_path)
    layouts.neural3d_frames(tmp_path)
    assert {frame.stored.path.suffix for frame in load_capture(tmp_path).frames} == {".png"}
    (tmp_path / "cam02/images/0005.png").unlink()
    assert {frame.stored.path.suffix for frame in load_capture(tmp_path).frames} == {".mp4"}


def test_stills_posed_beside_their_videos_stay_an_llff_capture(truth, tmp_path):
    layouts.neural3d(tmp_path, (1, 2))
    assert load_capture(captures.llff(truth, tmp_path)).format == "llff"


def test_panoptic_segmentations_are_the_motion_masks(tmp_path):
    capture = load_capture(layouts.panoptic(tmp_path))
    for frame, mask in zip(capture.frames, fitted_motion_masks(capture.frames, (64, 96)), strict=True):
        if frame.split == "train":
            np.testing.assert_allclose(find_spot(mask), projected(frame), atol=0.4)
        else:
            assert mask is None


def test_dycheck_has_covisibility_masks_for_its_test_frames(tmp_path):
    capture = load_capture(layouts.dycheck(tmp_path))
    for frame, mask in zip(capture.frames, fitted_covisibility_masks(capture.frames, (64, 96)), strict=True):
        if frame.split == "test":
            np.testing.assert_allclose(find_spot(mask), projected(frame), atol=0.7)
        else:
            assert mask is None


def test_dychecks_split_files_overrule_dataset_json(tmp_path):
    layouts.dycheck(tmp_path)
    edit_json(tmp_path / "splits/val.json", lambda lists: [values.pop() for values in lists.values()])
    assert names_in(load_capture(tmp_path), "val") == ["rgb/1x/1_00004.png"]


def test_nerfies_images_come_from_the_largest_complete_scale(tmp_path):
    layouts.nerfies(tmp_path)
    (tmp_path / "rgb/1x/left_000002.png").unlink()
    capture = load_capture(tmp_path)
    assert [frame.size_hw for frame in capture.frames] == [(32, 48)] * 12
    assert_finds_the_point(capture)


def remove(*names):
    return lambda root: [shutil.rmtree(root / name) if "." not in name else (root / name).unlink() for name in names]


def copy(name, new_name):
    return lambda root: shutil.copy(root / name, root / new_name)


def edit(name, change):
    return lambda root: edit_json(root / name, change)


def film_again(frames=TIMES, fps=30):
    return lambda root: layouts.write_video(layouts.neural3d_camera(1)[1][:frames], root / "cam01.mp4", fps)


def put(*keys, value):
    def change(content):
        for key in keys[:-1]:
            content = content[key]
        content[keys[-1]] = value

    return change


NEURAL3D_FAULTS = [
    (remove("cam02.mp4"), r"poses_bounds.npy has 4 poses for the 3 cameras .* cam01.mp4, cam10.mp4"),
    (copy("cam02.mp4", "cam2.mov"), r"cam02.mp4 and .*cam2.mov are both camera 2"),
    (film_again(frames=5), r"cam01.mp4 has 5 frames, but cam\d\d.mp4 has 6"),
    (film_again(fps=25), r"cam01.mp4 has its frames within 0.200 s, but cam\d\d.mp4 within 0.167 s"),
    (copy("poses_bounds.npy", "cam01.mp4"), r"cam01.mp4 is not a video"),
]
FRAME_FAULTS = [
    (remove("cam00/images/0002.png"), r"cam00 and the other cameras disagree .* numbered 2\."),
    (copy("cam01/images/0002.png", "cam01/images/2.jpg"), r"0002.png and .*2.jpg are both frame 2"),
]
PANOPTIC_FAULTS = [
    (edit("train_meta.json", lambda meta: meta["w2c"].pop()), r'train_meta.json: "fn" has 6 times, but "w2c" has 5'),
    (
        edit("train_meta.json", lambda meta: meta["k"][2].pop()),
        r'train_meta.json: .* 3 cameras at time 2, but "k" has 2',
    ),
    (
        edit("test_meta.json", lambda meta: [meta[key].pop() for key in ("k", "w2c", "fn")]),
        r"test_meta.json has 5 times, but train_meta.json has 6",
    ),
    (edit("test_meta.json", put("fn", 1, 0, value="2/000001.jpg")), r"test_meta.json and .* both list ims/2/000001"),
    (edit("train_meta.json", put("fn", 1, 0, value="1/000000.jpg")), r"train_meta.json lists .* at times 0 and 1"),
    (edit("train_meta.json", put("k", 3, 0, 2, value=[45, 35, 1])), r"train_meta.json: time 3 .* transpose it"),
]
DYCHECK_FAULTS = [
    (remove("camera/0_00002.json"), r"0_00002.json is missing, though dataset.json lists it"),
    (remove("metadata.json"), r"Cannot read .*metadata.json"),
    (remove("rgb"), r"dataset.json has no images beside it"),
    (remove("covisible/2x/val/1_00001.png"), r"val/1_00001.png is missing"),
    (edit("metadata.json", lambda items: items.pop("1_00004")), r"metadata.json has no time for 1_00004"),
    (edit("metadata.json", put("0_00002", "warp_id", value=1)), r"metadata.json gives 0_00001 and 0_00002 the same"),
    (edit("metadata.json", put("0_00002", "time_id", value=2)), r"metadata.json has no time_id for 0_00000"),
    (edit("splits/val.json", put("time_ids", 2, value=2)), r"val.json has 2 for 1_00004 in time_ids, .* is 4"),
    (edit("splits/val.json", put("camera_ids", 0, value=2)), r"val.json has 2 for 1_00000 in camera_ids, .* is 1"),
    (edit("splits/val.json", put("frame_names", 0, value="2_00000")), r"val.json has 2_00000 in a split"),
    (edit("camera/0_00002.json", put("skew", value=3)), r"0_00002.json: .* a skew of 3 is not supported"),
    (edit("camera/0_00002.json", lambda camera: camera.pop("position")), r"0_00002.json: the camera has no 'position'"),
]
NERFIES_FAULTS = [
    (
        edit("dataset.json", put("val_ids", 0, value="left_000000")),
        r"dataset.json has left_000000 for training and for",
    ),
]
FAULTS = {
    layouts.neural3d: NEURAL3D_FAULTS,
    layouts.neural3d_frames: FRAME_FAULTS,
    layouts.panoptic: PANOPTIC_FAULTS,
    layouts.dycheck: DYCHECK_FAULTS,
    layouts.nerfies: NERFIES_FAULTS,
}


@pytest.mark.parametrize(("writer", "spoil", "message"), [(key, *fault) for key in FAULTS for fault in FAULTS[key]])
def test_times_or_cameras_that_disagree_name_the_file(writer, spoil, message, tmp_path):
    writer(tmp_path)
    spoil(tmp_path)
    with pytest.raises(InputError, match=message):
        load_capture(tmp_path)


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (layouts.panoptic, "train_meta.json"),
        *((layouts.dycheck, f"{name}.json") for name in ("dataset", "metadata", "splits/val", "camera/0_00000")),
    ],
)
def test_any_value_in_any_field_gives_sound_frames_or_an_input_error(writer, name, tmp_path):
    writer(tmp_path)
    clean = json.loads((tmp_path / name).read_text())
    for value in (None, True, -1, 1e308, "x" * 300, [], [[]], [[1, [2]]], {"a": 1}):
        for content in (value, *({**clean, key: value} for key in clean)):
            write_json(tmp_path / name, content)
            with contextlib.suppress(InputError):
                for frame in load_capture(tmp_path).frames:
                    assert np.isfinite([*frame.intrinsics_px, *frame.world_from_camera.flat, frame.time]).all()
