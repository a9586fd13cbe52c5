"""Spectra, the peak's rate and the SNR, from tones whose answers are known."""

import numpy as np
import pytest

from rppg.signal.evidence import rate_evidence
from rppg.signal.rate import (
    RATES_BPM,
    Spectra,
    amplitudes_at,
    decibels,
    signal_fraction,
    track_peak,
    whiten,
    window_spectra,
)
from tests.rppg.conftest import tone


def test_the_fall_of_a_networks_noise_is_not_taken_for_a_tilt(rng):
    low_pass = 1 / np.sqrt(1 + (np.fft.rfftfreq(6000, 1 / 1800) / 170) ** 6)
    spectra = window_spectra(np.fft.irfft(np.fft.rfft(rng.normal(size=6000)) * low_pass))
    slow = RATES_BPM < 70

    def slow_to_middle_ratio(whitened):
        return whitened.power[:, slow].mean() / whitened.power[:, ~slow & (RATES_BPM < 140)].mean()

    assert slow_to_middle_ratio(whiten(spectra, of_network=True)) == pytest.approx(1, abs=0.2)
    assert slow_to_middle_ratio(whiten(spectra)) < 0.7


@pytest.mark.parametrize("bpm", [41.3, 72.2, 180.85])
def test_a_tones_rate_is_read_between_the_bins(bpm):
    spectra = window_spectra(tone(bpm, 360))
    assert spectra.starts.tolist() == [0, 30, 60]
    assert spectra.peaks_near(track_peak(rate_evidence(tone(bpm, 360))), 2) == pytest.approx([bpm] * 3, abs=0.02)


def test_the_ridge_ignores_a_taller_peak_in_one_window():
    power = np.full((5, len(RATES_BPM)), 1e-6)
    power[:, RATES_BPM == 70] = 0.4
    power[2, RATES_BPM == 150] = 0.6
    assert track_peak(np.log(power)) == pytest.approx([70] * 5)


def test_the_snr_is_the_power_at_the_rate_and_its_double_over_the_rest():
    power = np.zeros((1, len(RATES_BPM)))
    # 70 and 76 lie within 6 bpm of the rate, and 145 of its double. That is 0.8 against 0.2, and 10 log 4 = 6.02 dB.
    power[0, np.isin(RATES_BPM, [70, 76, 77, 105, 145])] = [0.4, 0.1, 0.15, 0.05, 0.3]
    fraction = signal_fraction(Spectra(np.zeros(1), 300, power), np.array([70.0]))
    assert decibels(fraction) == pytest.approx([6.02], abs=0.01)


def test_power_is_the_square_of_the_amplitude():
    # Amplitudes of 2 and 1 hold 4/5 and 1/5 of the power, and a Hann window keeps 92% of it within one bin of 6 bpm.
    values = 2 * tone(60) + tone(100)
    assert window_spectra(values).power_near(np.array([60.0])) == pytest.approx([0.8 * 0.92], abs=0.02)
    assert np.abs(amplitudes_at(values, np.array([60.0]))) == pytest.approx([2], abs=0.01)


def test_whitening_levels_a_power_law():
    spectra = Spectra(np.zeros(1), 300, RATES_BPM[None] ** -2)
    np.testing.assert_allclose(whiten(spectra).power, 1 / len(RATES_BPM))
