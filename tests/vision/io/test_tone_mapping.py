"""The tables of the tone mapper agree with the formulas, and its curve is gentle."""

import numpy as np
import pytest

from tests.phone_files import BT709, BT2020, DISPLAY_P3, FROM_SRGB, HLG, PQ, SRGB, encode_light
from vision.io.tone_mapping import ColourSpace, to_srgb


def reference_tone_map(srgb_light, transfer):
    """The reference implementation, from the display's light to the output signal."""
    if transfer in (HLG, PQ):
        brightest = srgb_light.max(axis=-1, keepdims=True)
        excess = (brightest - 0.75).clip(0) / 0.25
        srgb_light = np.where(excess > 0, srgb_light / brightest * (0.75 + 0.25 * excess / (1 + excess)), srgb_light)
    return encode_light(srgb_light.clip(0, 1), SRGB if transfer == SRGB else BT709)


def tone_map(light, primaries, transfer):
    levels = np.rint(65535 * encode_light(light, transfer)).astype(np.uint16)
    return to_srgb(list(np.moveaxis(levels, -1, 0)), 65535, ColourSpace(primaries, transfer), np.uint16) / 65535


@pytest.mark.parametrize(
    ("primaries", "transfer", "peak"), [(BT2020, HLG, 2.5), (BT2020, PQ, 40), (BT2020, BT709, 1), (DISPLAY_P3, SRGB, 1)]
)
def test_the_tables_agree_with_the_reference(primaries, transfer, peak):
    light = peak * np.random.default_rng(0).random((300, 251, 3)) ** 3
    expected = reference_tone_map(light @ np.linalg.inv(FROM_SRGB[primaries]).T, transfer)
    errors = 255 * np.abs(tone_map(light, primaries, transfer) - expected)
    assert errors[expected > 0.1].max() < 0.2
    assert errors.max() < 4  # The gamma is infinitely steep at black.


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_highlights_stay_apart_up_to_a_thousand_nits(transfer):
    nits = np.array([0, 26, 100, 203, 300, 500, 1000])
    greys = 255 * tone_map(np.tile(nits[None, :, None] / 203, 3), BT2020, transfer)[0]
    np.testing.assert_allclose(greys.T, [[0, 108.3, 189.8, 241.2, 248.0, 251.6, 253.5]] * 3, atol=0.2)
