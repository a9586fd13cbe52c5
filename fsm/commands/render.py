"""`fsm render`."""

import logging
from argparse import Namespace
from dataclasses import replace

from fsm.camera import Camera, read_cameras
from fsm.scene import Scene
from vision.console import progress
from vision.errors import InputError
from vision.io.animation import write_frames

logger = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    if not 0.1 <= options.fps <= 1000:
        raise InputError(f"--fps must lie between 0.1 and 1000, not {options.fps:g}.")
    scene = Scene.load(options.scene, device=options.device)
    cameras = _cameras(scene, options)
    first, last = scene.time_range
    margin = 0.05 * (last - first)
    if any(camera.time is not None and not first - margin <= camera.time <= last + margin for camera in cameras):
        logger.warning("Some times lie outside the capture's, which run from %.10g to %.10g.", first, last)
    frames = (scene.render(camera).image for camera in progress(cameras, "Rendering"))
    write_frames(frames, options.out, fps=options.fps, overwrite=options.overwrite)
    print(f"Wrote {len(cameras)} frames to {options.out}.")


def _cameras(scene: Scene, options: Namespace) -> list[Camera]:
    if options.cameras is None:
        return scene.camera_path(options.path or "capture", frames=options.frames or 120, time=options.time)
    if options.frames:
        raise InputError("--frames sets the length of a --path. With --cameras, every listed camera is drawn.")
    cameras = read_cameras(options.cameras)
    return cameras if options.time is None else [replace(camera, time=options.time) for camera in cameras]
