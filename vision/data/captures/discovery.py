"""Finding the captures at a path, and detecting their formats."""

import os
from functools import partial
from pathlib import Path

from vision.core.errors import InputError, name_some
from vision.core.settings import require_one_of
from vision.data.captures import (
    colmap,
    dynamic_replica,
    llff,
    manifest,
    multicam,
    nerfies,
    neural3d,
    panoptic,
    point_odyssey,
    realestate,
    spring,
    stereo4d,
    transforms,
)
from vision.data.captures.mixture import DataSet, is_mixture, read_mixture
from vision.data.captures.record import Capture, CaptureSource
from vision.io.folders import search_tree, visible_entries

# In order of preference. Dynamic scenes often come with a COLMAP model, which would lose their times.
_DETECTORS = (
    (manifest.FORMAT, manifest.sources),
    (transforms.FORMAT, transforms.sources),
    (nerfies.FORMAT, nerfies.sources),
    (panoptic.FORMAT, panoptic.sources),
    (neural3d.FORMAT, neural3d.sources),
    (point_odyssey.FORMAT, point_odyssey.sources),
    (spring.FORMAT, spring.sources),
    (dynamic_replica.FORMAT, dynamic_replica.sources),
    (multicam.FORMAT, multicam.sources),
    (stereo4d.FORMAT, stereo4d.sources),
    (llff.FORMAT, llff.nvidia_sources),
    (colmap.FORMAT, colmap.sources),
    (llff.FORMAT, llff.sources),
    (realestate.TEXT_FORMAT, realestate.text_sources),
    (realestate.SHARD_FORMAT, realestate.shard_sources),
)
FORMATS = tuple(dict.fromkeys(name for name, _ in _DETECTORS))
_MAX_DEPTH = 5


class NoPosesError(InputError):
    """The path holds no camera poses in any known format."""


def find_captures(path: str | os.PathLike[str], format: str | None = None) -> list[CaptureSource]:
    """Return the capture at `path`, or all captures below it or in the mixture that it is, without reading any."""
    path = Path(path).expanduser()
    if format is not None:
        require_one_of("The format", format, FORMATS)
    if not path.exists() and not path.parent.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if is_mixture(path):
        found = (source for data_set in read_mixture(path) for source in find_in_set(data_set, path, format))
        return list(dict.fromkeys(found))
    sources = list(search_tree(path, partial(_visit, format=format, root=path)))
    if not sources:
        wanted = f"in the {format} format" if format else "with camera poses"
        raise NoPosesError(
            f"{path} holds no capture {wanted}. Looked for an FSM manifest, transforms.json, a COLMAP model, "
            "poses_bounds.npy, Nerfies' dataset.json with camera/, Panoptic's train_meta.json with ims/, RealEstate10K "
            "text files, pixelSplat shards, and the layouts of PointOdyssey, Spring, Dynamic Replica, MultiCamVideo "
            "and Stereo4D. For a video or photographs alone, `python -m fsm poses` finds the poses."
        )
    return list(dict.fromkeys(sources))


def find_in_set(data_set: DataSet, mixture: Path, format: str | None = None) -> list[CaptureSource]:
    """Return the captures of one set of the file `mixture`. A format that the set names overrides `format`."""
    try:
        if is_mixture(data_set.path):
            raise InputError(f"{data_set.path} is a mixture too. List its sets here instead.")
        return find_captures(data_set.path, data_set.format or format)
    except InputError as error:
        raise InputError(f"{mixture}, set {data_set.name}: {error}") from error


def load_capture(path: str | os.PathLike[str], format: str | None = None) -> Capture:
    """Read the cameras of the one capture at `path`."""
    return only_capture(find_captures(path, format), path).load()


def only_capture(sources: list[CaptureSource], path: str | os.PathLike[str]) -> CaptureSource:
    """Return the capture that was found at `path`, and refuse several."""
    if len(sources) > 1:
        names = name_some([source.path for source in sources], 3)
        raise InputError(f"{path} holds {len(sources)} captures. Name one of them: {names}.")
    return sources[0]


def _visit(path: Path, format: str | None, root: Path) -> tuple[list[CaptureSource], list[Path]]:
    detections = (detect(path) for name, detect in _DETECTORS if format in (None, name))
    found = next(filter(None, detections), [])
    # Pose files and shards can lie beside other data sets. In the other formats, the folder is the capture.
    is_capture = found and found[0].format not in (realestate.TEXT_FORMAT, realestate.SHARD_FORMAT)
    if is_capture or len(path.parts) - len(root.parts) == _MAX_DEPTH:
        return found, []
    frame_folders = {source.path.stem for source in found}
    return found, [entry for entry in visible_entries(path) if entry.name not in frame_folders and entry.is_dir()]
