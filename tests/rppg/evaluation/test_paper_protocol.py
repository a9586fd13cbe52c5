"""The CanonicalPhys authors' crop, and their yaw bins."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from benchmarks.generated_pulses import frame_times_s
from rppg.evaluation.metrics import yaw_bin
from rppg.evaluation.paper_protocol import chunk_yaw_deg
from rppg.evaluation.tracking import fixed_box_rows
from rppg.faces.canonical.fixed_box import FixedBox
from rppg.faces.tracker import ModelFinder
from rppg.model.paper.homography import whole_pixels
from tests.rppg.conftest import portraits
from vision.io.frame_source import TimedFrame


def test_the_box_is_enlarged_by_half_but_not_squared_and_stays_in_the_image():
    outline = np.array([[40.0, 40], [80, 100]])
    assert FixedBox.around(outline, (200, 200)) == (30, 25, 60, 90)
    assert FixedBox.around(outline, (110, 200)) == (30, 25, 60, 85)


def test_landmarks_are_rounded_down_to_whole_pixels():
    assert (71 * whole_pixels(torch.tensor([-3, 0.9, 35.5, 90]))).round().tolist() == [0, 0, 35, 71]


def test_a_frame_without_a_face_is_invalid_and_keeps_the_last_landmarks(face_models):
    times_s = frame_times_s(0.2)
    frames = portraits(times_s)
    frames[[0, 3]] = 0
    ticks, rows = zip(*fixed_box_rows(map(TimedFrame, frames, times_s), ModelFinder(face_models)), strict=True)
    pixels, windows, landmarks, _, _, _, valid, *_ = zip(*rows, strict=True)
    assert (ticks, valid) == ((1, 2, 3, 4, 5), (True, True, False, True, True))
    assert np.array_equal(landmarks[2], landmarks[1])
    assert not pixels[2].any()
    assert not np.ptp(windows, axis=0).any()


@pytest.mark.parametrize(("yaw_deg", "lost", "name"), [(-14, 0, "frontal"), (31, 31, "moderate"), (50, 32, "unknown")])
def test_a_chunks_bin(yaw_deg, lost, name):
    yaws_deg = np.where(np.arange(128) % 5, yaw_deg, 80)  # Glitches, which the median filter removes
    rotations = Rotation.from_euler("y", yaws_deg[:, None], degrees=True).as_matrix()
    assert yaw_bin(chunk_yaw_deg(SimpleNamespace(rotations=rotations, valid=np.arange(128) >= lost))) == name
