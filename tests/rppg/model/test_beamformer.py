"""The cells' traces, and the beamformer's filters."""

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.generated_pulses import BLOOD, SKIN_COLOUR, beats, frame_times_s
from rppg.model.backbones.cells import mirror_cells, summarize_cells
from rppg.model.method_choice import SHIPPED_WEIGHTS
from rppg.model.weights import load_network

TIMES_S = frame_times_s(6)
IN_FACE = np.hypot(*np.indices((72, 72, 1))[:2] - 35.5) < 34


@pytest.fixture
def skin(rng):
    texture = cv2.GaussianBlur(rng.normal(size=(72, 72, 1)), (0, 0), 2)[..., None]
    return SKIN_COLOUR * np.exp(texture)


def as_clip(frames):
    return torch.from_numpy(np.stack(frames)).float().movedim(-1, 0)[None]


def test_a_shift_of_the_texture_is_read_as_a_shift_and_not_as_colour(skin):
    moved = cv2.warpAffine(skin, np.array([[1, 0, 0.25], [0, 1, 0]]), (72, 72), borderMode=cv2.BORDER_REPLICATE)
    steps = summarize_cells(as_clip([skin, moved])).steps[0, :, :, 0]
    plain = 100 * np.log(moved / skin).reshape(9, 8, 9, 8, 3).mean(axis=(1, 3))
    assert steps[:, :3].std() < 0.4 * plain.std()
    assert steps[:, 3].median() < -10 * steps[:, 4].median().abs()


def test_mirrored_cells_are_those_of_the_mirrored_clip():
    clip = 255 * torch.rand(1, 3, 20, 72, 72)
    assert_close(mirror_cells(summarize_cells(clip)), summarize_cells(clip.flip(-1)), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("bpm", [42, 72, 135, 195])
@torch.no_grad()
def test_a_pulse_of_any_rate_passes_in_phase(rng, skin, bpm):
    pulse = beats(TIMES_S, bpm, harmonic=0)
    frames = [skin * (1 - 0.002 * value * BLOOD * IN_FACE) + rng.normal(size=skin.shape) for value in pulse]
    bvp = load_network(SHIPPED_WEIGHTS)(as_clip(frames))[0]
    assert np.corrcoef(bvp, pulse[:-1])[0, 1] > 0.95


@torch.no_grad()
def test_the_shipped_weights_ignore_a_lamp_ten_times_as_strong_and_doubt_it_alone(rng, skin):
    pulse, lamp = beats(TIMES_S, 70), beats(TIMES_S, 100, harmonic=0)
    network = load_network(SHIPPED_WEIGHTS)

    def signal(strength):
        gains = (1 - strength * pulse[:, None, None, None] * BLOOD * IN_FACE) * (1 + 0.02 * lamp[:, None, None, None])
        return network(as_clip([skin * gain + rng.normal(size=skin.shape) for gain in gains]))[0]

    assert np.corrcoef(signal(0.002), pulse[:-1])[0, 1] > 0.85
    assert signal(0).std() < 0.3 * signal(0.002).std()


@torch.no_grad()
def test_frozen_frames_give_a_finite_signal():
    assert load_network(SHIPPED_WEIGHTS)(torch.zeros(1, 3, 150, 72, 72)).isfinite().all()
