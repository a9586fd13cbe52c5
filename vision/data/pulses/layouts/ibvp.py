"""iBVP (Joshi and Cho, 2024): folders of frames, and a table that rates the quality of each label."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.io.folder_source import FrameFolder
from vision.io.tables import read_table

_FPS = 30
_IBVP_BAD_QUALITY = 0.3


def ibvp(path: Path) -> PulseVideo | None:
    """Recognise an iBVP folder of frames such as `p01_a_rgb`."""
    name = re.fullmatch(r"((p\d+)_\w)_rgb", path.name)
    if not name:
        return None
    labels = partial(_ibvp_labels, path.with_name(f"{name[1]}_bvp.csv"))
    return PulseVideo(path, "iBVP", name[2], partial(FrameFolder, path, _FPS, counted=False), labels)


def _ibvp_labels(path: Path) -> Labels:
    """rPPG-Toolbox deletes frames whose quality is low, which splices time. Here they keep their place, unlabelled."""
    table = read_table(path)
    bvp, quality = ("bvp", "sq2") if {"bvp", "sq2"} <= set(table.names) else (0, 3)
    good = table.column(quality, missing=True) > _IBVP_BAD_QUALITY
    return Labels(Trace(path, np.where(good, table.column(bvp, missing=True), np.nan), rate_hz=_FPS))
