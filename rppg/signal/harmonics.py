"""Reading the heart rate of a BVP signal, which means telling the fundamental from its harmonics."""

from typing import NamedTuple

import numpy as np

from rppg.signal.evidence import rate_evidence
from rppg.signal.rate import RATES_BPM, Mask, Spectra, amplitudes_at, bins_near, track_peak, whiten, window_spectra
from vision.geometry.quads import Floats

_MIN_BPM = 39
_MAX_BPM = 202
_MAX_HALVED_BPM = 65  # Only below this may a reference halve a network's rate.
_PEAK_OVER_FLOOR = 3
_FUNDAMENTAL_RATIO = 0.5  # A subharmonic with this much of the peak's power is the pulse,
_AMBIGUOUS_RATIO = 0.2  # and one with this much may be.
_NEIGHBOURS = 5  # windows on each side


class Reading(NamedTuple):
    """The heart rate in each window of one signal."""

    spectra: Spectra
    evidence: Floats  # (window, rate)
    rates_bpm: Floats
    ambiguous: Mask  # The pulse may be at half or at twice the rate.
    out_of_range: Mask  # The rate is outside the band, or is twice that of a rhythm below it.

    def evidence_at(self, rates_bpm: Floats) -> Floats:
        """Return each window's evidence for a rate of its own."""
        return np.asarray(np.where(bins_near(rates_bpm, 2), self.evidence, -np.inf).max(axis=1))


def read_rate(bvp: Floats, reference: Reading | None = None) -> Reading:
    """Follow the clearest peak, and step down where it is a harmonic of a lower one.

    A network sees under a second at a time, and so weakens a slow pulse against its second harmonic. Its signal needs
    a `reference`, the reading of a method that does not.
    """
    spectra = window_spectra(bvp)
    whitened = whiten(spectra, of_network=reference is not None)
    evidence = rate_evidence(bvp)
    peaks_bpm = spectra.peaks_near(track_peak(evidence), 2)

    def subharmonic_ratio(fraction: float) -> Floats:
        """Return the power at that fraction of the peak's rate over the peak's, or 0 where no peak stands there."""
        lower_bpm = np.maximum(peaks_bpm * fraction, RATES_BPM[0])
        heights = (whitened.power * bins_near(lower_bpm, 0.5)).max(axis=1) / np.median(whitened.power, axis=1)
        offsets_bpm = _local_median(np.abs(whitened.peaks_near(lower_bpm, spectra.half_width_bpm) - lower_bpm))
        is_peak = (_local_median(heights) >= _PEAK_OVER_FLOOR) & (offsets_bpm <= spectra.half_width_bpm / 2)
        ratios = _local_median(spectra.power_near(lower_bpm) / spectra.power_near(peaks_bpm))
        return np.where(is_peak & (peaks_bpm * fraction >= _MIN_BPM), ratios, 0)

    half = subharmonic_ratio(1 / 2)
    # If the peak is a third harmonic, the second must show too.
    third = np.minimum(subharmonic_ratio(1 / 3), 2 * subharmonic_ratio(2 / 3))
    halved = _reads_half(reference, peaks_bpm) if reference else np.zeros(len(half), bool)
    # The reference settles it if there is any peak at half the rate, and otherwise only casts doubt.
    half = np.where(halved, np.where(half > 0, 1, _AMBIGUOUS_RATIO), half)
    divisors = np.select([half >= _FUNDAMENTAL_RATIO, third >= _FUNDAMENTAL_RATIO], [2, 3], 1)
    rates_bpm = spectra.peaks_near(np.maximum(peaks_bpm / divisors, RATES_BPM[0]), 1)
    harmonic_dominates = spectra.power_near(rates_bpm) < _AMBIGUOUS_RATIO * spectra.power_near(2 * rates_bpm)
    ambiguous = (harmonic_dominates & ~halved) | ((divisors == 1) & (half >= _AMBIGUOUS_RATIO))
    out_of_range = _has_slow_fundamental(bvp, rates_bpm) | (rates_bpm < _MIN_BPM) | (rates_bpm > _MAX_BPM)
    return Reading(spectra, evidence, rates_bpm, ambiguous, out_of_range)


def _reads_half(reference: Reading, peaks_bpm: Floats) -> Mask:
    prefers_own = reference.spectra.power_near(reference.rates_bpm) > reference.spectra.power_near(peaks_bpm)
    return prefers_own & (np.abs(reference.rates_bpm - peaks_bpm / 2) <= 3) & (peaks_bpm / 2 <= _MAX_HALVED_BPM)


def _has_slow_fundamental(bvp: Floats, rates_bpm: Floats) -> Mask:
    """Drift is strong below the band, so a peak there has to be both prominent and as strong as the rate's own."""
    below_band = rates_bpm / 2 < _MIN_BPM
    if not below_band.any():
        return below_band
    probes_bpm = [rates_bpm, *(rates_bpm / 2 + offset for offset in (0, 10, 14, 18))]
    own, half, *floor = (np.abs(amplitudes_at(bvp, probe)) + 1e-12 for probe in probes_bpm)
    return below_band & (_local_median(half / own) > 0.9) & (_local_median(half / np.median(floor, axis=0)) > 5)


def _local_median(values: Floats) -> Floats:
    return np.array([np.median(values[max(0, i - _NEIGHBOURS) : i + _NEIGHBOURS + 1]) for i in range(len(values))])
