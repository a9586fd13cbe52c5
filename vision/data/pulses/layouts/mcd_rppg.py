"""MCD-rPPG (Egorov et al., 2025): the folders `video`, `ppg_sync` and `meta`, whose files share their names."""

import re
from functools import partial
from pathlib import Path

from vision.core.errors import InputError
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.retiming import RetimedVideo
from vision.data.pulses.times import is_clock, read_times_s
from vision.geometry.quads import Floats
from vision.io.tables import read_table


def mcd_rppg(path: Path) -> PulseVideo | None:
    """Recognise an MCD-rPPG video such as `video/1020_USBVideo_before.avi`, whose subject is `1020`."""
    name = re.fullmatch(r"(\d+)_\w+_(before|after)\.avi", path.name)
    root = path.parent.parent
    if not name or path.parent.name != "video" or not any((root / entry).exists() for entry in ("db.csv", "ppg_sync")):
        return None
    stamps = root / "meta" / f"{path.stem}.txt"
    frames = partial(RetimedVideo, path, stamps, _frame_times_s)
    return PulseVideo(path, "MCD-rPPG", name[1], frames, partial(_labels, root / "ppg_sync" / stamps.name, stamps))


def _labels(path: Path, stamps: Path) -> Labels:
    """Both files have a row for each frame from the first on. The second column of the wave's file is not a time."""
    bvp = read_table(path).column(0, missing=True)
    times_s = _frame_times_s(stamps)
    count = min(len(bvp), len(times_s))
    return Labels(Trace(path, bvp[:count], times_s[:count] - times_s[0]))


def _frame_times_s(path: Path) -> Floats:
    table = read_table(path)
    clocks = [column for column in range(len(table.rows[0].cells)) if is_clock(table, column)]
    if not clocks:
        raise InputError(f"{path} has no times such as 13:58:58.081, which MCD-rPPG gives each frame. Copy it again.")
    return read_times_s(table, clocks[0])
