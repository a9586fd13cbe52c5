"""FSM's own JSON manifests, of images or of videos, and the index that lists several."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import Images, ListedFrame, assemble, find_images
from vision.data.captures.ignore_masks import attach_listed_masks
from vision.data.captures.motion_masks import with_motion_masks
from vision.data.captures.record import Capture, CaptureSource, Frame, Intrinsics, Split
from vision.data.captures.videos import probe_video
from vision.data.finders import FileFinder
from vision.geometry.distortion import FISHEYE, PERSPECTIVE, distortion_from
from vision.io.folders import find_entry, visible_entries
from vision.io.text import read_json, read_start
from vision.io.video import VIDEO_SUFFIXES

FORMAT = "fsm"
USUAL_NAME = "opencv_cameras.json"
_SUFFIXES = (".json", ".jsonl")


def sources(path: Path) -> list[CaptureSource]:
    """Find the manifests that `path` is, holds, or lists as an index."""
    if "".join(_read_head(path)[:200].split()).startswith('["'):
        files = _read_index(path)
    else:
        usual = find_entry(path, USUAL_NAME)
        files = [usual] if usual else list(filter(_is_manifest, [path] if path.is_file() else visible_entries(path)))
    return [CaptureSource(file, FORMAT, partial(read, file)) for file in files]


def read(path: Path) -> Capture:
    """Read a manifest, and find its images or its video."""
    content, entries = read_entries(path)
    is_video = "video_path" in content or "video_paths" in content
    with fields.reading(path, "index_plan"):
        planned, warnings = _planned_splits(content.get("index_plan"), len(entries))
    listed = []
    for position, entry in enumerate(entries):
        with fields.reading(path, f"frame {position}"):
            listed.append(_listed_frame(entry, planned.get(position), is_video, path.parent))
    images = _video_frames(path, content) if is_video else find_images(listed, [path.parent])
    dynamic = any(frame.time is not None for frame in listed) and content.get("dynamic") is not False
    capture = assemble(path, FORMAT, listed, images, dynamic=dynamic, warnings=warnings)
    capture = replace(capture, motion_seen=dynamic and content.get("dynamic") is True)
    capture = attach_listed_masks(capture, [path.parent])
    masks = [frame.motion_mask for frame in capture.frames]
    if not any(masks):
        return capture
    return with_motion_masks(capture, [mask and find_entry(mask.parent, mask.name) for mask in masks], path)


def read_entries(path: Path) -> tuple[dict[str, Any], list[Any]]:
    """Return a manifest's top-level object and its frames. A bare list of frames is a manifest too."""
    content = read_json(path)
    content = {"frames": content} if isinstance(content, list) else content
    if not isinstance(content, dict) or not isinstance(content.get("frames"), list):
        raise InputError(f'{path} has no list of "frames". See docs/captures.md for the format.')
    VIEWS.check(len(content["frames"]), path)
    return content, content["frames"]


def read_intrinsics(entry: Mapping[str, Any]) -> Intrinsics:
    """Return a frame's fields fx, fy, cx and cy."""
    fx, fy, cx, cy = (fields.number(entry, key) for key in ("fx", "fy", "cx", "cy"))
    return fx, fy, cx, cy


def to_manifest(capture: Capture) -> dict[str, Any]:
    """Return the manifest that reads back as `capture`, if saved beside its images."""
    entries = [_entry(frame, capture) for frame in capture.frames]
    videos = sorted({frame.stored.path for frame in capture.frames if frame.stored.video_index is not None})
    stored_in: dict[str, Any] = {"video_path": videos[0].name} if len(videos) == 1 else {}
    if len(videos) > 1:
        stored_in["video_paths"] = [_name_from(capture.path.parent, video) for video in videos]
        for entry, frame in zip(entries, capture.frames, strict=True):
            entry["video_idx"] = videos.index(frame.stored.path)
    return {**stored_in, "dynamic": capture.dynamic, "frames": entries}


def _entry(frame: Frame, capture: Capture) -> dict[str, Any]:
    entry: dict[str, Any] = {"file_path": frame.name, "w": frame.size_hw[1], "h": frame.size_hw[0]}
    entry |= zip(("fx", "fy", "cx", "cy"), frame.intrinsics_px, strict=True)
    lens = frame.distortion.model if frame.distortion else PERSPECTIVE
    optional = {
        "w2c": fields.invert_pose(frame.world_from_camera).tolist(),
        "frame_idx": frame.stored.video_index,
        "frame_time": frame.time if capture.timed else None,
        "distortion": list(frame.distortion.coefficients) if frame.distortion else None,
        "fisheye": True if lens == FISHEYE else None,
        "distortion_model": None if lens in (PERSPECTIVE, FISHEYE) else lens,
        "split": frame.split,
        "motion_mask_path": frame.motion_mask and _name_from(capture.path.parent, frame.motion_mask),
        "mask_path": frame.ignore_mask and _name_from(capture.path.parent, frame.ignore_mask),
    }
    return entry | {key: value for key, value in optional.items() if value is not None}


def _name_from(folder: Path, file: Path) -> str:
    return (file.relative_to(folder) if file.is_relative_to(folder) else file.absolute()).as_posix()


def _listed_frame(entry: Mapping[str, Any], planned: Split | None, is_video: bool, folder: Path) -> ListedFrame:
    name = f"frame {int(fields.number(entry, 'frame_idx'))}" if is_video else fields.file_name(entry["file_path"])
    coefficients = [fields.finite_number(value, "distortion") for value in entry.get("distortion") or []]
    lens = entry.get("distortion_model") or (FISHEYE if entry.get("fisheye") is True else PERSPECTIVE)
    motion_mask = fields.optional_path(entry, "motion_mask_path")
    return ListedFrame(
        name=name,
        world_from_camera=fields.invert_pose(fields.pose_matrix(entry["w2c"])),
        intrinsics=read_intrinsics(entry),
        size_hw=fields.stated_size(entry),
        time=fields.optional_number(entry, "frame_time", "frame_idx" if is_video else "time"),
        distortion=distortion_from(coefficients, str(lens).upper()),
        split=planned or (entry["split"] if entry.get("split") in get_args(Split) else None),
        motion_mask=motion_mask and folder / motion_mask,
        ignore_mask=fields.optional_path(entry, "mask_path"),
    )


def _planned_splits(plan: Mapping[str, Any] | None, count: int) -> tuple[dict[int, Split], list[str]]:
    if not plan:
        return {}, []
    inputs, targets = ({int(position) for position in plan[key]} for key in ("input_index", "target_index"))
    outside = sorted(position for position in inputs | targets if not 0 <= position < count)
    if outside:
        raise ValueError(f"it names frames {name_some(outside)}, and there are {count}")
    both = sorted(inputs & targets)
    splits: dict[int, Split] = {position: "test" if position in targets else "train" for position in inputs | targets}
    return splits, [f"index_plan has frames {name_some(both)} on both sides. They are targets only."] if both else []


def _video_frames(path: Path, content: Mapping[str, Any]) -> Images:
    """Find each frame in the manifest's one video, or in the one of a rig's videos that it names."""
    is_rig = "video_path" not in content
    with fields.reading(path, "the manifest"):
        listed = content["video_paths"] if is_rig else [content["video_path"]]
        if not isinstance(listed, list):
            raise TypeError("video_paths is not a list")
        names = [fields.file_name(name, "video_path") for name in listed]
    finder = _finder_near(path, VIDEO_SUFFIXES)
    videos = []
    for name, file in zip(names, finder.find(names), strict=True):
        if file is None:
            raise InputError(f"{path}: its video is missing. Tried {finder.tried(name)}. Put it beside the manifest.")
        videos.append(probe_video(file))
    images = []
    for position, entry in enumerate(content["frames"]):
        with fields.reading(path, f"frame {position}"):
            video_index = int(fields.number(entry, "video_idx")) if is_rig else 0
            if not 0 <= video_index < len(videos):
                raise ValueError(f"video_idx is {video_index}, and there are {len(videos)} videos")
            images.append(videos[video_index].image(int(fields.number(entry, "frame_idx"))))
    return images


def _finder_near(file: Path, suffixes: tuple[str, ...]) -> FileFinder:
    """The authors' files name paths from a working directory, which is usually some folder above them."""
    return FileFinder([file.parent, *file.absolute().parents[1:3]], suffixes)


def _read_head(path: Path) -> str:
    return read_start(path, 65536) if path.suffix.lower() in _SUFFIXES and path.is_file() else ""


def _is_manifest(path: Path) -> bool:
    head = _read_head(path)
    return path.name.lower() == USUAL_NAME or ('"w2c"' in head and ('"file_path"' in head or '"frame_idx"' in head))


def _read_index(index: Path) -> list[Path]:
    with fields.reading(index, "the list of scenes"):
        names = [fields.file_name(name, "an entry") for name in read_json(index)]
    finder = _finder_near(index, _SUFFIXES)
    files = finder.find(names)
    lost = [name for name, file in zip(names, files, strict=True) if file is None]
    if len(lost) == len(names):
        raise InputError(f"{index}: none of its scenes exists. Tried {finder.tried(names[0])}.")
    if lost:
        log_warnings([f"{index}: skipped {len(lost)} of {len(names)} scenes that are missing: {name_some(lost)}."])
    return list(dict.fromkeys(file for file in files if file))
