"""Generated hand-held videos with known cameras, for each way in which people hold a phone."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from fsm.generated.camera_paths import CameraPath
from fsm.generated.scenes import random_scene
from vision.io.animation import write_frames
from vision.io.images import Pixels
from vision.io.pixels import to_pixels
from vision.sfm.video.tracks import Floats

Hold: TypeAlias = Literal["travelling", "short", "turning", "fixed"]
FPS = 30
_MAX_TRAVEL = 0.03  # In metres a frame
_MAX_TURN_RAD = 0.012
_SHORT_TRAVEL = 0.15
_SHAKE_RAD = 0.003
_SENSOR_NOISE = 0.006


class GeneratedVideo(NamedTuple):
    """A video file, and the truth about it."""

    path: Path
    world_from_camera: Floats  # One for each frame
    focal: float  # As a fraction of the long side


def write_video(
    path: Path, hold: Hold, *, moving: bool, seed: int, frames: int = 60, size_hw: tuple[int, int] = (288, 512)
) -> GeneratedVideo:
    """Film a random scene, with shake, sensor noise and drifting exposure, and write it as H.264."""
    rng = np.random.default_rng(seed)
    world, route, _ = random_scene(rng, dynamic=True)
    world = world if moving else world.without_motion()
    route = replace(route, field_of_view=float(np.clip(route.field_of_view, 0.5, 0.95)))
    times = np.linspace(0, 1, frames)
    poses = _poses(rng, route, hold, times)
    intrinsics_px = route.intrinsics_px(size_hw, 1)
    gains = 1 + 0.08 * np.sin(2 * np.pi * (times + rng.random()))

    def film(frame: int) -> Pixels:
        moment = slice(frame, frame + 1)
        shot = world.render(torch.from_numpy(poses[moment]), intrinsics_px, torch.from_numpy(times[moment]), size_hw)
        noise = torch.from_numpy(rng.standard_normal(size_hw, np.float32))
        return to_pixels(gains[frame] * shot.images[0] + _SENSOR_NOISE * noise)

    write_frames(map(film, range(frames)), path, fps=FPS)
    return GeneratedVideo(path, poses, float(intrinsics_px[0, 0]) / max(size_hw))


def turn_errors_deg(found: Floats, true: Floats) -> Floats:
    """Return the error of each found camera's orientation, after the one rotation that aligns them all best."""
    turns = Rotation.from_matrix(true[:, :3, :3] @ found[:, :3, :3].mT)
    return np.asarray(np.degrees((turns * turns.mean().inv()).magnitude()))


def position_errors(found: Floats, true: Floats) -> Floats:
    """Return the error of each found camera's centre over the true path's extent, after the best similarity."""
    ours, theirs = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (found, true))
    turned = Rotation.align_vectors(theirs, ours)[0].apply(ours)
    aligned = turned * (turned * theirs).sum() / np.square(turned).sum()
    return np.asarray(np.linalg.norm(aligned - theirs, axis=1) / np.linalg.norm(np.ptp(theirs, axis=0)))


def _poses(rng: np.random.Generator, route: CameraPath, hold: Hold, times: Floats) -> Floats:
    first, last = route.poses(np.array([0.45, 0.55]))[:, :3, :3].numpy()
    turn_rad = 10 * Rotation.from_matrix(first.T @ last).magnitude()
    reach = min(1, len(times) * _MAX_TRAVEL / (route.length() + 1e-9), len(times) * _MAX_TURN_RAD / (turn_rad + 1e-9))
    poses: Floats = route.poses(0.5 + (times - 0.5) * reach * (hold == "travelling")).numpy()
    if hold == "fixed":
        return poses
    if hold == "short":
        poses[:, :3, 3] += _SHORT_TRAVEL * (times[:, None] - 0.5) * poses[:, :3, 0]
    cycles = rng.uniform(0.5, 3, 3) * len(times) / FPS
    turns_rad = _SHAKE_RAD * np.sin(2 * np.pi * (cycles * times[:, None] + rng.random(3)))
    if hold == "turning":
        turns_rad += (times[:, None] - 0.5) * rng.uniform([-0.1, 0.15, 0], [0.1, 0.7, 0])
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns_rad).as_matrix()
    return poses
