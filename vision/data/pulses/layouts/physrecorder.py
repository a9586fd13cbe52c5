"""PhysRecorder's output: a video or images, with one table of their times and one of the sensor's values."""

from functools import partial
from pathlib import Path

import numpy as np

from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.retiming import RetimedVideo
from vision.data.pulses.times import in_seconds, read_numeric_times
from vision.geometry.quads import Floats
from vision.io.folder_source import TIMESTAMP_FILE, FrameFolder
from vision.io.tables import read_table

_SENSOR_FILE = "BVP.csv"


def physrecorder(path: Path, subject: str) -> PulseVideo | None:
    """Recognise a video or a folder of images by PhysRecorder's two tables in or beside it."""
    for folder in (path, path.parent):
        stamps = folder / TIMESTAMP_FILE
        if (folder / _SENSOR_FILE).is_file() and stamps.is_file():
            video = partial(RetimedVideo, path, stamps, _read_timestamps_s)
            frames = partial(FrameFolder, path) if path.is_dir() else video
            return PulseVideo(path, "PhysRecorder", subject, frames, partial(_recorder_labels, folder, path))
    return None


def _recorder_labels(folder: Path, frames: Path) -> Labels:
    sensor = read_table(folder / _SENSOR_FILE)
    first_s = FrameFolder(frames).start_s if frames.is_dir() else _read_timestamps_s(folder / TIMESTAMP_FILE)[0]
    times_s = in_seconds(sensor.path, read_numeric_times(sensor, sensor.position("timestamp")) - first_s)
    return Labels(Trace(sensor.path, sensor.column("bvp", missing=True), times_s))


def _read_timestamps_s(path: Path) -> Floats:
    table = read_table(path)
    return read_numeric_times(table, table.position("timestamp"))[np.argsort(table.column("frame"))]
