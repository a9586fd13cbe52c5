"""Rounding spherical harmonics to coarse steps, so that colours stay right from where the scene was seen.

Rounded one by one, 15 coefficients would add up their errors. But from a limited range of directions, harmonics of
different degrees look alike. So they are rounded from the last to the first, and each makes up for the errors of those
before it, as far as it can (Babai's nearest-plane algorithm).
"""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.spherical_harmonics import SH_C0, higher_basis

_STEPS = (1 / 8, 1 / 16, 1 / 32, 1 / 64)
_MAX_COLOUR_ERROR = 0.018  # The root mean square for one Gaussian. Blending averages some of it away.
_OTHER_DIRECTIONS = 0.01  # The weight of all directions together, beside those of the viewpoints
_DEAD_ZONE = 0.04  # Close calls go towards zero, which compresses better.
_CHUNK = 2**14


def round_harmonics(gaussians: GaussianParameters, viewpoints: Float[Tensor, "view 3"]) -> Tensor:
    """Return harmonics whose higher terms are multiples of the coarsest step that keeps their colours."""
    terms = gaussians.harmonics.shape[1]
    if terms == 1:
        return gaussians.harmonics
    sample = gaussians.means[:: math.ceil(len(gaussians) / _CHUNK)]
    visible_parts = _error_factors(sample, viewpoints, terms).diagonal(dim1=1, dim2=2)[:, 1:]
    error_per_step = math.sqrt(visible_parts.square().sum(dim=1).mean() / 12)  # Rounding errors are uniform.
    step = next((step for step in _STEPS if step * error_per_step <= _MAX_COLOUR_ERROR), _STEPS[-1])
    chunks = zip(gaussians.means.split(_CHUNK), gaussians.harmonics.split(_CHUNK), strict=True)
    return torch.cat([_round(harmonics, _error_factors(means, viewpoints, terms), step) for means, harmonics in chunks])


def _error_factors(means: Tensor, viewpoints: Tensor, terms: int) -> Float[Tensor, "gaussian term term"]:
    """Return lower triangular L, for which a change d of the harmonics has the mean squared colour error |Lᵀd|²."""
    directions = F.normalize(means[:, None] - viewpoints.to(means), dim=2)
    basis = F.pad(higher_basis(directions.flatten(0, 1), terms), (1, 0), value=SH_C0).view(len(means), -1, terms)
    products = basis.mT @ basis / len(viewpoints) + _OTHER_DIRECTIONS * SH_C0**2 * torch.eye(terms)
    return torch.as_tensor(torch.linalg.cholesky(products))


def _round(harmonics: Float[Tensor, "gaussian term 3"], factors: Tensor, step: float) -> Tensor:
    rounded = harmonics.clone()
    for term in reversed(range(harmonics.shape[1])):
        errors = (rounded - harmonics)[:, term + 1 :]
        carried = (factors[:, term + 1 :, term, None] * errors).sum(dim=1) / factors[:, term, term, None]
        wanted = harmonics[:, term] - carried
        multiples = F.softshrink(wanted / step, _DEAD_ZONE).round()
        rounded[:, term] = (multiples * step).clamp(-1, 1 - step) if term else wanted
    return rounded
