"""MMPD and SCAMPS, which keep each video together with its labels in a MATLAB file."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line
from vision.core.limits import ARRAY_BYTES
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.io.frame_source import FrameArray, FrameSource

_FPS = 30
_MATLAB_TYPE_BYTES = {"uint8": 1, "uint16": 2, "single": 4}


def mmpd(path: Path) -> PulseVideo | None:
    """Recognise an MMPD file such as `p1_0.mat`."""
    name = re.fullmatch(r"(p\d+)_\d+\.mat", path.name)
    labels = partial(_matlab_labels, path, "GT_ppg", "skin_color")
    return PulseVideo(path, "MMPD", name[1], partial(_matlab_frames, path, "video"), labels) if name else None


def scamps(path: Path) -> PulseVideo | None:
    """Recognise a SCAMPS file such as `P000001.mat`. Every clip has an avatar of its own."""
    name = re.fullmatch(r"(P\d+)\.mat", path.name)
    frames = partial(_matlab_frames, path, "Xsub")
    return PulseVideo(path, "SCAMPS", name[1], frames, partial(_matlab_labels, path, "d_ppg")) if name else None


def _matlab_labels(path: Path, *names: str) -> Labels:
    """`names` are those of the BVP signal and, if there is one, of the skin tone."""
    bvp, *tones = _matlab_arrays(path, *names)
    known = tones and tones[0].size == 1 and tones[0].item() in range(1, 7)
    return Labels(Trace(path, bvp.ravel().astype(float)), int(tones[0].item()) if known else None)


def _matlab_frames(path: Path, name: str) -> FrameSource:
    (frames,) = _matlab_arrays(path, name)
    if frames.ndim == 4 and frames.shape[0] == 3 != frames.shape[3]:  # Saved by a program that reverses the axes
        frames = frames.T
    if frames.ndim == 4 and frames.shape[0] == frames.shape[1] != frames.shape[2]:  # Square frames, with time after
        frames = np.moveaxis(frames, 2, 0)
    try:
        source = FrameArray(frames, _FPS, None)
    except InputError as error:
        raise InputError(f"{path}, {name}: {error}") from error
    source.name = str(path)
    return source


def _matlab_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    """Return the arrays with their axes in MATLAB's order. Version 7.3 is HDF5, which lists them backwards."""
    import h5py
    from scipy.io import loadmat, whosmat

    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                ARRAY_BYTES.check(sum(file[name].nbytes for name in names if name in file), path)
                found = {name: file[name][()].T for name in names if name in file}
        else:
            for name, shape, kind in whosmat(path):
                ARRAY_BYTES.check((name in names) * math.prod(shape) * _MATLAB_TYPE_BYTES.get(kind, 8), path)
            found = loadmat(path, variable_names=names)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged file can fail in any way.
        raise InputError(f"{path} is damaged, or is no MATLAB file ({first_line(error)}). Copy it again.") from error
    for name in names:
        if name not in found or not np.issubdtype(found[name].dtype, np.number):
            raise InputError(f"{path} has no array of numbers named {name}. Copy it again.")
    return [found[name] for name in names]
