"""HEIC files and colour profiles give the upright sRGB image."""

import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from tests import phone_files as phone
from tests.phone_files import COLOURS, chart, chart_colours, encode_image, heic
from vision import InputError
from vision.io.images import read_filled_image, read_header, read_image

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def display_p3_profile():
    """Give the sRGB profile, whose curve Display P3 shares, the primaries of P3 as adapted to D50."""
    profile = bytearray(SRGB_PROFILE)
    primaries = {b"r": (0.5151, 0.2412, -0.0011), b"g": (0.292, 0.6922, 0.0419), b"b": (0.1571, 0.0666, 0.7841)}
    for name, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(name + b"XYZ") + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def saved(pixels, format_name, **options):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, format_name, **options)
    return content.getvalue()


def p3_chart():
    return np.rint(255 * encode_image(chart(), phone.DISPLAY_P3, phone.SRGB)).astype(np.uint8)


@pytest.mark.parametrize(
    ("turns", "mirror", "exif_orientation"),
    [(0, None, 1), (1, None, 8), (2, None, 3), (3, None, 6), (0, 1, 2), (3, 1, 5)],
)
def test_a_tiled_heic_is_turned_once(turns, mirror, exif_orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = exif_orientation
    stored = np.rot90(chart(36) if mirror is None else chart(36)[:, ::-1], -turns)
    content = heic(stored / 255, turns=turns, mirror=mirror, exif=exif.tobytes())
    assert read_header(content) == ((72, 108), False)
    for upright in (False, True):
        np.testing.assert_allclose(chart_colours(read_image(content, upright=upright)), COLOURS, atol=2)


@pytest.mark.parametrize(
    ("tags", "bits", "levels"),
    [
        ((phone.BT709, phone.SRGB, phone.BT709), 10, 2),
        ((phone.DISPLAY_P3, phone.SRGB, phone.BT601), 8, 3),
        ((phone.BT2020, phone.HLG, phone.BT2020), 10, 4),
        ((phone.BT2020, phone.PQ, phone.BT2020), 10, 7),
    ],
)
def test_a_heic_in_any_colour_space_gives_the_srgb_image(tags, bits, levels):
    content = heic(encode_image(chart(), *tags[:2]), tags=tags, bits=bits)
    np.testing.assert_allclose(chart_colours(read_image(content)), COLOURS, atol=levels)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "TIFF", "HEIC"])
def test_display_p3_becomes_srgb(format_name):
    if format_name == "HEIC":
        content = heic(p3_chart() / 255, icc=display_p3_profile())
    else:
        content = saved(p3_chart(), format_name, icc_profile=display_p3_profile())
    np.testing.assert_allclose(chart_colours(read_image(content, upright=True)), COLOURS, atol=3)


def test_a_profile_leaves_transparency_alone(tmp_path):
    rgba = np.dstack([p3_chart(), np.full((32, 48), 255, np.uint8)])
    rgba[0, 0] = 0
    (tmp_path / "a.png").write_bytes(saved(rgba, "PNG", icc_profile=display_p3_profile()))
    np.testing.assert_allclose(read_image(tmp_path / "a.png")[0, :2], [(255, 255, 255), COLOURS[0]], atol=1)
    np.testing.assert_allclose(read_filled_image(tmp_path / "a.png"), chart(), atol=2)


@pytest.mark.parametrize("profile", [SRGB_PROFILE, SRGB_PROFILE[:200], b"junk"], ids=["srgb", "cut", "junk"])
def test_an_srgb_or_damaged_profile_changes_nothing(profile):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    np.testing.assert_array_equal(read_image(saved(pixels, "PNG", icc_profile=profile)), pixels)


@pytest.mark.parametrize("read", [read_header, read_image])
def test_a_heic_may_have_a_trailer_but_not_be_cut_short(read, tmp_path):
    whole = heic(chart() / 255)
    path = tmp_path / "photo.heic"
    path.write_bytes(whole + b"a phone's own data")
    np.testing.assert_equal(read(path), read(whole))
    for length in (20, 200, len(whole) - 10):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"photo\.heic cannot be decoded"):
            read(path)


def test_a_heic_beyond_the_limit_is_refused_before_it_is_decoded():
    with pytest.raises(InputError, match="beyond the limit"):
        read_image(heic(chart() / 255, size_hw=(20_000, 20_000)))
