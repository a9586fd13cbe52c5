"""From the segmenter's probabilities to masks in which a subject is solid, and nothing stray is left."""

import numpy as np
import scipy
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from fsm.motion.filters import dilated

_SOFT_EDGE = (0.2, 0.6)  # Doubt would leave a subject half clear, so opacity rises over these probabilities alone.
_SURE = 0.85
_MAX_HOLE = 0.01  # As a fraction of the area of all subjects


def clean_masks(probabilities: Float[Tensor, "2 height width"]) -> Float[Tensor, "2 height width"]:
    """Return the mask of the subjects, and that of the subjects with their shadows."""
    subject, changed = ((probabilities - _SOFT_EDGE[0]) / (_SOFT_EDGE[1] - _SOFT_EDGE[0])).clamp(0, 1)
    changed = torch.maximum(subject, changed)
    # A change that has no subject near it is rather a reflection, which belongs to the still layer.
    near_change = dilated(changed, max(1, max(changed.shape) // 100)).numpy() > 0
    kept = torch.from_numpy(scipy.ndimage.binary_propagation((probabilities[0] > _SURE).numpy(), mask=near_change))
    subject, changed = subject * kept, changed * kept
    holes = torch.from_numpy(_false_holes(subject.numpy() > 0.9, changed.numpy()))
    return torch.stack([subject, changed]).masked_fill(holes, 1)


def _false_holes(solid: NDArray[np.bool_], changed: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Mark gaps that a subject encloses, if they are small or have changed too. A real gap shows the background."""
    gaps, _ = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(solid) & ~solid)
    areas = np.bincount(gaps.ravel())
    false: NDArray[np.bool_] = (areas < _MAX_HOLE * solid.sum()) | (
        np.bincount(gaps.ravel(), changed.ravel()) > 0.6 * areas
    )
    return np.asarray(false[gaps] & (gaps > 0))
