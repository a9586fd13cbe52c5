"""Reading a column of times: bare numbers, numbers with a unit such as `33 ms`, or the times of a clock."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from vision.core.errors import InputError
from vision.geometry.quads import Floats
from vision.io.tables import Row, Table, parse_number, split_duration

_BARE_UNITS_S = (1, 1e-3, 1e-6, 1e-9)
_MAX_STEP_S = 0.25
_CLOCK = re.compile(r"(?:(?P<date>.+[ T])?(\d+):)?(\d+):(\d\d)(?:[.,](\d+)|:(\d{3}))?(?: ?[APap][Mm])?")


def read_times_s(table: Table, position: int) -> Floats:
    """Read a column of times as rising seconds. Any cell that is no time is an `InputError`."""
    if is_clock(table, position):
        return in_seconds(table.path, parse_clock_s(table, position), units_s=(1,))
    times = read_numeric_times(table, position)
    if has_units(table, position):
        return in_seconds(table.path, times, units_s=(1,))
    in_minutes = re.search(r"(?<![a-z])min(utes?)?(?![a-z])", table.name(position))
    return in_seconds(table.path, times * (60 if in_minutes else 1))


def read_numeric_times(table: Table, position: int) -> Floats:
    """Read a column of numbers. If its cells carry units, the result is in seconds, and otherwise it is as written."""
    texts = table.texts(position)
    cells = [split_duration(text) for text in texts]
    units_s = {unit_s for amounts in cells for _, unit_s in amounts}
    if len(units_s) > 1:  # Such as `990 ms` and then `1.023 s`, among which a bare number could be either.
        seconds = [0.0 if parse_number(text) == 0 else parse_duration_s(text) for text in texts]
        if None in seconds:
            raise unreadable_time(table, position, seconds.index(None))
        return np.array(seconds)
    # The table tells thousands marks from decimal marks by the whole column, so it is given the bare numbers.
    numbers = [amounts[0][0] if len(amounts) == 1 else text for text, amounts in zip(texts, cells, strict=True)]
    rows = [Row(row.line, [number]) for row, number in zip(table.rows, numbers, strict=True)]
    return Table(table.path, [table.name(position)], rows).column(0) * max(units_s, default=1)


def parse_duration_s(text: str) -> float | None:
    """Parse a time with units, such as `0,033 s` or `1 min 3.5 s`, into seconds. Anything else gives None."""
    amounts = split_duration(text)
    return sum((parse_number(number) or 0) * unit_s for number, unit_s in amounts) if amounts else None


def is_clock(table: Table, position: int) -> bool:
    """Tell whether a column begins with the time of a clock."""
    return bool(re.search(r"\d:\d\d", next(filter(None, table.texts(position)), "")))


def has_units(table: Table, position: int) -> bool:
    """Tell whether any cell of a column carries a unit of time."""
    return any(map(split_duration, table.texts(position)))


def unreadable_time(table: Table, position: int, row: int = 0) -> InputError:
    """Build the error for a cell that should be a time."""
    cause = f"{table.path}, line {table.rows[row].line}: {table.name(position)} is {table.texts(position)[row]!r}"
    return InputError(f"{cause}, which is not a time such as 0.033, 33 ms or 13:58:58.081. Correct that column.")


def in_seconds(path: Path, times: Floats, units_s: tuple[float, ...] = _BARE_UNITS_S) -> Floats:
    """Convert from s, ms, µs or ns, whichever gives a plausible rate. Rows that share a time are spaced evenly."""
    if (np.diff(times) < -0.02 * np.ptp(times)).any() or times[-1] <= times[0]:
        raise InputError(f"The times in {path} do not rise. Keep one recording in it, in order.")
    distinct, first = np.unique(np.maximum.accumulate(times), return_index=True)
    step = np.median(np.diff(distinct) / np.diff(first))
    rows = np.arange(len(times))
    spaced = np.interp(rows, first, distinct)
    # The first and the last time may each have only a part of their rows.
    if len(distinct) < len(times) / 2:
        spaced[: first[1]] = distinct[1] - step * (first[1] - rows[: first[1]])
    spaced[first[-1] :] = distinct[-1] + step * (rows[first[-1] :] - first[-1])
    unit_s = next((unit for unit in units_s if step * unit < _MAX_STEP_S), units_s[-1])
    return np.asarray(spaced * unit_s)


def parse_clock_s(table: Table, position: int) -> Floats:
    """Parse clock times into seconds from any origin. A new day or hour shows as a step back, and is undone."""
    seconds = []
    for (line, _), text in zip(table.rows, table.texts(position), strict=True):
        clock = _CLOCK.fullmatch(text)
        if clock:
            hours = 24 * bool(clock["date"]) + int(clock[2] or 0)
            seconds.append(3600 * hours + 60 * int(clock[3]) + float(f"{clock[4]}.{clock[5] or clock[6] or 0}"))
            continue
        try:
            moment = datetime.fromisoformat(text)
        except ValueError as error:
            raise InputError(f"{table.path}, line {line}: {text!r} is not a time such as 13:58:58.081.") from error
        seconds.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return np.asarray(np.unwrap(np.array(seconds), period=3600))
