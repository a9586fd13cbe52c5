"""The spectrum of a BVP signal in sliding windows, the peak that runs through them, and its SNR."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.template import FPS
from vision.geometry.quads import Floats

Mask = NDArray[np.bool_]
WINDOW = 10 * FPS
HOP = FPS
RATES_BPM: Floats = np.arange(36, 208.1, 0.5)  # A little beyond 40 to 200, so that a peak at either end shows as one.
_CHANGE_BPM_PER_S = 1.0  # The ridge pays for a change as a Gaussian of this width would,
_JUMP_COST = 12  # but never more than this.
_MAX_TILT = 3  # as an exponent of the rate
_MAX_NETWORK_TILT = 0.5
_NETWORK_CUTOFF_BPM = 170


class Spectra(NamedTuple):
    """The power spectra of one signal's windows."""

    starts: NDArray[np.int64]
    length: int
    power: Floats  # (window, rate): at `RATES_BPM`, and each row adds up to 1

    @property
    def half_width_bpm(self) -> float:
        """The distance from a steady tone within which nine tenths of its power lie: 6 bpm in a window of 10 s."""
        return 60 * FPS / self.length

    def power_near(self, rates_bpm: Floats) -> Floats:
        """Return each window's fraction of power around its own rate."""
        return np.asarray((self.power * bins_near(rates_bpm, self.half_width_bpm)).sum(axis=1))

    def peaks_near(self, rates_bpm: Floats, radius_bpm: float) -> Floats:
        """Return the rate of each window's highest point near its own rate, placed between bins by a parabola."""
        bins = np.where(bins_near(rates_bpm, radius_bpm), self.power, 0).argmax(axis=1).clip(1, len(RATES_BPM) - 2)
        left, peak, right = (np.log(self.power[np.arange(len(bins)), bins + step]) for step in (-1, 0, 1))
        offsets = ((left - right) / (2 * np.minimum(left - 2 * peak + right, -1e-12))).clip(-0.5, 0.5)
        return np.asarray(np.interp(bins + offsets, np.arange(len(RATES_BPM)), RATES_BPM))


def sliding_windows(values: Floats) -> Floats:
    """Return a view of shape (window, ..., time) of values of shape (time, ...). A short signal is one window."""
    return np.lib.stride_tricks.sliding_window_view(values, min(WINDOW, len(values)), axis=0)[::HOP]


def window_spectra(bvp: Floats) -> Spectra:
    """Return the Hann-tapered power spectrum of each window."""
    windows = sliding_windows(bvp)
    power = np.abs(windows @ _fourier_basis(windows.shape[1])) ** 2 + 1e-30
    return Spectra(HOP * np.arange(len(windows)), windows.shape[1], power / power.sum(axis=1, keepdims=True))


def whiten(spectra: Spectra, *, of_network: bool = False) -> Spectra:
    """Remove the noise floor's tilt. Drift and motion are strongest at low rates, where they would pass for a peak.

    A network removes most drift itself. Its noise is level, and then falls as behind a low-pass filter. Taking that
    fall for a tilt would bury a slow pulse.
    """
    power = spectra.power * (1 + (RATES_BPM / _NETWORK_CUTOFF_BPM) ** 6) if of_network else spectra.power
    log_rates = np.log(RATES_BPM[::8])
    log_power = np.log(power.mean(axis=0)[::8])
    i, j = np.triu_indices(len(log_rates), 1)
    slope = np.median((log_power[j] - log_power[i]) / (log_rates[j] - log_rates[i]))  # Theil-Sen ignores the peaks.
    power = power * RATES_BPM ** np.clip(-slope, 0, _MAX_NETWORK_TILT if of_network else _MAX_TILT)
    return spectra._replace(power=power / power.sum(axis=1, keepdims=True))


def track_peak(rewards: Floats) -> Floats:
    """Return the rates of the strongest ridge that a heart could follow through scores of shape (window, rate)."""
    costs = np.minimum(0.5 * ((RATES_BPM[:, None] - RATES_BPM) / _CHANGE_BPM_PER_S) ** 2, _JUMP_COST)
    scores = rewards[0]
    backpointers = []
    for reward in rewards[1:]:  # Viterbi's algorithm
        candidates = scores - costs
        backpointers.append(candidates.argmax(axis=1).astype(np.int16))
        scores = candidates.max(axis=1) + reward
    path = [int(scores.argmax())]
    for previous in reversed(backpointers):
        path.append(int(previous[path[-1]]))
    return RATES_BPM[path[::-1]]


def signal_fraction(spectra: Spectra, rates_bpm: Floats) -> Floats:
    """Return each window's fraction of power around its rate and around twice that."""
    signal = bins_near(rates_bpm, spectra.half_width_bpm) | bins_near(2 * rates_bpm, spectra.half_width_bpm)
    return np.asarray((spectra.power * signal).sum(axis=1))


def decibels(fractions: Floats) -> Floats:
    """Convert the signal's fraction of the power to a signal-to-noise ratio (SNR) in dB."""
    fractions = fractions.clip(1e-4, 1 - 1e-4)
    return 10 * np.log10(fractions / (1 - fractions))


def bins_near(rates_bpm: Floats, radius_bpm: float) -> Mask:
    """Return which of `RATES_BPM` lie near each window's rate, of shape (window, rate)."""
    return np.abs(RATES_BPM - rates_bpm[:, None]) <= radius_bpm


def amplitudes_at(values: Floats, rates_bpm: Floats) -> NDArray[np.complex128]:
    """Return each window's complex amplitude at its own rate."""
    windows = sliding_windows(values)
    tones = _hann_tones(windows.shape[-1], rates_bpm).T
    return np.array([window @ tone for window, tone in zip(windows, tones, strict=True)])


def true_runs(mask: Mask) -> list[list[int]]:
    """Return the start and the end of each run of true values."""
    return list(np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist())


@lru_cache(maxsize=2)
def _fourier_basis(length: int) -> NDArray[np.complex128]:
    return _hann_tones(length, RATES_BPM)


def _hann_tones(length: int, rates_bpm: Floats) -> NDArray[np.complex128]:
    taper = np.hanning(length + 2)[1:-1, None]
    phases = 2 * np.pi * np.arange(length)[:, None] * rates_bpm / (60 * FPS)
    return np.asarray(np.exp(-1j * phases) * (2 * taper / taper.sum()))
