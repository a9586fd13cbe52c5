"""The canonical warp, for inference and for training."""

import numpy as np
import pytest
import torch

from rppg.faces.canonical.crops import FaceCropper
from rppg.faces.canonical.homography import ANCHORS, FrameWarper, canonical_frames
from rppg.faces.tracker import TrackedFrame
from vision.io.frame_source import TimedFrame


def test_inference_crops_equal_the_differentiable_ones():
    pixels = np.random.default_rng(0).integers(256, size=(200, 240, 3), dtype=np.uint8)
    anchors = np.array([[90.2, 80], [150, 86.4], [134, 128], [100.7, 126]])
    fast = FaceCropper()(TrackedFrame(TimedFrame(pixels, 0), anchors, 0, None, None))
    assert np.abs(warp_with_torch(pixels, anchors) - fast.face).mean() < 0.3


def warp_with_opencv(pixels, anchors):
    return FrameWarper()(pixels, anchors)


def warp_with_torch(pixels, anchors):
    frames = torch.from_numpy(pixels).movedim(-1, 0)[None, None].float()
    return canonical_frames(frames, torch.from_numpy(anchors)[None, None].float())[0, 0].movedim(0, -1).numpy()


def image_from_canonical(u, v):
    """Apply a homography that rotates, scales and foreshortens."""
    w = 0.002 * u - 0.001 * v + 1
    return (2.4 * u + 0.2 * v + 20) / w, (-0.3 * u + 2.2 * v + 40) / w


@pytest.mark.parametrize("warp", [warp_with_opencv, warp_with_torch])
def test_each_canonical_pixel_shows_the_point_that_the_homography_gives(warp):
    # Red holds the column and green the row, so a warped pixel tells where it was sampled.
    rows, columns = np.indices((240, 240), dtype=np.uint8)
    pixels = np.dstack([columns, rows, rows])
    corners_uv = 72 * np.array([[0.33, 0.41], [0.67, 0.41], [0.60, 0.655], [0.40, 0.655]])
    face = warp(pixels, np.column_stack(image_from_canonical(*corners_uv.T)))

    v, u = np.indices((72, 72)) + 0.5  # Pixel centres lie at half-integers, in both frames.
    x, y = image_from_canonical(u, v)
    np.testing.assert_allclose(face[..., :2] + 0.5, np.dstack([x, y]), atol=0.05)


@pytest.mark.parametrize("warp", [warp_with_opencv, warp_with_torch])
def test_a_canonical_pixel_averages_the_pixels_under_it(warp):
    pixels = np.zeros((216, 216, 3), np.uint8)
    pixels[::3, ::3] = 180  # One pixel of every nine, and never the middle one
    np.testing.assert_allclose(warp(pixels, 3 * ANCHORS), 20, atol=0.1)


def test_mirrored_anchors_give_no_frame():
    assert warp_with_opencv(np.zeros((72, 72, 3), np.uint8), ANCHORS[[1, 0, 3, 2]]) is None
