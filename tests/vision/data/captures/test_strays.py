"""A camera far from the rest is left out, and a capture that is merely spread out is not touched."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests import captures
from vision.data.captures.discovery import load_capture
from vision.data.captures.record import Frame, StoredPixels
from vision.data.captures.strays import find_strays
from vision.geometry.poses import look_along

ARC = [[3 * np.sin(angle), 0, -3 * np.cos(angle)] for angle in np.linspace(-0.6, 0.6, 16)]
LINE = [[x, 0, 0] for x in np.linspace(0, 1, 16)]
NARROW_RIG = [[x, y, -3] for x in (-0.2, 0, 0.2) for y in (-0.1, 0.1)]


def strays_among(centres, *, converging=True, last_zoom=1, last_forward=None):
    frames = []
    for index, centre in enumerate(torch.tensor(np.array(centres), dtype=torch.float64)):
        forward = -centre if converging else centre.new_tensor([0, 0, 1])
        is_last = index == len(centres) - 1
        if is_last and last_forward:
            forward = centre.new_tensor(last_forward)
        pose = look_along(centre, forward, centre.new_tensor([0, 1, 0])).numpy()
        focal = 50 * (last_zoom if is_last else 1)
        frames.append(Frame(str(index), StoredPixels(Path()), (48, 64), (focal, focal, 32, 24), pose, index))
    return [int(frame.name) for frame in find_strays(frames)]


@pytest.mark.parametrize(
    "far",
    [
        [[30, 0, 0]],
        [[1e200, 0, 0]],
        [[40, 0, 0], [0, 0, 1e6]],
        [[100, 0, 0], [0, 0, 1000]],
        [[4e3, 0, 0], [4e3, 1, 0], [4e3, 2, 0]],
        [[900, 0, 0], [-700, 0, 0], [0, 9, 800], [0, 9, -600], [0, 999, 9]],
        [[4e3, 0, 0]] * 5,
    ],
)
@pytest.mark.parametrize("near", [ARC, LINE])
def test_one_or_a_few_far_cameras_are_strays(near, far):
    assert strays_among([*near, *far], converging=near is ARC and far[0][0] < 1e9) == [*range(16, 16 + len(far))]


@pytest.mark.parametrize(
    ("centres", "converging"),
    [
        pytest.param([[1.5**step, 0, 0] for step in range(30)], False, id="a path that speeds up"),
        pytest.param(
            [[1e-5 * step, 0, 0] for step in range(90)] + [[step**2, 0, 0] for step in range(1, 9)],
            False,
            id="a long rest",
        ),
        pytest.param([[1, 0, 0]] * 12 + [[2, 0, 0], [1, 3, 0]], False, id="a fixed camera and two others"),
        pytest.param([*LINE, *(np.array(LINE[:5]) + 500)], False, id="two sites"),
        pytest.param([*ARC, *(40 * np.array(ARC[::3]))], True, id="an aerial pass"),
        pytest.param([*NARROW_RIG, [0, -2, -12]], True, id="a rig's wide camera"),
        pytest.param([*NARROW_RIG, [0, -9, -60]] * 3, True, id="a rig's distant camera"),
    ],
)
def test_spread_out_captures_lose_nothing(centres, converging):
    assert strays_among(centres, converging=converging) == []


def test_a_long_lens_may_stand_farther_back():
    assert strays_among([*ARC, [0, 0, -60]], last_zoom=10) == []


def test_a_stray_is_found_beyond_a_second_site():
    assert strays_among([*LINE, *(np.array(LINE[:5]) + 50), [0, 9e4, 0]], converging=False) == [21]


@pytest.mark.parametrize(("forward", "expected"), [([-1, 0, 0], []), ([0, 0, 1], [16])])
def test_a_camera_that_looks_away_from_the_subject_is_a_stray_sooner(forward, expected):
    assert strays_among([*ARC, [10, 0, 0]], last_forward=forward) == expected


@pytest.mark.parametrize("writer", captures.WRITERS)
def test_a_stray_is_named_and_left_out_in_every_format(writer, truth, tmp_path):
    poses = truth.poses.copy()
    poses[0, :3, 3] += 5000
    writer(truth.with_poses(poses), tmp_path)
    capture = load_capture(tmp_path)
    np.testing.assert_allclose([frame.world_from_camera for frame in capture.frames], poses[1:], atol=1e-5)
    (warning,) = capture.warnings
    assert warning.startswith("Skipped 1 of 8 frames whose cameras lie far from all the others: ")
