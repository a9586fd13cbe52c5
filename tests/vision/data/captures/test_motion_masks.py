"""A mask reaches the frame that it is named after, and lands on the same pixels as the image."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests import captures
from tests.captures import edit_json, write_json
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import fitted_images, fitted_motion_masks
from vision.data.captures.manifest import to_manifest
from vision.data.captures.motion_masks import attach_motion_masks
from vision.geometry.distortion import Distortion

MASK = np.zeros((48, 64), bool)
MASK[6:30, 10:26] = MASK[34:44, 38:58] = True
LABELS = (MASK * np.where(np.arange(64) < 32, 1, 3)).astype(np.uint8)
CLEAN = Image.fromarray(MASK.astype(np.uint8) * 255)


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


SPELLINGS = {
    "clean.png": CLEAN,
    "zero_one.png": Image.fromarray(MASK.astype(np.uint8)),
    "one_bit.png": Image.fromarray(MASK),
    "deep.png": Image.fromarray(MASK.astype(np.uint16) * 65535),
    "deep_labels.png": Image.fromarray(LABELS.astype(np.uint16)),
    "float.tif": Image.fromarray(MASK.astype(np.float32)),
    "labels.png": Image.fromarray(LABELS),
    "spread_labels.png": Image.fromarray(LABELS * 85),
    "davis.png": paletted(LABELS, [0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 64]),
    "white_first.png": paletted(~MASK, [255, 255, 255, 0, 0, 0]),
    "rgb.png": CLEAN.convert("RGB"),
    "opaque.png": CLEAN.convert("RGBA"),
    "black_cutout.png": Image.merge("LA", [CLEAN.point(lambda value: 255 - value), CLEAN]),
    "lossy.jpg": CLEAN.convert("RGB"),
    "soft.png": CLEAN.filter(ImageFilter.GaussianBlur(0.6)),
    "half.png": CLEAN.reduce(2),
    "triple.png": CLEAN.resize((192, 144), Image.Resampling.NEAREST),
}


@pytest.fixture
def capture(truth, tmp_path):
    return load_capture(captures.manifest(truth, tmp_path))


def write_masks(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        CLEAN.save(folder / name)
    return folder


def mask_names(capture):
    return [frame.motion_mask and frame.motion_mask.name for frame in capture.frames]


def test_every_way_to_save_a_mask_gives_the_clean_one(capture, tmp_path):
    for name, image in SPELLINGS.items():
        image.save(tmp_path / name)
        (mask,) = fitted_motion_masks([replace(capture.frames[0], motion_mask=tmp_path / name)], (48, 64))
        assert mask.dtype == bool
        assert (mask != MASK).sum() <= (8 if name == "half.png" else 0), name  # Enlarging may round the corners.


def test_a_mask_is_undistorted_and_cropped_like_its_image(capture):
    plain = replace(capture.frames[0], motion_mask=capture.frames[0].stored.path)
    CLEAN.save(plain.stored.path)
    frames = [replace(plain, distortion=Distortion((0.4, 0, 0.02, 0))), plain, capture.frames[1]]
    distorted, straight, absent = fitted_motion_masks(frames, (30, 30))
    np.testing.assert_array_equal(distorted, next(fitted_images(frames, (30, 30)))[..., 0] > 127)
    assert (distorted != straight).any()
    assert absent is None


def test_a_bad_mask_is_named(capture, tmp_path):
    CLEAN.crop((0, 0, 48, 48)).save(tmp_path / "square.png")
    (tmp_path / "text.png").write_text("no image")
    for name, cause in (("square.png", "is 48×48"), ("text.png", "is not an image")):
        with pytest.raises(InputError, match=f"{name} {cause}"):
            list(fitted_motion_masks([replace(capture.frames[0], motion_mask=tmp_path / name)], (24, 32)))


def test_masks_are_paired_by_name_and_the_rest_are_counted(capture, tmp_path):
    names = ["view_000.png", "VIEW_002.jpg", "view_003.png.png", "images/view_004.png", "5.png", "other/view_006.png"]
    masked = attach_motion_masks(capture, write_masks(tmp_path / "masks", names))
    assert mask_names(masked) == [names[0], None, names[1], names[2], "view_004.png", None, None, None]
    assert "no motion mask for 4 of 8 input frames: images/view_001.png" in masked.warnings[0]


def test_masks_that_would_need_a_guess_are_refused(capture, tmp_path):
    sides = [replace(capture.frames[0], name=f"{side}/a.jpg") for side in ("left", "right")]
    stereo = replace(capture, frames=tuple(sides))
    with pytest.raises(InputError, match=r"would be .*left/a\.png"):
        attach_motion_masks(stereo, write_masks(tmp_path / "flat", ["a.png"]))
    assert mask_names(attach_motion_masks(stereo, write_masks(tmp_path / "flat", ["right/a.png"]))) == [None, "a.png"]
    with pytest.raises(InputError, match="both named as the mask"):
        attach_motion_masks(capture, write_masks(tmp_path / "twice", ["view_000.png", "view_000.jpg"]))
    with pytest.raises(InputError, match="No image in"):
        attach_motion_masks(capture, tmp_path / "images")
    with pytest.raises(InputError, match="not a folder"):
        attach_motion_masks(capture, tmp_path / "absent")


def test_frames_of_a_video_are_paired_by_number_from_zero(truth, tmp_path):
    capture = load_capture(captures.video_manifest(truth, tmp_path))
    names = ["0.png", "frame_0001.png", "clip_00002.png", "clip/003.png"]
    masked = attach_motion_masks(capture, write_masks(tmp_path / "masks", names))
    assert mask_names(masked) == [*names[:3], "003.png", None, None, None, None]
    with pytest.raises(InputError, match=r"8\.png is numbered beyond the 8 frames"):
        attach_motion_masks(capture, write_masks(tmp_path / "ffmpeg", [f"{number}.png" for number in range(1, 9)]))


def test_the_manifest_names_masks_and_prints_them_again(capture, tmp_path):
    def add_masks(content):
        content["frames"][0]["motion_mask_path"] = "masks\\first.png"
        content["frames"][1]["motion_mask_path"] = "masks/view_001.png"  # Missing, and an image has its name.
        content["frames"][2]["mask_path"] = "masks/first.png"  # This is of pixels to ignore.

    write_masks(tmp_path / "masks", ["first.png"])
    edit_json(capture.path, add_masks)
    masked = load_capture(tmp_path)
    assert mask_names(masked) == ["first.png", *[None] * 7]
    assert "7 of 8" in masked.warnings[-1]
    assert to_manifest(masked)["frames"][0]["motion_mask_path"] == "masks/first.png"
    assert mask_names(load_capture(write_json(tmp_path / "again.json", to_manifest(masked)))) == mask_names(masked)


def test_the_masks_of_nsff_make_an_llff_capture_dynamic(truth, tmp_path):
    captures.llff(truth, tmp_path)
    captures.colmap_text(truth, tmp_path)
    capture = load_capture(write_masks(tmp_path / "motion_masks", truth.names).parent)
    assert (capture.format, capture.dynamic, capture.timed, capture.warnings) == ("llff", True, True, ())
    assert mask_names(capture) == truth.names
    shutil.rmtree(tmp_path / "motion_masks")
    assert not load_capture(tmp_path).dynamic
