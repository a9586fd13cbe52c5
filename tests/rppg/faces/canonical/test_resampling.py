"""Resampling crops to 30 a second."""

import numpy as np
import pytest

from rppg.faces.canonical.resampling import resample
from tests.rppg.conftest import flat_crop


@pytest.mark.parametrize("fps", [12, 29.97, 30, 61, 240])
def test_resampling_keeps_each_values_time_and_leaves_long_gaps(fps):
    times_s = np.arange(0, 7, 1 / fps)
    gaps_s = np.array([[0.85, 1.15], [2, 3], [4, 6]])
    times_s = times_s[~((times_s[:, None] > gaps_s[:, 0]) & (times_s[:, None] < gaps_s[:, 1])).any(axis=1)]
    ticks = list(resample(flat_crop(time_s, time_s) for time_s in times_s))
    errors_s = np.array([tick.face[0, 0, 0] - tick.time_s for tick in ticks])
    steps = np.diff([round(30 * tick.time_s) for tick in ticks])
    assert np.median(np.abs(errors_s)) < 1e-3
    assert np.abs(errors_s).max() < 0.025
    assert (steps != 1).sum() == 1
    unseen_s = [tick.time_s for tick in ticks if not tick.seen]
    assert (min(unseen_s), max(unseen_s)) == pytest.approx((2, 3), abs=0.1)
