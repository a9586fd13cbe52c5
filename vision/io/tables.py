"""Reading tables of numbers from text files, as programs and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line, name_some
from vision.io.text import read_text

_SEPARATORS = ("\t", ";", "|", ",", " ")  # In order of preference, as a comma may also be a decimal mark.
_SAMPLED_ROWS = 200
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_MISSING = ("", "nan", "na", "n/a", "null", "none", *_SPREADSHEET_ERRORS)
_UNIT = re.compile(r"|-|m?s|\(.*\)|\[.*\]")
# Thousands marks are told from a decimal mark only when a number has both, or by the rest of the column.
_GROUPED = re.compile(r"[-+−]?\d{1,3}([,.])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d?[,.]\d{3}")
_DATE_AND_TIME = re.compile(r"(\d([^\t;|,]|, )*)?\d:\d\d(:\d+)*([.,]\d+)?( ?[A-Za-z]+)?( ?[-+]\d\d(:?\d\d)?)?")
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_TIME_UNITS_S = {
    "ns|nsecs?|nanoseconds?": 1e-9,
    "[uµμ]s|[uµμ]secs?|microseconds?": 1e-6,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "s|se[ck]s?|seconds?": 1.0,
    "m|mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
}
TIME_UNIT = re.compile("|".join(_TIME_UNITS_S), re.IGNORECASE)
_AMOUNT = re.compile(r"([-+−]?[\d.,]{1,40}(?:[eE][-+]?\d+)?)\s*([^\W\d_]+)\.?\s*")


class Row(NamedTuple):
    """The cells of one row, and the number of its line in the file."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """The rows of a file as text, which `column` parses."""

    path: Path
    names: list[str]  # In lower case. Empty if the file has no header.
    rows: list[Row]

    def column(self, which: str | int, *, missing: bool = False) -> NDArray[np.float64]:
        """Parse a column, chosen by name or position. With `missing`, a cell that is empty or says so is NaN."""
        position = self.position(which) if isinstance(which, str) else which
        name = self.name(position)
        values = []
        for (line, _), text in zip(self.rows, _remove_thousands_marks(self.texts(position)), strict=True):
            value = math.nan if missing and text.lower() in _MISSING else parse_number(text)
            if value is None:
                raise InputError(f"{self.path}, line {line}: {name} is {text!r}, which is not a plain number.")
            values.append(value)
        return np.array(values)

    def position(self, name: str) -> int:
        """Return the position of the column of that name, which must exist."""
        if name not in self.names:
            found = f"Its columns are {name_some(self.names)}" if self.names else "It has no header"
            raise InputError(f"{self.path} has no column named {name!r}. {found}.")
        return self.names.index(name)

    def name(self, position: int) -> str:
        """Return what a message calls a column."""
        return self.names[position] if position < len(self.names) else f"column {position + 1}"

    def texts(self, position: int) -> list[str]:
        """Return the cells of a column. A row that is too short gives an empty one."""
        return [cells[position] if position < len(cells) else "" for _, cells in self.rows]


def read_table(path: Path) -> Table:
    """Read a table with any common separator and decimal mark, leaving out blank rows, comments and titles."""
    text = read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _score_separator(text, candidate))
        rows = list(_split(text, separator))
    except csv.Error as error:
        raise InputError(f"{path} is not a table of text ({first_line(error)}).") from error
    start = _first_data_row(rows)
    if start is None:
        raise InputError(f"{path} has no rows of numbers.")
    above = [row.cells for row in rows[:start] if not all(map(_UNIT.fullmatch, row.cells))]
    header = above[-1] if above else []
    width = len(rows[start].cells) if header[:1] == ["#"] else 0  # NumPy writes its header as a comment.
    body = [row for row in rows[start:] if row.cells != header and not _is_comment(row)]
    return Table(path, [name.lstrip("# ").lower() for name in header[-width:]], body)


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return (row for row in rows if any(row.cells))


def _score_separator(text: str, separator: str) -> tuple[bool, int, int]:
    """Rank by whether the header splits into several names, then by rows split alike, then by numbers left whole."""
    rows = list(islice(_split(text, separator), _SAMPLED_ROWS))
    start = _first_data_row(rows)
    if start is None:
        return False, 0, 0
    pattern = _numeric_cells(rows[start])
    has_header = start > 0 and len(rows[start - 1].cells) == len(pattern) > 1
    torn = sum(bool(re.search(r"\d", cell)) and not _is_numeric(cell) for cell in rows[start].cells)
    return has_header, sum(_numeric_cells(row) == pattern for row in rows), -torn


def _first_data_row(rows: list[Row]) -> int | None:
    """The data starts where the commonest pattern of numeric cells first appears."""
    patterns = [_numeric_cells(row) for row in rows[:_SAMPLED_ROWS]]
    commonest = Counter(filter(any, reversed(patterns))).most_common(1)
    if not commonest:
        return None
    start = patterns.index(commonest[0][0])
    while start and _may_be_data(rows[start - 1]) and len(patterns[start - 1]) == len(patterns[start]):
        start -= 1  # A first row with a bad cell is no header.
    return start


def _may_be_data(row: Row) -> bool:
    return any(_numeric_cells(row)) or all(cell.lower() in (*_MISSING, "inf", "-inf") for cell in row.cells)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and row.cells[0].lower() not in _SPREADSHEET_ERRORS


def _numeric_cells(row: Row) -> tuple[bool, ...]:
    return tuple(map(_is_numeric, row.cells))


def _is_numeric(cell: str) -> bool:
    return parse_number(cell) is not None or bool(_DATE_AND_TIME.fullmatch(cell) or split_duration(cell))


def _remove_thousands_marks(texts: list[str]) -> list[str]:
    """Among `998` and `1,003`, the comma is no decimal mark."""
    marked = {text for text in texts if _THOUSANDS.fullmatch(text)}
    whole = {text for text in texts if re.fullmatch(r"-?\d{1,3}", text)}
    others = {text for text in set(texts) - marked - whole if text.lower() not in _MISSING}
    if others or not any(abs(int(text)) >= 100 for text in whole):
        return texts
    return [re.sub("[,.]", "", text) for text in texts]


def split_duration(text: str) -> list[tuple[str, float]]:
    """Split a time such as `1 min 3.5 s` into its numbers, each with its unit in seconds. Anything else gives none."""
    amounts = []
    end = 0
    while end < len(text):
        amount = _AMOUNT.match(text, end)
        if not amount or parse_number(amount[1]) is None or not TIME_UNIT.fullmatch(amount[2]):
            return []
        unit_s = next(
            unit_s for names, unit_s in _TIME_UNITS_S.items() if re.fullmatch(names, amount[2], re.IGNORECASE)
        )
        amounts.append((amount[1], unit_s))
        end = amount.end()
    return amounts


def escape_formula(text: str) -> str:
    """Escape a cell so that a spreadsheet shows it, and does not run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def parse_number(text: str) -> float | None:
    """Parse a finite number with a decimal point or comma. Anything else gives None."""
    text = text.replace("\u00a0", "").replace("\u202f", "")
    grouped = _GROUPED.fullmatch(text)
    if grouped:
        text = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(text):
        return None
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
