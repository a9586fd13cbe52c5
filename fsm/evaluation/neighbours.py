"""How targets lie among the input views: which inputs are worth copying, and whether the test is an easy one."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from fsm.model.views import Cameras
from fsm.scene.coordinates import Coordinates, view_distances
from vision.data.captures.record import Frame, stack_poses, stack_times
from vision.geometry.poses import pose_distances

_DECIMALS = 6  # Distances that agree this far are equal, in units of the scene's size.
_SLACK = 2  # A shaky camera strays from the line between its neighbouring frames.


class Neighbours:
    """Compares targets with one set of input views."""

    def __init__(self, inputs: Sequence[Frame], *, dynamic: bool) -> None:
        self._inputs = inputs
        self._dynamic = dynamic
        self._poses = stack_poses(inputs)
        self._times = stack_times(inputs).numpy()
        self._coordinates = Coordinates.fit(self._poses, stack_times(inputs))
        self._cameras = self._normalize(inputs)

    def nearest(self, target: Frame) -> dict[str, Frame]:
        """Return the input nearest in `place`, the one nearest in `time`, and the one nearest in `both`.

        Time settles a tie in place, and place one in time. Only `both` also counts the direction of view.
        """
        offsets = self._poses[:, :3, 3].numpy() - target.world_from_camera[:3, 3]
        distances = (np.linalg.norm(offsets, axis=1) / self._coordinates.world.scale).round(_DECIMALS)
        time_gaps = np.abs(self._times - target.time)
        combined = view_distances(self._normalize([target]).at(0), self._cameras, dynamic=self._dynamic)
        return {
            "place": self._inputs[np.lexsort((time_gaps, distances))[0]],
            "time": self._inputs[np.lexsort((distances, time_gaps))[0]],
            "both": self._inputs[int(combined.argmin())],
        }

    def repeats_an_input(self, target: Frame) -> bool:
        """Tell whether an input has the target's pose and, if the scene moves, its time."""
        same_pose = self._pose_distances(target) == 0
        same_time = self._times == target.time
        return bool((same_pose & same_time if self._dynamic else same_pose).any())

    def is_between_frames(self, target: Frame) -> bool:
        """Tell whether the target lies on the camera's path, between the inputs just before and after it."""
        earlier = self._times[self._times < target.time]
        later = self._times[self._times > target.time]
        if not (earlier.size and later.size):
            return False
        distances = self._pose_distances(target)
        before = np.where(self._times == earlier.max(), distances, np.inf).argmin()
        after = np.where(self._times == later.min(), distances, np.inf).argmin()
        step = self._pose_distances(self._inputs[int(before)])[after]
        distance = min(distances[before], distances[after])
        # The first fails for a camera beside the path, and the second for one that jumps about between times.
        return bool(distance <= _SLACK * step and distance <= _SLACK * distances.min())

    def _normalize(self, frames: Sequence[Frame]) -> Cameras:
        return self._coordinates.normalize(stack_poses(frames), torch.zeros(len(frames), 4), stack_times(frames))

    def _pose_distances(self, frame: Frame) -> NDArray[np.float64]:
        distances = pose_distances(stack_poses([frame])[0], self._poses, self._coordinates.world.scale)
        return distances.numpy().round(_DECIMALS)
