"""LGI-PPGI (Pilz et al., 2018): a folder for each recording, with the wave and the frames' times in XML."""

from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from vision.core.errors import InputError, first_line
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.retiming import RetimedVideo
from vision.data.pulses.times import in_seconds
from vision.geometry.quads import Floats
from vision.io.tables import parse_number
from vision.io.text import read_text
from vision.io.video_source import open_frame_source

_SENSOR_HZ = 60


def lgi_ppgi(path: Path) -> PulseVideo | None:
    """Recognise an LGI-PPGI video such as `alex_gym/cv_camera_sensor_stream_handler.avi`, whose subject is `alex`."""
    if path.name != "cv_camera_sensor_stream_handler.avi":
        return None
    subject = path.parent.name.rpartition("_")[0]
    timer = path.with_name("cv_camera_sensor_timer_stream_handler.xml")
    frames = partial(RetimedVideo, path, timer, _frame_times_s) if timer.is_file() else partial(open_frame_source, path)
    labels = partial(_labels, path.with_name("cms50_stream_handler.xml"), timer)
    return PulseVideo(path, "LGI-PPGI", subject, frames, labels)


def _labels(path: Path, timer: Path) -> Labels:
    """The oximeter has no clock. As in pyVHR, it is taken to have started early and stopped with the camera."""
    bvp = _read_field(path, "value2")
    if not timer.is_file():
        return Labels(Trace(path, bvp, rate_hz=_SENSOR_HZ))
    times_s = np.arange(len(bvp)) / _SENSOR_HZ
    lead_s = max(0, times_s[-1] - np.ptp(_frame_times_s(timer)))
    return Labels(Trace(path, bvp, times_s - lead_s))


def _frame_times_s(path: Path) -> Floats:
    times_ms = _read_field(path, "value1")
    if np.isnan(times_ms).any():
        raise InputError(f"{path}: the time of frame {np.isnan(times_ms).argmax() + 1} is no number. Copy it again.")
    return in_seconds(path, times_ms)


def _read_field(path: Path, tag: str) -> Floats:
    """Return one field of every record. A malformed one is NaN, so that those after it keep their times."""
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({first_line(error)}). Copy it again.") from error
    # A whole record can have the same tag as a field, but it has children.
    fields = [element for element in root.iterfind(f".//{{*}}{tag}") if len(element) == 0]
    if not fields:
        raise InputError(f"{path} has no {tag} elements, as LGI-PPGI's have. Copy it again.")
    return np.array([parse_number((field.text or "").strip()) for field in fields], float)
