"""The HTML report: the result, plots of the evidence for it, and the face as the methods saw it."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rppg.pipeline.measurement import Measurement
from rppg.pipeline.reports.text import summary_rows
from rppg.pipeline.reports.thumbnails import Thumbnails
from rppg.signal.advice import describe
from rppg.signal.estimate import Estimate
from rppg.signal.methods import NOT_MEDICAL
from rppg.signal.rate import RATES_BPM
from vision.io import pages
from vision.io.images import encode_png

_RED = "#c2302a"
_GREY = "#8a8a8a"
_BVP_SECONDS = 30


def write_report(path: Path, name: str, result: Measurement, estimates: list[Estimate], thumbnails: Thumbnails) -> None:
    """Write the report on the video of that name as one file."""
    headline, *lines = (f"{label}: {text}" for label, text in summary_rows(result).items())
    lines += [f"Warning: {warning}" for warning in result.warnings]
    parts = [pages.element("h2", headline), *(pages.element("p", line) for line in lines)]
    if estimates:
        parts.append(pages.plot(_figure(result, estimates), "Windows last up to 10 s. Grey stretches were left out."))
    left_out = list(_left_out_rows(result))
    if left_out:
        parts.append(pages.table([["Windows left out", "Why"], *left_out]))
    faces = (
        np.hstack([crop.face if crop.framed is None else crop.framed for crop in thumbnails.crops])
        .round()
        .clip(0, 255)
        .astype(np.uint8)
    )
    caption = f"What the method saw from {thumbnails.crops[0].time_s:.1f} to {thumbnails.crops[-1].time_s:.1f} s."
    pages.write_page(path, name, [*parts, pages.image(encode_png(faces), caption), pages.element("p", NOT_MEDICAL)])


def _left_out_rows(result: Measurement) -> Iterator[list[str]]:
    """Yield a row for each run of windows that were left out for one reason."""
    for reason, run in groupby(result.windows, lambda window: window.reason):
        if reason:
            times_s = [window.time_s for window in run]
            yield [f"{len(times_s)}, centred from {times_s[0]:.0f} to {times_s[-1]:.0f} s", describe(reason)]


def _figure(result: Measurement, estimates: list[Estimate]) -> Figure:
    figure = Figure(figsize=(10, 8), layout="constrained")
    # The letters stand for the BVP signal, the rate, the mean spectrum, the yaw and the quality.
    panels = figure.subplot_mosaic("BBB\nRRS\nYYQ", height_ratios=[1, 1.5, 1])
    _plot_bvp(panels["B"], result, estimates)
    _plot_spectra(panels["R"], panels["S"], result, estimates)
    for estimate in estimates:
        panels["Y"].plot(estimate.segment.times_s, estimate.segment.yaws_deg, color="#2a6fb0", linewidth=1)
    title = "Yaw is unknown for a fixed region" if result.windows[0].yaw_deg is None else "Yaw"
    panels["Y"].set(title=title, ylabel="degrees", ylim=(-75, 75))
    colours = [_RED if window.reliable else _GREY for window in result.windows]
    panels["Q"].scatter([w.time_s for w in result.windows], [w.snr_db for w in result.windows], 9, colours)
    panels["Q"].axhline(0, color=_GREY, linewidth=0.5)
    panels["Q"].set(title="Signal to noise", ylabel="dB")

    edges_s = [*result.times_s[[0, -1]], *(edge for gap in result.gaps_s for edge in gap)]
    for key in "RYQ":
        panels[key].set(xlabel="seconds", xlim=(min(edges_s), max(edges_s)))
        for gap in result.gaps_s:
            panels[key].axvspan(*gap, color=_GREY, alpha=0.3, linewidth=0)
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _plot_bvp(axes: Axes, result: Measurement, estimates: list[Estimate]) -> None:
    first_s, last_s = result.times_s[[0, -1]]
    clearest = max(result.windows, key=lambda window: (window.reliable, window.snr_db))
    start_s = max(first_s, min(clearest.time_s - _BVP_SECONDS / 2, last_s - _BVP_SECONDS))
    for estimate in estimates:
        axes.plot(estimate.segment.times_s, estimate.bvp, color=_RED if result.reliable else _GREY, linewidth=1)
    end_s = min(last_s, start_s + _BVP_SECONDS)
    title = "BVP signal" if last_s - first_s <= _BVP_SECONDS else "BVP signal, around its clearest window"
    axes.set(title=title, xlabel="seconds", xlim=(start_s, end_s), ylim=(-4, 4), yticks=[])


def _plot_spectra(spectrogram: Axes, mean: Axes, result: Measurement, estimates: list[Estimate]) -> None:
    edges_bpm = np.append(RATES_BPM, RATES_BPM[-1] + 0.5) - 0.25
    for estimate in estimates:
        midpoints_s = (estimate.times_s[1:] + estimate.times_s[:-1]) / 2
        edges_s = [estimate.segment.start_s, *midpoints_s, estimate.segment.times_s[-1]]
        power = estimate.spectra.power / estimate.spectra.power.max(axis=1, keepdims=True)
        spectrogram.pcolormesh(edges_s, edges_bpm, power.T, cmap="Blues", vmin=0, vmax=1.6)
    rates_bpm = {window.time_s: window.bpm for window in result.windows if window.bpm is not None}
    spectrogram.plot(list(rates_bpm), list(rates_bpm.values()), ".", color=_RED)
    spectrogram.set(title="Rate in reliable windows, over each window's spectrum", ylabel="bpm")
    mean.fill_betweenx(RATES_BPM, np.concatenate([e.spectra.power for e in estimates]).mean(axis=0), color="#6aaed6")
    if result.bpm:
        mean.axhline(result.bpm, color=_RED, linewidth=1)
    mean.set(title="Mean spectrum", xlabel="power", xticks=[], xlim=(0, None), ylim=RATES_BPM[[0, -1]])
