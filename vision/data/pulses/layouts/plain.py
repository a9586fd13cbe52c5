"""A user's own files: any video, with or without a table beside it."""

import os
import re
from functools import partial
from itertools import islice
from pathlib import Path

from vision.data.pulses.record import Labels, PulseVideo
from vision.data.pulses.traces import is_result, read_labels
from vision.io.folder_source import TIMESTAMP_FILE
from vision.io.folders import is_hidden, visible_entries
from vision.io.text import read_start
from vision.io.video import VIDEO_SUFFIXES
from vision.io.video_source import open_frame_source


def plain_video(path: Path, subject: str) -> PulseVideo:
    """Describe any video. Its trace has its name, or is the only CSV file in a folder with no other video."""
    named = (path.with_suffix(case(suffix)) for suffix in (".csv", ".tsv", ".txt") for case in (str.lower, str.upper))
    matching = list(filter(_may_be_trace, named))
    with os.scandir(path.parent) as files:  # Listed lazily, as this runs for each of perhaps thousands of videos.
        videos = (file for file in files if file.name.lower().endswith(VIDEO_SUFFIXES) and not is_hidden(file.name))
        is_alone = len(list(islice(videos, 2))) == 1
    if is_alone and not matching:
        tables = [csv for csv in visible_entries(path.parent) if csv.suffix.lower() == ".csv" and _may_be_trace(csv)]
        matching = tables if len(tables) == 1 else []
    labels = partial(read_labels, matching[0]) if matching else Labels
    return PulseVideo(path, "videos", subject, partial(open_frame_source, path), labels)


def _may_be_trace(path: Path) -> bool:
    """Notes in a `.txt` file have no run of lines that begin with a number."""
    if not path.is_file() or path.name == TIMESTAMP_FILE or is_result(path):
        return False
    return path.suffix.lower() != ".txt" or len(re.findall(r"^\W*\d", read_start(path, 8000), re.MULTILINE)) > 10
