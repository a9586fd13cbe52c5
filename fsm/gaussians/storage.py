"""A `GaussianModel` as named tensors and header fields, for a scene's file and for a moving splat file."""

from typing import Any

import torch
from torch import Tensor

from fsm.gaussians.model import GaussianModel, Placement
from fsm.gaussians.motion import Motion
from fsm.gaussians.parameters import GaussianParameters

_PARAMETERS = "splats."
_MOTION = "trajectories."


def store_gaussians(model: GaussianModel) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the header fields to store."""
    tensors = {_PARAMETERS + name: tensor for name, tensor in model.parameters.tensors.items()}
    if model.motion:
        tensors |= {_MOTION + name: tensor for name, tensor in model.motion.tensors.items()}
    fields = vars(model.placement) | {"background": model.background, "least_presence": model.min_presence}
    return tensors, {"cloud": fields | {"has_backdrop": model.has_backdrop}}


def restore_gaussians(tensors: dict[str, Tensor], header: dict[str, Any], device: torch.device) -> GaussianModel:
    """Undo `store_gaussians`. Damage raises a `KeyError`, `TypeError` or `ValueError`."""

    def under(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensors[name].to(device) for name in tensors if name.startswith(prefix)}

    parameters = GaussianParameters(**under(_PARAMETERS))
    if not parameters.is_well_formed:  # The compiled kernels check no bounds.
        raise ValueError("a tensor of its Gaussians")
    motion_tensors = under(_MOTION)
    motion = Motion(**motion_tensors) if motion_tensors else None
    if motion and not motion.fits(len(parameters)):
        raise ValueError("a tensor of its Gaussians' motion")
    fields = header["cloud"]
    x, y, z = map(float, fields["origin"])
    placement = Placement((x, y, z), float(fields["unit"]), float(fields["near"]))
    background = restore_background(fields["background"])
    has_backdrop = bool(fields.get("has_backdrop"))
    return GaussianModel(parameters, placement, background, float(fields["least_presence"]), motion, has_backdrop)


def restore_background(stored: Any) -> float | tuple[float, ...]:
    """Read a grey level or a colour from a header."""
    if not isinstance(stored, list | tuple):
        return float(stored)
    red, green, blue = map(float, stored)
    return red, green, blue
