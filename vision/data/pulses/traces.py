"""Reading a BVP signal from a table, whatever its columns are called and however it writes the time."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.data.pulses.record import Labels, Trace
from vision.data.pulses.times import has_units, is_clock, parse_duration_s, read_times_s
from vision.geometry.quads import Floats
from vision.io.tables import TIME_UNIT, Row, Table, parse_number, read_table
from vision.io.text import read_start

_BVP_WORDS = ("ppg", "bvp", "pleth", "wave", "signal", "puls")  # By preference: an oximeter's `pulse` may be its rate.
_NOT_BVP = re.compile(r"rate|bpm|\bhrv? \w|\w hrv?\b|\bpr\b|spo2|quality|strength")  # HeartPy calls its BVP `hr`.
_RESULT_COLUMNS = ("snr_db", "camera_wave", "camera_beat_s")
_TIME = re.compile(r"time|(?<!up)date(?!d)|clock|elapsed|zeit|^(t|ts|m?s|m?secs?|(milli)?seconds|millis|minutes)\b")
_DATE = re.compile(r"\d{1,4}([-./ ])\w{1,9}\1\d{1,4}")
_MOST_ROWS = 0.9
_MAX_START_S = 60
_MIN_DURATION_S = 3
_ADVICE = "Give the sensor's wave, and not its heart rate."


def read_trace(path: Path, *, blanks_are_samples: bool = True) -> Trace:
    """Read a trace. Times that start within a minute of 0 count from the first frame; others are shifted to it.

    With `blanks_are_samples`, a blank line among rows without times is a missing value.
    """
    table = _drop_broken_end(_join_units(_split_comma_pairs(read_table(path))))
    columns = range(max(len(table.names), len(table.rows[0].cells)))
    names = [re.sub(r"[\W_]+", " ", table.name(column)).strip() for column in columns]
    numbers = [_numbers(table, column) for column in columns]
    clocks = [column for column in columns if is_clock(table, column)]
    filled = [column for column in columns if column in clocks or np.isfinite(numbers[column]).any()]
    rising = [column for column in filled if column in clocks or _rises(numbers[column])]
    timing = [column for column in filled if _TIME.search(names[column])]
    timing = timing or [column for column in rising if (np.diff(numbers[column]) != 1).any()]  # Not a row counter
    # Reading these will mostly fail, and must: rows that are spread evenly instead can give any heart rate.
    timing = timing or [column for column in columns if _resembles_time(names[column], table, column)]
    others = [column for column in columns if column not in rising + timing and not _NOT_BVP.search(names[column])]
    named = [column for word in _BVP_WORDS for column in others if word in names[column]]
    candidates = named[:1] or [column for column in others if column in filled and not has_units(table, column)]
    if len(candidates) != 1:
        advice = "Name it `ppg`." if candidates else _ADVICE
        raise InputError(f"Cannot tell which column of {path} is the pulse wave ({name_some(names)}). {advice}")
    values = table.column(candidates[0], missing=True)
    if np.mean(np.diff(values) == 0) > 0.97:
        raise InputError(f"{path}: {names[candidates[0]]} hardly changes. {_ADVICE}")
    if not timing:
        return _untimed_trace(table, values, blanks_are_samples)
    finest = max(timing, key=lambda column: len(set(table.texts(column))))
    times_s = read_times_s(table, finest)
    if np.ptp(times_s) < _MIN_DURATION_S:
        raise InputError(f"{path} has too few rows for a pulse wave, or its times are not times. {_ADVICE}")
    return Trace(path, values, times_s if abs(times_s[0]) <= _MAX_START_S else times_s - times_s[0])


def read_labels(path: Path, rate_hz: float | None = None) -> Labels:
    """Read a trace as a video's labels. `rate_hz` is that of a data set's sensor, which leaves no blank samples."""
    return Labels(replace(read_trace(path, blanks_are_samples=rate_hz is None), rate_hz=rate_hz))


def is_result(path: Path) -> bool:
    """Tell whether a table is one that `rppg` wrote from a video, which must never pass for a sensor's."""
    return not set(read_start(path, 400).partition("\n")[0].split(",")).isdisjoint(_RESULT_COLUMNS)


def _untimed_trace(table: Table, values: Floats, blanks_are_samples: bool) -> Trace:
    if len(values) > 2 and values[0] > 1e9 > 1e4 > values[1] > 0:  # Empatica begins with its start and its rate.
        return Trace(table.path, values[2:], np.arange(len(values) - 2) / values[1])
    if not blanks_are_samples:
        return Trace(table.path, values)
    # In a single column, an empty cell is a blank line, and it keeps its place.
    lines = np.array([row.line for row in table.rows])
    places = np.cumsum([0, *np.maximum(1, np.diff(lines) // np.median(np.diff(lines)))], dtype=int)
    placed = np.full(places[-1] + 1, np.nan)
    placed[places] = values
    if len(placed) > len(values):
        log_warnings([f"{table.path} has no times, so its blank lines count as missing values."])
    return Trace(table.path, placed)


def _drop_broken_end(table: Table) -> Table:
    """A logger that is stopped leaves half a row, and a spreadsheet may add a total."""
    shapes = [[cell[:1].isalpha() for cell in row.cells] for row in table.rows[-2:]]
    if len(table.rows) < 3 or shapes[0] == shapes[1]:
        return table
    log_warnings([f"Left out line {table.rows[-1].line} of {table.path}, which is unlike the rest."])
    return table._replace(rows=table.rows[:-1])


def _split_comma_pairs(table: Table) -> Table:
    """`10,512` under no header looks like one number with a decimal comma, but no BVP signal only rises."""
    is_paired = not table.names and all(len(cells) == 1 and "," in cells[0] for _, cells in table.rows)
    if not (is_paired and _rises(_numbers(table, 0))):
        return table
    return Table(table.path, [], [Row(line, cells[0].split(",")) for line, cells in table.rows])


def _join_units(table: Table) -> Table:
    """Where spaces separate the columns, `33 ms` falls into two cells, and the names no longer match them."""
    cells = table.rows[len(table.rows) // 2].cells
    unit = next((column for column in range(1, len(cells)) if TIME_UNIT.fullmatch(cells[column])), None)
    if unit is None or len(table.names) >= len(cells) or len(set(table.texts(unit - 1))) == 1:
        return table
    rows = [
        Row(line, [*row[: unit - 1], " ".join(row[unit - 1 : unit + 1]), *row[unit + 1 :]]) for line, row in table.rows
    ]
    return table._replace(rows=rows)


def _numbers(table: Table, position: int) -> Floats:
    """Parse what can be parsed of a column, with times that carry a unit in seconds and the rest as NaN."""
    parse = parse_duration_s if has_units(table, position) else parse_number
    return np.array([parse(text) for text in table.texts(position)], float)


def _rises(values: Floats) -> bool:
    return bool(len(values) > 1 and (np.diff(values) >= 0).all() and values[-1] > values[0])


def _resembles_time(name: str, table: Table, position: int) -> bool:
    """Tell whether a column was meant as the times, although it holds no rising numbers or clock times."""
    texts = table.texts(position)
    if all(map(_DATE.fullmatch, texts)) or _NOT_BVP.search(name):  # A bare date only tells the day of the recording.
        return False
    if _TIME.search(name) or has_units(table, position):
        return True
    last_numbers = (re.findall(r"\d+(?:[.,]\d+)?", text)[-1:] for text in texts)
    steps = np.diff([float(number.replace(",", ".")) for found in last_numbers for number in found])
    if len(steps) <= len(texts) / 2:
        return False
    is_counter = np.mean(steps == 1) > _MOST_ROWS
    is_coarse = (steps >= 0).all() and steps.sum() >= _MIN_DURATION_S and not texts[0][:1].isalpha()
    return bool((np.mean(steps > 0) > _MOST_ROWS or is_coarse) and not is_counter)
