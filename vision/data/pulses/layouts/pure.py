"""PURE (Stricker et al., 2014): folders of frames that are named by their times, and a JSON file for each."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from vision.core.errors import InputError
from vision.data.pulses.record import Labels, PulseVideo, Trace
from vision.data.pulses.times import in_seconds
from vision.io.folder_source import FrameFolder
from vision.io.text import read_json


def pure(path: Path) -> PulseVideo | None:
    """Recognise a PURE folder of frames such as `01-01`, with `01-01.json` beside it."""
    name = re.fullmatch(r"(\d\d)-\d\d", path.name)
    labels = path.with_name(f"{path.name}.json")
    if not name or not labels.is_file() or (path / path.name).is_dir():
        return None
    return PulseVideo(path, "PURE", name[1], partial(FrameFolder, path), partial(_pure_labels, labels, path))


def _pure_labels(path: Path, images: Path) -> Labels:
    try:
        rows = read_json(path)["/FullPackage"]
        bvp = np.array([row["Value"]["waveform"] for row in rows], float)
        times_ns = np.array([row["Timestamp"] for row in rows], float) if "Timestamp" in rows[0] else None
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not as in PURE, with Value.waveform in each row of /FullPackage.") from error
    stamps = [int(file.stem[5:]) for file in images.iterdir() if re.fullmatch(r"Image\d{18,}", file.stem)]
    timed = times_ns is not None and stamps
    return Labels(Trace(path, bvp, in_seconds(path, np.asarray(times_ns) - min(stamps)) if timed else None))
