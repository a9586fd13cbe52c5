"""COHFACE (Heusch et al., 2017): a folder for each subject and session, with the sensor's values in HDF5."""

from functools import partial
from pathlib import Path

import numpy as np

from vision.core.errors import InputError, first_line
from vision.core.limits import ARRAY_BYTES
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.times import in_seconds
from vision.io.video_source import open_frame_source

_VIDEO_FILE = "data.avi"
_SENSOR_FILE = "data.hdf5"
_ARRAYS = ("pulse", "time")


def cohface(path: Path) -> PulseVideo | None:
    """Recognise a COHFACE video such as `1/0/data.avi`, or its folder, which may hold a copy of it as `data.mkv`."""
    video = path / _VIDEO_FILE if path.name.isdecimal() else path
    if video.name != _VIDEO_FILE or not video.is_file():
        return None
    session = video.parent
    sensor = session / _SENSOR_FILE
    is_numbered = session.name.isdecimal() and session.parent.name.isdecimal()
    # Anyone may call a video `data.avi`, so only the other sessions show that its labels are missing.
    if not sensor.is_file() and not (is_numbered and any(session.parent.glob(f"*/{_SENSOR_FILE}"))):
        return None
    subject = session.parent.name if is_numbered else ""
    return PulseVideo(video, "COHFACE", subject, partial(open_frame_source, video), partial(_labels, sensor))


def _labels(path: Path) -> Labels:
    import h5py

    if not path.is_file():
        raise InputError(f"{path} does not exist. Copy it again.")
    try:
        with h5py.File(path, "r") as file:
            absent = [name for name in _ARRAYS if name not in file]
            if absent:
                raise InputError(f"{path} has no array named {absent[0]}. Copy it again.")
            ARRAY_BYTES.check(sum(file[name].nbytes for name in _ARRAYS), path)
            bvp, times = (np.asarray(file[name], float).ravel() for name in _ARRAYS)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged file can fail in any way.
        raise InputError(f"{path} is damaged, or is no HDF5 file ({first_line(error)}). Copy it again.") from error
    if len(times) != len(bvp) or len(bvp) < 2 or not np.isfinite(times).all():
        raise InputError(f"{path} does not have one time for each value of its pulse wave. Copy it again.")
    return Labels(Trace(path, bvp, in_seconds(path, times - times[0])))
