"""A measurement as a summary, as JSON and as CSV."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, fields

from rppg.pipeline.measurement import Measurement, Window


def summary_rows(result: Measurement) -> dict[str, str]:
    """Return the lines of the summary, by their labels."""
    rates_bpm = [window.bpm for window in result.windows if window.bpm is not None]
    rows = {"Heart rate": "unreliable" if result.bpm is None else f"{result.bpm:.1f} bpm"}
    if result.reason:
        rows["Why"] = result.reason
    if len(rates_bpm) > 1:
        rows["Range"] = f"{min(rates_bpm):.0f} to {max(rates_bpm):.0f} bpm"
    if result.snr_db is not None:
        windows = f"{len(rates_bpm)} of {len(result.windows)} windows reliable"
        rows["Signal"] = f"{result.snr_db:+.1f} dB by {result.method}; {windows}"
    left_out = Counter(window.reason for window in result.windows if window.reason)
    if result.reliable and left_out:
        rows["Left out"] = ", ".join(f"{count} windows ({reason})" for reason, count in left_out.most_common())
    hrv = result.hrv
    if hrv:
        rows["Variability"] = f"RMSSD {hrv.rmssd_ms:.0f} ms, SDNN {hrv.sdnn_ms:.0f} ms, over {hrv.seconds:.0f} s"
    return rows


def as_json(result: Measurement) -> str:
    """Return everything but the BVP signal as one JSON object."""
    values = {name: value for name, value in asdict(result).items() if name not in ("times_s", "wave")}
    values["beats_s"] = result.beats_s.tolist()
    return json.dumps(_round_floats(values), allow_nan=False)


def windows_csv(result: Measurement) -> str:
    """Return a CSV table with a row for each window."""
    return _csv([field.name for field in fields(Window)], map(astuple, result.windows))


def bvp_csv(result: Measurement) -> str:
    """Return the BVP signal as a CSV table."""
    return _csv(["time_s", "camera_wave"], zip(result.times_s.tolist(), result.wave.tolist(), strict=True))


def beats_csv(result: Measurement) -> str:
    """Return the times of the beats as a CSV table."""
    return _csv(["camera_beat_s"], zip(result.beats_s.tolist()))


def _csv(names: Sequence[str], rows: Iterable[Sequence[float | bool | str | None]]) -> str:
    lines = (["" if value is None else json.dumps(_round_floats(value)) for value in row] for row in rows)
    return "".join(",".join(cells) + "\n" for cells in (names, *lines))


def _round_floats(value: object) -> object:
    if isinstance(value, dict):
        return {name: _round_floats(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_round_floats(entry) for entry in value]
    return round(value, 3) if isinstance(value, float) else value
