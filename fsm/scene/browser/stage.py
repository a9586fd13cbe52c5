"""What the viewer and the exported page share: a viser server that looks through the middle input camera."""

import contextlib
import io
import math
from collections.abc import Sequence

import numpy as np
import viser
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from fsm.scene.camera import Camera


class Stage:
    """A viser server. Its world has the middle input camera at the origin, and a typical depth as its unit."""

    def __init__(
        self, cameras: Sequence[Camera], depth_range: tuple[float, float] | None, host: str, port: int
    ) -> None:
        self.home = cameras[len(cameras) // 2]
        self.origin = self.home.world_from_camera
        extent = max(np.linalg.norm(camera.world_from_camera[:3, 3] - self.origin[:3, 3]) for camera in cameras)
        self.unit = math.sqrt(math.prod(depth_range)) if depth_range else 2 * float(extent) or 1.0
        with contextlib.redirect_stdout(io.StringIO()):  # Its banner offers an address that may be wrong.
            self.server = server = viser.ViserServer(host, port, verbose=False)
        server.gui.configure_theme(show_share_button=False, show_logo=False, dark_mode=True)
        server.scene.set_up_direction("-y")
        server.initial_camera.position = (0, 0, 0)
        server.initial_camera.look_at = (0, 0, 1)
        server.initial_camera.up = (0, -1, 0)
        server.initial_camera.fov = vertical_fov(self.home)

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self.server.stop()

    def from_scene(self, world_from_camera: NDArray[np.float64]) -> NDArray[np.float64]:
        """Express a pose of the scene on the stage."""
        pose = np.linalg.inv(self.origin) @ world_from_camera
        pose[:3, 3] /= self.unit
        return pose

    def eye_pose(self, eye: viser.CameraHandle) -> NDArray[np.float64]:
        """Return the pose of a browser's camera in the scene."""
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_quat(eye.wxyz, scalar_first=True).as_matrix()
        pose[:3, 3] = self.unit * eye.position
        return self.origin @ pose

    def add_frustum(self, name: str, camera: Camera, colour: tuple[int, int, int]) -> viser.CameraFrustumHandle:
        """Show a camera. A click on it looks through it."""
        pose = self.from_scene(camera.world_from_camera)
        aspect = camera.size_hw[1] / camera.size_hw[0]
        frustum = self.server.scene.add_camera_frustum(
            name, vertical_fov(camera), aspect, scale=0.02, thickness=1.5, thickness_units="screen", color=colour
        )
        frustum.wxyz = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
        frustum.position = pose[:3, 3]

        @frustum.on_click
        def _(event: viser.SceneNodePointerEvent[viser.CameraFrustumHandle]) -> None:
            with event.client.atomic():
                event.client.camera.position = pose[:3, 3]
                event.client.camera.look_at = pose[:3, 3] + pose[:3, 2]
                event.client.camera.up_direction = -pose[:3, 1]

        return frustum


def vertical_fov(camera: Camera) -> float:
    return 2 * math.atan(camera.size_hw[0] / 2 / camera.intrinsics_px[1])
