"""VIPL-HR (Niu et al., 2018): a folder for each subject, task and camera."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from vision.core.errors import InputError
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.retiming import RetimedVideo
from vision.data.pulses.times import read_times_s
from vision.data.pulses.traces import read_labels, read_trace
from vision.geometry.quads import Floats
from vision.io.tables import read_table
from vision.io.video_source import open_frame_source

NEAR_INFRARED = "VIPL-HR in near infrared"
_PHONE = "source2"
_PHONE_FPS = 30
_SENSOR_HZ = 60
_RATE_TOLERANCE = 0.1


def vipl_hr(path: Path) -> PulseVideo | None:
    """Recognise a VIPL-HR video such as `p1/v1/source1/video.avi`. A task that was repeated is named like `v1-2`."""
    name = re.fullmatch(r"(p\d+)/v\d+(?:-\d+)?/(source[1-4])/video\.avi", "/".join(path.parts[-4:]))
    if not name:
        return None
    subject, camera = name.groups()
    layout = NEAR_INFRARED if camera == "source4" else "VIPL-HR"
    wave = path.with_name("wave.csv")
    stamps = path.with_name("time.txt")
    # Only the phone keeps a steady rate and has no times. The webcams slow down in dim light, whatever the header says.
    if camera == _PHONE and not stamps.is_file():
        frames = partial(open_frame_source, path, _PHONE_FPS)
        return PulseVideo(path, layout, subject, frames, partial(read_labels, wave, _SENSOR_HZ))
    retimed = partial(RetimedVideo, path, stamps, _frame_times_s)
    return PulseVideo(path, layout, subject, retimed, partial(_labels, wave, stamps))


def _labels(wave: Path, stamps: Path) -> Labels:
    """The wave spans the video at a steady rate, so it is spread over the time and not over the uneven frames."""
    bvp = read_trace(wave, blanks_are_samples=False).values
    duration_s = np.ptp(_frame_times_s(stamps))
    wave_s = len(bvp) / _SENSOR_HZ
    if abs(wave_s - duration_s) > _RATE_TOLERANCE * duration_s:
        raise InputError(f"{wave} lasts {wave_s:.1f} s, and {stamps} {duration_s:.1f} s. One may be cut short.")
    return Labels(Trace(wave, bvp, np.linspace(0, duration_s, len(bvp))))


def _frame_times_s(path: Path) -> Floats:
    return read_times_s(read_table(path), 0)
