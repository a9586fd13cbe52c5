"""Reading one matrix for each frame from a NumPy archive, without touching its gigabytes of tracks."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line
from vision.core.limits import VIEWS

_POSE_BYTES = 16 * 8


def holds_array(path: Path, key: str) -> bool:
    """Tell whether `path` is an `.npz` file with an array of that name."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{key}.npy" in archive.namelist()
    except Exception:  # A damaged archive can fail in any way.
        return False


def read_matrices(path: Path, key: str, shapes: tuple[tuple[int, int], ...]) -> NDArray[np.float64]:
    """Return the array `key` of an `.npz` file, which must be a stack of matrices with one of `shapes`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if f"{key}.npy" not in archive.namelist():
                raise InputError(f"{path} has no array named {key}, and so no cameras.")
            VIEWS.check(archive.getinfo(f"{key}.npy").file_size / _POSE_BYTES, path)
            with archive.open(f"{key}.npy") as file:
                matrices = np.lib.format.read_array(file).astype(np.float64)
    except InputError:
        raise
    except Exception as error:  # A damaged archive can fail in any way.
        raise InputError(f"{path} is damaged, or is no NumPy archive ({first_line(error)}). Copy it again.") from error
    if matrices.shape[1:] not in shapes or not len(matrices):
        wanted = " or ".join(f"{rows}×{columns}" for rows, columns in shapes)
        raise InputError(f"{path}: {key} has the shape {matrices.shape}, and not a {wanted} matrix for each frame.")
    VIEWS.check(len(matrices), path)
    return matrices
