"""One segment's heart rate in each window, with the evidence for and against it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rppg.faces.canonical.template import FPS
from rppg.signal.artefacts import find_artefacts
from rppg.signal.classical import classical_bvp
from rppg.signal.filters import band_pass, notch, standardize
from rppg.signal.harmonics import Reading, read_rate
from rppg.signal.rate import Mask, Spectra, decibels, signal_fraction, sliding_windows
from rppg.signal.segment import Segment
from vision.geometry.quads import Floats

_AGREEMENT_BPM = 5
_VERY_CLEAR = 2.5  # A network sees more than the classical methods. If its evidence is above this,
_TRACE = -2  # then evidence above this at the same rate in one of them counts as support.
_CONFIDENCE_WEIGHT = 1.5
_FULL_CONFIDENCE = 0.6  # Less counts against a rate. More does not count for it, as it is learnt on generated faces.
_MIN_SEEN = 0.6  # of a window's frames
_STEADY_BPM = 3  # An artefact can be removed if it stays this near to one rate.


class Removal(NamedTuple):
    """A rhythm that is no pulse, and has been filtered out."""

    cause: str
    rate_bpm: float


class Estimate(NamedTuple):
    """What one method reads in one segment. Each array but `bvp` has an entry for each window."""

    segment: Segment
    bvp: Floats
    spectra: Spectra
    rates_bpm: Floats
    snr_db: Floats
    clarity: Floats  # the spectrum's evidence for the rate, with the network's confidence if it has one
    failed: dict[str, Mask]  # by the name of each test
    removed: Removal | None = None

    @property
    def times_s(self) -> Floats:
        return self.segment.start_s + (self.spectra.starts + self.spectra.length / 2) / FPS


def estimate_rate(segment: Segment, method: str) -> Estimate:
    """Read the rate from the segment's network signal, or else by that classical method, and run every test on it.

    If the clearest rhythm is a steady artefact, it is removed, and the next one is read.
    """
    first = _estimate(segment, method, None)
    for cause in ("movement", "flicker", "keyframes"):
        found = first.failed[cause] & ~first.failed["range"]
        if found.any():
            rate_bpm = float(np.median(first.rates_bpm[found]))
            if np.mean(found & (np.abs(first.rates_bpm - rate_bpm) < _STEADY_BPM)) >= 0.5:
                # A network's confidence was in the rhythm that goes, so what is left needs the classical methods.
                return _estimate(replace(segment, confidence=None), method, Removal(cause, rate_bpm))
    return first


def _estimate(segment: Segment, method: str, removed: Removal | None) -> Estimate:
    def signal(name: str | None) -> Floats:
        bvp = classical_bvp(name, segment.colours) if name else band_pass(np.asarray(segment.network_bvp))
        return notch(bvp, removed.rate_bpm) if removed else bvp

    of_network = segment.network_bvp is not None
    bvp = signal(None if of_network else method)
    # These respond to colour and not to brightness, so their support means that blood may be the cause. A network
    # that knows its own confidence has weighed the colours already.
    names = [name for name in ("pos", "chrom", "lgi") if name != method and segment.confidence is None][:2]
    others = [read_rate(signal(name)) for name in names]
    reading = read_rate(bvp, others[0] if of_network and others else None)
    rates_bpm = reading.rates_bpm
    clarity = reading.evidence_at(rates_bpm)
    failed = {
        "hidden": sliding_windows(segment.seen.astype(float)).mean(axis=1) < _MIN_SEEN,
        **find_artefacts(segment, rates_bpm),
        "range": reading.out_of_range,
        "harmonic": reading.ambiguous,
        "methods": np.zeros(len(rates_bpm), bool),
    }
    if segment.confidence is None:
        very_clear = of_network & (clarity > _VERY_CLEAR)
        failed["methods"] = ~np.any([_supports(other, rates_bpm, very_clear) for other in others], axis=0)
    else:
        confidence = sliding_windows(segment.confidence).mean(axis=1).clip(1e-3, _FULL_CONFIDENCE)
        clarity = clarity + _CONFIDENCE_WEIGHT * np.log(confidence / _FULL_CONFIDENCE)
    snr_db = decibels(signal_fraction(reading.spectra, rates_bpm))
    return Estimate(segment, standardize(bvp), reading.spectra, rates_bpm, snr_db, clarity, failed, removed)


def _supports(other: Reading, rates_bpm: Floats, very_clear: Mask) -> Mask:
    harmonics = np.array([[1], [2], [3]])
    agrees: Mask = np.abs(other.rates_bpm / harmonics - rates_bpm).min(axis=0) <= _AGREEMENT_BPM
    return agrees | (very_clear & (other.evidence_at(rates_bpm) > _TRACE))
