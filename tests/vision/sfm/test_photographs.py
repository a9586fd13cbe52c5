"""The photographs of a capture are found wherever people and tools put them, and nothing else is."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.phone_files import chart, heic
from vision.io.animation import write_frames
from vision.sfm.photos import listing as photographs
from vision.sfm.photos.listing import focal_fraction, list_photographs


def names(pattern, numbers=(1, 2, 10)):
    return [pattern.format(number) for number in numbers]


def write(root, files, side=8):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (side, side)).save(root / name, "PNG")


def listed(root):
    return [file.relative_to(root).as_posix() for file in list_photographs(root)]


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (names("{}.jpg"), [*names("masks/{}.png"), *names("Depth_Maps/d{}.png"), *names(".thumbnails/t{}.jpg")]),
        (names("{}.jpg"), [*names("{}_mask.png"), *names("{}.jpg.png"), *names("{}.depth.png"), *names("._{}.jpg")]),
        (names("{}.jpg"), names("edited/{}.jpg")),
        (names("a/mask_{}.jpg"), []),
        (names("tribal_mask_{}.png"), []),
        (names("images/{}.png"), ["cover.jpg", *names("images_2/{}.png"), *names("other/x{}.png")]),
        (names("input/{}.jpg", range(4)), [*names("images/{}.jpg"), *names("distorted/{}.jpg")]),
        (names("Input/{}.jpg"), []),
        (names("images/{}.jpg", [1]), []),
        (names("images/left/{}.png") + names("images/right/{}.png"), []),
        (names("DCIM/100APPLE/IMG_{}.HEIC") + names("DCIM/101APPLE/IMG_{}.HEIC", [11]), ["images/logo.png"]),
        (names("day2/{}.jpg") + names("day10/{}.jpg"), ["cover.jpg"]),
        (names("a{}.jpg") + names("more/b{}.jpg"), names("more/depth/b{}.png")),
        (names("IMG_{}.JPG"), [*names("IMG_{}.HEIC"), "IMG_E2.JPG"]),
        (names("a/{}.jpg"), [*names("posed/images/x{}.jpg"), "posed/transforms.json", *names("b/depth_{}.png")]),
    ],
)
def test_each_layout_gives_its_photographs_in_order(wanted, others, tmp_path):
    write(tmp_path, wanted + others)
    assert listed(tmp_path) == wanted


@pytest.mark.parametrize(("large", "small"), [("photos", "half"), ("images_2", "images_8")])
def test_downscaled_copies_are_left_out(large, small, tmp_path):
    write(tmp_path, names(large + "/{}.jpg"))
    write(tmp_path, names(small + "/{}.png"), side=4)
    assert listed(tmp_path) == names(large + "/{}.jpg")


def test_our_renders_count_only_when_they_are_named(tmp_path):
    write(tmp_path, names("{}.jpg"))
    write_frames([chart()] * 4, tmp_path / "path")
    assert listed(tmp_path) == names("{}.jpg")
    assert len(listed(tmp_path / "path")) == 4


def test_links_are_followed_once(tmp_path):
    write(tmp_path, names("a/{}.jpg"))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    (tmp_path / "a/4.jpg").symlink_to(tmp_path / "missing")
    assert listed(tmp_path) == names("a/{}.jpg")


def test_a_tree_too_large_for_a_capture_is_not_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(photographs, "_MAX_FOLDERS", 5)
    write(tmp_path, names("project{}/icon.png", range(9)))
    assert listed(tmp_path) == []
    write(tmp_path, names("{}.jpg"))
    assert listed(tmp_path) == names("{}.jpg")


@pytest.mark.parametrize(("equivalent_mm", "expected"), [(27, 0.75), (0, None), ("wide", None), (None, None)])
def test_the_focal_length_comes_from_the_35_mm_equivalent(equivalent_mm, expected, tmp_path):
    exif = Image.Exif()
    if equivalent_mm is not None:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = equivalent_mm
    Image.fromarray(np.rot90(chart())).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.heic").write_bytes(heic(chart() / 255, turns=1, exif=exif.tobytes()))
    assert focal_fraction(tmp_path / "a.jpg") == pytest.approx(expected)
    assert focal_fraction(tmp_path / "a.heic") == pytest.approx(expected)


def test_a_damaged_photograph_has_no_focal_length(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"junk")
    assert focal_fraction(tmp_path / "a.jpg") is None
