"""One run's rate in each window, with the evidence for and against it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg.canonical.template import FPS
from rppg.pulse import impostors
from rppg.pulse.classical import classical_wave
from rppg.pulse.filters import band_pass, standardized
from rppg.pulse.rates import (
    RATES_BPM,
    Spectra,
    decibels,
    flattened,
    follow_peak,
    near,
    peaks_near,
    power_near,
    signal_shares,
    spectra_of,
)
from rppg.recording import Run
from vision.geometry.quads import Floats

LOWEST_BPM, HIGHEST_BPM = 39, 202
_NOISE_CLARITY_DB = -5.5
"""What the best peak of pure noise typically scores in one window of 10 s."""
_AGREEMENT_BPM = 5
_LINE_OVER_FLOOR = 3


@dataclass(frozen=True)
class Estimate:
    """Each array but `wave` has an entry for each window."""

    run: Run
    wave: Floats
    spectra: Spectra
    rates_bpm: Floats
    snr_db: Floats
    clarity_db: Floats
    """How much better the peak scores than the best peak of noise would."""
    doubts: dict[str, NDArray[np.bool_]]

    @property
    def times_s(self) -> Floats:
        return self.run.start_s + (self.spectra.starts + self.spectra.length / 2) / FPS

    @property
    def window_s(self) -> float:
        return self.spectra.length / FPS


class _Reading(NamedTuple):
    spectra: Spectra
    flat: Spectra
    rates_bpm: Floats
    maybe_doubled: bool


def estimate(run: Run, method: str) -> Estimate:
    wave = classical_wave(method, run.colours) if run.network_wave is None else band_pass(run.network_wave)
    spectra, flat, rates_bpm, maybe_doubled = _read(wave)
    clarity_db = _clarity_db(flat, rates_bpm)

    # These respond to colour and not to brightness, so their support means that blood may be the cause.
    names = [name for name in ("pos", "chrom", "lgi") if name != method][:2]
    witnesses = [_read(classical_wave(name, run.colours)) for name in names]
    agreed = np.any(
        [np.abs(other.rates_bpm / times - rates_bpm) <= _AGREEMENT_BPM for other in witnesses for times in (1, 2, 3)], 0
    )
    if run.network_wave is not None:  # A network sees more than they do, so a clear wave needs only a trace in theirs.
        agreed |= (clarity_db > 7) & np.any([_clarity_db(other.flat, rates_bpm) > -1 for other in witnesses], axis=0)
    doubts = {
        "movement": impostors.follows_movement(run, rates_bpm),
        "flicker": impostors.follows_light(run, rates_bpm),
        "keyframes": impostors.follows_keyframes(run, rates_bpm),
        "range": (rates_bpm < LOWEST_BPM) | (rates_bpm > HIGHEST_BPM),
        "harmonic": np.full(len(rates_bpm), maybe_doubled),
        "methods": ~agreed,
    }
    snr_db = decibels(signal_shares(spectra, rates_bpm))
    return Estimate(run, standardized(wave), spectra, rates_bpm, snr_db, clarity_db, doubts)


def _read(wave: Floats) -> _Reading:
    """Follow the clearest peak, and step down if it is a harmonic of a lower one."""
    spectra = spectra_of(wave)
    flat = flattened(spectra)
    rates_bpm = peaks_near(spectra, follow_peak(flat), 2)

    def share_at(fraction: float) -> float:
        """The power of a line at that fraction of the rate, relative to the peak's. 0 if there is no line."""
        lower_bpm = np.maximum(rates_bpm * fraction, RATES_BPM[0])
        height = np.median((flat.power * near(lower_bpm, 0.5)).max(axis=1) / np.median(flat.power, axis=1))
        miss_bpm = np.median(np.abs(peaks_near(flat, lower_bpm, flat.half_width_bpm) - lower_bpm))
        if rates_bpm.mean() * fraction < LOWEST_BPM or height < _LINE_OVER_FLOOR or miss_bpm > flat.half_width_bpm / 2:
            return 0
        return float(np.median(power_near(spectra, lower_bpm) / power_near(spectra, rates_bpm)))

    half = share_at(1 / 2)
    divisor = 2 if half >= 0.5 else 3 if min(share_at(1 / 3), 2 * share_at(2 / 3)) >= 0.5 else 1
    if divisor > 1:
        rates_bpm = peaks_near(spectra, np.maximum(rates_bpm / divisor, RATES_BPM[0]), 1)
    return _Reading(spectra, flat, rates_bpm, divisor == 1 and half >= 0.2)


def _clarity_db(flat: Spectra, rates_bpm: Floats) -> Floats:
    shares = signal_shares(flat, rates_bpm) / (1 + 1e-9 - power_near(flat, 3 * rates_bpm))
    return decibels(shares) - _NOISE_CLARITY_DB - 10 * float(np.log10(10 * FPS / flat.length))
