"""A scene in the browser, which draws Gaussians itself. Other scenes are rendered here, and sent as images."""

import math
import time

import viser

from fsm.commands.keyframes import KeyframeEditor
from fsm.commands.renderables import Renderable, gaussians_in
from fsm.scene.browser.splats import Splats
from fsm.scene.browser.stage import Stage
from fsm.scene.camera import Camera, Colour
from vision.data.splits import evenly_spaced

_MAX_FRUSTUMS = 100
_FRUSTUM_COLOUR = (255, 170, 0)
_LOOP_S = 6  # How long playing the whole scene takes
_POLL_S = 1 / 30
_PREVIEW_SIDE = 320
_FULL_SIDE = 960
_REST_S = 0.2  # A camera that has rested this long gets the full size.


class Viewer:
    """Serves a scene with its input cameras, a time slider and an editor of camera paths."""

    def __init__(self, scene: Renderable, host: str, port: int, background: Colour | None = None) -> None:
        self._scene = scene
        self._background = background
        self._stage = stage = Stage(scene.cameras, scene.depth_range, host, port)
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{stage.server.get_port()}"
        gaussians = gaussians_in(scene)
        self._splats = Splats(stage, gaussians, background) if gaussians else None
        self._refreshed_at = time.monotonic()
        self._shown_time: float | None = None
        self._sent: dict[int, tuple[object, float, bool]] = {}  # By client: the view, since when, and if at full size

        gui = stage.server.gui
        hint = "From {:g} to {:g}".format(*scene.time_range)
        self._time = gui.add_slider("Time", 0, 1, 0.001, 0.5, visible=scene.dynamic, hint=hint)
        self._play = gui.add_checkbox("Play", False, visible=scene.dynamic)
        frustums = stage.server.scene.add_frame("/cameras", show_axes=False)
        show_frustums = gui.add_checkbox("Input cameras", True)
        show_frustums.on_update(lambda _: setattr(frustums, "visible", show_frustums.value))
        for number, camera in enumerate(evenly_spaced(scene.cameras, _MAX_FRUSTUMS)):
            stage.add_frustum(f"/cameras/{number}", camera, _FRUSTUM_COLOUR)
        KeyframeEditor(stage, self._moment)

    def refresh(self) -> None:
        """Advance the time if it plays, and send the browsers what has changed."""
        now = time.monotonic()
        if self._play.value:
            self._time.value = (self._time.value + (now - self._refreshed_at) / _LOOP_S) % 1  # type: ignore[misc]
        self._refreshed_at = now
        if self._splats is None:
            self._send_images(now)
        elif self._time.value != self._shown_time:
            self._shown_time = self._time.value
            self._splats.show(self._shown_time)
        time.sleep(max(0, _POLL_S - (time.monotonic() - now)))

    def close(self) -> None:
        self._stage.close()

    def _moment(self) -> float | None:
        start, end = self._scene.time_range
        return start + self._time.value * (end - start) if self._scene.dynamic else None

    def _send_images(self, now: float) -> None:
        """Render for each browser whose view has changed: a preview while it moves, and the full size once it rests."""
        clients = self._stage.server.get_clients()
        self._sent = {key: sent for key, sent in self._sent.items() if key in clients}
        for key, client in clients.items():
            view = (*client.camera.wxyz, *client.camera.position, client.camera.fov, client.camera.aspect)
            view += (self._time.value,)
            last_view, since, is_full_size = self._sent.get(key, (None, now, False))
            if view != last_view:
                self._render(client, _PREVIEW_SIDE)
                self._sent[key] = view, time.monotonic(), False
            elif not is_full_size and now - since > _REST_S:
                self._render(client, _FULL_SIDE)
                self._sent[key] = view, since, True

    def _render(self, client: viser.ClientHandle, long_side: int) -> None:
        eye = client.camera
        if not (eye.image_height and eye.image_width):  # A hidden tab
            return
        height, width = (max(1, round(long_side * min(1, ratio))) for ratio in (1 / eye.aspect, eye.aspect))
        focal_px = height / 2 / math.tan(eye.fov / 2)
        intrinsics_px = focal_px, focal_px, width / 2, height / 2
        camera = Camera(self._stage.eye_pose(eye), intrinsics_px, (height, width), self._moment())
        image = self._scene.render(camera, background=self._background).image
        client.scene.set_background_image(image, "jpeg", jpeg_quality=90)
