"""Captures as people keep them give the clean result, or an error that names the cause."""

import contextlib
import json
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests import captures
from tests.captures import WRITERS, edit_json, write_images
from tests.vision.data.captures.test_formats import assert_matches
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture

TEXT_WRITERS = [captures.manifest, captures.transforms, captures.colmap_text, captures.realestate]
IMAGE_FOLDER_WRITERS = [captures.manifest, captures.transforms, captures.colmap_binary, captures.llff]


@pytest.fixture
def two_views(truth):
    return captures.Truth(truth.images[:2], truth.poses[:2], truth.intrinsics)


def edit_frames(path, edit):
    edit_json(path, lambda content: [edit(frame) for frame in content["frames"]])


@pytest.mark.parametrize("writer", TEXT_WRITERS)
@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\n"), ("cp1252", "\r"), ("utf-8", " \n\n")],
)
def test_encodings_and_line_ends(writer, encoding, line_end, truth, tmp_path):
    path = writer(truth, tmp_path / "mes scènes [1]")
    path.write_bytes(path.read_text().replace("\n", line_end).encode(encoding))
    assert_matches(load_capture(tmp_path), truth)


def test_colmap_text_without_its_empty_lines(truth, tmp_path):
    path = captures.colmap_text(truth, tmp_path)
    path.write_text(path.read_text().replace("\n\n", "\n").replace("view_", "my view_"))
    write_images(truth, tmp_path / "images", [f"my {name}" for name in truth.names])
    assert_matches(load_capture(tmp_path), truth)


@pytest.mark.parametrize(("separator", "decimal"), [("\t", "."), (",", "."), (", ", "."), (";", ",")])
def test_realestate_from_a_spreadsheet(separator, decimal, truth, tmp_path):
    path = captures.realestate(truth, tmp_path)
    path.write_text("Cameras\n" + path.read_text().replace(".", decimal).replace(" ", separator))
    assert_matches(load_capture(path), truth)


@pytest.mark.parametrize(
    "respell",
    [
        lambda name: ".\\" + name.replace("/", "\\"),
        lambda name: "C:\\Users\\someone\\capture\\" + name.replace("/", "\\"),
        lambda name: "/home/someone/capture/" + name,
        lambda name: "../old/" + name,
        lambda name: name.removesuffix(".png"),
        lambda name: name + ".png",
        lambda name: name.replace(".png", ".jpg"),
        lambda name: name.removeprefix("images/"),
        str.upper,
    ],
)
def test_listed_paths_from_another_machine_or_tool(respell, truth, tmp_path):
    edit_frames(captures.transforms(truth, tmp_path), lambda frame: frame.update(file_path=respell(frame["file_path"])))
    assert_matches(load_capture(tmp_path), truth)


def test_accents_stored_in_another_unicode_form(truth, tmp_path):
    path = captures.manifest(truth, tmp_path)
    edit_frames(path, lambda frame: frame.update(file_path=frame["file_path"].replace("images", "vidéo")))
    (tmp_path / "images").rename(tmp_path / unicodedata.normalize("NFD", "vidéo"))
    assert_matches(load_capture(tmp_path), truth)


def test_a_copy_uses_its_own_images(truth, tmp_path):
    path = captures.manifest(truth, tmp_path / "first")
    edit_frames(path, lambda frame: frame.update(file_path=str(tmp_path / "first" / frame["file_path"])))
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert load_capture(tmp_path / "copy").frames[0].stored.path.is_relative_to(tmp_path / "copy")


def test_a_missing_folder_is_not_filled_from_its_namesake(truth, tmp_path):
    def add_right_camera(content):
        content["frames"] += [
            {**frame, "file_path": frame["file_path"].replace("images", "right")} for frame in content["frames"]
        ]

    edit_json(captures.manifest(truth, tmp_path), add_right_camera)
    capture = load_capture(tmp_path)
    assert_matches(capture, truth)
    assert "8 of 16 frames whose images are missing: right/view_000.png" in capture.warnings[0]


@pytest.mark.parametrize("writer", IMAGE_FOLDER_WRITERS)
@pytest.mark.parametrize("folder", ["images", "images_2"])
def test_downscaled_images(writer, folder, truth, tmp_path):
    writer(truth, tmp_path)
    shutil.rmtree(tmp_path / "images")
    write_images(truth, tmp_path / folder, shrink=2)
    assert_matches(load_capture(tmp_path), truth, shrink=2)


def test_downscaled_folder_without_a_stated_size(truth, tmp_path):
    edit_json(captures.transforms(truth, tmp_path), lambda content: [content.pop(key) for key in "wh"])
    shutil.rmtree(tmp_path / "images")
    write_images(truth, tmp_path / "images_2", shrink=2)
    assert_matches(load_capture(tmp_path), truth, shrink=2)


@pytest.mark.parametrize("writer", WRITERS)
def test_stray_files_are_ignored(writer, truth, tmp_path):
    pose_file = writer(truth, tmp_path)
    for folder in {tmp_path, *(path.parent for path in tmp_path.rglob("*.png"))}:
        for name in (".DS_Store", "Thumbs.db", "._view_000.png", f"._{pose_file.name}", "notes.txt", "settings.json"):
            (folder / name).write_bytes(b"\0\5\x16\7 stray")
    assert_matches(load_capture(tmp_path), truth)


def test_unusable_frames_are_counted_and_named(truth, tmp_path):
    def spoil(content):
        content["frames"][3]["w2c"] = np.full((4, 4), -np.inf).tolist()
        content["frames"].append(content["frames"][0])

    edit_json(captures.manifest(truth, tmp_path), spoil)
    (tmp_path / "images/view_001.png").unlink()
    cut = tmp_path / "images/view_002.png"
    cut.write_bytes(cut.read_bytes()[:900])
    capture = load_capture(tmp_path)
    assert [frame.time for frame in capture.frames] == [0, 4, 5, 6, 7]
    for warning, cause, name in zip(
        capture.warnings, ("missing", "damaged", "not finite", "second time"), "1230", strict=True
    ):
        assert cause in warning
        assert f"view_00{name}.png" in warning


def test_missing_images_list_the_paths_that_were_tried(truth, tmp_path):
    captures.transforms(truth, tmp_path)
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(InputError, match="no usable frame") as error:
        load_capture(tmp_path)
    assert str(tmp_path / "images/view_000.png") in str(error.value)


def test_video_shorter_than_its_manifest(truth, tmp_path):
    edit_json(
        captures.video_manifest(truth, tmp_path), lambda c: c["frames"].append({**c["frames"][0], "frame_idx": 8})
    )
    capture = load_capture(tmp_path)
    assert_matches(capture, truth)
    assert "not among the video's 8: frame 8" in capture.warnings[0]


@pytest.mark.parametrize(("orientation", "posed_upright"), [(3, False), (6, False), (8, False), (6, True), (8, True)])
def test_exif_orientation_stays_consistent_with_the_poses(orientation, posed_upright, truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    exif = Image.Exif()
    exif[274] = orientation
    for name, image in zip(truth.names, truth.images, strict=True):
        (tmp_path / "images" / name).unlink()
        stored = np.rot90(image, {6: 1, 8: -1}[orientation]) if posed_upright else image
        Image.fromarray(stored).save(
            (tmp_path / "images" / name).with_suffix(".jpg"), exif=exif, quality=98, subsampling=0
        )
    assert_matches(load_capture(tmp_path), truth)


def test_images_turned_after_posing_are_refused(truth, tmp_path):
    captures.transforms(truth, tmp_path)
    write_images(captures.Truth([np.rot90(image) for image in truth.images], None, None), tmp_path / "images")
    with pytest.raises(InputError, match="turned by 90"):
        load_capture(tmp_path)


def test_llff_with_unregistered_photos(truth, tmp_path):
    captures.llff(truth, tmp_path)
    shutil.copy(tmp_path / "images/view_000.png", tmp_path / "images/unregistered.png")
    with pytest.raises(InputError, match=r"8 poses, but .* has 9 images"):
        load_capture(tmp_path)
    captures.colmap_binary(truth, tmp_path)
    assert_matches(load_capture(tmp_path, "llff"), truth)


def test_scaled_and_flat_matrices_and_numbers_as_text(truth, tmp_path):
    def respell(frame):
        frame["transform_matrix"] = (np.array(frame["transform_matrix"]) @ np.diag([2, 2, 2, 1]))[:3].flatten().tolist()
        frame["fl_x"] = str(truth.intrinsics[0])

    edit_frames(captures.transforms(truth, tmp_path), respell)
    assert_matches(load_capture(tmp_path), truth)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda frame: frame.update(fx=0.9, fy=1.2, cx=0.5, cy=0.5), "look normalised"),
        (lambda frame: frame.update(fx=0.9, fy=1.2), "look normalised"),
        (lambda frame: frame.update(fy=-50), "must be positive"),
        (lambda frame: frame.update(cx=960), "larger image"),
        (lambda frame: frame.update(fx="wide"), "frame 0 is malformed: fx is 'wide'"),
        (lambda frame: frame.pop("cy"), "frame 0 has no 'cy'"),
        (lambda frame: frame.update(w2c=np.transpose(frame["w2c"]).tolist()), "transpose it"),
        (lambda frame: frame.update(w2c=np.eye(3).tolist()), "not a 4×4"),
        (lambda frame: frame.update(frame_time=1) if "000" in frame["file_path"] else None, "times to some frames"),
    ],
)
def test_bad_values_name_the_file_and_the_cause(edit, cause, truth, tmp_path):
    edit_frames(captures.manifest(truth, tmp_path), edit)
    with pytest.raises(InputError, match=f"opencv_cameras.json.*{cause}"):
        load_capture(tmp_path)


def test_pixel_intrinsics_where_normalised_ones_belong(truth, tmp_path):
    in_pixels = tuple(np.array(truth.intrinsics) * (truth.size_wh * 2))
    with pytest.raises(InputError, match="in pixels where the format wants them normalised"):
        load_capture(captures.realestate(captures.Truth(truth.images, truth.poses, in_pixels), tmp_path))


def test_unsupported_lenses_are_named(truth, tmp_path):
    edit_json(
        captures.transforms(truth, tmp_path / "a"), lambda content: content.update(camera_model="EQUIRECTANGULAR")
    )
    captures.colmap_binary(truth, tmp_path / "b", model_id=99)
    for folder, cause in (("a", "EQUIRECTANGULAR"), ("b", "image_undistorter")):
        with pytest.raises(InputError, match=cause):
            load_capture(tmp_path / folder)


@pytest.mark.parametrize("writer", WRITERS)
def test_truncated_pose_file_is_refused(writer, truth, tmp_path):
    path = writer(truth, tmp_path)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 5 // 9])
    with pytest.raises(InputError, match=path.name):
        load_capture(tmp_path)


def test_a_shard_cannot_run_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    torch.save([Planted()], tmp_path / "000000.torch")
    with pytest.raises(InputError, match="could run code"):
        load_capture(tmp_path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("writer", [*TEXT_WRITERS, captures.colmap_binary, captures.llff])
def test_damaged_bytes_give_sound_frames_or_an_input_error(writer, two_views, tmp_path):
    path = writer(two_views, tmp_path)
    clean = path.read_bytes()

    @given(st.integers(0, len(clean) - 1), st.binary(max_size=8), st.integers(0, 8))
    def check(position, inserted, removed):
        path.write_bytes(clean[:position] + inserted + clean[position + removed :])
        with contextlib.suppress(InputError):
            assert all(np.isfinite(frame.world_from_camera).all() for frame in load_capture(tmp_path).frames)

    check()


@pytest.mark.parametrize("writer", [captures.manifest, captures.video_manifest, captures.transforms])
def test_any_value_in_any_field_gives_sound_frames_or_an_input_error(writer, two_views, tmp_path):
    path = writer(two_views, tmp_path)
    clean = path.read_text()
    keys = [*json.loads(clean)["frames"][0], "frames", "distortion", "index_plan", "time", "split", "k1", "fl_x", "w"]
    for key in keys:
        for value in (None, True, -1, 0, 1e308, "", "x" * 300, [], [[]], {"a": 1}):
            content = json.loads(clean)
            (content if key in ("frames", "index_plan") else content["frames"][0])[key] = value
            path.write_text(json.dumps(content))
            with contextlib.suppress(InputError):
                assert all(np.isfinite(frame.intrinsics_px).all() for frame in load_capture(path).frames)
