"""The cameras of the FSM paper's training sets find a moving point in their images, and faults are named."""

import gzip
import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from tests import training_sets as sets
from tests.captures import edit_json, write_json
from tests.dynamic_captures import TIMES, find_spot, write_video
from tests.test_fuzz import fuzz
from tests.training_sets import CLIP, WRITERS
from tests.vision.data.captures.test_dynamic_layouts import assert_finds_the_point, projected
from vision.core.errors import InputError
from vision.data.captures import dynamic_replica, multicam, stereo4d
from vision.data.captures.discovery import NoPosesError, find_captures, load_capture
from vision.data.captures.loading import fitted_motion_masks
from vision.data.splits import moments, split_scenes
from vision.sfm.pose_check import check_poses


def edit_npz(path, **changes):
    with np.load(path) as file:
        arrays = {key: file[key] for key in file if key != "trajs_3d"}
    np.savez(path, **{key: changes.get(key, np.asarray)(array) for key, array in arrays.items()})


def edit_annotations(path, edit):
    annotations = json.loads(gzip.decompress(path.read_bytes()))
    edit(annotations)
    path.write_bytes(gzip.compress(json.dumps(annotations).encode()))


def edit_lines(path, edit):
    path.write_text("\n".join(edit(path.read_text().splitlines())))


@pytest.mark.parametrize("writer", WRITERS)
def test_layout_is_detected_and_its_cameras_find_the_point(writer, tmp_path):
    format, cameras = WRITERS[writer]
    pose_file = writer(tmp_path / "Données 1")
    for folder in {path.parent for path in tmp_path.rglob("*")}:
        for name in (".DS_Store", "Thumbs.db", f"._{CLIP}.npz", "._rgb_00009.jpg", "notes.txt"):
            (folder / name).write_bytes(b"\0\5\x16\7 stray")
    (source,) = find_captures(tmp_path)
    capture = pickle.loads(pickle.dumps(source)).load()  # As a spawned loader process gets it
    assert (capture.format, capture.dynamic, capture.timed, capture.warnings) == (format, True, True, ())
    assert [(group[0].time, len(group)) for group in moments(capture.frames)] == [(t, cameras) for t in range(TIMES)]
    assert all(np.linalg.det(frame.world_from_camera) > 0 for frame in capture.frames)
    assert_finds_the_point(capture)
    assert find_captures(pose_file) == find_captures(tmp_path, format) == [source]


@pytest.mark.parametrize("writer", WRITERS)
def test_the_pose_file_can_be_named_from_its_own_folder(writer, tmp_path, monkeypatch):
    pose_file = writer(tmp_path)
    monkeypatch.chdir(pose_file.parent)
    assert len(load_capture(pose_file.name).frames) == TIMES * WRITERS[writer][1]


@pytest.mark.parametrize(
    ("writer", "right_eye"),
    [(sets.spring, "frame_right"), (sets.dynamic_replica, "*_right"), (sets.stereo4d, "*-right_rectified.mp4")],
)
def test_the_left_eye_alone_is_a_whole_capture(writer, right_eye, tmp_path):
    writer(tmp_path / "data")
    next(tmp_path.rglob(right_eye)).rename(tmp_path / "elsewhere")
    capture = load_capture(tmp_path / "data")
    assert (len(capture.frames), capture.warnings) == (TIMES, ())
    assert all("left" in frame.name for frame in capture.frames)


@pytest.mark.parametrize("writer", [sets.point_odyssey, sets.dynamic_replica])
def test_a_missing_image_moves_no_other_frame(writer, tmp_path):
    capture = load_capture(writer(tmp_path))
    capture.frames[2].stored.path.unlink()
    after = load_capture(tmp_path)
    assert len(after.frames) == len(capture.frames) - 1
    assert "images are missing" in after.warnings[0]
    assert_finds_the_point(after)


def test_point_odyssey_s_images_may_be_downscaled(tmp_path):
    before = load_capture(sets.point_odyssey(tmp_path))
    for frame in before.frames:
        with Image.open(frame.stored.path) as image:
            image.reduce(2).save(frame.stored.path, quality=95)
    assert load_capture(tmp_path).frames[0].intrinsics_px == (45, 42, 24, 16)


def test_spring_s_text_may_be_saved_on_windows(tmp_path):
    for file in sets.spring(tmp_path).parent.iterdir():
        file.write_text(file.read_text().replace(" ", "\t") + "\n", encoding="utf-16", newline="\r\n")
    assert_finds_the_point(load_capture(tmp_path))


def test_spring_s_test_sequences_have_no_poses_and_are_left_out(tmp_path):
    posed = sets.spring(tmp_path / "train/0001")
    sets.spring(tmp_path / "test/0003").unlink()
    assert [source.path for source in find_captures(tmp_path)] == [posed]


def test_dynamic_replica_takes_pytorch3d_s_other_ndc_convention(tmp_path):
    assert_finds_the_point(load_capture(sets.dynamic_replica(tmp_path, intrinsics_format="ndc_norm_image_bounds")))


def test_dynamic_replica_s_annotations_may_be_unpacked(tmp_path):
    packed = sets.dynamic_replica(tmp_path)
    packed.with_suffix(".json").write_text(gzip.decompress(packed.read_bytes()).decode(), encoding="utf-8-sig")
    packed.unlink()
    assert_finds_the_point(load_capture(tmp_path))


def test_dynamic_replica_s_masks_mark_what_moves_and_are_optional(tmp_path):
    frames = load_capture(sets.dynamic_replica(tmp_path)).frames
    for frame, mask in zip(frames, fitted_motion_masks(frames, frames[0].size_hw), strict=True):
        np.testing.assert_allclose(find_spot(mask), projected(frame), atol=0.5)
    for folder in tmp_path.glob("*/masks"):
        shutil.rmtree(folder)
    capture = load_capture(tmp_path)
    assert ({frame.motion_mask for frame in capture.frames}, capture.warnings) == ({None}, ())


def test_dynamic_replica_s_annotations_are_parsed_once_and_only_to_read(tmp_path):
    sets.dynamic_replica(tmp_path / "train", ["a", "b"])
    sets.dynamic_replica(tmp_path / "valid", ["c"])
    dynamic_replica._read_split.cache_clear()
    splits = split_scenes(find_captures(tmp_path), tmp_path)
    assert [[source.path.name[0] for source in split] for split in splits] == [["a", "b"], ["c"], []]
    assert dynamic_replica._read_split.cache_info().misses == 0
    assert [{frame.name[0] for frame in source.load().frames} for source in splits.train] == [{"a"}, {"b"}]
    assert dynamic_replica._read_split.cache_info().misses == 1
    assert load_capture(tmp_path / "train/b_source_right").path.name == "b_source_left"


def test_an_unreal_camera_that_yaws_turns_right_and_one_that_pitches_looks_up():
    level = multicam.world_from_camera("[1 0 0 0] [-0 1 0 0] [0 -0 1 0] [300 100 200 1] ")
    yawed = multicam.world_from_camera("[0 1 0 0] [-1 0 0 0] [0 0 1 0] [300 150 200 1]")
    pitched = multicam.world_from_camera("[0 0 1 0] [0 1 0 0] [-1 0 0 0] [300 100 400 1]")
    # Their forward axes and their centres, as the level camera sees them
    np.testing.assert_allclose((np.linalg.inv(level) @ yawed)[:3, 2:].T, [[1, 0, 0], [0.5, 0, 0]], atol=1e-12)
    np.testing.assert_allclose((np.linalg.inv(level) @ pitched)[:3, 2:].T, [[0, -1, 0], [0, -2, 0]], atol=1e-12)


def test_multicam_s_missing_camera_is_named(tmp_path):
    sets.multicam(tmp_path)
    next(tmp_path.rglob("cam02.mp4")).unlink()
    capture = load_capture(tmp_path)
    assert capture.warnings == ("Skipped 1 of 3 cameras whose videos are missing: cam02.",)
    assert_finds_the_point(capture)


def test_multicam_s_example_without_a_lens_is_not_taken_for_the_validation_set(tmp_path, caplog):
    pose_file = sets.multicam(tmp_path / "train")
    shutil.copytree(pose_file.parents[1], tmp_path / "val/10basic_trajectories")
    assert [source.path for source in find_captures(tmp_path)] == [pose_file]
    assert "10basic_trajectories, whose lens is not published" in caplog.text


@pytest.mark.parametrize(
    ("archives", "videos"),
    [
        ("test", "processed/{clip}"),
        ("npz/test", "processed/{clip}"),
        ("test", "test"),
        ("stereo4d-npz/test", "stereo4d-{eye}eye-perspective/test_mp4s"),
        ("annotations/test", "{eye}eye-perspective/test"),
    ],
)
def test_stereo4d_s_videos_are_found_where_people_keep_them(archives, videos, tmp_path):
    sets.stereo4d(tmp_path, archives=archives, videos=videos)
    (source,) = split_scenes(find_captures(tmp_path), tmp_path).test
    assert len(source.load().frames) == 2 * TIMES


def test_stereo4d_is_found_without_opening_each_clip_or_its_folder(tmp_path, monkeypatch, caplog):
    sets.stereo4d(tmp_path)
    for start in range(200):
        (tmp_path / f"npz/zzzzzzzzzzz_{start}.npz").touch()
        if start >= 50:
            (tmp_path / f"processed/zzzzzzzzzzz_{start}").mkdir()
    touched = []
    for name in ("holds_array", "visible_entries"):
        function = getattr(stereo4d, name)
        monkeypatch.setattr(stereo4d, name, lambda *values, call=function: touched.append(values) or call(*values))
    assert len(find_captures(tmp_path)) == 151
    assert len(touched) < 20
    assert "skipped 50 of 201 clips without videos" in caplog.text


def test_other_archives_named_like_stereo4d_s_are_not_taken_for_it(tmp_path, caplog):
    np.savez(tmp_path / "depth_frame_0001.npz", depth=np.zeros(3))
    with pytest.raises(NoPosesError):
        find_captures(tmp_path)
    assert not caplog.text


def test_a_real_stereo4d_video_gets_the_cameras_that_the_fsm_authors_give_it(third_party, tmp_path):
    """The archive is rebuilt from their manifest of the clip, so this checks the intrinsics and the pairing."""
    folder = third_party("fsm/data/stereo4d_clip")
    (video,) = folder.glob("*.mp4")
    theirs = load_capture(folder)
    shutil.copy(video, tmp_path)
    camera2world = [frame.world_from_camera[:3] for frame in theirs.frames]
    np.savez(tmp_path / f"{theirs.path.stem}.npz", camera2world=camera2world)
    ours = load_capture(tmp_path)
    assert (ours.format, len(ours.frames), check_poses(ours).consistent) == ("stereo4d", 199, True)
    for mine, reference in zip(ours.frames, theirs.frames, strict=True):
        assert (mine.name, mine.time) == (reference.name, reference.time)
        np.testing.assert_allclose(mine.intrinsics_px, reference.intrinsics_px)


def shorten_video(pose_file, pattern):
    write_video([Image.new("RGB", (96, 64))] * (TIMES - 1), next(pose_file.parents[1].rglob(pattern)))


def remove_videos(pose_file):
    for video in pose_file.parents[1].rglob("*.mp4"):
        video.unlink()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


FAULTS = [
    (sets.point_odyssey, cut_short, "anno.npz is damaged"),
    (sets.point_odyssey, lambda path: path.rename(path.with_name("annotations.npz")), "early release"),
    (sets.point_odyssey, lambda path: np.savez(path, trajs_2d=[]), "no array named extrinsics"),
    (sets.point_odyssey, lambda path: edit_npz(path, extrinsics=lambda _: 0), r"extrinsics has the shape \(\)"),
    (sets.point_odyssey, lambda path: edit_npz(path, intrinsics=lambda k: k[1:]), "6 extrinsics and 5 intrinsics"),
    (sets.point_odyssey, lambda path: edit_npz(path, intrinsics=lambda k: k.swapaxes(1, 2)), "transpose it"),
    (sets.point_odyssey, lambda path: (path.parent / "rgbs/rgb_00006.jpg").touch(), "0 to 5.*rgb_00006.jpg"),
    (sets.spring, lambda path: path.write_text(""), "extrinsics.txt is empty"),
    (sets.spring, lambda path: edit_lines(path, lambda lines: lines[1:]), "5 rows, but intrinsics.txt has 6"),
    (sets.spring, lambda path: edit_lines(path, lambda lines: [*lines, "1 2"]), "line 7.*2 values, not 16"),
    (sets.spring, lambda path: path.with_name("intrinsics.txt").unlink(), "Cannot read .*intrinsics.txt"),
    (sets.spring, lambda path: (path.parents[1] / "frame_left/frame_left_0000.png").touch(), "1 to 6.*left_0000"),
    (sets.dynamic_replica, cut_short, "train.jgz is damaged"),
    (sets.dynamic_replica, lambda path: edit_annotations(path, list.clear), "no frames of the sequence 0a1b2c"),
    (
        sets.dynamic_replica,
        lambda path: edit_annotations(path, lambda entries: entries[3].pop("viewpoint")),
        "train.jgz: entry 3 of 0a1b2c-3_obj has no 'viewpoint'",
    ),
    (
        sets.dynamic_replica,
        lambda path: edit_annotations(path, lambda entries: entries[0]["viewpoint"].update(intrinsics_format="px")),
        "intrinsics_format is px",
    ),
    (sets.multicam, lambda path: path.parents[2].rename(path.parents[3] / "scenes"), "has no intrinsics"),
    (sets.multicam, lambda path: edit_json(path, lambda frames: frames.pop("frame2")), "has no 'frame2'"),
    (
        sets.multicam,
        lambda path: edit_json(path, lambda frames: frames["frame1"].pop("cam02")),
        "frame1 has no 'cam02'",
    ),
    (sets.multicam, lambda path: write_json(path, {"frame0": {"cam01": "[1 0]"}}), "2 values, not 16"),
    (sets.multicam, lambda path: shorten_video(path, "cam10.mp4"), "cam10.mp4 has 5 frames.* 6 poses"),
    (sets.multicam, remove_videos, "its videos are missing"),
    (sets.stereo4d, lambda path: shorten_video(path, "*-right_rectified.mp4"), "rectified.mp4 has 5 frames.* 6 poses"),
    (sets.stereo4d, remove_videos, "has no videos.*rectify.py"),
    (sets.stereo4d, lambda path: edit_npz(path, camera2world=lambda poses: poses[0]), r"shape \(3, 4\)"),
]


@pytest.mark.parametrize(("writer", "damage", "message"), FAULTS)
def test_faults_are_refused_by_file_and_cause(writer, damage, message, tmp_path):
    damage(writer(tmp_path))
    with pytest.raises(InputError, match=message) as caught:
        load_capture(tmp_path)
    assert str(tmp_path) in str(caught.value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_damaged_pose_file_gives_a_capture_or_an_input_error(writer, tmp_path):
    pose_file = writer(tmp_path)
    if pose_file.suffix == ".jgz":  # Packed, every edit would only fail the checksum.
        pose_file.with_suffix(".json").write_bytes(gzip.decompress(pose_file.read_bytes()))
        pose_file.unlink()
        pose_file = pose_file.with_suffix(".json")
    fuzz(pose_file, load_capture)
