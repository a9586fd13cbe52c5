"""Reading numbers and matrices from pose files, with errors that say where."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line
from vision.data.captures.record import Intrinsics
from vision.data.finders import listed_path


@contextmanager
def reading(path: Path, place: str) -> Iterator[None]:
    """Report a missing or malformed value at `place` in `path`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path}: {place} has no {error}. Add it, or export the file again.") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: {place} is malformed: {first_line(error)}.") from error


def numbered_lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield the lines that are neither blank nor comments, each after its place for `reading`."""
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return ((f"line {line_number}", line) for line_number, line in lines if line and not line.startswith("#"))


def split_values(line: str) -> list[str]:
    """Split on spaces, tabs or semicolons, where a comma is a decimal mark; or else on commas."""
    values = [value.strip('",') for value in re.split(r"[\s;]+", line.strip())]
    values = [value.replace(",", ".") for value in values] if len(values) > 1 else line.replace('"', "").split(",")
    return [value.strip() for value in values if value.strip()]


def finite_number(value: Any, name: str) -> float:
    """Parse a finite number, which may be written as text. `name` is for the error."""
    with suppress(ValueError, TypeError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"{name} is {value!r}, not a finite number")


def finite_numbers(values: Any, name: str, count: int) -> list[float]:
    """Parse a list or a matrix of `count` finite numbers, row by row. `name` is for the error."""
    flat = np.asarray(values, dtype=object).ravel().tolist()
    if len(flat) != count:
        raise ValueError(f"{name} has {len(flat)} values, not {count}")
    return [finite_number(value, name) for value in flat]


def require_no_skew(skew: float, fy: float, size_hw: tuple[float, float]) -> None:
    """Refuse a skew that moves the top row of an image by over half a pixel. Our cameras have none."""
    if abs(skew) * size_hw[0] > abs(fy) > 0:
        raise ValueError(f"a skew of {skew:g} is not supported; rectify the images, or calibrate without skew")


def intrinsics_from_matrix(values: Any, name: str, size_hw: tuple[float, float]) -> Intrinsics:
    """Parse a 3×3 calibration matrix. `name` is for the error."""
    fx, skew, cx, _, fy, cy, *last_row = finite_numbers(values, name, 9)
    if last_row != [0, 0, 1]:
        raise ValueError(f"the last row of {name} is not 0 0 1; if it was written by columns, transpose it")
    require_no_skew(skew, fy, size_hw)
    return fx, fy, cx, cy


def number(entry: Mapping[str, Any], key: str, default: float | None = None) -> float:
    """Return a field that is a finite number. Null counts as absent."""
    value = default if entry.get(key) is None else entry[key]
    if value is None:
        raise KeyError(key)
    return finite_number(value, key)


def optional_number(entry: Mapping[str, Any], *keys: str) -> float | None:
    """Return the value of the first of `keys` that is present, or None."""
    return next((number(entry, key) for key in keys if entry.get(key) is not None), None)


def file_name(value: Any, name: str = "file_path") -> str:
    """Check and trim a file name. `name` is for the error."""
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{name} is {value!r}, not a file name")
    return value.strip()


def optional_path(entry: Mapping[str, Any], key: str) -> Path | None:
    """Return a field that names a file, perhaps as Windows does, or None if it is absent or empty."""
    return Path(listed_path(file_name(entry[key], key))) if entry.get(key) else None


def stated_size(entry: Mapping[str, Any]) -> tuple[float, float] | None:
    """Return the fields `h` and `w`, or None unless both are present."""
    height, width = (optional_number(entry, key) for key in ("h", "w"))
    return None if height is None or width is None else (height, width)


def pose_matrix(values: Any) -> NDArray[np.float64]:
    """Build a 4×4 matrix from 3 or 4 rows, nested or flat. Values that are not finite pass; their frame is skipped."""
    try:
        rows = np.asarray(values, dtype=np.float64).reshape(-1, 4)
    except (ValueError, TypeError):
        rows = np.empty((0, 4))
    if len(rows) not in (3, 4):
        raise ValueError("the pose is not a 4×4 or 3×4 matrix of numbers")
    if len(rows) == 4 and np.isfinite(rows).all() and rows.any() and np.abs(rows[3] - [0, 0, 0, 1]).max() > 1e-3:
        raise ValueError("the pose's last row is not 0 0 0 1; if it was written by columns, transpose it")
    return np.vstack([rows[:3], [0, 0, 0, 1]])


def invert_pose(pose: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the inverse, or NaN. Transposing a rounded rotation would move a georeferenced camera by metres."""
    try:
        return np.linalg.inv(pose).astype(np.float64)
    except np.linalg.LinAlgError:
        return np.full((4, 4), np.nan)


def shift_right(world_from_camera: NDArray[np.float64], distance: float) -> NDArray[np.float64]:
    """Move a camera along its own x axis, as from the left eye of a rectified stereo pair to the right one."""
    shifted = world_from_camera.copy()
    shifted[:3, 3] += distance * world_from_camera[:3, 0]
    return shifted
