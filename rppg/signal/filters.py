"""Zero-phase band-pass filtering. It equals SciPy's `sosfiltfilt`, whose import would double a short run's time."""

import numpy as np

from rppg.faces.canonical.template import FPS
from vision.geometry.quads import Floats

BAND_HZ = (0.5, 4.0)  # Wider than the rates that are searched, so that the filter favours none of them.
_ORDER = 3
_NOTCH_FRAMES = 10 * FPS
_PADDING = 4 * FPS


def band_pass(values: Floats, band_hz: tuple[float, float] = BAND_HZ) -> Floats:
    """Filter along the first axis as a Butterworth filter would forwards and backwards, by its squared gain."""
    values = np.moveaxis(values, 0, -1)
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(_PADDING, _PADDING)], "reflect", reflect_type="odd")
    length = padded.shape[-1]
    padded = padded - np.linspace(padded[..., 0], padded[..., -1], length, axis=-1)  # The FFT joins the two ends.
    low, high = np.tan(np.pi * np.array(band_hz) / FPS)  # The bilinear transform warps frequencies by the tangent.
    omega = np.tan(np.pi * np.fft.rfftfreq(length).clip(1e-6, 0.5 - 1e-6))
    gain = 1 / (1 + ((omega**2 - low * high) / (omega * (high - low))) ** (2 * _ORDER))
    return np.moveaxis(np.fft.irfft(np.fft.rfft(padded) * gain, length)[..., _PADDING:-_PADDING], -1, 0)


def notch(values: Floats, rate_bpm: float) -> Floats:
    """Remove a steady rhythm and its harmonics, by subtracting the sines that fit it best in each stretch of 10 s."""
    frames = np.arange(len(values))
    multiples = np.arange(1, BAND_HZ[1] * 60 / rate_bpm + 1)
    taper = np.hanning(min(len(values), _NOTCH_FRAMES) + 2)[1:-1]
    coverage = np.convolve(np.ones(len(values)), taper, "same")
    for carrier in np.exp(2j * np.pi * multiples[:, None] * rate_bpm / 60 * frames / FPS):
        values = values - 2 * (carrier * np.convolve(values * carrier.conj(), taper, "same") / coverage).real
    return values


def standardize(values: Floats) -> Floats:
    """Return the values with mean 0 and standard deviation 1 along the first axis."""
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12))
