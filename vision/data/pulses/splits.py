"""Choosing a part of a data set by two fractions, of its subjects or of what rPPG-Toolbox counts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.data.pulses.record import PulseVideo
from vision.io.folders import natural_key

Split = Literal["subjects", "toolbox"]
_SPLIT_BY_FILE = ("UBFC-rPPG", "UBFC-Phys", "SCAMPS")


def choose_videos(
    videos: Sequence[PulseVideo], span: tuple[float, float], split: Split = "subjects"
) -> list[PulseVideo]:
    """Return the videos between two fractions, of the sorted subjects or as rPPG-Toolbox splits each data set."""
    _check_span(span)
    if split == "subjects":
        subjects = _sorted_subjects(videos)
        chosen_subjects = set(subjects[subject_range(len(subjects), span)])
        return [video for video in videos if video.subject in chosen_subjects]
    chosen = {video for data_set in _data_sets(videos) for video in _choose_as_toolbox(data_set, span)}
    return [video for video in videos if video in chosen]


def subject_range(count: int, span: tuple[float, float]) -> slice:
    """Return the slice of `count` subjects that lies between two fractions."""
    _check_span(span)
    return slice(*(int(fraction * count + 1e-9) for fraction in span))


def _data_sets(videos: Sequence[PulseVideo]) -> list[list[PulseVideo]]:
    """The toolbox splits each data set alone. It does not see UBFC-rPPG's first edition, which must shift nothing."""
    groups = defaultdict(list)
    for video in videos:
        is_first_edition = video.layout == "UBFC-rPPG" and not video.subject.startswith("subject")
        groups[video.layout, is_first_edition].append(video)
    return list(groups.values())


def _choose_as_toolbox(videos: list[PulseVideo], span: tuple[float, float]) -> list[PulseVideo]:
    layout = videos[0].layout
    if layout not in _SPLIT_BY_FILE:
        subjects = _sorted_subjects(videos)
        chosen_subjects = set(subjects[_toolbox_range(len(subjects), span)])
        return [video for video in videos if video.subject in chosen_subjects]
    # The toolbox takes the file system's order. This is that of one that sorts: `subject10` is before `subject2`.
    listed = sorted(videos, key=lambda video: video.path.parts)
    part = _toolbox_range(len(listed), span)
    outside = {video.subject for video in listed[: part.start] + listed[part.stop :]}
    shared = _sorted_subjects([video for video in listed[part] if video.subject in outside])
    if shared:
        cause = f"The toolbox splits {layout} by file, so these subjects are both in and outside"
        log_warnings([f"{cause} {span[0]:g} to {span[1]:g}: {name_some(shared)}. Scores may be too good."], __name__)
    return listed[part]


def _toolbox_range(count: int, span: tuple[float, float]) -> slice:
    """The toolbox truncates the product of floats, so that 0.7 of 90 is 62."""
    return slice(int(span[0] * count), int(span[1] * count))


def _sorted_subjects(videos: Sequence[PulseVideo]) -> list[str]:
    return sorted({video.subject for video in videos}, key=lambda subject: (natural_key(subject), subject))


def _check_span(span: tuple[float, float]) -> None:
    if not 0 <= span[0] < span[1] <= 1:
        raise InputError(f"A range of subjects is two rising fractions from 0 to 1, and not {span[0]:g}, {span[1]:g}.")
