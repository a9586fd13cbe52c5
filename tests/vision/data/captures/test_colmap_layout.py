"""Several COLMAP models in one capture, and photographs that none of them placed."""

import shutil

import pytest

from tests import captures
from tests.captures import Truth, edit_json, write_images
from vision.data.captures.discovery import find_captures, load_capture


@pytest.fixture
def put_model(truth, tmp_path):
    """Write a model of the first few views to a folder of the capture, without images."""

    def put(place, count, size_hw=(48, 64)):
        images = [image[: size_hw[0], : size_hw[1]] for image in truth.images[:count]]
        file = captures.colmap_binary(Truth(images, truth.poses[:count], truth.intrinsics), tmp_path / "scratch")
        shutil.copytree(file.parent, tmp_path / "scene" / place, dirs_exist_ok=True)
        shutil.rmtree(tmp_path / "scratch")

    return put


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("sparse/0", "sparse/1"),
        ("sparse", "sparse/models/1"),
        ("sparse/0", "colmap/sparse/2"),
        ("colmap/sparse/0", "colmap/sparse/0/models/1"),
        ("outputs/sfm_superpoint", "outputs/sfm_superpoint/models/3"),
        ("dense/0/sparse", "sparse/1"),
    ],
)
@pytest.mark.parametrize("image_folder", ["images", "input", "."])
def test_the_largest_model_is_used_at_any_depth(small, large, image_folder, put_model, truth, tmp_path):
    write_images(truth, tmp_path / "scene" / image_folder)
    put_model(small, 3)
    put_model(large, 8)
    capture = load_capture(tmp_path)
    assert (capture.path, len(capture.frames)) == (tmp_path / "scene" / large, 8)
    (warning,) = capture.warnings
    assert "2 COLMAP models" in warning
    assert len(load_capture(tmp_path / "scene" / small / "images.bin").frames) == 3


@pytest.mark.parametrize("given", [".", "outputs/sfm"])
def test_the_models_of_hloc_are_found_among_its_other_files(given, put_model, truth, tmp_path):
    write_images(truth, tmp_path / "scene/images")
    put_model("outputs/sfm", 3)
    put_model("outputs/sfm/models/0", 8)
    (tmp_path / "scene/outputs/statistics.json").write_text("{}")
    assert len(load_capture(tmp_path / "scene" / given).frames) == 8


def test_a_larger_model_of_other_images_does_not_win(put_model, truth, tmp_path):
    write_images(truth, tmp_path / "scene/images")
    put_model("sparse/0", 6)
    put_model("sparse/1", 8, size_hw=(36, 64))
    assert load_capture(tmp_path).path.name == "0"


@pytest.mark.parametrize(
    ("distorted_count", "has_originals", "folder"), [(6, True, "images"), (8, True, "input"), (8, False, "images")]
)
def test_a_distorted_model_is_never_paired_with_undistorted_images(
    distorted_count, has_originals, folder, put_model, truth, tmp_path
):
    for name in ["images", *["input"] * has_originals]:
        write_images(truth, tmp_path / "scene" / name)
    put_model("sparse/0", 6)
    put_model("distorted/sparse/0", distorted_count)
    capture = load_capture(tmp_path)
    assert {frame.stored.path.parent.name for frame in capture.frames} == {folder}
    assert ("distorted" in capture.path.parts) == (folder == "input")


def test_a_dense_workspace_has_its_own_images(put_model, truth, tmp_path):
    for name in ("images", "dense/1/images"):
        write_images(truth, tmp_path / "scene" / name)
    put_model("sparse/0", 3)
    put_model("dense/1/sparse", 8)
    assert load_capture(tmp_path).frames[0].stored.path.parent == tmp_path / "scene/dense/1/images"


def test_a_damaged_model_is_named_and_another_is_used(put_model, truth, tmp_path):
    write_images(truth, tmp_path / "scene/images")
    put_model("sparse/0", 3)
    put_model("sparse/1", 8)
    (tmp_path / "scene/sparse/0/images.bin").write_bytes(b"\3")
    capture = load_capture(tmp_path)
    assert len(capture.frames) == 8
    assert "0/images.bin ends too early" in capture.warnings[0].replace("\\", "/")


@pytest.mark.parametrize("names", [("a", "b"), ("0", "1"), ("models/0", "models/1"), ("colmap/a", "colmap/b")])
@pytest.mark.parametrize("has_previews", [False, True])
def test_separate_captures_stay_separate(names, has_previews, truth, tmp_path):
    for name in names:
        captures.colmap_binary(truth, tmp_path / name)
    if has_previews:
        write_images(truth, tmp_path)
    assert [source.path for source in find_captures(tmp_path)] == [tmp_path / name / "sparse/0" for name in names]


def test_photographs_that_colmap_never_placed_are_counted(put_model, truth, tmp_path):
    for name in ("images", "images_2", "images/second camera", "images/depth"):
        write_images(truth, tmp_path / "scene" / name)
    put_model("sparse/0", 3)
    (warning,) = load_capture(tmp_path).warnings
    assert warning.startswith("13 of 16 photographs have no pose")
    assert "images/second camera/view_000.png" in warning


@pytest.mark.parametrize(
    ("originals", "workspace", "model"),
    [("input", ".", "sparse/0"), ("images", "dense", "dense/sparse"), ("images", "dense/0", "dense/0/sparse")],
)
def test_originals_that_were_never_undistorted_are_counted(originals, workspace, model, put_model, truth, tmp_path):
    write_images(truth, tmp_path / "scene" / originals)
    write_images(Truth(truth.images[:3], truth.poses[:3], truth.intrinsics), tmp_path / "scene" / workspace / "images")
    put_model(model, 3)
    (warning,) = load_capture(tmp_path).warnings
    assert warning.startswith("5 of 8 photographs have no pose")
    assert f"{originals}/view_003.png" in warning


def test_originals_with_other_names_are_not_counted(truth, tmp_path):
    captures.colmap_binary(truth, tmp_path)
    write_images(truth, tmp_path / "input", [f"IMG_{index}.png" for index in range(8)])
    assert load_capture(tmp_path).warnings == ()


def test_photographs_of_a_mask_are_photographs(truth, tmp_path):
    model = captures.colmap_text(truth, tmp_path)
    model.write_text(model.read_text().replace("view_", "mask_"))
    shutil.rmtree(tmp_path / "images")
    write_images(truth, tmp_path / "images", [name.replace("view_", "mask_") for name in truth.names])
    shutil.copy(tmp_path / "images/mask_000.png", tmp_path / "images/mask_008.png")
    assert load_capture(tmp_path).warnings[0].startswith("1 of 9 photographs")


def test_photographs_that_transforms_lacks_are_counted_and_a_larger_model_is_offered(put_model, truth, tmp_path):
    edit_json(captures.transforms(truth, tmp_path / "scene"), lambda content: content["frames"].pop(0))
    put_model("colmap/sparse/0", 7)
    put_model("colmap/sparse/1", 8)
    count, offer = load_capture(tmp_path).warnings
    assert count.startswith("1 of 8 photographs")
    assert count.endswith("images/view_007.png.")
    assert "--format colmap" in offer


def test_depth_maps_copies_damaged_images_and_other_scenes_are_not_unplaced(truth, tmp_path):
    root = tmp_path / "images/lego"
    captures.blender(truth, root)
    write_images(truth, tmp_path / "images/chair")
    for name in ("view_000_depth_0001.png", "view_000_normal_0001.png", "view_001.jpg", "view_002.png.png"):
        shutil.copy(root / "train/view_000.png", root / "train" / name)
    (root / "train/view_003.png").write_bytes(b"")
    (warning,) = load_capture(root).warnings
    assert "damaged" in warning
