"""Lens distortion."""

import numpy as np
import pytest

from vision.geometry.distortion import Distortion, distortion_from


def test_undistorting_reads_each_pixel_where_the_radial_model_puts_it():
    # Column 30 has its centre at x = (30.5 - 10.5) / 40 = 0.5. With k1 = 0.8 the lens moves that to
    # 0.5 * (1 + 0.8 * 0.5²) = 0.6, which is at 10.5 + 40 * 0.6 = 34.5: the centre of column 34.
    ramp = np.tile(5 * np.arange(40, dtype=np.uint8), (5, 1))
    undistorted = Distortion((0.8, 0, 0, 0)).undistort(ramp, (40, 40, 10.5, 2.5))
    assert undistorted[2, [10, 30]].tolist() == [5 * 10, 5 * 34]


def test_coefficients_are_padded_to_a_length_that_opencv_takes():
    assert distortion_from([0, 0]) is None
    assert distortion_from([0.1]) == Distortion((0.1, 0, 0, 0))
    assert distortion_from([0, 0, 0, 0, 0, 0.1]) == Distortion((0, 0, 0, 0, 0, 0.1, 0, 0))
    with pytest.raises(ValueError, match="5 distortion coefficients"):
        distortion_from([0.1] * 5, "OPENCV_FISHEYE")
