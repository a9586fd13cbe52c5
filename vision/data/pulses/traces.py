"""A pulse wave in a table, whatever its columns are called and however it writes the time."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from vision.data.pulses.record import Trace
from vision.errors import InputError, name_some
from vision.geometry.quads import Floats
from vision.io.tables import Row, Table, parse_number, read_table

_WAVE_WORDS = ("ppg", "bvp", "pleth", "wave", "signal", "puls")
"""In order of preference, as an oximeter's `pulse` may be its rate."""
_NOT_WAVE = re.compile(r"rate|bpm|\bhrv?\b|\bpr\b|spo2|quality")
_TIME = re.compile(r"time|date|clock|elapsed|zeit|^(t|ts|m?s|m?secs?|(milli)?seconds|millis)\b")
_UNITS_S = (1, 1e-3, 1e-6, 1e-9)
_FASTEST_HZ = 4000
_LATEST_START_S, _SHORTEST_S = 60, 3
_CLOCK = re.compile(r"(?:(?:.+[ T])?(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def read_trace(path: Path) -> Trace:
    """Times that start within a minute of 0 count from the video's first frame. Others are taken to start with it."""
    table = _as_two_columns(read_table(path))
    width = max(len(table.names), len(table.rows[0].cells))
    names = [re.sub(r"[\W_]+", " ", name).strip() for name in table.names]
    names += [f"column {position + 1}" for position in range(len(names), width)]
    used = [at for at in range(width) if _is_clock(table, at) or np.isfinite(_numbers(table, at)).mean() > 0.5]
    rising = [at for at in used if _is_clock(table, at) or _rises(table, at)]
    timing = [at for at in used if _TIME.search(names[at])] or [at for at in rising if not _counts(table, at)]
    others = [at for at in used if at not in rising and at not in timing]
    named = [at for word in _WAVE_WORDS for at in others if word in names[at] and not _NOT_WAVE.search(names[at])]
    if not others:
        raise InputError(f"{path} has no column of numbers that rise and fall, as a pulse wave does.")
    if len(waves := named[:1] or others) != 1:
        raise InputError(f"Cannot tell which column of {path} is the pulse wave ({name_some(names)}). Name it `ppg`.")
    values = table.column(waves[0], missing=True)
    if np.mean(np.diff(values) == 0) > 0.97:
        raise InputError(f"{path}: {names[waves[0]]} hardly changes. Give the sensor's wave, and not its heart rate.")
    if not timing:
        return Trace(path, values)
    position = max(timing, key=lambda at: len(set(table.texts(at))))
    times = _clock_s(table, position) if _is_clock(table, position) else table.column(position)
    if np.ptp(times_s := in_seconds(path, times)) < _SHORTEST_S:
        raise InputError(f"{path} has too few rows for a pulse wave. Give the sensor's wave, and not its heart rate.")
    return Trace(path, values, times_s if abs(times_s[0]) <= _LATEST_START_S else times_s - times_s[0])


def in_seconds(path: Path, times: Floats) -> Floats:
    """From seconds, or thousandths, millionths or billionths, by the rate. Rows that share a time are spread out."""
    if (np.diff(times) < -0.02 * np.ptp(times)).any() or times[-1] <= times[0]:
        raise InputError(f"The times in {path} do not rise. Keep one recording in it, in order.")
    times = np.maximum.accumulate(times)
    distinct, first = np.unique(times, return_index=True)
    step = np.median(np.diff(distinct) / np.diff(first))
    spread = np.interp(np.arange(len(times)), np.r_[first, len(times)], np.r_[distinct, 0])
    spread[first[-1] :] = distinct[-1] + step * np.arange(len(times) - first[-1])
    unit_s = next((unit for unit in _UNITS_S if step * unit < 1000 / _FASTEST_HZ), _UNITS_S[-1])
    seconds: Floats = spread * unit_s
    return seconds


def _as_two_columns(table: Table) -> Table:
    """`10,512` under no header looks like one number with a decimal comma, but no wave only rises."""
    if table.names or any(len(cells) != 1 or "," not in cells[0] for _, cells in table.rows) or not _rises(table, 0):
        return table
    return Table(table.path, [], [Row(line, cells[0].split(",")) for line, cells in table.rows])


def _numbers(table: Table, position: int) -> Floats:
    return np.array([parse_number(text) for text in table.texts(position)], float)


def _rises(table: Table, position: int) -> bool:
    values = _numbers(table, position)
    return bool(len(values) > 1 and (np.diff(values) >= 0).all() and values[-1] > values[0])


def _counts(table: Table, position: int) -> bool:
    return bool((np.diff(_numbers(table, position)) == 1).all())


def _is_clock(table: Table, position: int) -> bool:
    return bool(re.search(r"\d:\d\d", table.texts(position)[0]))


def _clock_s(table: Table, position: int) -> Floats:
    """Counted from the first row. Dates are passed over, so a new day or hour shows as a step back."""
    seconds = []
    for (line, _), text in zip(table.rows, table.texts(position), strict=True):
        if clock := _CLOCK.fullmatch(text):
            seconds.append(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", ".")))
            continue
        try:
            moment = datetime.fromisoformat(text)
        except ValueError as error:
            raise InputError(f"{table.path}, line {line}: {text!r} is not a time such as 13:58:58.081.") from error
        seconds.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    elapsed_s: Floats = np.unwrap(np.array(seconds) - seconds[0], period=3600)
    return elapsed_s
