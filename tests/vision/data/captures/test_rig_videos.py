"""Decoding a rig's videos takes work in proportion to their length, and one decoder, in any order of frames."""

from collections import Counter

import av
import numpy as np
import pytest

from tests import dynamic_captures as layouts
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import fitted_images
from vision.io import video

LENGTH = 150
SIZE_HW = (layouts.HEIGHT, layouts.WIDTH)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Three videos with one keyframe each, so that any seek starts again from the beginning."""
    root = tmp_path_factory.mktemp("rig")
    layouts.neural3d(root, (0, 1, 2))
    for camera in range(3):
        images = [layouts.draw(10 + time / 2, 10 + 20 * camera) for time in range(LENGTH)]
        layouts.write_video(images, root / f"cam{camera:02d}.mp4", sc_threshold="0")
    return load_capture(root)


@pytest.fixture
def work(monkeypatch):
    """Count the frames that are decoded, and the most videos that are being decoded at once."""
    counts = Counter()
    decoding = set()
    open_video = video.open_video

    class Watched:
        def __init__(self, path):
            self.container = open_video(path)

        def __getattr__(self, name):
            return getattr(self.container, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.close()

        def close(self):
            decoding.discard(self)
            self.container.close()

        def decode(self, **streams):
            decoding.add(self)
            counts["decoders"] = max(counts["decoders"], len(decoding))
            for frame in self.container.decode(**streams):
                counts["frames"] += 1
                yield frame

    monkeypatch.setattr(video, "open_video", Watched)
    return counts


@pytest.mark.parametrize(
    "choose",
    [
        pytest.param(list, id="by time"),
        pytest.param(lambda frames: frames[::-7], id="backwards"),
        pytest.param(lambda frames: [frame for frame in frames if frame.time % 70 == 0], id="far apart"),
    ],
)
def test_no_frame_is_decoded_twice(choose, rig, work):
    plain = {}
    for path in {frame.stored.path for frame in rig.frames}:
        with av.open(path) as container:
            plain[path] = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    frames = choose(rig.frames)
    for frame, pixels in zip(frames, fitted_images(frames, SIZE_HW), strict=True):
        np.testing.assert_array_equal(pixels, plain[frame.stored.path][frame.stored.video_index])
    assert len(frames) <= work["frames"] <= 3 * LENGTH
    assert work["decoders"] == 1


def test_a_far_frame_is_decoded_from_its_keyframe(work, tmp_path):
    layouts.write_video([layouts.draw(time / 2, 30) for time in range(LENGTH)], tmp_path / "a.mp4", g="20")
    with video.VideoReader(tmp_path / "a.mp4") as reader:
        assert layouts.find_spot(reader.read(130)) == pytest.approx((65, 30), abs=0.1)
    assert work["frames"] <= 20
