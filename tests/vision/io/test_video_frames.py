"""Both video readers show a frame as a player does, whatever its colour space, orientation and pixel shape."""

import gc
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tests.phone_files import (
    BT601,
    BT709,
    BT2020,
    COLOURS,
    DISPLAY_P3,
    HLG,
    PQ,
    SRGB,
    UNSPECIFIED,
    chart,
    chart_colours,
    encode_image,
    encode_light,
    write_clip,
)
from vision import InputError
from vision.data.captures.videos import probe_video
from vision.io.animation import write_frames, write_lossless
from vision.io.video import VideoReader
from vision.io.video_source import VideoFile

UNTAGGED = (UNSPECIFIED,) * 3
FAST_PATH_LEVELS = 3.5  # FFmpeg's conversion to 8 bits rounds down at each step.


def first_frames(path):
    with VideoReader(path, square_pixels=True) as reader:
        return next(iter(VideoFile(path))).pixels, reader.read(0)


def assert_shows_chart(path, levels, size_hw=(32, 48)):
    for pixels in first_frames(path):
        assert pixels.shape == (*size_hw, 3)
        np.testing.assert_allclose(chart_colours(pixels), COLOURS, atol=levels)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("primaries", "transfer", "matrix", "bits", "levels"),
    [
        (BT2020, HLG, BT2020, 10, 1.5),
        (BT2020, PQ, BT2020, 10, 2),
        (BT2020, HLG, BT2020, 8, 5),
        (DISPLAY_P3, PQ, BT709, 10, 2),
        (BT2020, BT709, BT2020, 10, 1.5),
        (DISPLAY_P3, BT709, BT709, 8, 3),
        (DISPLAY_P3, SRGB, BT601, 10, 1),
        (BT709, BT709, BT709, 8, FAST_PATH_LEVELS),
        (BT709, BT709, BT709, 10, FAST_PATH_LEVELS),
    ],
)
def test_a_copy_in_any_colour_space_gives_the_sdr_image(
    primaries, transfer, matrix, bits, levels, full_range, tmp_path
):
    signal = encode_image(chart(), primaries, transfer)
    tags = (primaries, transfer, matrix)
    path = write_clip(tmp_path / "a.mov", [signal], matrix, tags=tags, bits=bits, full_range=full_range)
    assert_shows_chart(path, levels)


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "libx265"), ("a.mkv", "ffv1")])
def test_hdr_that_states_only_its_transfer_is_bt2020(name, codec, tmp_path):
    signal = encode_image(chart(), BT2020, HLG)
    tags = (UNSPECIFIED, HLG, UNSPECIFIED)
    assert_shows_chart(write_clip(tmp_path / name, [signal], BT2020, tags=tags, bits=10, codec=codec), 1.5)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_tags_that_only_the_container_holds_count(codec, tmp_path):
    signal = encode_image(chart(), BT2020, HLG)
    untagged = write_clip(tmp_path / "a.mp4", [signal], BT2020, tags=UNTAGGED, bits=10, codec=codec)
    with av.open(untagged) as source, av.open(tmp_path / "a.mov", "w") as target:
        packet = next(source.demux())
        packet.stream = target.add_stream_from_template(packet.stream)
        context = packet.stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = BT2020, HLG, BT2020
        target.mux(packet)
    assert_shows_chart(tmp_path / "a.mov", 1.5)


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_each_step_of_ten_bit_hdr_survives(transfer, tmp_path):
    skin = encode_light(np.tile([0.5, 0.35, 0.25], (16, 16, 1)), transfer)
    signals = [skin + step / 876 for step in range(5)]
    path = write_clip(tmp_path / "a.mp4", signals, BT2020, tags=(BT2020, transfer, BT2020), bits=10)
    steps = np.diff([frame.pixels[8, 8, 1] / 257 for frame in VideoFile(path)])
    assert 0.2 < steps.min() <= steps.max() < 1


@pytest.mark.parametrize(
    ("size_hw", "matrix"),
    [((720, 1280), BT709), ((1280, 720), BT709), ((540, 1280), BT709), ((576, 720), BT601), ((854, 480), BT601)],
)
def test_an_untagged_matrix_is_assumed_from_the_size(size_hw, matrix, tmp_path):
    signal = cv2.resize(chart(), size_hw[::-1], interpolation=cv2.INTER_NEAREST) / 255
    path = write_clip(tmp_path / "a.mkv", [signal], matrix, tags=UNTAGGED, codec="ffv1")
    shrunk = next(iter(VideoFile(path, long_side=96))).pixels
    for pixels in (*first_frames(path), shrunk):
        np.testing.assert_allclose(pixels[8, 8], COLOURS[0], atol=FAST_PATH_LEVELS)


@pytest.mark.parametrize(("bits", "pixel_format"), [(8, "rgb24"), (10, "rgb48le")])
def test_tagged_sdr_is_ffmpegs_own_conversion(bits, pixel_format, tmp_path):
    path = write_clip(tmp_path / "a.mp4", np.random.default_rng(0).random((1, 32, 48, 3)), bits=bits)
    with av.open(path) as container:
        expected = next(container.decode(video=0)).to_ndarray(format=pixel_format)
    np.testing.assert_array_equal(first_frames(path)[0], expected)


def test_a_matrix_that_cannot_be_undone_is_refused(tmp_path):
    ictcp = 14
    path = write_clip(tmp_path / "a.mp4", [chart() / 255], tags=(BT2020, PQ, ictcp), bits=10)
    with pytest.raises(InputError, match=r"a\.mp4 stores its colours"):
        first_frames(path)


def test_the_videos_that_we_write_read_back_at_hd_size(tmp_path):
    image = chart(430)[400:460]
    write_frames([image], tmp_path / "a.mp4")
    write_lossless([image], tmp_path / "a.mkv", 30)
    assert_shows_chart(tmp_path / "a.mp4", FAST_PATH_LEVELS + 1, image.shape[:2])
    np.testing.assert_array_equal(first_frames(tmp_path / "a.mkv"), [image, image])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("aspect", [1, Fraction(3, 2)])
def test_every_display_matrix_is_applied(turns, mirrored, aspect, tmp_path):
    stored = np.rot90(chart(24)[:, ::-1] if mirrored else chart(24), -turns)
    stored = cv2.resize(stored, None, fx=float(1 / aspect), fy=1, interpolation=cv2.INTER_AREA)
    path = write_clip(tmp_path / "a.mp4", [stored / 255], display=(90 * turns, mirrored), aspect=aspect)
    assert_shows_chart(path, FAST_PATH_LEVELS, (48, 72))
    with VideoReader(path, square_pixels=True) as reader:
        assert reader.header() == (((72, 48), True) if turns % 2 else ((48, 72), False))
    with VideoReader(path) as reader:
        assert reader.read(0).shape[:2] == probe_video(path).header.size_hw
        assert reader.read(0, upright=False).shape == stored.shape


@pytest.mark.parametrize(("aspect", "width"), [("1/2", 24), ("4/3", 64), ("1281/1280", 48), ("200", 48)])
def test_a_plausible_pixel_shape_sets_the_width(aspect, width, tmp_path):
    assert_shows_chart(write_clip(tmp_path / "a.mp4", [chart() / 255], aspect=aspect), FAST_PATH_LEVELS, (32, width))


def test_the_containers_pixel_shape_overrules_the_codecs(tmp_path):
    path = write_clip(tmp_path / "a.mp4", [chart() / 255], aspect=2)
    in_container = struct.pack(">4s2I", b"pasp", 2, 1)
    path.write_bytes(path.read_bytes().replace(in_container, struct.pack(">4s2I", b"pasp", 3, 2)))
    assert_shows_chart(path, FAST_PATH_LEVELS, (32, 72))


@pytest.mark.parametrize(("long_side", "size_hw"), [(24, (16, 24)), (500, (64, 96))])
def test_frames_are_shrunk_to_a_long_side_and_never_enlarged(long_side, size_hw, tmp_path):
    signal = np.rot90(encode_image(chart(32), BT2020, HLG), -1)
    path = write_clip(tmp_path / "a.mov", [signal] * 9, BT2020, tags=(BT2020, HLG, BT2020), bits=10, display=(90,))
    frames = list(VideoFile(path, long_side=long_side))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(9) / 30)
    assert frames[-1].pixels.shape[:2] == size_hw
    np.testing.assert_allclose(chart_colours(frames[-1].pixels), COLOURS, atol=1.5)


def test_shrinking_skips_the_same_damaged_frame(tmp_path):
    path = write_clip(tmp_path / "a.mp4", np.random.default_rng(0).random((30, 32, 48, 3)))
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    content = bytearray(path.read_bytes())
    content[starts[10] : starts[10] + 8] = b"\xff" * 8
    path.write_bytes(content)
    whole = VideoFile(path)
    shrunk = VideoFile(path, long_side=24)
    assert [frame.time_s for frame in shrunk] == [frame.time_s for frame in whole]
    assert shrunk.damaged


def test_shrinking_averages_fine_detail(tmp_path):
    stripes = np.tile(np.array([1.0, 0, 0, 0])[:, None], (64, 16, 3))
    pixels = next(iter(VideoFile(write_clip(tmp_path / "a.mp4", [stripes]), long_side=16))).pixels
    np.testing.assert_allclose(pixels, 64, atol=1)


def test_decoded_frames_are_freed_without_the_garbage_collector(tmp_path):
    path = write_clip(tmp_path / "a.mp4", [chart() / 255] * 20, display=(90,))
    gc.collect()
    gc.disable()
    try:
        assert len(list(VideoFile(path))) == 20
        assert sum(type(value) is av.VideoFrame for value in gc.get_objects()) < 5
    finally:
        gc.enable()
