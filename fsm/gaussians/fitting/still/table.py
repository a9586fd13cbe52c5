"""The state of a fit as one table. A Gaussian's row holds its statistics, its Adam moments and its parameters.

Splitting, pruning and sorting then move whole rows, and a checkpoint is one tensor.
"""

from typing import NamedTuple, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters

Table: TypeAlias = Float[Tensor, "gaussian column"]

# Where each parameter starts among those that have moments. The colour is the harmonic of degree 0.
MEAN, LOG_SCALE, QUATERNION, OPACITY_LOGIT, COLOUR, ADAM_WIDTH = 0, 3, 6, 10, 11, 14
# Where each part of a row starts. The higher harmonics come last, so that any degree fits.
GRADIENT_SUM, VIEW_COUNT, FIRST_MOMENTS = range(3)
SECOND_MOMENTS = FIRST_MOMENTS + ADAM_WIDTH
VALUES = SECOND_MOMENTS + ADAM_WIDTH

# With these, the first steps are about as long as the learning rate, and the moments need no correction of their bias.
FIRST_DECAY = 0.9
SECOND_DECAY = 0.99
EPSILON = 1e-12


class Rates(NamedTuple):
    """The learning rates of one step."""

    mean: float  # As a fraction of the Gaussian's distance from the camera, so that far ones move as fast on the image
    log_scale: float
    quaternion: float
    opacity_logit: float
    colour: float
    higher_harmonics: float


def new_table(gaussians: GaussianParameters) -> Table:
    """Return a table of static Gaussians that have taken no step."""
    fields = (field.reshape(len(gaussians), -1) for field in gaussians.tensors.values())
    return torch.cat([gaussians.means.new_zeros(len(gaussians), VALUES), *fields], dim=1)


def gaussians_in(table: Table) -> GaussianParameters:
    """Return a table's Gaussians, as views of it."""
    means, log_scales, quaternions, logits, harmonics = table[:, VALUES:].tensor_split(
        [LOG_SCALE, QUATERNION, OPACITY_LOGIT, COLOUR], dim=1
    )
    return GaussianParameters(means, log_scales, quaternions, logits[:, 0], harmonics.unflatten(1, (-1, 3)))
