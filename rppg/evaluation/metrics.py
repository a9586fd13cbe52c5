"""Heart-rate metrics over many windows, with their standard errors, by yaw and by skin tone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rppg.evaluation.protocol import Comparison
from vision.geometry.quads import Floats

YAW_BINS_DEG = {"frontal": (0, 15), "mild": (15, 30), "moderate": (30, 45), "large": (45, math.inf)}
UNKNOWN_YAW = "unknown"  # The paper's bin for chunks in which the face is too often lost


class Result(NamedTuple):
    """One method's result in one window."""

    forced: Comparison  # by the toolbox's protocol, which always answers
    answer_error_bpm: float | None  # of the rate that `rppg measure` gives; None where it declines


class ScoredWindow(NamedTuple):
    """One window of one video, with a result for each method."""

    video: str
    subject: str
    start_s: float
    seconds: float
    yaw_deg: float  # the median of the absolute yaw
    skin_tone: int | None
    results: list[Result]


class Metric(NamedTuple):
    """A value and its standard error. Either is None where there are too few windows."""

    value: float | None = None
    error: float | None = None


class Scores(NamedTuple):
    """The metrics of one set of windows."""

    windows: int
    mae_bpm: Metric
    rmse_bpm: Metric
    mape_percent: Metric
    pearson_r: Metric
    snr_db: Metric
    bias_bpm: float | None
    limits_bpm: tuple[float, float] | None  # Bland and Altman's limits of agreement
    answered_share: float | None
    answered_mae_bpm: Metric


class Summary(NamedTuple):
    """One method's scores on one data set."""

    method: str
    overall: Scores
    by_yaw: dict[str, Scores]
    by_skin_tone: dict[int, Scores]

    def yaw_ratio(self, name: str) -> float | None:
        """Return that bin's MAE over the frontal bin's."""
        own = self.by_yaw[name].mae_bpm.value
        frontal = self.by_yaw["frontal"].mae_bpm.value
        return own / frontal if own is not None and frontal else None


def yaw_bin(yaw_deg: float) -> str:
    """Return the name of the bin of an absolute yaw."""
    return next((name for name, (_, end) in YAW_BINS_DEG.items() if yaw_deg < end), UNKNOWN_YAW)


def summarize(
    windows: Sequence[ScoredWindow], index: int, method: str, lost: int = 0, chunks: Sequence[ScoredWindow] = ()
) -> Summary:
    """Score the results at that index. The `lost` windows showed no face, and so count as not answered.

    With `chunks`, it is they that are scored by yaw, as in the paper's protocol, which never declines to answer.
    """
    tones = sorted({window.skin_tone for window in windows if window.skin_tone is not None})
    bins = [*YAW_BINS_DEG, UNKNOWN_YAW] if chunks else YAW_BINS_DEG
    by_yaw = {key: _score([w.results[index] for w in chunks or windows if yaw_bin(w.yaw_deg) == key]) for key in bins}
    by_skin_tone = {tone: _score([w.results[index] for w in windows if w.skin_tone == tone]) for tone in tones}
    overall = _score([window.results[index] for window in windows], lost)
    if chunks:
        by_yaw = {key: scores._replace(answered_share=None) for key, scores in by_yaw.items()}
        by_skin_tone = {tone: scores._replace(answered_share=None) for tone, scores in by_skin_tone.items()}
        overall = overall._replace(answered_share=None)
    return Summary(method, overall, by_yaw, by_skin_tone)


def _score(results: Sequence[Result], lost: int = 0) -> Scores:
    rates, references, snr_db = np.array([result.forced for result in results]).reshape(-1, 3).T
    errors = rates - references
    answers = np.array([result.answer_error_bpm for result in results if result.answer_error_bpm is not None])
    limits = errors.mean() + 1.96 * errors.std() * np.array([-1, 1]) if len(results) > 1 else None
    return Scores(
        windows=len(results),
        mae_bpm=_mean(np.abs(errors)),
        rmse_bpm=_sqrt(_mean(errors**2)),
        mape_percent=_mean(100 * np.abs(errors) / references),
        pearson_r=_pearson(rates, references),
        snr_db=_mean(snr_db),
        bias_bpm=_mean(errors).value,
        limits_bpm=None if limits is None else tuple(limits.tolist()),
        answered_share=len(answers) / (len(results) + lost) if results else None,
        answered_mae_bpm=_mean(np.abs(answers)),
    )


def _mean(values: Floats) -> Metric:
    error = float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else None
    return Metric(float(values.mean()), error) if len(values) else Metric()


def _sqrt(square: Metric) -> Metric:
    if not square.value:
        return square
    root = math.sqrt(square.value)
    return Metric(root, square.error and square.error / (2 * root))  # The error is propagated to first order.


def _pearson(first: Floats, second: Floats) -> Metric:
    if len(first) < 3 or not np.ptp(first) or not np.ptp(second):
        return Metric()
    r = float(np.corrcoef(first, second)[0, 1])
    return Metric(r, math.sqrt(max(0, 1 - r**2) / (len(first) - 2)))
