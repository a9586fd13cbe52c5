"""Heart-rate variability, from hand-worked intervals."""

import numpy as np
import pytest

from rppg.signal.beats import beat_times_s
from rppg.signal.hrv import hrv_statistics
from tests.rppg.conftest import tone


def test_a_missed_beat_is_left_out_of_the_statistics():
    times_s = np.cumsum([0, *[0.8, 0.86] * 10, 1.66, *[0.8, 0.86] * 10])
    hrv = hrv_statistics(times_s, 0)
    assert (hrv.rmssd_ms, hrv.sdnn_ms, hrv.pnn50_percent) == pytest.approx((60, 30.4, 100), abs=0.1)


def test_beats_of_a_contact_sensor(third_party):
    bvp = np.loadtxt(third_party("rppg/data/ppg/heartpy_data.csv"))
    intervals_ms = 1000 * np.diff(beat_times_s(bvp - bvp.mean(), 58.2, fps=100))
    assert 60_000 / np.median(intervals_ms) == pytest.approx(58.8, abs=0.5)


def test_the_time_domain_statistics_of_five_intervals():
    # The intervals deviate from their mean of 820 ms by −20, 40, 0, −30 and 10: SDNN² = 3000 / 4.
    # They differ by 60, −40, −30 and 40 ms: RMSSD² = 7700 / 4, and one difference of four is over 50 ms.
    hrv = hrv_statistics(np.cumsum([0, 0.8, 0.86, 0.82, 0.79, 0.83]), 0)
    assert (hrv.seconds, hrv.sdnn_ms**2, hrv.rmssd_ms**2, hrv.pnn50_percent) == pytest.approx((4.1, 750, 1925, 25))


def test_each_band_holds_the_variance_of_its_own_rhythm():
    beats_s = [0.0]
    while beats_s[-1] < 200:
        phase = 2 * np.pi * beats_s[-1]
        beats_s.append(beats_s[-1] + 0.6 + 0.04 * np.sin(0.1 * phase) + 0.02 * np.sin(0.25 * phase))
    hrv = hrv_statistics(np.array(beats_s), 0)
    assert (hrv.lf_ms2, hrv.hf_ms2) == pytest.approx((40**2 / 2, 20**2 / 2), rel=0.1)


def test_beats_are_timed_between_the_frames():
    # A sine of 70 bpm peaks a quarter of a period after each start.
    expected_s = (np.arange(12) + 0.25) * 60 / 70
    np.testing.assert_allclose(beat_times_s(tone(70), 70), expected_s, atol=0.003)


def test_too_many_irregular_intervals_give_no_statistics():
    assert hrv_statistics(np.cumsum([0, *[0.8, 0.8, 0.8, 0.8, 1.6] * 5]), 0) is None
