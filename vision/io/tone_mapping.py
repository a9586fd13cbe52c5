"""Converting HDR and wide-gamut pixels to the range and the primaries of sRGB.

HLG and PQ are those of ITU-R BT.2100, and the reference white is that of BT.2408. The result has the 2.4 gamma of
BT.1886, so it matches an SDR video of the same scene, whose values are taken for sRGB as they are.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Levels: TypeAlias = NDArray[np.uint8 | np.uint16]

# These are code points of ITU-T H.273, which both video streams and HEIF files use.
UNSPECIFIED = 2
BT709 = 1
BT2020 = 9
SRGB_TRANSFER = 13
PQ = 16
HLG = 18

_SRGB_XY = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_P3_XY = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_WIDE_GAMUTS_XY = {BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 11: _P3_XY, 12: _P3_XY}
_D65_XY = (0.3127, 0.3290)
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_WHITE_NITS = 203
_PQ_PEAK_NITS = 10_000
_HLG_PEAK_NITS = 1000
_HLG_SYSTEM_GAMMA = 1.2  # That of a display with this peak.
_SDR_GAMMA = 2.4
_KNEE = 0.75  # The share of the reference white's light up to which nothing is compressed.
_TOP_LEVEL = 65535
_STRIP_PIXELS = 32_768  # So few stay in the processor's cache from one step to the next.


class ColourSpace(NamedTuple):
    """The primaries and the transfer function that a file states."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        """Whether the values reach above the reference white."""
        return self.transfer in (PQ, HLG)

    @property
    def needs_conversion(self) -> bool:
        """Whether the values would look wrong if they were taken for sRGB."""
        return self.is_hdr or self.primaries in _WIDE_GAMUTS_XY


def to_srgb(planes: Sequence[Levels], full_scale: int, space: ColourSpace, dtype: type[np.uint8 | np.uint16]) -> Levels:
    """Convert red, green and blue planes, whose signal is 1 at `full_scale`, to an image of shape (height, width, 3).

    Highlights roll off, and colours that sRGB cannot show are clipped.
    """
    light_from_level = _light_table(space.transfer, full_scale)
    level_from_root = _level_table(space.transfer, np.dtype(dtype).name)
    srgb_from_source = _srgb_from_source(space)
    height, width = planes[0].shape
    pixels = np.empty((height, width, 3), dtype)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        levels = np.stack([plane[top : top + rows] for plane in planes]).reshape(3, -1)
        light = light_from_level.take(levels, mode="wrap")  # No index wraps, but this mode is the fastest.
        if space.transfer == HLG:  # Its opto-optical transfer function takes the scene's light to the display's.
            light *= cv2.pow(_BT2020_LUMINANCE[None] @ light, _HLG_SYSTEM_GAMMA - 1)
        light = srgb_from_source @ light
        if space.is_hdr:
            light *= _roll_off_gain(light.max(axis=0))
        roots = np.sqrt(light.clip(0, 1, out=light), out=light)
        roots *= _TOP_LEVEL
        converted = level_from_root.take(roots.astype(np.uint16), mode="wrap")
        cv2.merge(list(converted.reshape(3, -1, width)), pixels[top : top + rows])
    return pixels


def _roll_off_gain(brightest: Floats) -> Floats:
    """Return the factor that bends light above the knee towards 1, along Reinhard's curve.

    All channels of a pixel share it, which keeps its hue, and the colour of a pulse in brightly lit skin.
    """
    brightest = np.maximum(brightest, _KNEE)
    excess = brightest - _KNEE
    headroom = 1 - _KNEE
    return (_KNEE + headroom * excess / (excess + headroom)) / brightest


@cache
def _light_table(transfer: int, full_scale: int) -> NDArray[np.float32]:
    """Tabulate the linear light of each level. White is 1, for HLG only once its system gamma is applied."""
    signal = np.minimum(np.arange(_TOP_LEVEL + 1) / full_scale, 1)
    if transfer == PQ:
        light = _pq_light(signal) * _PQ_PEAK_NITS / _WHITE_NITS
    elif transfer == HLG:
        light = _hlg_scene_light(signal) * (_HLG_PEAK_NITS / _WHITE_NITS) ** (1 / _HLG_SYSTEM_GAMMA)
    elif transfer == SRGB_TRANSFER:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    else:
        light = signal**_SDR_GAMMA
    return light.astype(np.float32)


@cache
def _level_table(transfer: int, dtype_name: str) -> Levels:
    """Tabulate the output level by the square root of the light, which leaves shadows enough entries."""
    light = np.linspace(0, 1, _TOP_LEVEL + 1) ** 2
    if transfer == SRGB_TRANSFER:
        signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    else:
        signal = light ** (1 / _SDR_GAMMA)
    return np.asarray(np.rint(signal * np.iinfo(dtype_name).max), dtype_name)


def _pq_light(signal: Floats) -> Floats:
    """Apply the PQ EOTF of BT.2100, table 4. The result is a share of the peak."""
    m1 = 2610 / 16384
    m2 = 2523 / 32
    c1 = 3424 / 4096
    c2 = 2413 / 128
    c3 = 2392 / 128
    root = signal ** (1 / m2)
    return (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)


def _hlg_scene_light(signal: Floats) -> Floats:
    """Invert the HLG OETF of BT.2100, table 5. The result is a share of the peak."""
    a = 0.17883277
    b = 1 - 4 * a
    c = 0.5 - a * np.log(4 * a)
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)


@cache
def _srgb_from_source(space: ColourSpace) -> NDArray[np.float32]:
    """Return the matrix that changes the primaries of linear light. HDR that states none has those of BT.2020."""
    primaries = BT2020 if space.primaries == UNSPECIFIED else space.primaries
    xyz_from_source = _xyz_from_rgb(_WIDE_GAMUTS_XY.get(primaries, _SRGB_XY))
    return np.linalg.solve(_xyz_from_rgb(_SRGB_XY), xyz_from_source).astype(np.float32)


def _xyz_from_rgb(primaries_xy: Sequence[tuple[float, float]]) -> Floats:
    """Scale the primaries so that together they make the D65 white."""
    *primaries, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries_xy, _D65_XY))
    unscaled = np.stack(primaries, axis=1)
    return np.asarray(unscaled * np.linalg.solve(unscaled, white))
