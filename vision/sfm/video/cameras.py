"""Finding the cameras of a video: of all of it, or of the longest part that hangs together."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from vision.core.console import progress
from vision.core.errors import InputError
from vision.sfm.footage import read_shots
from vision.sfm.photos.cameras import WorkerError, match_and_place
from vision.sfm.solution import MIN_IMAGES, Solution
from vision.sfm.video.keyframes import USUAL_COUNT, choose_keyframes
from vision.sfm.video.model import Model
from vision.sfm.video.motion import something_moves
from vision.sfm.video.parts import Part, TrackedFrame, TrackedVideo, track_video
from vision.sfm.video.solve import solve
from vision.sfm.video.tracks import Tracks

_LONG_SIDE = 640
_MAX_TRIES = 4
_MIN_PART_S = 1  # A part must last so long,
_MIN_PART_SHARE = 1 / 3  # or be so much of the video.
_MIN_LIVE_S = 0.5  # So long a part that changes is preferred to any that is frozen.
_WHOLE = 0.95
_MAX_DISTANCE = 50  # Relative to the typical one. Farther points are as good as at infinity.
_MAX_POINT_ERROR_PX = 1.5


class _Solved(NamedTuple):
    model: Model
    keyframes: list[TrackedFrame]  # One for each view of its tracks

    @property
    def duration_s(self) -> float:
        return self.keyframes[self.model.views[-1]].time_s - self.keyframes[self.model.views[0]].time_s


def find_video_cameras(path: Path) -> Solution:
    """Place the keyframes of a video, and find out whether anything in it moves."""
    warnings: list[str] = []
    video = track_video(progress(read_shots(path, _LONG_SIDE, warnings), "Tracking"))
    if video.frame_count < MIN_IMAGES:
        raise InputError(f"{path} lasts only {video.duration_s:.2f} s. Film a few seconds.")
    live_parts = [part for part in video.parts if part.duration_s >= _MIN_LIVE_S and not part.is_frozen]
    solved = _solve_longest(live_parts or video.parts)
    live_s = video.duration_s - sum(part.duration_s for part in video.parts if live_parts and part.is_frozen)
    is_usable = solved and solved.duration_s >= min(_MIN_PART_S, _MIN_PART_SHARE * live_s)
    tracked = _to_solution(solved) if solved and is_usable else None
    solution = (_match_instead(path, video, tracked) if video.is_jumpy else None) or tracked or _refuse(path, video)
    start_s, end_s = solution.times[[0, -1]]
    if end_s - start_s < _WHOLE * video.duration_s:
        warnings.append(
            f"{path} has a cut, or a stretch in which the scene is lost. Its longest part is used, from {start_s:.1f} "
            f"to {end_s:.1f} s of {video.duration_s:.1f}. Trim it to choose another."
        )
    return replace(solution, warnings=tuple(dict.fromkeys([*warnings, *solution.warnings])))


def _solve_longest(parts: list[Part]) -> _Solved | None:
    """Solve the longest part. If its model ends early, the rest of it and the other parts get their turn."""
    waiting = [replace(part, frames=choose_keyframes(part)) for part in parts if len(part.frames) >= MIN_IMAGES]
    best = None
    for _ in range(_MAX_TRIES):
        waiting.sort(key=lambda part: part.duration_s)
        if not waiting or (best and best.duration_s >= waiting[-1].duration_s):
            break
        part = waiting.pop()
        model = solve(Tracks.from_sightings([frame.sightings for frame in part.frames], part.size_hw))
        if model is None:
            continue
        solved = _Solved(model, part.frames)
        if len(model.views) >= MIN_IMAGES and (best is None or solved.duration_s > best.duration_s):
            best = solved
        rests = part.frames[: model.views.start], part.frames[model.views.stop :]
        waiting += [replace(part, frames=rest) for rest in rests if len(rest) >= MIN_IMAGES]
    return best


def _match_instead(path: Path, video: TrackedVideo, tracked: Solution | None) -> Solution | None:
    """Treat the frames as photographs. Return None if that places less of the video than tracking did."""
    try:
        matched = match_and_place(path, video.frame_count, USUAL_COUNT, [])
    except WorkerError:
        raise
    except InputError:
        return None
    return None if tracked and np.ptp(matched.times) < _WHOLE * np.ptp(tracked.times) else matched


def _refuse(path: Path, video: TrackedVideo) -> NoReturn:
    if video.is_plain or video.is_dark:
        cause = "most of its frames are too dark, blurred, plain or small to have features"
        advice = "Film in more light, with something textured in view"
    else:
        cause = "no stretch of it shows one scene that stands still: the view changes too fast, or all of it moves"
        advice = "Film a few seconds without a cut, move slowly, and keep some of the background in view"
    raise InputError(f"No cameras can be found for {path}, since {cause}. {advice}.")


def _to_solution(solved: _Solved) -> Solution:
    """Keep the points that stand still, and make their typical distance the unit of length."""
    model, keyframes = solved
    views = model.views
    tracks = model.tracks.within(views, at_least=MIN_IMAGES)
    errors_px = model.errors_px[tracks]
    tracks = tracks[errors_px <= max(_MAX_POINT_ERROR_PX, np.quantile(errors_px, 0.1))]
    tracks = tracks[model.weights[tracks] >= min(0.3, np.median(model.weights[tracks]))]
    inverse_distances = model.points[tracks, 3] if model.typical.any() else np.ones(len(tracks))
    scale = max(float(np.quantile(inverse_distances, 0.6)), 1e-3 * float(model.typical[tracks].mean()))
    inverse_distances = inverse_distances / scale
    is_near = inverse_distances >= min(1 / _MAX_DISTANCE, inverse_distances.max())
    tracks = tracks[is_near]
    points = scale * model.points[tracks, 4:] + model.points[tracks, :3] / inverse_distances[is_near, None].clip(1e-3)

    world_from_camera = np.tile(np.eye(4), (len(views), 1, 1))
    world_from_camera[:, :3] = model.poses[views.start : views.stop] * [1, 1, 1, scale]
    firsts, counts, offsets = model.spans(tracks, views).T
    steps = np.concatenate([np.arange(count) for count in counts])
    long_side = max(model.tracks.size_hw)
    times_s = np.array([frame.time_s for frame in keyframes])
    return Solution(
        numbers=np.array([keyframes[view].number for view in views]),
        times=times_s[views.start : views.stop],
        world_from_camera=world_from_camera,
        lenses=np.tile(model.lens / [long_side, 1], (len(views), 1)),
        points=points,
        observers=np.stack(
            [firsts.repeat(counts) + steps - views.start, np.arange(len(tracks)).repeat(counts)], axis=1
        ),
        observed=model.tracks.points_px[offsets.repeat(counts) + steps] / long_side,
        moves=something_moves(model, times_s),
    )
