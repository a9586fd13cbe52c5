"""Small corrections of each input view that are learnt with the Gaussians: a turn of its camera, and its exposure.

Either costs a little on views that were right, so each is on trial at first, and is dropped if it stays small.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from fsm.gaussians.rasterizer import Pinhole
from vision.geometry.poses import pose_from

_TURN_RATE = 0.4  # As a fraction of the least turn that is kept
_GAIN_RATE = 0.3
# The median view must need so much. With accurate poses, it drifts by about half of the first two.
_MIN_TURN_RAD = 1e-3
_MIN_TURN_PX = 0.5
_MIN_LOG_GAIN = 0.03
_NEIGHBOURS = 8
_GAIN_STRIDE = 4
_BLACK_LEVEL = 0.02  # Keeps the gain of a black image finite.


class ViewCorrections:
    """Turns have no part that is constant or linear in the cameras' positions. That would only turn the scene or shift
    its depths, and it is to stay in the capture's coordinates.

    A gain is relative to those of the nearest cameras. Exposure that changes slowly along the path thus stays in the
    Gaussians, and a novel view is as bright as the inputs around it.
    """

    def __init__(self, cameras: Sequence[Pinhole], *, enabled: bool) -> None:
        centres = torch.stack([camera.centre for camera in cameras])
        self._min_turn_rad = max(_MIN_TURN_RAD, _MIN_TURN_PX / float(cameras[0].intrinsics_px[0]))
        self._affine = F.pad(centres - centres.mean(dim=0), (0, 1), value=1)
        self._affine_fit = torch.linalg.pinv(self._affine, rtol=1e-3)
        self._neighbours = torch.cdist(centres, centres).argsort(dim=1, stable=True)[:, :_NEIGHBOURS]
        self.tensors = {name: torch.zeros(len(centres), 3) for name in ("turns", "momenta", "squares", "log_gains")}
        self.tensors["learning"] = torch.full((2,), float(enabled))  # Whether turns, and gains, are learnt

    def turned(self, view: int, camera: Pinhole) -> Pinhole:
        rotation = torch.from_numpy(Rotation.from_rotvec(self._turns()[view].numpy()).as_matrix())
        pose = camera.world_from_camera
        return camera._replace(world_from_camera=pose_from(rotation.to(pose) @ pose[:3, :3], camera.centre))

    def gain(self, view: int) -> Float[Tensor, "3 1 1"]:
        """Return the factors that bring a view's image to the Gaussians' exposure."""
        log_gains = self.tensors["log_gains"]
        return (log_gains[view] - log_gains[self._neighbours[view]].mean(dim=0)).exp().view(3, 1, 1)

    def learn(self, view: int, moment: Float[Tensor, "3"], image: Tensor, target: Tensor, rate_factor: float) -> None:
        """Follow one step. Turning the camera along the `moment` of the means' gradients lowers the loss."""
        turns, momenta, squares, log_gains, learning = self.tensors.values()
        if learning[0]:
            momenta[view].lerp_(moment, 0.5)
            squares[view].lerp_(moment.square().mean(), 0.1 if squares[view].any() else 1)
            rate = rate_factor * _TURN_RATE * self._min_turn_rad
            turns[view] += rate * momenta[view] / (squares[view].sqrt() + 1e-12)
        if learning[1]:
            ours, theirs = (pixels[:, ::_GAIN_STRIDE, ::_GAIN_STRIDE].mean(dim=(1, 2)) for pixels in (image, target))
            log_gains[view] += _GAIN_RATE * ((ours + _BLACK_LEVEL) / (theirs + _BLACK_LEVEL)).log().cpu()

    def end_trial(self) -> None:
        """Drop either kind of correction if the typical view has hardly any."""
        turns, _, _, log_gains, learning = self.tensors.values()
        learning[0] *= self._turns().norm(dim=1).median() >= self._min_turn_rad
        learning[1] *= (log_gains - log_gains[self._neighbours].mean(dim=1)).abs().mean(dim=1).median() >= _MIN_LOG_GAIN
        turns *= learning[0]
        log_gains *= learning[1]

    def _turns(self) -> Float[Tensor, "view 3"]:
        turns = self.tensors["turns"]
        return turns.addmm(self._affine, self._affine_fit @ turns, alpha=-1)
