"""Masks of pixels to ignore: where they are found, what is taken for one, and that nothing shows through."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests import captures
from tests.captures import edit_json, write_images, write_json
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture
from vision.data.captures.ignore_masks import without_hidden_frames
from vision.data.captures.loading import fitted_images, fitted_visibility
from vision.data.captures.manifest import to_manifest

SIZE_HW = 48, 64


def mask(index):
    visible = np.ones(SIZE_HW, bool)
    visible[8:24, 4 * index : 4 * index + 16] = False
    return visible


def save_masks(root, pattern, make=mask, views=range(8), shrink=1):
    for index in views:
        path = root / pattern.format(f"view_{index:03d}")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make(index)[::shrink, ::shrink]).convert("L").save(path)


def list_masks(path, pattern):
    def edit(content):
        for frame in content["frames"]:
            frame["mask_path"] = pattern.format(frame["file_path"][-12:-4])

    edit_json(path, edit)


def assert_masked(capture, views=range(8), make=mask):
    for index, visible in enumerate(fitted_visibility(capture.frames, SIZE_HW)):
        if index in views:
            assert not visible[~make(index)].any()
            assert (visible != make(index)).mean() < 0.03
        else:
            assert visible is None


@pytest.mark.parametrize("writer", [captures.transforms, captures.manifest])
@pytest.mark.parametrize(
    ("listed", "stored", "shrink"),
    [
        ("masks/{}.png", "masks/{}.png", 1),
        ("./masks/{}.png", "masks_2/{}.png", 2),
        ("C:\\scene\\People\\{}.PNG", "people/{}.png", 1),
        ("/elsewhere/masks/{}.png", "masks/{}.jpg", 1),
        ("images/{}_mask.png", "images/{}_mask.png", 1),
    ],
)
def test_listed_masks_are_found(writer, listed, stored, shrink, truth, tmp_path):
    list_masks(writer(truth, tmp_path), listed)
    save_masks(tmp_path, stored, shrink=shrink)
    capture = load_capture(tmp_path)
    assert capture.warnings == ()
    assert_masked(capture)
    assert not any(frame.motion_mask for frame in capture.frames)
    assert_masked(load_capture(write_json(tmp_path / "again.json", to_manifest(capture))))


def test_a_missing_mask_is_named_and_no_image_stands_in_for_it(truth, tmp_path):
    list_masks(captures.transforms(truth, tmp_path), "masks/{}.png")
    save_masks(tmp_path, "masks/{}.png", views=[2])
    capture = load_capture(tmp_path)
    assert_masked(capture, [2])
    assert capture.warnings[0].startswith("7 masks are missing")


@pytest.mark.parametrize("writer", [captures.colmap_binary, captures.transforms])
@pytest.mark.parametrize(
    "pattern", ["masks/{}.png.png", "masks/{}.png", "Masks_2/{}.png", "mask/{}.png.png", "colmap/sky_masks/{}.png.png"]
)
@pytest.mark.parametrize("views", [range(8), [1, 6]])
def test_a_folder_of_masks_is_used_and_that_is_said(writer, pattern, views, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer(truth, tmp_path)
    save_masks(tmp_path, pattern, views=views)
    capture = load_capture(".")
    assert_masked(capture, views)
    (note,) = capture.warnings
    assert f"pixels to ignore, in {len(views)} of 8 frames" in note


def test_masks_follow_the_subfolders_of_cameras(truth, tmp_path):
    model = captures.colmap_text(truth, tmp_path)
    shutil.rmtree(tmp_path / "images")
    for index, name in enumerate(truth.names):
        moved = f"cam{index // 4}/{index % 4}.jpg"
        model.write_text(model.read_text().replace(name, moved))
        (tmp_path / "images" / moved).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(truth.images[index]).save(tmp_path / "images" / moved)
        save_masks(tmp_path, f"masks/{moved}.png", views=[index])
    assert_masked(load_capture(tmp_path))


@pytest.mark.parametrize("name", ["camera_mask.png", "masks/camera_mask.png", "masks/mask.png"])
def test_one_mask_serves_all_frames(name, truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    save_masks(tmp_path, name, views=[0])
    assert_masked(load_capture(tmp_path), make=lambda _: mask(0))


@pytest.mark.parametrize(
    ("pattern", "make", "words"),
    [
        ("masks/{}.png", lambda index: ~mask(index), "seem to mark a subject"),
        ("masks/{}.png.png", lambda _: np.zeros(SIZE_HW, bool), "100% black"),
        ("masks/{}.png", lambda index: mask(index)[:, :40], "another shape"),
        ("masks/label_{}.png", mask, "no image in it is named after a frame"),
    ],
)
def test_a_folder_that_means_something_else_is_not_used(pattern, make, words, truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    save_masks(tmp_path, pattern, make)
    capture = load_capture(tmp_path)
    assert_masked(capture, views=[])
    assert words in capture.warnings[0]


@pytest.mark.parametrize("pattern", ["mask/{}.png", "object_masks/{}.png", "motion_masks/{}.png.png"])
def test_folders_of_other_masks_are_passed_over(pattern, truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    save_masks(tmp_path, pattern)
    capture = load_capture(tmp_path)
    assert_masked(capture, views=[])
    assert capture.warnings == ()


def test_masks_with_colmaps_names_may_hide_most(truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    save_masks(tmp_path, "masks/{}.png.png", lambda index: ~mask(index))
    assert_masked(load_capture(tmp_path), make=lambda index: ~mask(index))


def test_all_black_masks_cost_their_frames_unless_all_are_black(truth, tmp_path, caplog):
    list_masks(captures.transforms(truth, tmp_path), "masks/{}.png")
    save_masks(tmp_path, "masks/{}.png", lambda _: np.zeros(SIZE_HW, bool))
    assert "all black" in load_capture(tmp_path).warnings[0]
    assert_masked(load_capture(tmp_path), views=[])
    save_masks(tmp_path, "masks/{}.png", views=range(7))
    frames = load_capture(tmp_path).frames
    assert without_hidden_frames(frames) == list(frames[:7])
    assert "view_007.png" in caplog.text


def test_a_listed_mask_of_another_shape_is_refused(truth, tmp_path):
    list_masks(captures.transforms(truth, tmp_path), "masks/{}.png")
    save_masks(tmp_path, "masks/{}.png", lambda index: mask(index).T)
    with pytest.raises(InputError, match="48×64, which is another shape"):
        load_capture(tmp_path)


def test_nothing_under_a_mask_survives_undistortion_and_resizing(truth, tmp_path):
    edit_json(captures.transforms(truth, tmp_path), lambda content: content.update(k1=0.3))
    save_masks(tmp_path, "masks/{}.png")
    before = list(fitted_images(load_capture(tmp_path).frames, (20, 20)))
    spoilt = [image * mask(index)[..., None] for index, image in enumerate(truth.images)]
    write_images(captures.Truth(spoilt, truth.poses, truth.intrinsics), tmp_path / "images")
    np.testing.assert_array_equal(list(fitted_images(load_capture(tmp_path).frames, (20, 20))), before)
