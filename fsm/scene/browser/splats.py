"""Gaussians that the browser draws itself. What stands still is sent once, and what moves once for each time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import viser
from numpy.typing import NDArray

from fsm.gaussians.model import GaussianModel
from fsm.gaussians.parameters import GaussianParameters
from fsm.scene.browser.stage import Stage
from fsm.scene.camera import Colour

_MAGNIFICATION = 32  # Covariances are sent in 16 bits, which would round those of small Gaussians to 0.
_MAX_VARIANCE = 6e4
_SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]  # The places of a matrix's entries in its upper triangle
_POSITION_STEP = 2**-7  # After magnification. This is a fifth of a pixel at 720p, and the zero bits compress.


class _Arrays(NamedTuple):
    """Gaussians as viser takes them."""

    centers: NDArray[np.floating]
    covariances: NDArray[np.floating]
    rgbs: NDArray[np.floating]
    opacities: NDArray[np.floating]


class Splats:
    """Shows Gaussians on a stage, in the colours that its home camera sees."""

    def __init__(self, stage: Stage, model: GaussianModel, background: Colour | None = None) -> None:
        self._stage = stage
        self._placement = model.placement
        colour = np.broadcast_to(np.asarray(background or model.background, np.float32), (2, 2, 3))
        stage.server.scene.set_background_image(colour.clip(0, 1), "png")
        still, self._moving = _split(model)
        if still:
            self._add("/still", self._arrays(still))
        counts = [len(self._moving.visible_at(time)) for time in np.linspace(0, 1, 40)] if self._moving else [0]
        self.moving_count = float(np.mean(counts))  # At a typical time
        self._capacity = max(counts)
        self._handle: viser.GaussianSplatHandle | None = None

    def show(self, time: float) -> None:
        """Send what moves, as it is at a time from 0 to 1."""
        if self._moving is None:
            return
        arrays = self._arrays(self._moving.visible_at(time))
        self._capacity = max(self._capacity, len(arrays.centers), 1)
        arrays = _padded(arrays, self._capacity)
        if self._handle:
            self._handle.set_gaussians(*arrays)
        else:
            self._handle = self._add("/moving", arrays)

    def _add(self, name: str, arrays: _Arrays) -> viser.GaussianSplatHandle:
        return self._stage.server.scene.add_gaussian_splats(name, *arrays, scale=1 / _MAGNIFICATION)

    @torch.no_grad()
    def _arrays(self, gaussians: GaussianParameters) -> _Arrays:
        """Convert Gaussians to the stage's coordinates, and put the farthest first."""
        rotation = self._stage.origin[:3, :3]
        eye = (self._stage.origin[:3, 3] - self._placement.origin) / self._placement.unit
        activated = gaussians.to("cpu").reference_activate(0, torch.from_numpy(eye))
        means, covariances, opacities, colours = (field.numpy() for field in activated)
        scale = _MAGNIFICATION * self._placement.unit / self._stage.unit
        centres = np.rint(scale * (means - eye) @ rotation / _POSITION_STEP) * _POSITION_STEP
        covariances = scale**2 * rotation.T @ covariances[:, _SYMMETRIC] @ rotation
        covariances /= (covariances.max(axis=(1, 2), keepdims=True) / _MAX_VARIANCE).clip(1)
        order = np.argsort(-centres[:, 2])
        return _Arrays(centres[order], covariances[order], colours[order].clip(0, 1), opacities[order, None])


def _split(model: GaussianModel) -> tuple[GaussianParameters | None, GaussianModel | None]:
    """Return the Gaussians that stand still, and a model of those that move."""
    if model.motion is None:
        return (None, model) if model.is_dynamic else (model.parameters, None)
    motion, moves = model.motion, model.motion.is_moving
    motion = replace(motion, node_indices=motion.node_indices[moves], node_weights=motion.node_weights[moves])
    moving = replace(model, parameters=model.parameters[moves], motion=motion) if moves.any() else None
    return model.parameters[~moves], moving


def _padded(arrays: _Arrays, count: int) -> _Arrays:
    """Spread invisible copies evenly among Gaussians, up to `count`.

    The browser sorts in the background, and draws in its last order until then. With the same number of Gaussians, in
    order of depth, that order stays nearly right. With another number it would flicker.
    """
    if not len(arrays.centers):
        return _Arrays(*(np.zeros((count, *field.shape[1:])) for field in arrays))
    sources = np.arange(count) * len(arrays.centers) // count
    is_first = np.diff(sources, prepend=-1) > 0
    padded = _Arrays(*(field[sources] for field in arrays))
    return padded._replace(opacities=padded.opacities * is_first[:, None])
