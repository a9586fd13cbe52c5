"""RealEstate10K: a text file of cameras for each clip, or pixelSplat's shards of the same rows with their images."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from vision.core.errors import InputError
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images, probe_image
from vision.data.captures.record import Capture, CaptureSource, StoredPixels
from vision.io.folders import visible_entries
from vision.io.tensors import load_torch_file
from vision.io.text import read_json, read_start, read_text

TEXT_FORMAT = "realestate10k"
SHARD_FORMAT = "pixelsplat"
_ROW_LENGTH = 19  # The time, 4 normalised intrinsics, 2 zeros, and a 3×4 camera-from-world matrix.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def text_sources(path: Path) -> list[CaptureSource]:
    """Find the clips at `path`, which may be a pose file, a folder of them, or the folder of one clip's frames."""
    own_file = path if path.is_file() else path.absolute().parent / f"{path.absolute().name}.txt"
    files = [own_file] if _is_pose_file(own_file) else filter(_is_pose_file, visible_entries(path))
    return [CaptureSource(file, TEXT_FORMAT, partial(read_clip, file)) for file in files]


def read_clip(path: Path) -> Capture:
    """Read one clip's pose file, and find its frames, which are named by their times."""
    text = read_text(path)
    VIEWS.check(sum(map(bool, text.split("\n"))) - 1, path)
    listed: list[ListedFrame] = []
    for place, line in fields.numbered_lines(text):
        values = fields.split_values(line)
        if not values or (not listed and not _NUMBER.fullmatch(values[0])):
            continue  # The video's address stands above the rows.
        with fields.reading(path, place):
            if len(values) != _ROW_LENGTH:
                raise ValueError(f"it has {len(values)} values, not {_ROW_LENGTH}")
            time = fields.finite_number(values[0], "the time")
            listed.append(_listed_frame(f"{path.stem}/{time:.0f}", time, [float(value) for value in values[1:]]))
    folder = path.absolute().parent
    roots = [path.parent, *(above / name for above in (folder, folder.parent) for name in ("frames", "images"))]
    images = find_images(listed, [root for root in roots if root.is_dir()])
    return assemble(path, TEXT_FORMAT, listed, images, dynamic=False)


def shard_sources(path: Path) -> list[CaptureSource]:
    """Find the scenes at `path`, which may be a shard, a folder of them, or `SHARD.torch/KEY` for one scene."""
    if path.parent.suffix == ".torch" and path.parent.is_file():
        return [source for source in shard_sources(path.parent) if source.path == path]
    shards = [file for file in ([path] if path.is_file() else visible_entries(path)) if file.suffix == ".torch"]
    index = path / "index.json"  # It saves opening thousands of shards.
    keys: dict[str, list[str]] = {}
    if shards and index.is_file():
        with fields.reading(index, "the map from scenes to shards"):
            for key, shard_name in read_json(index).items():
                keys.setdefault(shard_name, []).append(key)
    return [
        CaptureSource(shard / key, SHARD_FORMAT, partial(_read_shard_scene, shard, key))
        for shard in shards
        for key in keys.get(shard.name) or _load_shard(shard, shard.stat().st_mtime_ns)
    ]


def _read_shard_scene(shard: Path, key: str) -> Capture:
    scene = _load_shard(shard, shard.stat().st_mtime_ns).get(key)
    if scene is None:
        raise InputError(f"{shard} has no scene {key}, though index.json says so. Remove or rebuild index.json.")
    with fields.reading(shard, f"scene {key}"):
        VIEWS.check(len(scene["cameras"]), shard)
        rows = scene["cameras"].tolist()
        encoded = [image.numpy().tobytes() for image in scene["images"]]
        times = [float(time) for time in scene["timestamps"]] if "timestamps" in scene else [None] * len(rows)
        if not len(rows) == len(encoded) == len(times):
            raise ValueError(f"it has {len(rows)} cameras, {len(encoded)} images and {len(times)} times")
        listed = [_listed_frame(f"{key}/{index:05d}", times[index], row) for index, row in enumerate(rows)]
    images = [probe_image(frame.name, StoredPixels(shard, encoded=encoded[i])) for i, frame in enumerate(listed)]
    return assemble(shard / key, SHARD_FORMAT, listed, images, dynamic=False)


def _listed_frame(name: str, time: float | None, row: Sequence[float]) -> ListedFrame:
    fx, fy, cx, cy, _, _, *camera_from_world = row
    pose = fields.invert_pose(fields.pose_matrix(camera_from_world))
    return ListedFrame(name, pose, lambda height, width: (fx * width, fy * height, cx * width, cy * height), time=time)


def _is_pose_file(path: Path) -> bool:
    head = read_start(path, 4096) if path.suffix.lower() == ".txt" and path.is_file() else ""
    rows = map(fields.split_values, head.split("\n"))
    return any(len(row) == _ROW_LENGTH and all(map(_NUMBER.fullmatch, row)) for row in rows)


@lru_cache(maxsize=2)
def _load_shard(path: Path, _modified: int) -> dict[str, dict[str, Any]]:
    scenes = load_torch_file(path)
    if not isinstance(scenes, list) or not all(isinstance(scene, dict) for scene in scenes):
        raise InputError(f"{path} is not a pixelSplat shard, which is a list of scenes.")
    return {str(scene.get("key", position)): scene for position, scene in enumerate(scenes)}
