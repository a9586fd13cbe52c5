"""The viewer's editor of camera paths: views are marked as keyframes, and saved as cameras that `render` takes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
import viser

from fsm.scene.browser.stage import Stage
from fsm.scene.camera import Camera, cameras_to_manifest
from vision.geometry.trajectories import interpolate_poses, smooth_poses

_FRAMES_PER_KEYFRAME = 45
_COLOUR = (80, 200, 255)


class KeyframeEditor:
    """Buttons that add the current view as a keyframe, take the last one back, and download the path."""

    def __init__(self, stage: Stage, current_time: Callable[[], float | None]) -> None:
        self._stage = stage
        self._current_time = current_time
        self._keyframes: list[tuple[Camera, viser.CameraFrustumHandle]] = []
        gui = stage.server.gui
        with gui.add_folder("Camera path"):
            gui.add_button("Add keyframe").on_click(self._add)
            self._undo = gui.add_button("Remove the last", disabled=True)
            self._save = gui.add_button("Save path", disabled=True, hint="For: fsm render SCENE --cameras path.json")
        self._undo.on_click(self._remove_last)
        self._save.on_click(self._download)

    def _add(self, event: viser.GuiEvent[viser.GuiButtonHandle]) -> None:
        assert event.client is not None
        pose = self._stage.eye_pose(event.client.camera)
        camera = replace(self._stage.home, world_from_camera=pose, time=self._current_time())
        self._keyframes.append((camera, self._stage.add_frustum(f"/path/{len(self._keyframes)}", camera, _COLOUR)))
        self._enable_buttons()

    def _remove_last(self, _event: object) -> None:
        if self._keyframes:
            self._keyframes.pop()[1].remove()
        self._enable_buttons()

    def _download(self, event: viser.GuiEvent[viser.GuiButtonHandle]) -> None:
        assert event.client is not None
        manifest = cameras_to_manifest(path_through([camera for camera, _ in self._keyframes]))
        event.client.send_file_download("path.json", json.dumps(manifest).encode(), save_immediately=True)

    def _enable_buttons(self) -> None:
        self._undo.disabled = not self._keyframes
        self._save.disabled = len(self._keyframes) < 2


def path_through(keyframes: Sequence[Camera]) -> list[Camera]:
    """Return cameras that go from keyframe to keyframe, in space and in time, with the corners rounded."""
    positions = np.linspace(0, len(keyframes) - 1, _FRAMES_PER_KEYFRAME * (len(keyframes) - 1) + 1)
    key_poses = torch.from_numpy(np.stack([camera.world_from_camera for camera in keyframes]))
    poses = smooth_poses(interpolate_poses(key_poses, torch.from_numpy(positions)), _FRAMES_PER_KEYFRAME / 8)
    key_times = [camera.time for camera in keyframes if camera.time is not None]
    times = np.interp(positions, range(len(keyframes)), key_times).tolist() if key_times else [None] * len(poses)
    rows = zip(poses.numpy(), times, strict=True)
    return [replace(keyframes[0], world_from_camera=pose, time=time) for pose, time in rows]
