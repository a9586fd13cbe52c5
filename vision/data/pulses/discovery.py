"""Finding the videos of any layout under a path."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from vision.core.console import log_warnings
from vision.core.errors import InputError
from vision.data.pulses.layouts.cohface import cohface
from vision.data.pulses.layouts.ibvp import ibvp
from vision.data.pulses.layouts.lgi_ppgi import lgi_ppgi
from vision.data.pulses.layouts.matlab import mmpd, scamps
from vision.data.pulses.layouts.mcd_rppg import mcd_rppg
from vision.data.pulses.layouts.physrecorder import physrecorder
from vision.data.pulses.layouts.plain import plain_video
from vision.data.pulses.layouts.pure import pure
from vision.data.pulses.layouts.ubfc import ubfc_phys, ubfc_rppg
from vision.data.pulses.layouts.vipl_hr import NEAR_INFRARED, vipl_hr
from vision.data.pulses.record import PulseVideo
from vision.io.folders import natural_key, search_tree, visible_entries
from vision.io.images import IMAGE_SUFFIXES
from vision.io.video import VIDEO_SUFFIXES

_DATA_SETS = (ubfc_rppg, ubfc_phys, pure, ibvp, mmpd, scamps, cohface, lgi_ppgi, vipl_hr, mcd_rppg)
_DATA_SET_NAMES = "UBFC-rPPG, UBFC-Phys, PURE, MMPD, SCAMPS, iBVP, COHFACE, LGI-PPGI, VIPL-HR, MCD-rPPG"


def find_videos(path: str | os.PathLike[str]) -> list[PulseVideo]:
    """Find videos of any layout, at any depth. Where a layout names no subject, the first name below `path` is it."""
    root = Path(path).expanduser().absolute()
    if not root.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    videos = list(search_tree(root, partial(_visit, root=root if root.is_dir() else root.parent)))
    if not videos:
        layouts = f"{_DATA_SET_NAMES}, PhysRecorder's output, or a folder of video files"
        raise InputError(f"{path} holds no videos. It may be {layouts}. Unpack any archives first.")
    in_colour = [video for video in videos if video.layout != NEAR_INFRARED]
    if not in_colour:
        raise InputError(f"{path} holds only near-infrared videos (VIPL-HR's source4), and the methods need colour.")
    if len(in_colour) < len(videos):
        count = len(videos) - len(in_colour)
        log_warnings([f"Left out VIPL-HR's near-infrared videos ({count} in source4), as the methods need colour."])
    return in_colour


def _visit(path: Path, root: Path) -> tuple[list[PulseVideo], list[Path]]:
    parts = path.relative_to(root).parts
    subject = parts[0] if len(parts) > 1 else None
    video = next(filter(None, (read(path) for read in _DATA_SETS)), None)
    if video:
        return [replace(video, subject=video.subject or subject or root.name)], []
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return [physrecorder(path, subject or root.name) or plain_video(path, subject or path.stem)], []
    entries = visible_entries(path, strict=True) if path.is_dir() else []
    suffixes = [entry.suffix.lower() for entry in entries]
    if set(suffixes).isdisjoint(VIDEO_SUFFIXES) and sum(map(suffixes.count, IMAGE_SUFFIXES)) > 1:  # A folder of frames
        root_is_recording = not parts or (len(parts) == 1 and physrecorder(root, "") is not None)
        video = physrecorder(path, root.name if root_is_recording else parts[0])
    return ([video], []) if video else ([], sorted(entries, key=lambda entry: natural_key(entry.name)))
