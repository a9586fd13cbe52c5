"""UBFC-rPPG (Bobbia et al., 2017) in both its editions, and UBFC-Phys (Meziati Sabour et al., 2021)."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from vision.core.console import log_warnings
from vision.core.errors import InputError, first_line
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.times import in_seconds, read_times_s
from vision.data.pulses.traces import read_labels
from vision.geometry.quads import Floats
from vision.io.tables import read_table
from vision.io.text import read_text
from vision.io.video_source import open_frame_source

_UBFC_PHYS_HZ = 64


def ubfc_rppg(path: Path) -> PulseVideo | None:
    """Recognise a UBFC-rPPG video by the labels of either edition beside it."""
    for name, read in (("ground_truth.txt", _ubfc_lines), ("gtdump.xmp", _ubfc_dump)):
        labels = path.parent / name
        if path.suffix.lower() == ".avi" and labels.is_file():
            subject = path.parent.name if re.fullmatch(r"subject\d+|\d+-gt", path.parent.name) else ""
            return PulseVideo(path, "UBFC-rPPG", subject, partial(open_frame_source, path), partial(read, labels))
    return None


def ubfc_phys(path: Path) -> PulseVideo | None:
    """Recognise a UBFC-Phys video such as `vid_s1_T1.avi`."""
    name = re.fullmatch(r"vid_((s\d+)_T\d)\.avi", path.name)
    if not name:
        return None
    labels = partial(read_labels, path.with_name(f"bvp_{name[1]}.csv"), _UBFC_PHYS_HZ)
    return PulseVideo(path, "UBFC-Phys", name[2], partial(open_frame_source, path), labels)


def _ubfc_lines(path: Path) -> Labels:
    try:
        bvp, *others = (_parse_line(line) for line in read_text(path).splitlines() if line.strip())
    except ValueError as error:
        raise InputError(f"{path} is not UBFC-rPPG's three lines of numbers ({first_line(error)}).") from error
    timed = len(others) == 2 and len(others[1]) == len(bvp) > 1
    if len(others) >= 2 and not timed:
        log_warnings([f"{path} does not have one time for each value, so the values are spread over the frames."])
    return Labels(Trace(path, bvp, in_seconds(path, others[1]) if timed else None, per_frame=True))


def _parse_line(line: str) -> Floats:
    return np.array(line.replace(",", ".").split(), float)


def _ubfc_dump(path: Path) -> Labels:
    table = read_table(path)
    return Labels(Trace(path, table.column(3), read_times_s(table, 0)))
