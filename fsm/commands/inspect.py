"""`fsm inspect` summarises captures and checks their poses."""

import json
import logging
import math
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

from vision.core.console import log_warnings, progress
from vision.core.errors import InputError, name_some
from vision.data.captures.manifest import to_manifest
from vision.data.captures.record import Capture, CaptureSource
from vision.sfm.pose_check import PoseCheck, check_poses
from vision.sfm.unposed import find_with_footage

logger = logging.getLogger(__name__)
_STATUSES = {True: "consistent", False: "NOT consistent", None: "not checked"}


def run(options: Namespace) -> None:
    sources = find_with_footage(options.capture, options.format)
    if len(sources) > 1:
        _inspect_set(sources, options.json)
        return
    capture = sources[0].load()
    check = check_poses(capture)
    report = _report(capture, check)
    if options.json:
        print(json.dumps(report | to_manifest(capture)))
        return
    print(_summary(capture, check), flush=True)
    log_warnings(report["warnings"])


def _inspect_set(sources: Sequence[CaptureSource], as_json: bool) -> None:
    reports = []
    unreadable = []
    for source in progress(sources, "Inspecting") if as_json else sources:
        try:
            capture = source.load()
            check = check_poses(capture)
        except InputError as error:
            unreadable.append(str(error))
            logger.warning(str(error))
            continue
        reports.append({**_report(capture, check), "frame_count": len(capture.frames)})
        if not as_json:
            print(f"{capture.path}: {capture.format}, {len(capture.frames)} frames, poses {_status(check)}", flush=True)
            log_warnings(reports[-1]["warnings"])
    if not reports:
        raise InputError(f"None of the {len(sources)} captures can be read. The first: {unreadable[0]}")
    summary = f"{len(reports)} captures; {len(unreadable)} more cannot be read."
    print(json.dumps({"captures": reports, "warnings": unreadable}) if as_json else summary)


def _report(capture: Capture, check: PoseCheck) -> dict[str, Any]:
    return {
        "path": str(capture.path),
        "format": capture.format,
        "poses_consistent": check.consistent,
        "epipolar_error_px": check.epipolar_error_px,
        "warnings": [*capture.warnings, *check.warnings],
    }


def _summary(capture: Capture, check: PoseCheck) -> str:
    frames = capture.frames
    splits = Counter(frame.split for frame in frames if frame.split)
    sizes = Counter(f"{frame.size_hw[1]}x{frame.size_hw[0]}" for frame in frames)
    fovs_deg = [round(math.degrees(2 * math.atan(frame.size_hw[1] / 2 / frame.intrinsics_px[0]))) for frame in frames]
    fov = str(min(fovs_deg)) if len(set(fovs_deg)) == 1 else f"{min(fovs_deg)} to {max(fovs_deg)}"
    lens = "distorted, and corrected on loading" if any(frame.distortion for frame in frames) else "pinhole"
    span = f"{'times' if capture.timed else 'frame numbers'} {frames[0].time:.15g} to {frames[-1].time:.15g}"
    rows = {
        "Capture": f"{capture.path} ({capture.format})",
        "Frames": ", ".join([str(len(frames)), *(f"{count} {name}" for name, count in splits.items())]),
        "Images": name_some([size for size, _ in sizes.most_common()], 3),
        "Lens": f"{fov} degrees across, {lens}",
        "Scene": f"{'dynamic' if capture.dynamic else 'static'}, {span}",
        "Poses": _status(check),
    }
    return "\n".join(f"{label:8} {value}" for label, value in rows.items())


def _status(check: PoseCheck) -> str:
    error = "" if check.epipolar_error_px is None else f" (epipolar error {check.epipolar_error_px:.2f} px)"
    return _STATUSES[check.consistent] + error
