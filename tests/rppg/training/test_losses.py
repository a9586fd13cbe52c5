"""The losses, from signals whose correlations are known."""

import numpy as np
import pytest
import torch
from scipy import signal
from torch.testing import assert_close

from rppg.faces.canonical.template import ROIS
from rppg.model import canonicalphys
from rppg.model.backbones.factorizephys import FactorizePhys
from rppg.model.records import Prediction
from rppg.signal.rate import RATES_BPM
from rppg.training import RppgModule
from rppg.training.losses import (
    confidence_loss,
    peak_loss,
    pearson,
    pos_distillation_loss,
    pos_teacher,
    roi_consistency_loss,
)
from rppg.training.samples import Sample
from tests.rppg.conftest import tone

BEAT = torch.sin(torch.arange(151) * 2 * torch.pi * 1.2 / 30)


def lambertian(yaw_deg=0.0):
    return canonicalphys.lambertian_weights(torch.full((1, 151), yaw_deg))


def skin(pulse, noise=0.3):
    tint = 1 - 0.005 * pulse[:, None] * torch.tensor([0.43, 1, 0.69])
    return (torch.tensor([190.0, 140, 120]) * tint)[None, :, :, None, None] + noise * torch.randn(1, 151, 3, 72, 72)


def test_pearsons_r_runs_along_time_and_survives_a_flat_signal():
    first, second = torch.randn(2, 3, 50)
    assert_close(
        pearson(first + 5, second),
        torch.stack([torch.corrcoef(torch.stack(pair))[0, 1] for pair in zip(first, second, strict=True)]),
    )
    bvp = torch.randn(1, 50, requires_grad=True)
    pearson(bvp, torch.zeros(1, 50)).backward()
    assert not bvp.grad.any()


def test_regions_must_agree_unless_they_are_turned_away():
    features = BEAT[:150, None, None].expand(1, 16, 150, 13, 13).clone()
    assert roi_consistency_loss(features, lambertian(), FactorizePhys.roi_cells) == pytest.approx(0, abs=1e-4)
    features[..., 6:9, 8:10] *= -1  # The cheek on the image's right
    assert roi_consistency_loss(features, lambertian(), FactorizePhys.roi_cells) == pytest.approx(4 / 3, abs=0.05)
    assert roi_consistency_loss(features, lambertian(70.0), FactorizePhys.roi_cells) < 0.15
    assert roi_consistency_loss(features, lambertian(-70.0), FactorizePhys.roi_cells) > 1.5


def test_the_teacher_rises_with_blood_and_is_muted_when_it_fails():
    bvp, confidence = pos_teacher(skin(BEAT), lambertian())
    assert pearson(bvp[0].float(), BEAT) > 0.95
    assert pos_teacher(skin(0 * BEAT), lambertian())[1] < 0.7 < 0.97 < confidence
    assert pos_teacher(torch.zeros(1, 151, 3, 72, 72), lambertian())[0].isfinite().all()


def test_distillation_forgives_a_small_shift_only():
    shifted = [
        pos_distillation_loss(BEAT.roll(shift)[None, :150], skin(BEAT), lambertian()) for shift in (0, 4, -4, 12)
    ]
    assert max(shifted[:3]) < 0.05
    assert shifted[3] > 1


def test_the_roi_loss_weights_each_pair_by_the_product_of_its_visibilities():
    features = torch.zeros(1, 1, 150, 72, 72)
    weights = torch.zeros(1, 151, 72, 72)
    for (top, bottom, left, right), sign, visibility in zip(ROIS, (1, 1, -1), (1, 0.5, 0.2), strict=True):
        features[..., top:bottom, left:right] = sign * BEAT[:150, None, None]
        weights[..., top:bottom, left:right] = visibility
    # The pairs weigh 0.5, 0.2 and 0.1, and 1 − r is 0, 2 and 2: (0.4 + 0.2) / 0.8.
    assert roi_consistency_loss(features, weights, ROIS).item() == pytest.approx(0.75, abs=1e-4)


def test_the_distillation_is_scaled_by_the_sigmoid_of_half_the_teachers_snr():
    # POS sees two tones in blood's colour, with amplitudes 1 and 0.7. Both lie well inside the band.
    faces = skin(torch.from_numpy(tone(72, 151) + 0.7 * tone(108, 151)).float(), noise=0)
    teacher, confidence = pos_teacher(faces, lambertian())
    hann = signal.windows.hann(153)[1:-1]
    power = np.abs(np.fft.rfft(teacher[0].numpy() * hann, 3600)[72:417]) ** 2  # 36 to 208 bpm, in steps of 0.5
    peak_bpm = RATES_BPM[power.argmax()]
    is_signal = np.minimum(np.abs(RATES_BPM - peak_bpm), np.abs(RATES_BPM - 2 * peak_bpm)) <= 1800 / 151
    snr_db = 10 * np.log10(power[is_signal].sum() / power[~is_signal].sum())
    assert confidence.item() == pytest.approx(1 / (1 + np.exp(-snr_db / 2)), abs=1e-4)

    # A flat prediction has r = 0 at every shift, which leaves the confidence alone.
    assert pos_distillation_loss(torch.zeros(1, 150), faces, lambertian()).item() == pytest.approx(confidence.item())


def test_the_total_is_the_pearson_loss_plus_the_weighted_priors(monkeypatch):
    module = RppgModule(roi_weight=0.3, pos_weight=0.5)
    prediction = Prediction(-BEAT[None, :150], torch.randn(1, 16, 150, 13, 13), skin(BEAT), lambertian())
    monkeypatch.setattr(module, "forward", lambda _: prediction)
    monkeypatch.setattr(module, "log", lambda *_, **__: None)
    roi_loss = roi_consistency_loss(prediction.features, prediction.facing, FactorizePhys.roi_cells)
    priors = 0.3 * roi_loss + 0.5 * pos_distillation_loss(prediction.wave, prediction.faces, prediction.facing)
    # The prediction is minus the label, so 1 − r = 2. Without a label that term is left out.
    for label, pearson_loss in ((BEAT[None], 2), (torch.zeros(1, 151), 0)):
        loss = module.training_step(Sample(None, None, label, None), 0)
        assert loss.item() == pytest.approx(pearson_loss + priors.item(), abs=1e-5)


def test_the_peak_loss_wants_the_highest_peak_at_the_pulses_rate():
    pulse, other = (torch.from_numpy(tone(bpm))[None] for bpm in (72, 120))
    assert peak_loss(pulse + 0.5 * other, pulse) < 0.1 < 2 < peak_loss(0.5 * pulse + other, pulse)


def test_the_confidence_loss_is_least_where_the_size_is_the_correlation():
    pulse, other = (2**0.5 * torch.from_numpy(tone(bpm))[None] for bpm in (72, 120))
    sizes = torch.linspace(0.1, 0.9, 9, dtype=torch.float64)[:, None]
    assert sizes[confidence_loss(sizes * (0.6 * pulse + 0.8 * other), pulse).argmin()].item() == pytest.approx(0.6)
